"""Joining tensors, and cutting them apart."""

import numpy as np

from exporter.onnx.exporting.arrays import (
    END,
    cast,
    concat,
    size,
    squeeze,
    unsqueeze,
    vector,
)
from exporter.onnx.exporting.graph import Value, node, nodes
from exporter.onnx.exporting.table import Context, exports
from interpreter.ops.joining import joined_axis
from interpreter.schema import Ints, Order


@exports.named("Concat", "DepthConcat")
def Concat(*xs: Value, axis: int | None, add_axis: bool, order: Order) -> list[Value]:
    axis = joined_axis(axis, order, xs[0].rank + add_axis)
    xs = tuple(squeeze(x, *range(xs[0].rank, x.rank)) for x in xs)
    parts = [unsqueeze(x, axis) if add_axis else x for x in xs]
    return [concat(parts, axis), cast(vector([size(part, axis) for part in parts]), np.int32)]


@exports.named("Split", "DepthSplit")
def Split(
    x: Value,
    lengths: Value | None = None,
    *,
    context: Context,
    split: Ints,
    axis: int | None,
    add_axis: bool,
    order: Order,
) -> list[Value]:
    axis, count = joined_axis(axis, order, x.rank), context.outputs
    if add_axis or not (lengths or split):
        parts = nodes(count, "Split", x, axis=axis, num_outputs=count)
        return [squeeze(part, axis) for part in parts] if add_axis else parts
    parts = nodes(count, "Split", x, cast(lengths, np.int64) if lengths else split, axis=axis)
    for part in parts:
        part.shape = part.shape or (*x.dims[:axis], None, *x.dims[axis + 1 :])
    return parts


@exports
def Slice(x: Value, *bounds: Value, starts: Ints, ends: Ints) -> Value:
    """Caffe2's negative bounds count from one past the end."""
    if bounds and any(bound.array is None for bound in bounds):
        y = node("Slice", x, *(_from_end(cast(bound, np.int64)) for bound in bounds))
        y.shape = (None,) * x.rank
        return y
    if bounds:
        starts, ends = (tuple(np.asarray(bound.array).ravel().tolist()) for bound in bounds)
    axes = [i for i, span in enumerate(zip(starts, ends, strict=True)) if span != (0, -1)]
    edges = ([END if b[i] == -1 else b[i] + (b[i] < 0) for i in axes] for b in (starts, ends))
    return node("Slice", x, *edges, axes) if axes else x


def _from_end(bounds: Value) -> Value:
    return node("Where", node("Equal", bounds, -1), END, bounds + cast(bounds < 0, np.int64))
