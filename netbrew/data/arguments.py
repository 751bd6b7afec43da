"""Checks on the arguments of datasets and transforms, made when they are built."""

from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from netdef.errors import listing

Names: TypeAlias = str | Sequence[str]
Size: TypeAlias = int | Sequence[int]


def check_count(name: str, value: Any, least: int = 1) -> int:
    """`value`, which must be a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return int(value)


def check_fraction(name: str, value: float) -> float:
    """`value`, which must be from 0 to 1."""
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, got {value}")
    return float(value)


def check_range(name: str, bounds: Sequence[float]) -> tuple[float, float]:
    """`bounds` as (low, high), neither of them negative."""
    if len(bounds) != 2 or not 0 <= bounds[0] <= bounds[1]:
        raise ValueError(f"{name} must be (low, high) with 0 <= low <= high, got {bounds}")
    return float(bounds[0]), float(bounds[1])


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """A type as numpy names it, or as MindSpore does: `mindspore.int32`."""
    if type(dtype).__module__.startswith("mindspore"):
        return np.dtype(repr(dtype).removeprefix("mindspore.").rstrip("_").replace("string", "str"))
    return np.dtype(dtype)


def refuse_if_given(**arguments: object) -> None:
    """Refuse MindSpore's arguments that are not supported here and would change the rows."""
    if given := [name for name, value in arguments.items() if value is not None]:
        raise ValueError(f"netbrew.data does not provide {listing(given)}; leave it out")


def check_type(dtype: DTypeLike) -> str:
    """The name of a type of number, or "str"."""
    chosen = as_dtype(dtype)
    if chosen.kind not in "biuf" and chosen.name != "str":
        raise TypeError(f"expected a type of number, or str; got {dtype!r}")
    return chosen.name


def check_image_size(size: Size) -> int | tuple[int, int]:
    """`size` as one number or as (height, width)."""
    if not isinstance(size, Sequence):
        return check_count("size", size)
    if len(size) != 2:
        raise ValueError(f"size must be one number or (height, width), got {size}")
    return check_count("height", size[0]), check_count("width", size[1])


def check_names(name: str, columns: Names) -> tuple[str, ...]:
    """`columns` as one or more distinct names."""
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    if not names:
        raise ValueError(f"{name} must name at least one column")
    if repeated := [column for column, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{name} would have the column {listing(repeated)} more than once")
    return names
