"""Reading and writing the elements that indices or masks name."""

import numpy as np

from exporter.onnx.importing.arrays import (
    along,
    arange,
    cast,
    cut,
    expand,
    from_start,
    pick,
    reshape,
    shape_of,
    size,
    unsqueeze,
    where,
)
from exporter.onnx.importing.graph import Value, binary, call, calls, integers, shaped, unary
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from interpreter.axes import axis_index


@imports
def Gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = axis + x.rank if axis < 0 else axis
    is_vector = indices.shape is not None and indices.rank == 1
    if is_vector or x.is_fixed(slice(axis, axis + 1)):  # else Gather differs on an empty axis
        if indices.array is not None and indices.array.min(initial=0) >= 0:
            return call("Gather", x, indices, axis=axis)
        return call("Gather", x, indices, axis=axis, wrap_indices=1)
    return call("Take", x, indices, axis=axis)


@imports
def GatherElements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return call("GatherElements", x, indices, axis=axis)


@imports
def GatherND(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return call("GatherND", x, indices, batch_dims=batch_dims)


@imports.named("ScatterElements", "Scatter")
def ScatterElements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    return unary("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)


@imports
def ScatterND(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    return unary("ScatterND", x, indices, updates, reduction=reduction)


@imports
def TensorScatter(
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    require(mode in ("linear", "circular"), f"the mode {mode!r}")
    places = along(arange(size(update, axis)), axis, cache.rank)
    places = places + along(starts, 0, cache.rank) if starts else places
    places = binary("Remainder", places, size(cache, axis)) if mode == "circular" else places
    return ScatterElements(cache, expand(places, shape_of(update)), update, axis=axis)


@imports
def ReverseSequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    times, ends = (
        along(arange(size(x, time_axis)), time_axis, x.rank),
        along(lengths, batch_axis, x.rank),
    )
    places = expand(where(times < ends, ends - 1 - times, times), shape_of(x))
    return unary("GatherElements", x, places, axis=time_axis)


@imports
def NonZero(x: Value) -> Value:
    return shaped(call("NonZero", x, gives=np.int64), (None if x.shape is None else x.rank, None))


@imports
def Compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    places = reshape(NonZero(condition), [-1])
    if axis is None:
        return pick(reshape(x, [-1]), 0, places)
    return pick(x, axis + x.rank if axis < 0 else axis, places)


@imports
def Unique(x: Value, *, axis: int | None = None, sorted: int = 1) -> list[Value]:
    return calls([x.dtype, *[np.int64] * 3], "UniqueSlices", x, axis=axis, sorted=sorted)


@imports
def OneHot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    axis, count = axis_index(axis, indices.rank + 1), cast(depth, np.int64)
    chosen = unsqueeze(from_start(cast(indices, np.int64), count), axis)
    is_on = binary("EQ", chosen, along(arange(count), axis, indices.rank + 1))
    return where(is_on, cut(values, 0, 1, 2), cut(values, 0, 0, 1))


def _diagonals(x: Value) -> Value:
    """For each element of a matrix, how far it lies above the main diagonal."""
    return arange(size(x, -1)) - unsqueeze(arange(size(x, -2)), 1)


@imports
def Trilu(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    offset = k or integers(0)
    return where(_diagonals(x) >= offset if upper else _diagonals(x) <= offset, x, x.like(0))


@imports
def EyeLike(x: Value, *, dtype: int = 0, k: int = 0) -> Value:
    """The booleans are cast afterwards, to the type that ONNX infers."""
    return binary("EQ", _diagonals(x), integers(k))
