"""Cutting and padding."""

import numpy as np

from exporter.onnx.forms.table import forms
from exporter.onnx.importing.arrays import (
    arange,
    cast,
    concat,
    cut,
    expand,
    from_start,
    maximum,
    minimum,
    pick,
    reshape,
    resized,
    size,
)
from exporter.onnx.importing.graph import Value, integers
from interpreter.axes import axis_index
from interpreter.ops.onnx.slicing import borders, spans
from netdef.limits import check_size


@forms
def StridedSlice(x: Value, starts: Value, ends: Value, axes: Value, steps: Value) -> Value:
    for i, (axis, step) in enumerate(zip(axes.items(), steps.items(), strict=True)):
        start, end = (cast(cut(bounds, 0, i, i + 1), np.int64) for bounds in (starts, ends))
        x = _slice(x, axis_index(axis, x.rank), start, end, step)
    return x


def _slice(x: Value, axis: int, start: Value, end: Value, step: int) -> Value:
    """Slice one axis. Caffe2's Slice has no step, and fails if the start is past the end."""
    length = x.size(axis)
    if length is not None and start.array is not None and end.array is not None:
        [span] = spans((length,), start.items(), end.items(), [0], [step])
        if step == 1 and span.length:
            return cut(x, axis, span.first, span.first + span.length)
        return pick(x, axis, integers(span.first + step * np.arange(span.length)))
    whole, zero = size(x, axis), integers([0])
    lowest, highest = (zero, whole) if step > 0 else (integers([-1]), whole - 1)
    first = minimum(maximum(from_start(start, whole), zero), highest)
    last = minimum(maximum(from_start(end, whole), lowest), highest)
    count = maximum((last - first + (step - np.sign(step))) / step, zero)
    places = arange(count) if step == 1 else arange(count) * step
    return pick(x, axis, places + first)


@forms
def Pad(x: Value, pads: Value, value: Value, axes: Value | None = None, *, mode: str) -> Value:
    for axis, (before, after) in enumerate(
        borders(x.rank, pads.items(), axes.items() if axes else None)
    ):
        crop, amounts = (max(-before, 0), min(after, 0) - 1), (max(before, 0), max(after, 0))
        if mode == "constant":  # a crop may then reach into the border
            x = cut(_pad_axis(x, axis, amounts, mode, value), axis, *crop)
        else:
            x = _pad_axis(cut(x, axis, *crop), axis, amounts, mode, value)
    return x


def _pad_axis(x: Value, axis: int, amounts: tuple[int, int], mode: str, value: Value) -> Value:
    def border(amount: int) -> list[Value]:
        shape = concat([integers([amount]) if i == axis else size(x, i) for i in range(x.rank)], 0)
        return [expand(reshape(value, [1]), shape)] if amount else []

    if not any(amounts):
        return x
    length = x.size(axis)
    if mode == "constant":
        joined = concat([*border(amounts[0]), x, *border(amounts[1])], axis)
        return resized(joined, x, axis, length and length + sum(amounts))
    [length] = x.fixed(slice(axis, axis + 1))
    check_size([length + sum(amounts)])
    return pick(x, axis, integers(np.pad(np.arange(length), amounts, mode)))  # type: ignore[call-overload]
