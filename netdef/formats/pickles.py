"""Detectron's pickled weights, read without running anything that the file names.

Not even numpy's own constructors are called. The few names that are admitted lead to the inert
stand-ins below, from which arrays are made afterwards.
"""

import io
import pickle
import re
import struct
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from netdef.errors import FormatError
from netdef.tensors import Tensor, as_tensor

_NUMBER_TYPE = re.compile(r"b1|[iu][1248]|f[248]")
_MALFORMED = (
    *(pickle.UnpicklingError, struct.error, EOFError, ArithmeticError, AttributeError),
    *(LookupError, TypeError, ValueError),
)


class _Refused(pickle.UnpicklingError):
    """The pickle holds something that weights do not."""


class _Type:
    def __init__(self, code: str, align: object = False, copy: object = True) -> None:
        self.code, self.byte_order = code, "="

    def restore(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class _Array:
    def __init__(self, data: Any = b"", dtype: Any = None, shape: Any = (), order: Any = "C"):
        self.data, self.dtype, self.shape, self.order = data, dtype, shape, order

    def restore(self, state: tuple[Any, ...]) -> None:
        self.shape, self.dtype, fortran, self.data = state[-4:]
        self.order = "F" if fortran else "C"

    def holds_numbers(self) -> bool:
        return isinstance(self.dtype, _Type) and bool(_NUMBER_TYPE.fullmatch(self.dtype.code))

    def tensor(self) -> Tensor:
        # Python 2 had no type for bytes, so its pickles hold them as text.
        data = self.data.encode("latin1") if isinstance(self.data, str) else self.data
        dtype = np.dtype(self.dtype.code).newbyteorder(self.dtype.byte_order)
        array = as_tensor(np.frombuffer(data, dtype).reshape(self.shape, order=self.order))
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


def _plain_keys(keys: Iterable[object]) -> None:
    """To hash a tuple that is nested deeply enough overflows the interpreter's stack."""
    if any(isinstance(key, tuple) for key in keys):
        raise _Refused("a key is a tuple")


def _mapping(items: Any) -> dict[Any, Any]:
    """Python 2 gave an OrderedDict its items as a list, which is emptied so as to be used once."""
    _plain_keys(key for key, _ in items)
    mapping = dict(items)
    if items:
        items.clear()
    return mapping


class _Unpickler(pickle._Unpickler):
    """The pure Python one, because the C one allocates whatever size a file claims."""

    stack: list[Any]
    read: Callable[[int], bytes]
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if f"{module}.{name}" not in _ADMITTED:
            raise _Refused(
                f"it refers to {f'{module}.{name}'!r:.80}, "
                "and only arrays and plain containers are admitted"
            )
        return _ADMITTED[f"{module}.{name}"]

    def _build(self) -> None:
        state = self.stack.pop()
        if not isinstance(self.stack[-1], _Array | _Type):
            raise _Refused("it sets the state of something that is not an array")
        self.stack[-1].restore(state)

    def _bytearray(self) -> None:
        self.stack.append(self.read(int.from_bytes(self.read(8), "little")))

    def _refuse(self) -> None:
        raise _Refused("it builds objects other than arrays and plain containers")


def _check_keys_before(opcode: bytes, keys: slice) -> None:
    load = _Unpickler.dispatch[opcode[0]]

    def checked(unpickler: _Unpickler) -> None:
        _plain_keys(unpickler.stack[keys])
        load(unpickler)

    _Unpickler.dispatch[opcode[0]] = checked


_Unpickler.dispatch[pickle.BUILD[0]] = _Unpickler._build
_Unpickler.dispatch[pickle.BYTEARRAY8[0]] = _Unpickler._bytearray
for _opcode in pickle.NEWOBJ + pickle.NEWOBJ_EX + pickle.EXT1 + pickle.EXT2 + pickle.EXT4:
    _Unpickler.dispatch[_opcode] = _Unpickler._refuse
_check_keys_before(pickle.SETITEM, slice(-2, -1))
_check_keys_before(pickle.SETITEMS, slice(0, None, 2))
_check_keys_before(pickle.DICT, slice(0, None, 2))
_check_keys_before(pickle.ADDITEMS, slice(None))
_check_keys_before(pickle.FROZENSET, slice(None))


def read(path: Path) -> dict[str, Tensor]:
    return parse(path.read_bytes(), str(path))


def parse(data: bytes, name: str) -> dict[str, Tensor]:
    """The arrays of `{"blobs": {...}}` or of a bare dict. As in Detectron, float64 is narrowed."""
    try:
        return _arrays(_Unpickler(io.BytesIO(data), encoding="latin1").load(), len(data))
    except _MALFORMED as error:
        reason = error if isinstance(error, _Refused) else "it is cut short or damaged"
        raise FormatError(f"{name} is not a pickle of weights: {reason}") from None


def _arrays(content: Any, file_size: int) -> dict[str, Tensor]:
    blobs = content.get("blobs", content) if isinstance(content, dict) else None
    if not isinstance(blobs, dict):
        raise _Refused("it does not hold a dict of arrays")
    stored = {
        name.decode() if isinstance(name, bytes) else name: array
        for name, array in blobs.items()
        if isinstance(name, str | bytes) and isinstance(array, _Array) and array.holds_numbers()
    }
    distinct = set(stored.values())
    if sum(len(array.data) for array in distinct) > file_size:
        raise _Refused("its arrays are larger than the file")
    with np.errstate(all="ignore"):
        tensors = {array: array.tensor() for array in distinct}
    return {name: tensors[array] for name, array in stored.items()}
