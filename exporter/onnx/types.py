"""What is known of a tensor before it is computed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from netdef.tensors import Tensor

Dim: TypeAlias = int | str | None
"""A fixed size, the name of a symbolic size, or None if unknown."""
Dims: TypeAlias = tuple[Dim, ...]

_IN_ORDER = "float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64"
_DTYPES: dict[int, np.dtype[Any]] = dict(enumerate(map(np.dtype, _IN_ORDER.split()), 1))
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


class Unsupported(Exception):
    """An operator, with these arguments, has no equivalent in the target format."""


class NeedsShape(Unsupported):
    """The translation depends on a rank or a size that is not known."""


@dataclass(eq=False)
class Typed:
    dtype: np.dtype[Any]
    shape: Dims | None = None
    array: Tensor | None = None
    """The values, if it is a constant."""
    name: str = ""

    @property
    def dims(self) -> Dims:
        if self.shape is None:
            raise NeedsShape("the number of its input's axes is not known")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    def size(self, axis: int) -> int | None:
        """The size of an axis, if that is fixed."""
        size = None if self.shape is None else self.shape[axis]
        return size if isinstance(size, int) else None

    def fixed(self, axes: slice = slice(None)) -> tuple[int, ...]:
        """The sizes of some axes. Raises NeedsShape unless all of them are fixed."""
        sizes = tuple(size for size in self.dims[axes] if isinstance(size, int))
        if len(sizes) < len(self.dims[axes]):
            raise NeedsShape("the size of its input is not known")
        return sizes

    def is_fixed(self, axes: slice = slice(None)) -> bool:
        return self.shape is not None and all(isinstance(size, int) for size in self.shape[axes])


class Names:
    """Gives each value a unique name. On a clash, later values get a numeric suffix."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._given: dict[Typed, str] = {}
        self._taken = set(taken)
        self._clashes: Counter[str] = Counter()

    def give(self, value: Typed, name: str) -> None:
        self._given[value] = name

    def of(self, value: Typed, default: str) -> str:
        if value not in self._given:
            name = stem = value.name or default
            while name in self._taken:
                self._clashes[stem] += 1
                name = f"{stem}_{self._clashes[stem]}"
            self._taken.add(name)
            self._given[value] = name
        return self._given[value]


def code_of(dtype: Any) -> int:
    """ONNX's code for a numpy type."""
    return _CODES[np.dtype(dtype)]


def dtype_of(code: int) -> np.dtype[Any]:
    return _DTYPES[code]
