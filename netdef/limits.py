"""Bounds on the work that a file or an input can ask for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from netdef.errors import LimitError


@dataclass(slots=True)
class Limits:
    """Each is far above real use. Assign to one to change it for the whole process."""

    tensor_bytes: int = 8 << 30
    nesting: int = 32
    iterations: int = 200_000
    image_pixels: int = 250_000_000


limits = Limits()


def check_limit(limit: str, amount: int, what: str) -> None:
    """Refuse `what` if its `amount` is past the limit of that name."""
    allowed = getattr(limits, limit)
    if amount > allowed:
        raise LimitError(
            f"{what}: {amount:,} is past the limit of {allowed:,}; "
            f"if that is meant, raise netbrew.limits.{limit}, or begin the command "
            f"`netbrew --limit {limit}=N`"
        )


def check_size(shape: Iterable[int], dtype: DTypeLike = np.float32) -> tuple[int, ...]:
    """Return `shape` if a tensor of that shape may be allocated."""
    dims = tuple([int(size) if hasattr(size, "__int__") else size for size in shape])
    for size in dims:  # one at a time, since a size may be symbolic
        if size < 0:
            raise ValueError(f"the shape {list(dims)} has a negative dimension")
    size = math.prod(dims) * np.dtype(dtype).itemsize
    if size > limits.tensor_bytes:
        check_limit("tensor_bytes", size, f"the bytes of a tensor of shape {list(dims)}")
    return dims
