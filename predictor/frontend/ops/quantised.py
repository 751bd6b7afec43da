"""ONNX's quantised operators. Their plain integer tensors are retyped as quantised and back."""

import math

import numpy as np

from interpreter.ops.onnx.quantised import spread_shape
from predictor.frontend.ops.layers import check_window
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import BYTES, FLOAT32, INT32, INTEGERS, UINT8, Quantisation, Value
from predictor.ir.quantised import LARGEST_EXACT_FLOAT, LARGEST_SUM, largest_sum


def _grid(x: Value, scale: Value, zero_point: Value, axis: int) -> Quantisation | None:
    """The quantisation, if its scale and zero point are constants and its type is 8-bit."""
    scales, zeros = scale.constant, zero_point.constant
    if scales is None or zeros is None or zeros.dtype not in BYTES or scale.dtype != FLOAT32:
        return None
    if not np.isfinite(scales).all():
        return None
    if scales.size == zeros.size == 1:
        return Quantisation(scales.item(), zeros.item()) if scales.item() > 0 else None
    scales, zeros = np.broadcast_arrays(scales.ravel(), zeros.ravel())
    return Quantisation(tuple(scales.tolist()), tuple(zeros.tolist()), axis % x.rank)


def _spread(e: Emitter, grid: Value, x: Value, axis: int) -> Value:
    return e.reshaped(e.cast(grid, FLOAT32), spread_shape(x.shape, grid.shape, axis))


def _centred(e: Emitter, x: Value, zero_point: Value, axis: int) -> Value:
    return e.binary("sub", e.cast(x, FLOAT32), _spread(e, zero_point, x, axis))


@translates("QuantizeLinear")
def _quantize(e: Emitter, x: Value, scale: Value, zero_point: Value) -> Result:
    dtype, grid = zero_point.dtype, _grid(x, scale, zero_point, e["axis"])
    if grid and grid.axis is None:
        levels = e.node(kinds.Quantize(), x, dtype=UINT8, grid=grid.unsigned(dtype))
        return e.retyped(levels, dtype)
    steps = e.unary("round", e.binary("div", x, _spread(e, scale, x, e["axis"])))
    steps = e.unary(
        "replace_nan", e.binary("add", steps, _spread(e, zero_point, x, e["axis"])), -math.inf
    )
    return e.cast(e.unary("clamp", steps, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


@translates("DequantizeLinear", types=INTEGERS)
def _dequantize(e: Emitter, x: Value, scale: Value, zero_point: Value) -> Result:
    grid = _grid(x, scale, zero_point, e["axis"])
    if grid and x.constant is not None and x.rank > 1 and x.size > 1:  # weights, perhaps
        return e.node(kinds.Dequantize(), e.retyped(x, x.dtype, grid), dtype=FLOAT32)
    if grid and x.constant is None and grid.axis is None:
        levels = e.retyped(x, UINT8, grid.unsigned(x.dtype))
        return e.node(kinds.Dequantize(), levels, dtype=FLOAT32)
    return e.binary("mul", _centred(e, x, zero_point, e["axis"]), _spread(e, scale, x, e["axis"]))


@translates("DynamicQuantizeLinear")
def _quantize_by_range(e: Emitter, x: Value) -> Result:
    def extreme(name: str) -> Value:
        found = e.node(kinds.Reduce(name, (0,)), e.flat(x), shape=(1,))  # type: ignore[arg-type]
        return e.reshaped(e.binary(name, found, 0), ())

    low, high = extreme("min"), extreme("max")
    step = e.binary("div", e.binary("sub", high, low), 255)
    scale = e.where(e.binary("equal", high, low), e.number(1), step)
    nothing = e.number(0, UINT8)
    zero_point = e.node(kinds.Quantize(), e.unary("negative", low), scale, nothing, dtype=UINT8)
    return [e.node(kinds.Quantize(), x, scale, zero_point, dtype=UINT8), scale, zero_point]


def _integer_operands(
    e: Emitter, x: Value, weight: Value, x_zero: Value, weight_zero: Value
) -> kinds.LinearOperands | None:
    """The operands for an integer kernel, or None. The weight's first axis is the outputs."""
    grid = _grid(weight, e.number(1), weight_zero, 0)
    if not grid or weight.constant is None or x_zero.size != 1:
        return None
    if largest_sum(weight, weight.shape[0]) > LARGEST_SUM:
        return None
    levels = e.retyped(x, UINT8, Quantisation(1.0, 0))
    zero_point = e.retyped(e.reshaped(x_zero, ()), UINT8)
    return kinds.LinearOperands(
        levels, e.retyped(weight, weight.dtype, grid), zero_point=zero_point
    )


@translates("MatMulInteger", types=BYTES)
def _product(e: Emitter, a: Value, b: Value, a_zero: Value, b_zero: Value) -> Result:
    if b.rank == 2 and (
        operands := _integer_operands(e, a, e.transposed(b, (1, 0)), a_zero, b_zero)
    ):
        return e.node(kinds.Dense(), *operands, shape=e.shape, dtype=INT32)
    need(a.shape[-1] * 255**2 <= LARGEST_EXACT_FLOAT, "its second input is not a constant matrix")
    factors = _centred(e, a, a_zero, -2), _centred(e, b, b_zero, -1)
    sums = e.node(kinds.MatMul(), *(e.of_rank(x, len(e.shape)) for x in factors), shape=e.shape)
    return e.cast(sums, INT32)


@translates("ConvInteger", types=BYTES)
def _convolution(e: Emitter, x: Value, w: Value, x_zero: Value, w_zero: Value) -> Result:
    check_window(geometry := e["window"].on(x.shape[2:], w.shape[2:]))
    operands = _integer_operands(e, x, w, x_zero, w_zero)
    need(operands and x.rank <= 4, "its filters are not constant, or have three axes")
    assert operands
    return e.on_channels_last(kinds.Conv(geometry, e["group"]), *operands, dtype=INT32)
