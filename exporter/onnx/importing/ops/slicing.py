"""Joining tensors, cutting them, and picking elements from them."""

import numpy as np

from exporter.onnx.importing.arrays import (
    along,
    arange,
    cast,
    concat,
    cut,
    maximum,
    minimum,
    pick,
    reshape,
    size,
    squeeze,
    unsqueeze,
    where,
)
from exporter.onnx.importing.graph import Value, call, calls, integers
from exporter.onnx.importing.table import imports
from interpreter.axes import axis_index


@imports
def Concat(*xs: Value, axis: int) -> Value:
    return concat(xs, axis)


@imports
def Split(
    x: Value,
    split: Value | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    outputs: int,
) -> list[Value]:
    gives = [x.dtype] * outputs
    if split and split.array is None:
        return calls(gives, "Split", x, cast(split, np.int32), axis=axis)
    lengths = split.items() if split else None
    if num_outputs and (total := x.size(axis)) and total % outputs:
        each = -(-total // outputs)
        lengths = [each] * (outputs - 1) + [total - each * (outputs - 1)]
    return calls(gives, "Split", x, axis=axis, split=lengths)


@imports
def Slice(
    x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> Value:
    [count] = starts.fixed()
    for i, axis in enumerate(axes.items() if axes else range(count)):
        start, end = (cast(cut(bounds, 0, i, i + 1), np.int64) for bounds in (starts, ends))
        x = _slice(x, axis_index(axis, x.rank), start, end, steps.items()[i] if steps else 1)
    return x


def _slice(x: Value, axis: int, start: Value, end: Value, step: int) -> Value:
    """Caffe2's Slice cuts one axis, has no steps, and does not forgive bounds that cross."""
    length = x.size(axis)
    if length is not None and start.array is not None and end.array is not None:
        chosen = range(length)[start.item() : end.item() : step]
        if step == 1 and chosen:
            return cut(x, axis, chosen.start, chosen.stop)
        return pick(x, axis, integers(chosen))
    whole = size(x, axis)
    lowest, highest = (integers([0]), whole) if step > 0 else (integers([-1]), whole - 1)
    first, last = (minimum(maximum(_from_start(b, whole), lowest), highest) for b in (start, end))
    count = maximum((last - first + (step - np.sign(step))) / step, integers([0]))
    places = arange(count) if step == 1 else arange(count) * step
    return pick(x, axis, places + first)


def _from_start(indices: Value, length: Value) -> Value:
    """Indices that may count from the end, counted from the start."""
    if indices.array is not None and indices.array.min(initial=0) >= 0:
        return indices
    return indices + cast(indices < 0, indices.dtype) * cast(reshape(length, []), indices.dtype)


@imports
def Gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = axis + x.rank if axis < 0 else axis
    return call("Gather", x, _from_start(indices, size(x, axis)), axis=axis)


@imports
def GatherElements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis, flat = axis_index(axis, x.rank), integers(0)
    for i in range(x.rank):
        if i == axis:
            places = _from_start(cast(indices, np.int64), size(x, i))
        else:
            places = along(arange(size(indices, i)), i, x.rank)
        flat = flat * size(x, i) + places
    return call("Gather", reshape(x, [-1]), flat)


@imports
def GatherND(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    [depth], last = indices.fixed(slice(-1, None)), indices.rank - 1
    flat, indices = integers(0), cast(indices, np.int64)
    for i in range(batch_dims + depth):
        if i < batch_dims:
            places = along(arange(size(x, i)), i, indices.rank)
        else:
            places = _from_start(cut(indices, last, i - batch_dims, i - batch_dims + 1), size(x, i))
        flat = flat * size(x, i) + places
    rest = [size(x, i) for i in range(batch_dims + depth, x.rank)]
    return call("Gather", reshape(x, concat([integers([-1]), *rest], 0)), squeeze(flat, last))


@imports
def Trilu(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    diagonals = arange(size(x, -1)) - unsqueeze(arange(size(x, -2)), 1)
    offset = k or integers(0)
    return where(diagonals >= offset if upper else diagonals <= offset, x, x.like(0))
