"""ONNX's quantised operators, which are exported unchanged, and Caffe2's Int8 operators.

An Int8 operator becomes its float version between DequantizeLinear and QuantizeLinear. Runtimes
recognise that pattern, and compute it in integers. Their rounding is not QNNPACK's, so a result may
differ from Caffe2's by one quantisation step.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps

import numpy as np

from exporter.onnx.exporting.arrays import (
    Size,
    as_matrix,
    channels_first,
    clip,
    expand,
    reshape,
    size,
    take,
    transpose,
)
from exporter.onnx.exporting.graph import Quantised, Value, constant, node, nodes
from exporter.onnx.exporting.ops import (
    activations,
    arithmetic,
    convolution,
    detection,
    images,
    linear,
    shapes,
    slicing,
)
from exporter.onnx.exporting.table import Context, exports
from exporter.onnx.tables import require
from interpreter.axes import axis_index
from interpreter.ops.detection.regions import Bins
from interpreter.ops.images import nearest_sources
from interpreter.ops.int8.grid import Grid
from interpreter.schema import Ints, Order
from interpreter.window import Adjustment, Window
from netdef.limits import check_size

_PROBABILITIES = Grid(1 / 256, 0)


@exports.named("QuantizeLinear", "DequantizeLinear")
def _conversion(x: Value, scale: Value, zero_point: Value, *, axis: int, context: Context) -> Value:
    kind, grid = context.step.op.type, (scale, zero_point)
    if all(each.shape in ((), (1,)) for each in grid):
        return _in_any_layout(lambda x: node(kind, x, *(reshape(each, []) for each in grid)), x)
    if scale.shape != zero_point.shape:  # ONNX does not broadcast them
        scale, zero_point = (_repeated(each, size(x, axis)) for each in grid)
    return node(kind, x, scale, zero_point, axis=axis)


def _repeated(x: Value, length: Size) -> Value:
    if x.array is not None and isinstance(length, int):
        return constant(np.broadcast_to(x.array, length))
    return expand(x, [length])


@exports
def DynamicQuantizeLinear(x: Value) -> list[Value]:
    return nodes(3, "DynamicQuantizeLinear", x)


@exports
def MatMulInteger(a: Value, b: Value, a_zero: Value, b_zero: Value) -> Value:
    return node("MatMulInteger", a, b, a_zero, b_zero)


@exports
def ConvInteger(x: Value, w: Value, *zero_points: Value, window: Window, group: int) -> Value:
    kernel = w.fixed(slice(2, None))
    return convolution.slide("ConvInteger", x, window, kernel, w, *zero_points, group=group)


@exports
def Int8Quantize(x: Value, *, grid: Grid) -> Quantised:
    data = _in_any_layout(
        lambda x: node("QuantizeLinear", x, grid.scale, np.uint8(grid.zero_point)), x
    )
    return Quantised(data, grid.scale, grid.zero_point)


@exports
def Int8Dequantize(x: Quantised) -> Value:
    zero_point = x.data.like(x.zero_point)
    return _in_any_layout(lambda data: node("DequantizeLinear", data, x.scale, zero_point), x.data)


def _in_any_layout(function: Callable[..., Value], *xs: Value) -> Value:
    """Move an element-wise function above a Transpose, so that a later Transpose can cancel it."""
    sources = [x.source for x in xs if x.source and x.source.kind == "Transpose"]
    if len(sources) < len(xs) or len({tuple(s.attributes["perm"]) for s in sources}) > 1:
        return function(*xs)
    return transpose(function(*(s.inputs[0] for s in sources)), *sources[0].attributes["perm"])


def _operands(x: Quantised, w: Quantised, bias: tuple[Quantised, ...]) -> list[Value]:
    """A layer's dequantised inputs. The bias's scale is the product of the other two scales."""
    scale = float(np.float32(x.scale) * np.float32(w.scale))
    return [*map(Int8Dequantize, (x, w, *(Quantised(b.data, scale, 0) for b in bias)))]


def _filters(w: Quantised) -> Quantised:
    """The same filters, stored channels first under a Transpose that the Conv will cancel."""
    stored = channels_first(w.data, "NHWC")
    return replace(w, data=node("Transpose", stored, perm=[0, *range(2, stored.rank), 1]))


@exports
def Int8Conv(
    x: Quantised, w: Quantised, *bias: Quantised, grid: Grid, window: Window, group: int
) -> Quantised:
    operands = _operands(x, _filters(w), bias)
    y = convolution.Conv(*operands, window=window, group=group, order="NHWC")
    return Int8Quantize(y, grid=grid)


@exports
def Int8ConvTranspose(
    x: Quantised,
    w: Quantised,
    *bias: Quantised,
    grid: Grid,
    window: Window,
    adj: Adjustment,
    group: int,
) -> Quantised:
    operands = _operands(x, _filters(w), bias)
    y = convolution.ConvTranspose(*operands, window=window, adj=adj, group=group, order="NHWC")
    return Int8Quantize(y, grid=grid)


@exports
def Int8FC(x: Quantised, w: Quantised, b: Quantised, *, grid: Grid) -> Quantised:
    operands = _operands(Int8Flatten(x, axis=1), Int8Flatten(w, axis=1), (b,))
    return Int8Quantize(linear.FC(*operands, axis=1, axis_w=1), grid=grid)


@exports
def Int8MaxPool(x: Quantised, *, window: Window) -> Quantised:
    y = convolution.MaxPool(Int8Dequantize(x), window=window, order="NHWC")
    return Int8Quantize(y, grid=Grid(x.scale, x.zero_point))


@exports
def Int8AveragePool(x: Quantised, *, grid: Grid, window: Window) -> Quantised:
    y = convolution.AveragePool(
        Int8Dequantize(x), window=window, order="NHWC", count_include_pad=True
    )
    return Int8Quantize(y, grid=grid)


@exports
def Int8RoIAlign(x: Quantised, rois: Value, *, grid: Grid, bins: Bins) -> Quantised:
    return Int8Quantize(
        detection.RoIAlign(Int8Dequantize(x), rois, bins=bins, order="NHWC"), grid=grid
    )


@exports.named("Int8Sum", "Int8Add")
def Int8Sum(*xs: Quantised, grid: Grid) -> Quantised:
    return Int8Quantize(_in_any_layout(arithmetic.Sum, *map(Int8Dequantize, xs)), grid=grid)


@exports
def Int8Relu(x: Quantised) -> Quantised:
    if x.zero_point == 0:
        return x
    return replace(x, data=_in_any_layout(lambda data: clip(data, x.zero_point, None), x.data))


def _then_relu(translation: Callable[..., Quantised]) -> Callable[..., Quantised]:
    return wraps(translation)(
        lambda *inputs, **keywords: Int8Relu(translation(*inputs, **keywords))
    )


exports.named("Int8SumRelu", "Int8AddRelu")(_then_relu(Int8Sum))
for plain in (Int8AveragePool, Int8Conv, Int8MaxPool):
    exports.named(plain.__name__ + "Relu")(_then_relu(plain))


@exports
def Int8LeakyRelu(x: Quantised, *, grid: Grid, alpha: float) -> Quantised:
    y = _in_any_layout(partial(node, "LeakyRelu", alpha=alpha), Int8Dequantize(x))
    return Int8Quantize(y, grid=grid)


@exports
def Int8Sigmoid(x: Quantised) -> Quantised:
    y = _in_any_layout(partial(node, "Sigmoid"), Int8Dequantize(x))
    return Int8Quantize(y, grid=_PROBABILITIES)


@exports
def Int8Softmax(x: Quantised, *, axis: int) -> Quantised:
    return Int8Quantize(activations.Softmax(Int8Dequantize(x), axis=axis), grid=_PROBABILITIES)


@exports
def Int8Reshape(x: Quantised, *sizes: Value, shape: Ints) -> tuple[Quantised, Value]:
    data, old_shape = shapes.Reshape(x.data, *sizes, shape=shape)
    return replace(x, data=data), old_shape


@exports
def Int8Flatten(x: Quantised, *, axis: int) -> Quantised:
    return replace(x, data=as_matrix(x.data, axis))


@exports
def Int8Transpose(x: Quantised, *, axes: Ints) -> Quantised:
    return replace(x, data=shapes.Transpose(x.data, axes=axes))


@exports
def Int8Slice(
    x: Quantised,
    *bounds: Value,
    starts: Ints,
    ends: Ints,
    dim: int | None,
    start_idx: int,
    end_idx: int,
) -> Quantised:
    if dim is not None:
        before = axis_index(dim, x.data.rank)
        starts, ends = (0,) * before + (start_idx,), (-1,) * before + (end_idx,)
    return replace(x, data=slicing.Slice(x.data, *bounds, starts=starts, ends=ends))


@exports
def Int8ChannelShuffle(x: Quantised, *, group: int) -> Quantised:
    return replace(x, data=images.ChannelShuffle(x.data, group=group, order="NHWC"))


@exports
def Int8Concat(
    *xs: Quantised, axis: int | None, add_axis: bool, order: Order | None
) -> tuple[Quantised, Value]:
    require(len({(np.float32(x.scale), x.zero_point) for x in xs}) == 1, "a mixture of grids")
    if axis is None:
        axis = order.index("C") if order else 0
    parts = (x.data for x in xs)
    data, lengths = slicing.Concat(*parts, axis=axis, add_axis=add_axis, order="NHWC")
    return replace(xs[0], data=data), lengths


@exports
def Int8ResizeNearest(
    x: Quantised, *, height_scale: float, width_scale: float, output_size: Ints
) -> Quantised:
    data = x.data
    if not output_size:
        scales = {"height_scale": height_scale, "width_scale": width_scale}
        return replace(x, data=images.ResizeNearest(data, None, order="NHWC", **scales))
    for axis, (old, new) in enumerate(zip(data.fixed(slice(1, 3)), output_size, strict=True), 1):
        data = take(data, nearest_sources(old, check_size([new])[0], new / old), axis)
    return replace(x, data=data)
