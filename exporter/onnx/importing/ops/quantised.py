"""Quantised operators. Each QLinear one becomes: dequantise, the float operator, quantise."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from exporter.onnx.importing.arrays import along, cast, transpose
from exporter.onnx.importing.graph import Value, call, calls, constant, shaped
from exporter.onnx.importing.ops.convolution import Sizes, window_for
from exporter.onnx.importing.ops.linear import MatMul
from exporter.onnx.importing.quantised import dequantised, quantised, zero_of
from exporter.onnx.importing.reading import caffe2_dtype
from exporter.onnx.importing.table import imports, unchecked
from exporter.onnx.tables import Function, require

Standard: TypeAlias = Callable[..., Value]
Optional: TypeAlias = Value | None


def _microsoft(*names: str) -> Callable[[Function], Function]:
    """Register under com.microsoft, unchecked: ONNX has no schemas for that domain."""

    def register(function: Function) -> Function:
        imports.named(*(f"com.microsoft.{name}" for name in names))(unchecked(partial(function)))
        return function

    return register


@_microsoft("QuantizeLinear")
@imports
def QuantizeLinear(
    x: Value,
    scale: Value,
    zero_point: Optional = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,  # concerns 8-bit floats alone
) -> Value:
    require(not block_size, "quantisation by blocks")
    zero_point = zero_point or constant(0, caffe2_dtype(output_dtype) if output_dtype else np.uint8)
    return quantised(cast(x, np.float32), scale, zero_point, axis)


@_microsoft("DequantizeLinear")
@imports
def DequantizeLinear(
    x: Value, scale: Value, zero_point: Optional = None, *, axis: int = 1, block_size: int = 0
) -> Value:
    require(not block_size, "quantisation by blocks")
    return dequantised(x, scale, zero_point, axis)


@imports
def DynamicQuantizeLinear(x: Value) -> list[Value]:
    results = calls([np.uint8, np.float32, np.uint8], "DynamicQuantizeLinear", x)
    return list(map(shaped, results, [x.shape, (), ()]))


@imports
def MatMulInteger(a: Value, b: Value, a_zero: Optional = None, b_zero: Optional = None) -> Value:
    a_zero, b_zero = zero_of(a, a_zero), zero_of(b, b_zero)
    has_vector = any(x.shape is not None and x.rank == 1 for x in (a, b))
    if not has_vector and all(zero.shape is None or zero.rank <= 1 for zero in (a_zero, b_zero)):
        return call("MatMulInteger", a, b, a_zero, b_zero, gives=np.int32)
    a, b, a_zero, b_zero = (cast(x, np.int32) for x in (a, b, a_zero, b_zero))
    return MatMul(a - (along(a_zero, 0, 2) if a_zero.rank == 1 < a.rank else a_zero), b - b_zero)


@imports
def ConvInteger(
    x: Value,
    w: Value,
    x_zero: Optional = None,
    w_zero: Optional = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    kernel = kernel_shape or w.fixed(slice(2, None))
    window = window_for(x, kernel, strides, dilations, pads, auto_pad)
    zeros = zero_of(x, x_zero), zero_of(w, w_zero)
    return call("ConvInteger", x, w, *zeros, gives=np.int32, group=group, **window)


@_microsoft("MatMulIntegerToFloat")
def MatMulIntegerToFloat(
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Optional = None,
    b_zero: Optional = None,
    bias: Optional = None,
    *,
    standard: Standard,
) -> Value:
    y = cast(standard("MatMulInteger", a, b, a_zero, b_zero), np.float32) * (a_scale * b_scale)
    return y + bias if bias else y


@_microsoft("DynamicQuantizeMatMul")
def DynamicQuantizeMatMul(
    x: Value,
    b: Value,
    b_scale: Value,
    b_zero: Optional = None,
    bias: Optional = None,
    *,
    standard: Standard,
) -> Value:
    a, a_scale, a_zero = DynamicQuantizeLinear(x)
    return MatMulIntegerToFloat(a, b, a_scale, b_scale, a_zero, b_zero, bias, standard=standard)


@_microsoft("QLinearConv", "QLinearConvTranspose")
@imports
def QLinearConv(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    y_scale: Value,
    y_zero: Value,
    bias: Optional = None,
    *,
    channels_last: int = 0,
    op_type: str,
    standard: Standard,
    **attributes: Any,
) -> Value:
    kind = op_type.removeprefix("QLinear")
    weight = dequantised(w, w_scale, w_zero, int(kind == "ConvTranspose"))
    bias = bias and cast(bias, np.float32) * (x_scale * w_scale)
    real = dequantised(_channels_first(x, channels_last), x_scale, x_zero)
    return _in_order(quantised(standard(kind, real, weight, bias), y_scale, y_zero), channels_last)


@imports
def QLinearMatMul(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    y_scale: Value,
    y_zero: Value,
    *,
    standard: Standard,
) -> Value:
    left, right = dequantised(a, a_scale, a_zero, -2), dequantised(b, b_scale, b_zero, -1)
    return quantised(standard("MatMul", left, right), y_scale, y_zero, -2)


@_microsoft("QGemm")
def QGemm(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    c: Optional = None,
    y_scale: Optional = None,
    y_zero: Optional = None,
    *,
    alpha: float = 1.0,
    standard: Standard,
    **attributes: Any,
) -> Value:
    b_scale = b_scale * alpha
    weight = dequantised(b, b_scale, b_zero, 0 if attributes.get("transB") else 1)
    bias = c and cast(c, np.float32) * (a_scale * b_scale)
    y = standard("Gemm", dequantised(a, a_scale, a_zero), weight, bias)
    return quantised(y, y_scale, zero_of(a, y_zero)) if y_scale else y


@_microsoft("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax")
@_microsoft("QLinearAveragePool", "QLinearGlobalAveragePool")
def _of_one(
    x: Value,
    x_scale: Value,
    x_zero: Optional,
    y_scale: Value,
    y_zero: Optional = None,
    *,
    channels_last: int = 0,
    op_type: str,
    opset: int,  # QLinearSoftmax has its own, as an attribute
    standard: Standard,
    **attributes: Any,
) -> Value:
    real = dequantised(_channels_first(x, channels_last), x_scale, x_zero)
    y = standard(op_type.removeprefix("QLinear"), real, opset=opset)
    return _in_order(quantised(y, y_scale, zero_of(x, y_zero)), channels_last)


@_microsoft("QLinearAdd", "QLinearMul")
def _of_two(
    a: Value,
    a_scale: Value,
    a_zero: Optional,
    b: Value,
    b_scale: Value,
    b_zero: Optional,
    y_scale: Value,
    y_zero: Optional = None,
    *,
    op_type: str,
    standard: Standard,
) -> Value:
    reals = dequantised(a, a_scale, a_zero), dequantised(b, b_scale, b_zero)
    return quantised(standard(op_type.removeprefix("QLinear"), *reals), y_scale, zero_of(a, y_zero))


@_microsoft("QLinearWhere")
def QLinearWhere(condition: Value, *others: Value, standard: Standard) -> Value:
    *triples, y_scale, y_zero = others
    return quantised(standard("Where", condition, *_reals(triples)), y_scale, y_zero)


@_microsoft("QLinearConcat")
def QLinearConcat(
    y_scale: Value, y_zero: Value, *triples: Value, standard: Standard, **attributes: Any
) -> Value:
    return quantised(standard("Concat", *_reals(triples)), y_scale, y_zero)


def _reals(triples: Sequence[Value]) -> list[Value]:
    """Dequantise a flat sequence of (tensor, scale, zero point) triples."""
    return list(map(dequantised, triples[::3], triples[1::3], triples[2::3]))


def _channels_first(x: Value, channels_last: int) -> Value:
    return transpose(x, 0, x.rank - 1, *range(1, x.rank - 1)) if channels_last else x


def _in_order(x: Value, channels_last: int) -> Value:
    return transpose(x, 0, *range(2, x.rank), 1) if channels_last else x
