"""The fields of a record: a tree whose leaves, the scalars, may each hold a blob or an array."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np

from netbrew.builder.references import BlobReference
from netbrew.builder.scopes import require

FIELD_SEPARATOR = ":"
_Self = TypeVar("_Self", bound="Field")


class Metadata(NamedTuple):
    categorical_limit: int | None = None
    expected_value: Any = None
    feature_specs: Any = None


def as_field(value: Any) -> "Field":
    """A copy of a field; or a scalar of a type, of a blob or of an array."""
    if isinstance(value, Field):
        return value.clone()
    return Scalar(value) if isinstance(value, type | np.dtype) else Scalar(blob=value)


class Field:
    def __init__(self, children: Iterable[tuple[str, "Field"]] = ()) -> None:
        self._children = dict(children)
        self._parent: Field | None = None
        for child in self._children.values():
            child._parent = self

    def _leaves(self, *path: str) -> Iterator[tuple[str, "Scalar"]]:
        if isinstance(self, Scalar):
            yield FIELD_SEPARATOR.join(path), self
        for name, child in self._children.items():
            yield from child._leaves(*path, name)

    def _find(self, path: str) -> "Field | None":
        name, _, rest = path.partition(FIELD_SEPARATOR)
        child = self._children.get(name)
        return child._find(rest) if rest and child is not None else child

    def all_scalars(self) -> list["Scalar"]:
        return [scalar for _, scalar in self._leaves()]

    def field_names(self) -> list[str]:
        return [name for name, _ in self._leaves()]

    def field_types(self) -> list[np.dtype[Any]]:
        return [scalar.dtype for scalar in self.all_scalars()]

    def field_metadata(self) -> list[Metadata | None]:
        return [scalar.metadata for scalar in self.all_scalars()]

    def field_blobs(self) -> list[Any]:
        return [scalar.get() for scalar in self.all_scalars()]

    def has_blobs(self) -> bool:
        return all(scalar._blob is not None for scalar in self.all_scalars())

    def clone(self: _Self, keep_blobs: bool = True) -> _Self:
        clone = copy(self)
        Field.__init__(clone, ((name, f.clone(keep_blobs)) for name, f in self._children.items()))
        if isinstance(clone, Scalar) and not keep_blobs:
            clone.set_value(None)
        return clone

    def clone_schema(self: _Self) -> _Self:
        return self.clone(keep_blobs=False)

    def with_blobs(self: _Self, values: Sequence[Any], same_types: bool = False) -> _Self:
        """A copy whose scalars hold these blobs or arrays."""
        record, values = self.clone(), [values] if isinstance(values, BlobReference) else values
        scalars = record.all_scalars()
        require(len(scalars) == len(values), f"{len(values)} values for {len(scalars)} fields")
        for scalar, value in zip(scalars, values, strict=True):
            scalar.set_value(value, same_types)
        return record

    def with_new_blobs(self: _Self, net: Any) -> _Self:
        names = [name or "unnamed_scalar" for name in self.field_names()]
        return self.with_blobs([net.NextScopedBlob(name) for name in names])

    def slice(self) -> slice:
        """The slice that this field's scalars occupy among those of the whole record."""
        start = 0 if self._parent is None else self._parent.slice().start
        for sibling in () if self._parent is None else self._parent._children.values():
            if sibling is self:
                break
            start += len(sibling.all_scalars())
        return slice(start, start + len(self.all_scalars()))

    def __eq__(self, other: object) -> bool:
        aspects = Field.field_names, Field.field_types, Field.field_metadata
        return isinstance(other, Field) and all(of(self) == of(other) for of in aspects)

    def __repr__(self) -> str:
        children = ", ".join(f"{name}={child!r}" for name, child in self._children.items())
        return f"{type(self).__name__}({children})"


class Scalar(Field):
    """One value a row. A type may have a shape, as in `(np.float32, (3,))`."""

    dtype: np.dtype[Any]

    def __init__(self, dtype: Any = None, blob: Any = None, metadata: Metadata | None = None):
        super().__init__()
        self.metadata: Metadata | None = None
        self.set(dtype, blob, metadata)

    def set(
        self,
        dtype: Any = None,
        blob: Any = None,
        metadata: Metadata | None = None,
        unsafe: bool = False,
    ) -> None:
        if isinstance(blob, str | bytes):
            raise ValueError(f"{blob!r:.60} should be a BlobReference or an array")
        self.set_type(dtype)
        base, shape = self.dtype.base, self.dtype.shape
        if blob is not None and not isinstance(blob, BlobReference):
            if not isinstance(blob, np.ndarray):
                require(base != np.void, f"a field without a type cannot hold {blob!r:.60}")
                blob = np.array(blob, base, ndmin=1)
                blob = blob if blob.size else blob.reshape(0, *shape)
            if base != np.void:
                blob = np.array(blob, base)
                self.dtype = np.dtype((base, blob.shape[1:] or shape))
        self._blob = blob
        if metadata := metadata or self.metadata:
            self.set_metadata(metadata)

    def set_type(self, dtype: Any) -> None:
        self._declared = dtype
        if isinstance(dtype, tuple):
            if dtype[0] == np.void:
                raise TypeError("a field with a shape needs a type")
            dtype = dtype[0], tuple(np.atleast_1d(dtype[1]))
        self.dtype = np.dtype(np.void if dtype is None else dtype)
        require(not self.dtype.fields, "a structured type needs schema.from_dtype")

    def set_value(
        self, blob: Any, throw_on_type_mismatch: bool = False, unsafe: bool = False
    ) -> None:
        if throw_on_type_mismatch and self.dtype.base != np.void:
            found = getattr(blob, "dtype", type(blob))
            require(found == self.dtype.base, f"the field should be {self.dtype.base}, not {found}")
        self.set(self._declared, blob)

    def set_metadata(self, value: Metadata) -> None:
        fits = value.categorical_limit is None or self.dtype.base.kind in "iu"
        require(fits, f"a categorical_limit is for integers, not for {self.dtype}")
        self.metadata = value

    def get(self) -> Any:
        require(self._blob is not None, "this field has no blob or array yet")
        return self._blob

    __call__ = get

    def field_type(self) -> np.dtype[Any]:
        return self.dtype

    def id(self) -> int:
        return int(self.slice().start)

    def __repr__(self) -> str:
        return f"Scalar({self.dtype!r}, {self._blob!r}, {self.metadata!r})"


class _Branch(Field):
    """A field whose children are reached as attributes, or as items by paths such as "a:b"."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in self._children:
            raise AttributeError(f"the record has no field {name!r}")
        return self._children[name]

    def __getitem__(self, path: Any) -> Any:
        if (field := self._find(path)) is None:
            raise KeyError(f"the record has no field {path!r}")
        return field

    def __contains__(self, path: str) -> bool:
        return self._find(path) is not None


class List(_Branch):
    """Any number of values a row. The fields of a list of structs are its attributes too."""

    def __init__(self, values: Any, lengths_blob: Any = None) -> None:
        given = isinstance(lengths_blob, Field)
        lengths = lengths_blob.clone() if given else Scalar(np.int32, lengths_blob)
        super().__init__([("lengths", lengths), ("values", as_field(values))])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "lengths":
            return super().__getattr__(name)
        values = self._children["values"]
        if name == "_items" or (name in ("value", "items") and not isinstance(values, Struct)):
            return values
        return getattr(values if isinstance(values, Struct) else Struct(), name)


class Struct(_Branch):
    """Named fields, given as pairs. A name such as "a:b" makes a struct within it."""

    def __init__(self, *fields: tuple[str, Any]) -> None:
        children: dict[str, Any] = {}
        for path, value in fields:
            require(path not in ("", "lengths"), f"a struct's field cannot be named {path!r}")
            name, _, rest = path.partition(FIELD_SEPARATOR)
            field, earlier = Struct((rest, value)) if rest else as_field(value), children.get(name)
            if isinstance(earlier, Struct) and isinstance(field, Struct):
                field = earlier + field
            elif earlier is not None:
                raise ValueError(f"the field {name!r} is given twice")
            children[name] = field
        super().__init__(children.items())

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise TypeError("a struct cannot be changed: add another to it")
        super().__setattr__(name, value)

    @property
    def fields(self) -> dict[str, Field]:
        return self._children

    def get_children(self) -> list[tuple[str, Field]]:
        return list(self.fields.items())

    def get(self, item: str, default_value: Any) -> Any:
        return self.fields.get(item, default_value)

    def __len__(self) -> int:
        return len(self.fields)

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields.values())

    def __getitem__(self, key: Any) -> Any:
        """A field by its path or position, or a struct of fields for a list of those."""
        if not isinstance(key, list | tuple):
            return super().__getitem__(self._path(key))
        return Struct(*((self._path(each), self[each]) for each in key))

    def _path(self, key: int | str) -> str:
        return list(self.fields)[key] if isinstance(key, int) else key

    def __add__(self, other: "Struct") -> "Struct":
        if not isinstance(other, Struct):
            return NotImplemented
        try:
            return Struct(*self.get_children(), *other.get_children())
        except ValueError as error:
            raise TypeError(f"the structs cannot be added: {error}") from None

    def __sub__(self, other: "Struct") -> "Struct":
        if not isinstance(other, Struct):
            return NotImplemented
        kept = dict[str, Any](self.fields)
        for name, field in other.get_children():
            if name in kept and type(kept[name]) is not type(field):
                raise TypeError(f"the structs' fields {name!r} are of different kinds")
            if name in kept and isinstance(field, Struct) and (rest := kept[name] - field):
                kept[name] = rest
            else:
                kept.pop(name, None)
        return Struct(*kept.items())
