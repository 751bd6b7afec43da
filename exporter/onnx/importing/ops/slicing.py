"""Joining tensors, cutting them, and picking elements from them."""

import numpy as np

from exporter.onnx.importing.arrays import (
    along,
    arange,
    cast,
    concat,
    cut,
    expand,
    maximum,
    minimum,
    pick,
    reshape,
    shape_of,
    size,
    squeeze,
    unsqueeze,
    where,
)
from exporter.onnx.importing.graph import Value, binary, call, calls, integers, shaped
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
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
    return call("Gather", reshape(x, [-1]), _flat_places(x, indices, axis))


@imports
def GatherND(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return call("Gather", *_rows_and_places(x, indices, batch_dims))


@imports.named("ScatterElements", "Scatter")
def ScatterElements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    return _scatter(x, reshape(x, [-1]), _flat_places(x, indices, axis), updates, reduction)


@imports
def ScatterND(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    return _scatter(x, *_rows_and_places(x, indices, 0), updates, reduction)


def _scatter(x: Value, rows: Value, places: Value, updates: Value, reduction: str) -> Value:
    """x, seen as `rows`, with new ones at `places`. Caffe2 can sum them, so it counts them too."""
    require(reduction in ("none", "add"), f"the reduction {reduction!r}")
    places = reshape(places, [-1])
    rows = reshape(rows, concat([size(rows, 0), integers([-1])], 0))
    numbers = cast(updates, np.int32) if updates.dtype == np.bool_ else updates
    numbers = reshape(numbers, concat([size(places, 0), size(shaped(rows, (None, None)), 1)], 0))
    sums, counts = (
        call("SparseToDense", places, each, rows, gives=numbers.dtype)
        for each in (numbers, expand(numbers.like([[1]]), shape_of(numbers)))
    )
    if reduction == "add":
        rows = rows + sums
    else:
        rows = where(counts > 0, cast(sums / maximum(counts, counts.like(1)), x.dtype), rows)
    return shaped(reshape(rows, shape_of(x)), x.shape)


def _flat_places(x: Value, indices: Value, axis: int) -> Value:
    """Where the elements that `indices` picks along an axis are, once x is flattened."""
    axis, flat = axis_index(axis, x.rank), integers(0)
    for i in range(x.rank):
        if i == axis:
            places = _from_start(cast(indices, np.int64), size(x, i))
        else:
            places = along(arange(size(indices, i)), i, x.rank)
        flat = flat * size(x, i) + places
    return flat


def _rows_and_places(x: Value, indices: Value, batch_dims: int) -> tuple[Value, Value]:
    """x with the axes that are indexed made one, and the places along it that `indices` picks."""
    [depth], last = indices.fixed(slice(-1, None)), indices.rank - 1
    flat, indices = integers(0), cast(indices, np.int64)
    for i in range(batch_dims + depth):
        if i < batch_dims:
            places = along(arange(size(x, i)), i, indices.rank)
        else:
            places = _from_start(cut(indices, last, i - batch_dims, i - batch_dims + 1), size(x, i))
        flat = flat * size(x, i) + places
    rest = [size(x, i) for i in range(batch_dims + depth, x.rank)]
    rows = reshape(x, concat([integers([-1]), *rest], 0))
    return shaped(rows, (None, *x.dims[batch_dims + depth :])), squeeze(flat, last)


@imports
def OneHot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    axis, count = axis_index(axis, indices.rank + 1), cast(depth, np.int64)
    chosen = unsqueeze(_from_start(cast(indices, np.int64), count), axis)
    is_on = binary("EQ", chosen, along(arange(count), axis, indices.rank + 1))
    return where(is_on, cut(values, 0, 1, 2), cut(values, 0, 0, 1))


@imports
def Trilu(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    diagonals = arange(size(x, -1)) - unsqueeze(arange(size(x, -2)), 1)
    offset = k or integers(0)
    return where(diagonals >= offset if upper else diagonals <= offset, x, x.like(0))
