"""Transforms for arrays of any kind."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from netbrew.data.arguments import as_dtype, check_count, check_fraction, check_type
from netbrew.data.rows import Array
from netdef.errors import InputError
from netdef.limits import check_size

Scalar: TypeAlias = bool | int | float | str | bytes
Selection: TypeAlias = int | Sequence[int] | slice | EllipsisType | None


@dataclass
class Fill:
    """Set every element to `fill_value`."""

    fill_value: Scalar

    def __call__(self, values: ArrayLike) -> Array:
        array = np.asarray(values)
        return np.full(array.shape, _scalar_like(array, self.fill_value, "Fill"))


@dataclass
class Duplicate:
    """Make two columns out of one."""

    def __call__(self, values: ArrayLike) -> tuple[Array, Array]:
        return np.asarray(values), np.array(values)


@dataclass
class Concatenate:
    """Join vectors end to end, between `prepend` and `append`."""

    axis: int = 0
    prepend: ArrayLike | None = None
    append: ArrayLike | None = None

    def __post_init__(self) -> None:
        if self.axis not in (0, -1):
            raise ValueError(f"Concatenate joins vectors, so axis is 0 or -1; got {self.axis}")

    def __call__(self, *columns: ArrayLike) -> Array:
        parts = [np.asarray(p) for p in (self.prepend, *columns, self.append) if p is not None]
        if any(part.ndim != 1 for part in parts):
            shapes = [list(part.shape) for part in parts]
            raise InputError(f"Concatenate: only 1D input supported, got shapes {shapes}")
        if len({part.dtype.type for part in parts}) > 1:
            types = ", ".join(str(part.dtype) for part in parts)
            raise InputError(f"Concatenate: the parts must have one type, got {types}")
        return np.concatenate(parts)


class Slice:
    """Select along each axis in turn, by an index, a list, a slice, or `None` for all of it.

    No axis is dropped: `Slice(1)` of a vector has one element.
    """

    def __init__(self, *slices: Selection) -> None:
        self.slices = slices

    def __call__(self, values: ArrayLike) -> Array:
        array = np.asarray(values)
        try:
            for axis, selection in enumerate(self.slices):
                array = array[(slice(None),) * axis + (_as_index(selection),)]
        except IndexError as error:
            raise InputError(f"Slice of shape {list(np.shape(values))}: {error}") from None
        return array


@dataclass
class PadEnd:
    """Pad or cut the end of each axis to `pad_shape`. `None` leaves an axis as it is."""

    pad_shape: Sequence[int | None]
    pad_value: Scalar | None = None

    def __post_init__(self) -> None:
        for size in self.pad_shape:
            if size is not None:
                check_count("each of pad_shape", size)

    def __call__(self, values: ArrayLike) -> Array:
        array = np.asarray(values)
        if array.ndim == 0:
            return array
        if array.ndim != len(self.pad_shape):
            raise InputError(f"PadEnd: cannot pad shape {list(array.shape)} to {self.pad_shape}")
        padding = np.zeros((), array.dtype)
        if self.pad_value is not None:
            padding = _scalar_like(array, self.pad_value, "PadEnd")
        shape = [new or old for old, new in zip(array.shape, self.pad_shape, strict=True)]
        dtype = np.promote_types(array.dtype, padding.dtype)
        padded = np.full(check_size(shape, dtype), padding, dtype)
        kept = tuple(slice(size) for size in np.minimum(shape, array.shape))
        padded[kept] = array[kept]
        return padded


class Relational(enum.Enum):
    """The comparisons of `Mask`."""

    EQ = np.equal
    NE = np.not_equal
    GT = np.greater
    GE = np.greater_equal
    LT = np.less
    LE = np.less_equal


@dataclass
class Mask:
    """Compare every element with `constant`."""

    operator: Relational
    constant: Scalar
    dtype: DTypeLike = np.bool_

    def __post_init__(self) -> None:
        if type(self.operator).__name__ != "Relational":  # ours, or MindSpore's
            raise TypeError(f"operator must be a Relational, got {self.operator!r}")
        self.operator, self.dtype = Relational[self.operator.name], as_dtype(self.dtype)

    def __call__(self, values: ArrayLike) -> Array:
        array = np.asarray(values)
        constant = _scalar_like(array, self.constant, "Mask")
        # Casting the constant to an integer type could round or wrap it, and change the answer.
        exact = constant if array.dtype.kind == "f" else self.constant
        return np.asarray(self.operator.value(array, exact), self.dtype)


@dataclass
class OneHot:
    """Turn a label into a vector, or a vector of labels into a matrix."""

    num_classes: int
    smoothing_rate: float = 0.0

    def __post_init__(self) -> None:
        check_count("num_classes", self.num_classes)
        check_fraction("smoothing_rate", self.smoothing_rate)

    def __call__(self, values: ArrayLike) -> Array:
        labels = np.squeeze(values)
        if labels.ndim > 1 or labels.dtype.kind not in "iu":
            raise InputError(
                "OneHot takes an integer or a vector of them, "
                f"got {labels.dtype} of shape {list(np.shape(values))}"
            )
        if (outside := labels[(labels < 0) | (labels >= self.num_classes)]).size:
            raise InputError(f"OneHot: label {outside[0]} is not from 0 to {self.num_classes - 1}")
        check_size((labels.size, self.num_classes), np.float64)
        hot: Array = labels[..., None] == np.arange(self.num_classes)
        if self.smoothing_rate:
            return (1 - self.smoothing_rate) * hot + self.smoothing_rate / self.num_classes
        return hot.astype(labels.dtype)


@dataclass
class TypeCast:
    """Convert to another type of element."""

    data_type: DTypeLike

    def __post_init__(self) -> None:
        self.data_type = check_type(self.data_type)

    def __call__(self, values: ArrayLike) -> Array:
        return np.asarray(values).astype(self.data_type)


def _scalar_like(array: Array, value: Scalar, transform: str) -> Array:
    """`value` in the type of `array`. Text keeps its own length."""
    is_text = isinstance(value, str | bytes)
    if is_text != (array.dtype.kind in "US"):
        raise InputError(f"{transform}: {value!r} does not go with elements of type {array.dtype}")
    return np.asarray(value) if is_text else np.asarray(value).astype(array.dtype)


def _as_index(selection: Selection) -> Any:
    if selection is None or selection is Ellipsis or selection is True:
        return slice(None)
    return selection if isinstance(selection, slice) else np.atleast_1d(selection)
