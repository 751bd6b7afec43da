"""Detectron's pickled weights, read without running anything that the file names.

Not even numpy's own constructors are called. Every name leads to one of the inert stand-ins below,
and arrays are made from those afterwards.
"""

import io
import pickle
import re
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from netdef.errors import FormatError
from netdef.formats.stored import StoredBlobs
from netdef.tensors import Tensor, as_tensor

_NUMBER_TYPE = re.compile(r"b1|[iu][1248]|f[248]")
_MALFORMED = (
    *(pickle.UnpicklingError, struct.error, EOFError, ArithmeticError, AttributeError),
    *(LookupError, TypeError, ValueError),
)


class _Refused(pickle.UnpicklingError):
    """The pickle holds something that weights do not."""


class _Unknown:
    """Any other class, function or object, such as a configuration. It keeps only its items."""

    def __init__(self, name: str) -> None:
        self.name, self.items = name, dict[Any, Any]()

    def __call__(self, *_: object) -> "_Unknown":
        return _Unknown(self.name)

    def __setitem__(self, key: object, value: object) -> None:
        self.items[key] = value

    def restore(self, state: object) -> None:
        pass

    append = extend = add = restore

    def refusal(self) -> _Refused:
        return _Refused(f"it refers to {self.name!r:.80}, and only arrays of numbers are admitted")


class _Type:
    def __init__(self, code: str, align: object = False, copy: object = True) -> None:
        self.code, self.byte_order = code, "="

    def restore(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class _Array:
    def __init__(
        self,
        data: Any = b"",
        dtype: Any = None,
        shape: Any = (),
        order: Any = "C",
        axes: Any = None,
    ) -> None:
        self.data, self.dtype, self.shape, self.order, self.axes = data, dtype, shape, order, axes

    def restore(self, state: tuple[Any, ...]) -> None:
        self.shape, self.dtype, fortran, self.data = state[-4:]
        self.order = "F" if fortran else "C"

    def holds_numbers(self) -> bool:
        return isinstance(self.dtype, _Type) and bool(_NUMBER_TYPE.fullmatch(self.dtype.code))

    def tensor(self) -> Tensor:
        # Python 2 had no type for bytes, so its pickles hold them as text.
        data = self.data.encode("latin1") if isinstance(self.data, str) else self.data
        dtype = np.dtype(self.dtype.code).newbyteorder(self.dtype.byte_order)
        flat = as_tensor(np.frombuffer(data, dtype))
        if self.order == "K" and self.axes is not None:  # numpy 2.3's form for a transposed array
            array = flat.reshape(self.shape).transpose(self.axes)
        else:
            array = flat.reshape(self.shape, order=self.order)
        return np.asarray(array, np.float32 if dtype.char == "d" else None, order="C")


_ADMITTED: dict[str, Callable[..., object]] = {
    "numpy.dtype": _Type,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": lambda *empty: _Array(),
    "numpy.core.multiarray.scalar": lambda dtype, data: _Array(data, dtype),
    "numpy.core.numeric._frombuffer": _Array,
    "collections.OrderedDict": lambda items=(): _mapping(items),
    "_codecs.encode": lambda text, encoding: text,
    "builtins.bytes": lambda: b"",
    "builtins.set": lambda items=(): items,
    "builtins.frozenset": lambda items=(): items,
}


def _plain_key(key: object) -> object:
    """Replace a tuple with a stand-in, since hashing a deeply nested one overflows the stack."""
    return _Unknown("builtins.tuple") if isinstance(key, tuple) else key


def _mapping(items: Any) -> dict[Any, Any]:
    """Build an OrderedDict from Python 2's list of items. The list is emptied to prevent reuse."""
    mapping = {_plain_key(key): value for key, value in items}
    if items:
        items.clear()
    return mapping


class _Unpickler(pickle._Unpickler):
    """The pure Python unpickler, because the C one allocates whatever size a file claims."""

    stack: list[Any]
    read: Callable[[int], bytes]
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        return _ADMITTED.get(f"{module}.{name}") or _Unknown(f"{module}.{name}")

    def _build(self) -> None:
        state = self.stack.pop()
        if isinstance(self.stack[-1], _Array | _Type | _Unknown):
            self.stack[-1].restore(state)

    def _new(self, arguments: int) -> None:
        del self.stack[-arguments:]
        self.stack[-1] = self.stack[-1]()

    def _bytearray(self) -> None:
        self.stack.append(self.read(int.from_bytes(self.read(8), "little")))

    def _refuse(self) -> None:
        raise _Refused("it names a class by a number, which only its writer knows")


def _plain_keys_before(opcode: bytes, keys: slice) -> None:
    load = _Unpickler.dispatch[opcode[0]]

    def checked(unpickler: _Unpickler) -> None:
        unpickler.stack[keys] = list(map(_plain_key, unpickler.stack[keys]))
        load(unpickler)

    _Unpickler.dispatch[opcode[0]] = checked


_Unpickler.dispatch[pickle.BUILD[0]] = _Unpickler._build
_Unpickler.dispatch[pickle.NEWOBJ[0]] = partial(_Unpickler._new, arguments=1)
_Unpickler.dispatch[pickle.NEWOBJ_EX[0]] = partial(_Unpickler._new, arguments=2)
_Unpickler.dispatch[pickle.BYTEARRAY8[0]] = _Unpickler._bytearray
for _opcode in pickle.EXT1 + pickle.EXT2 + pickle.EXT4:
    _Unpickler.dispatch[_opcode] = _Unpickler._refuse
_plain_keys_before(pickle.SETITEM, slice(-2, -1))
_plain_keys_before(pickle.SETITEMS, slice(0, None, 2))
_plain_keys_before(pickle.DICT, slice(0, None, 2))
_plain_keys_before(pickle.ADDITEMS, slice(None))
_plain_keys_before(pickle.FROZENSET, slice(None))


def read(path: Path) -> Mapping[str, Tensor]:
    return parse(path.read_bytes(), str(path))


def parse(data: bytes, name: str) -> Mapping[str, Tensor]:
    """The arrays of `{"blobs": {...}}` or of a bare dict. As in Detectron, float64 is narrowed."""
    with _blaming(f"{name} is not a pickle of weights"):
        stored = _arrays(_Unpickler(io.BytesIO(data), encoding="latin1").load(), len(data))
    tensor_of = cache(_Array.tensor)  # many names may share one array

    def decode(key: str) -> Tensor:
        with _blaming(f"{name} has no weights for {key!r}"), np.errstate(all="ignore"):
            if isinstance(array := stored[key], _Unknown):
                raise array.refusal()
            return tensor_of(array)

    return StoredBlobs({key: partial(decode, key) for key in stored})


@contextmanager
def _blaming(complaint: str) -> Iterator[None]:
    try:
        yield
    except _MALFORMED as error:
        reason = error if isinstance(error, _Refused) else "it is cut short or damaged"
        raise FormatError(f"{complaint}: {reason}") from None


def _arrays(content: Any, file_size: int) -> dict[str, _Array | _Unknown]:
    if isinstance(content, _Unknown) and not content.items:
        raise content.refusal()
    outer = _items_of(content)
    stored = {
        name.decode(errors="replace") if isinstance(name, bytes) else name: value
        for name, value in _items_of(outer.get("blobs", outer)).items()
        if isinstance(name, str | bytes)
        and (isinstance(value, _Unknown) or (isinstance(value, _Array) and value.holds_numbers()))
    }
    arrays = {value for value in stored.values() if isinstance(value, _Array)}
    if sum(len(array.data) for array in arrays) > file_size:
        raise _Refused("its arrays are larger than the file")
    return stored


def _items_of(value: object) -> dict[Any, Any]:
    return value.items if isinstance(value, _Unknown) else value if isinstance(value, dict) else {}
