"""Joining tensors, and cutting them."""

import numpy as np

from exporter.onnx.importing.arrays import arange, cast, concat, cut, expand, resized, size
from exporter.onnx.importing.graph import Value, call, calls, integers, shaped
from exporter.onnx.importing.table import imports
from interpreter.axes import axis_index


@imports
def Concat(*xs: Value, axis: int = 1) -> Value:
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
    if num_outputs and not split:  # the last part may be shorter
        each = (size(x, axis) + (outputs - 1)) / outputs
        split = concat([*[each] * (outputs - 1), size(x, axis) - each * (outputs - 1)], 0)
    if split and split.array is None:
        parts = calls([x.dtype] * outputs, "Split", x, cast(split, np.int32), axis=axis)
    else:
        lengths = split and cast(split, np.int64).items()
        parts = calls([x.dtype] * outputs, "Split", x, axis=axis, split=lengths)
    return [resized(y, x, axis_index(axis, x.rank)) for y in parts] if x.shape else parts


@imports
def Slice(
    x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> Value:
    axes = axes or arange(size(starts, 0))
    steps = steps or expand(integers(1), size(starts, 0))
    if x.shape is None or axes.array is None:
        y = call("StridedSlice", x, starts, ends, axes, steps)
        return shaped(y, x.shape and (None,) * x.rank)
    places = [axis_index(axis, x.rank) for axis in axes.items()]
    are_known = all(setting.array is not None for setting in (starts, ends, steps))
    length = x.size(places[0]) if are_known and steps.items() == [1] else None
    if length and (kept := range(length)[starts.item() : ends.item()]):
        return cut(x, places[0], kept.start, kept.stop)
    y = call("StridedSlice", x, starts, ends, axes, steps)
    return shaped(y, tuple(None if i in places else size for i, size in enumerate(x.shape)))
