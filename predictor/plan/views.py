"""Buffers, and strided views that are checked to lie inside them. Their sizes may be symbolic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from interpreter.symbolic.sizes import maximum, round_up, same, surely
from netdef.tensors import Shape, Tensor

ALIGNMENT = 64
"""Bytes. Buffers that start on a cache line are faster; kernels do not depend on it."""


class PlanningError(Exception):
    """A bug in the planner, never a fault in the net."""


def require(condition: object, what: str) -> None:
    """Kernels check nothing, so whatever they rely on is stated with this.

    Where it depends on the sizes, it becomes a guard that each run checks.
    """
    if not condition:
        raise PlanningError(f"cannot make a safe plan: {what}")


def require_unless_empty(shape: Sequence[int], margins: Sequence[int], what: str) -> None:
    """Require that no margin is negative, unless the shape has no elements."""
    unsure = [margin for margin in margins if not surely(margin >= 0)]
    may_be_zero = [-size for size in shape if not surely(size > 0)]
    for margin in unsure:
        require(maximum(margin, *may_be_zero) >= 0, what)


@dataclass(eq=False, slots=True)
class Buffer:
    role: Literal["input", "output", "arena", "constant", "packed", "variable", "host"]
    """A variable outlives a branch or a loop iteration. A host buffer is a numpy array."""
    size: int
    dtype: np.dtype[Any]
    constant: Tensor | None = field(default=None, repr=False)
    """A constant's elements, in C order."""
    same_as: "Buffer | None" = None
    """The variable that this buffer aliases, with the size it has at another point of the run."""

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def room(self) -> int:
        """Its bytes in an arena. A size may come out negative in a branch that is not taken."""
        return round_up(maximum(self.nbytes, 0), ALIGNMENT)

    def view(self, shape: Sequence[int]) -> "View":
        """The first elements, in C order."""
        return View(self, 0, tuple(shape), dense_strides(shape))


class View(NamedTuple):
    """The offset and strides count elements. Strides may be zero or negative."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    def check(self) -> None:
        low = high = self.offset
        for size, stride in zip(self.shape, self.strides, strict=True):
            require(size >= 0, "a size is negative")
            if stride >= 0:
                high += stride * (size - 1)
            else:
                low += stride * (size - 1)
        margins = low, self.buffer.size - 1 - high
        require_unless_empty(self.shape, margins, "a view reaches outside its buffer")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def has_adjacent_channels(self) -> bool:
        return not self.shape or surely(self.strides[-1] == 1) or surely(self.shape[-1] == 1)

    @property
    def is_dense(self) -> bool:
        """Whether its elements are adjacent, in C order."""
        runs = merge_axes(self.shape, [self.strides])
        return not runs or (len(runs) == 1 and surely(runs[0][1][0] == 1))

    def is_same(self, other: "View") -> bool:
        if (self.buffer.same_as or self.buffer) is not (other.buffer.same_as or other.buffer):
            return False
        own, others = ((v.offset, *v.shape, *v.strides) for v in (self, other))
        return same(own, others)

    def transposed(self, *axes: int) -> "View":
        require(sorted(axes) == list(range(len(self.shape))), "axes are not a permutation")
        shape, strides = (tuple([sizes[a] for a in axes]) for sizes in (self.shape, self.strides))
        return View(self.buffer, self.offset, shape, strides)

    def sliced(self, axis: int, start: int, count: int, step: int = 1) -> "View":
        """`count` elements along an axis. A step of zero repeats one element."""
        low, high = (start, start + (count - 1) * step)[:: -1 if step < 0 else 1]
        margins = low, self.shape[axis] - 1 - high
        require_unless_empty([count], margins, "a slice reaches outside its axis")
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        offset = self.offset + start * self.strides[axis]
        return View(self.buffer, offset, tuple(shape), tuple(strides))

    def broadcast(self, shape: Shape) -> "View":
        strides = [0] * len(shape)
        for axis in range(-len(self.shape), 0):
            own = self.shape[axis]
            if surely(own == 1):
                continue
            if own is shape[axis] or own == shape[axis]:
                strides[axis] = self.strides[axis]
            else:
                require(own == 1, "shapes do not broadcast")
        return View(self.buffer, self.offset, shape, tuple(strides))

    def try_reshape(self, shape: Sequence[int]) -> "View | None":
        """The same elements in another shape, if strides can describe that for all sizes."""
        if same(shape, self.shape):
            return self
        require(math.prod(shape) == self.size, "a reshape changes the size")
        runs = merge_axes(self.shape, [self.strides])
        strides, filled, run, stride = [], 1, 1, 1
        for size in reversed(shape):
            if runs and not surely(size == 1) and surely(filled == run):
                (run, (stride,)), filled = runs.pop(), 1
            strides.append(stride * filled)
            filled *= size
        # Only the outermost run may be split into sizes whose product is not provably its length.
        return None if runs else View(self.buffer, self.offset, tuple(shape), tuple(strides[::-1]))

    def reshaped(self, *shape: int) -> "View":
        view = self.try_reshape(shape)
        if view is None:
            raise PlanningError(f"cannot make a safe plan: {self} cannot be seen as {shape}")
        return view


def dense_strides(shape: Sequence[int]) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def merge_axes(shape: Shape, strides: Sequence[Shape]) -> list[tuple[int, Shape]]:
    """The fewest axes that walk some views in the same order: a size and each view's stride."""
    merged: list[tuple[int, Shape]] = []
    for size, steps in zip(shape, zip(*strides, strict=True), strict=True):
        is_single = surely(size == 1)  # it may still be a symbolic expression, as may the strides
        if merged and same(merged[-1][1], [step * size for step in steps]):
            merged.append((merged.pop()[0] * (1 if is_single else size), steps))
        elif not is_single:
            merged.append((size, steps))
    return merged
