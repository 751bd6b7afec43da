"""Buffers, and strided views that are checked to lie inside them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from netdef.errors import NetbrewError
from netdef.tensors import Shape, Tensor

ALIGNMENT = 64
"""Bytes. Buffers that start on a cache line are faster; kernels do not depend on it."""


def require(condition: object, what: str) -> None:
    """Kernels check nothing, so whatever they rely on is stated with this."""
    if not condition:
        raise NetbrewError(f"cannot make a safe plan: {what}")


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


@dataclass(eq=False, slots=True)
class Buffer:
    role: Literal["input", "output", "arena", "constant", "packed"]
    size: int
    dtype: np.dtype[Any]
    constant: Tensor | None = field(default=None, repr=False)
    """A constant's elements, to be laid out in C order."""

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def view(self, shape: Sequence[int]) -> "View":
        """The first elements, in C order."""
        strides = [1] * len(shape)
        for axis in range(len(shape) - 1, 0, -1):
            strides[axis - 1] = strides[axis] * shape[axis]
        return View(self, 0, tuple(shape), tuple(strides))


@dataclass(frozen=True, slots=True)
class View:
    """The offset and strides count elements. Strides may be zero or negative."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    def __post_init__(self) -> None:
        low = high = self.offset
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size == 0:
                return
            require(size > 0, "a size is negative")
            low += min(stride, 0) * (size - 1)
            high += max(stride, 0) * (size - 1)
        require(low >= 0 and high < self.buffer.size, "a view reaches outside its buffer")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def has_adjacent_channels(self) -> bool:
        return self.shape[-1] == 1 or self.strides[-1] == 1

    def transposed(self, *axes: int) -> "View":
        require(sorted(axes) == list(range(len(self.shape))), "axes are not a permutation")
        shape, strides = (tuple(sizes[a] for a in axes) for sizes in (self.shape, self.strides))
        return View(self.buffer, self.offset, shape, strides)

    def sliced(self, axis: int, start: int, count: int, step: int = 1) -> "View":
        """`count` places of an axis. A step of zero repeats one."""
        ends = start, start + (count - 1) * step
        inside = count == 0 or 0 <= min(ends) <= max(ends) < self.shape[axis]
        require(inside, "a slice reaches outside its axis")
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        offset = self.offset + start * self.strides[axis] if count else self.offset
        return View(self.buffer, offset, tuple(shape), tuple(strides))

    def broadcast(self, shape: Shape) -> "View":
        strides = [0] * len(shape)
        for axis in range(-len(self.shape), 0):
            if self.shape[axis] != 1:
                require(self.shape[axis] == shape[axis], "shapes do not broadcast")
                strides[axis] = self.strides[axis]
        return View(self.buffer, self.offset, shape, tuple(strides))

    def try_reshape(self, shape: Shape) -> "View | None":
        """The same elements in another shape, if strides can describe that."""
        require(math.prod(shape) == self.size, "a reshape changes the size")
        runs = merge_axes(self.shape, [self.strides])
        strides, left, stride = [], 1, 1
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, (stride,) = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return View(self.buffer, self.offset, shape, tuple(reversed(strides)))

    def reshaped(self, *shape: int) -> "View":
        view = self.try_reshape(shape)
        if view is None:
            raise NetbrewError(f"cannot make a safe plan: {self} cannot be seen as {shape}")
        return view


def merge_axes(shape: Shape, strides: Sequence[Shape]) -> list[tuple[int, Shape]]:
    """The fewest axes that walk some views in the same order: a size and each view's stride."""
    merged: list[tuple[int, Shape]] = []
    for size, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if size == 1:
            continue
        if merged and merged[-1][1] == tuple(step * size for step in steps):
            size *= merged.pop()[0]
        merged.append((size, steps))
    return merged
