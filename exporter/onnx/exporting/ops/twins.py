"""The operators that netbrew took from ONNX, which are exported as their originals."""

from functools import partial
from typing import Any

import numpy as np

from exporter.onnx.exporting.arrays import cast, reshape
from exporter.onnx.exporting.graph import Value, node, nodes
from exporter.onnx.exporting.table import Context, exports
from exporter.onnx.tables import require
from interpreter.ops.onnx.windows import Sliding
from interpreter.schema import Ints

_AS_THEY_ARE = {
    **{name: name for name in ("Acosh", "Asinh", "Atanh", "Round", "Det", "NonZero")},
    "Maximum": "Max",
    "Minimum": "Min",
    "Select": "Where",
}


def _ranked(y: Value, rank: int | None) -> Value:
    """Set y's rank if it is unknown, as it is after ONNX's inference on a non-constant setting."""
    y.shape = (None,) * rank if y.shape is None and rank is not None else y.shape
    return y


def _like(y: Value, x: Value, more: int | None = 0) -> Value:
    return _ranked(y, None if x.shape is None or more is None else x.rank + more)


for name, kind in _AS_THEY_ARE.items():
    exports.named(name)(partial(lambda kind, *inputs: node(kind, *inputs), kind))


@exports
def CheckShape(x: Value, *, shape: Ints) -> Value:
    """No node is needed: it is enough that the graph's declared shape matches."""
    differs = any(size not in (-1, own) for size, own in zip(shape, x.dims, strict=False))
    if shape and (differs or len(shape) != x.rank):
        raise ValueError(f"the model is only for inputs of the shape {list(shape)}")
    return x if shape else reshape(x, [])


@exports
def ReshapeTo(x: Value, *, shape: Ints) -> Value:
    return node("Reshape", x, shape)


@exports
def BroadcastTo(x: Value, shape: Value) -> Value:
    count = shape.size(0)
    return _ranked(
        node("Expand", x, shape), None if count is None or x.shape is None else max(count, x.rank)
    )


@exports
def SqueezeAxes(x: Value, axes: Value | None = None) -> Value:
    count = axes.size(0) if axes else None
    return _like(node("Squeeze", x, axes), x, count and -count)


@exports
def UnsqueezeAxes(x: Value, axes: Value) -> Value:
    return _like(node("Unsqueeze", x, axes), x, axes.size(0))


@exports
def StridedSlice(x: Value, *settings: Value) -> Value:
    return _like(node("Slice", x, *(cast(each, np.int64) for each in settings)), x)


@exports
def Pad(x: Value, pads: Value, value: Value, axes: Value | None = None, *, mode: str) -> Value:
    return _like(node("Pad", x, pads, value, axes and cast(axes, np.int64), mode=mode), x)


@exports
def Take(x: Value, indices: Value, *, axis: int) -> Value:
    return node("Gather", x, indices, axis=axis)


@exports
def GatherElements(x: Value, indices: Value, *, axis: int) -> Value:
    return node("GatherElements", x, indices, axis=axis)


@exports
def GatherND(x: Value, indices: Value, *, batch_dims: int) -> Value:
    return node("GatherND", x, cast(indices, np.int64), batch_dims=batch_dims)


@exports
def ScatterElements(
    x: Value, indices: Value, updates: Value, *, axis: int, reduction: str
) -> Value:
    require(reduction != "mean", "the reduction 'mean'")
    return node("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)


@exports
def ScatterND(x: Value, indices: Value, updates: Value, *, reduction: str) -> Value:
    require(reduction != "mean", "the reduction 'mean'")
    return node("ScatterND", x, cast(indices, np.int64), updates, reduction=reduction)


@exports
def UniqueSlices(x: Value, *, axis: int | None, sorted: bool) -> list[Value]:
    return nodes(4, "Unique", x, axis=axis, sorted=int(sorted))


@exports
def Remainder(a: Value, b: Value, *, fmod: bool) -> Value:
    if fmod or a.dtype.kind != "f":
        return node("Mod", a, b, fmod=int(fmod))
    rest = node("Mod", a, b, fmod=1)
    return node("Where", node("Sign", rest) * node("Sign", b) < 0, rest + b, rest)


@exports
def Reduce(
    x: Value, axes: Value, *, function: str, keepdims: bool, noop_with_empty_axes: bool
) -> Value:
    flags = {"keepdims": int(keepdims), "noop_with_empty_axes": int(noop_with_empty_axes)}
    count = 0 if keepdims else axes.size(0)
    return _like(node(f"Reduce{function}", x, axes, **flags), x, count and -count)


@exports
def LogSoftmax(x: Value, *, axis: int) -> Value:
    return node("LogSoftmax", x, axis=axis)


@exports
def CumSum(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return node("CumSum", x, axis, exclusive=int(exclusive), reverse=int(reverse))


@exports
def ExtremeK(x: Value, k: Value, *, axis: int, largest: bool) -> list[Value]:
    results = nodes(2, "TopK", x, reshape(k, [1]), axis=axis, largest=int(largest))
    return [_like(y, x) for y in results]


@exports
def Einsum(*xs: Value, equation: str) -> Value:
    return node("Einsum", *xs, equation=equation)


@exports
def DFT(
    x: Value, axis: Value, length: Value | None = None, *, inverse: bool, onesided: bool
) -> Value:
    return _like(node("DFT", x, length, axis, inverse=int(inverse), onesided=int(onesided)), x)


@exports
def GridSample(
    x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: bool
) -> Value:
    return node(
        "GridSample",
        x,
        grid,
        mode=mode,
        padding_mode=padding_mode,
        align_corners=int(align_corners),
    )


@exports
def NonMaxSuppression(*inputs: Value, center_point_box: bool) -> Value:
    return node("NonMaxSuppression", *inputs, center_point_box=int(center_point_box))


def _attributes(sliding: Sliding) -> dict[str, Any]:
    given = {
        name: value for name, value in vars(sliding).items() if value not in ((), "NOTSET", False)
    }
    return {name: int(value) if value is True else value for name, value in given.items()}


@exports
def MaxPoolWithIndices(
    x: Value, *, kernel_shape: Ints, sliding: Sliding, storage_order: bool, context: Context
) -> list[Value]:
    how = {"kernel_shape": kernel_shape, "storage_order": int(storage_order)}
    return nodes(context.outputs, "MaxPool", x, **how, **_attributes(sliding))


@exports
def SumPool(
    x: Value, *, kernel_shape: Ints, sliding: Sliding, average: bool, count_include_pad: bool
) -> Value:
    how = {"kernel_shape": kernel_shape, **_attributes(sliding)}
    if average:
        return node("AveragePool", x, count_include_pad=int(count_include_pad), **how)
    return node("LpPool", node("Relu", x), p=1, **how) - node(
        "LpPool", node("Relu", 0 - x), p=1, **how
    )


@exports
def Fold(x: Value, image: Value, block: Value, *, sliding: Sliding) -> Value:
    return node("Col2Im", x, image, block, **_attributes(sliding))
