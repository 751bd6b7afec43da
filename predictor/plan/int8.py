"""Quantised operators. The graph leaves them as the net has them, which is NHWC already."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from interpreter.executor import Step
from interpreter.ops.int8.grid import Grid
from interpreter.symbolic.sizes import round_up
from predictor.frontend.ops.layers import is_dense_transposed
from predictor.frontend.translation import is_built_in
from predictor.ir.graph import UINT8, Quantisation, Value
from predictor.plan import elementwise, transposed
from predictor.plan.builder import Builder
from predictor.plan.convolution import STRIP, WIDEST_VECTOR, Layer, is_depthwise, split_groups
from predictor.plan.steps import Parameters
from predictor.plan.views import View, require
from predictor.plan.windows import Sweep, image_parameters

LARGEST_SUM = 2**31 - 1


class _Product:
    """What the convolutions that make up one operator have in common."""

    def __init__(self, b: Builder, arguments: dict[str, Any], relu: bool = False) -> None:
        self.b, self.grid, self.relu = b, arguments["grid"], relu
        x, w, *bias = b.node.inputs
        self.x, self.weight = b.view(x), b.view(w)
        self.bias = bias[0].constant if bias else np.zeros(b.node.output.shape[-1], np.int32)
        self.x_grid, self.weight_grid = _grid_of(x), _grid_of(w)

    def is_possible(self) -> bool:
        """Whether the weights are known, and QNNPACK's 32-bit arithmetic holds."""
        if self.weight.buffer.constant is None or self.bias is None or len(self.weight.shape) > 4:
            return False
        terms = self.weight.size // self.bias.size
        largest = terms * 255**2 + int(np.abs(self.bias, dtype=np.int64).max())
        return largest <= LARGEST_SUM and 2**-32 <= self.ratio < 1

    @property
    def ratio(self) -> float:
        return _ratio(self.grid, self.x_grid.scale, self.weight_grid.scale)

    def convolve(self, y: View, x: View, weight: View, sweep: Sweep) -> None:
        b, x = self.b, elementwise.with_adjacent_channels(self.b, x)
        assert self.bias is not None
        f = Layer(weight, bias=elementwise.with_adjacent_channels(b, b.constant(self.bias.ravel())))
        f.check(y, x, sweep)
        require(y.dtype == x.dtype == weight.dtype == UINT8, "an operand is not uint8")
        groups, outputs, height, width, inputs = weight.shape
        pairs = math.ceil(height * width * inputs / 2)
        parts = b.parts(y.size * (pairs // 16 + 1))
        mantissa, exponent = math.frexp(self.ratio)
        parameters: Parameters = {
            "y": image_parameters(y),
            "x": image_parameters(x),
            "window": sweep.parameters(),
            "groups": groups,
            "x_zero_point": self.x_grid.zero_point,
            "scratch_step": round_up(STRIP * pairs, 16),
            "requantize": _requantize(self.grid, self.relu, -exponent, round(mantissa * 2**31)),
        }
        packing = {**f.filter(), "zero_point": self.weight_grid.zero_point}
        if is_depthwise(weight):
            packed = b.pack("pack_int8_depthwise", packing, weight.size, weight)
            b.emit("int8_depthwise", parameters, [y, x, packed, f.bias], parts)
        else:
            size = groups * round_up(outputs, 2 * WIDEST_VECTOR) * pairs
            packed = b.pack("pack_int8_conv", packing, size, weight)
            scratch = b.temporary([parts, round_up(STRIP * pairs, 16)], np.int32)
            b.emit("int8_conv", parameters, [y, x, packed, f.bias, scratch], parts)


def _conv(b: Builder, arguments: dict[str, Any], relu: bool = False) -> bool:
    layer = _Product(b, arguments, relu)
    if len(layer.x.shape) != 4 or not layer.is_possible():
        return False
    sweep = Sweep.of(arguments["window"].on(layer.x.shape[1:3], layer.weight.shape[1:3]))
    if not sweep.is_modest:
        return False
    layer.convolve(b.result(), layer.x, split_groups(layer.weight, arguments["group"]), sweep)
    return True


def _conv_transpose(b: Builder, arguments: dict[str, Any]) -> bool:
    layer = _Product(b, arguments)
    if len(layer.x.shape) != 4 or not layer.is_possible():
        return False
    x, kernel = layer.x, layer.weight.shape[1:3]
    geometry = arguments["window"].transposed_on(x.shape[1:3], kernel, arguments["adj"].sizes)
    if not (is_dense_transposed(geometry) and Sweep.of(geometry).is_modest):
        return False
    weight = split_groups(layer.weight, arguments["group"]).transposed(0, 4, 2, 3, 1)
    for y, taps, sweep in transposed.split(b.result(), weight, geometry):
        layer.convolve(y, x, taps, sweep)
    return True


def _fully_connected(b: Builder, arguments: dict[str, Any]) -> bool:
    layer = _Product(b, arguments)
    if not layer.is_possible():
        return False
    rows, outputs = b.node.output.shape
    inputs = layer.weight.size // outputs
    x = elementwise.reshape(b, layer.x, (1, 1, rows, inputs))
    weight = layer.weight.reshaped(1, outputs, 1, 1, inputs)
    layer.convolve(b.result().reshaped(1, 1, rows, outputs), x, weight, Sweep())
    return True


def _sum(b: Builder, arguments: dict[str, Any], relu: bool = False) -> bool:
    grid, grids = arguments["grid"], list(map(_grid_of, b.node.inputs))
    ratios = [_ratio(grid, own.scale) for own in grids]
    shift = 22 - math.frexp(max(ratios))[1]
    if len(ratios) != 2 or not all(ratios) or not 0 <= shift <= 31:
        return False
    first, second = (round(ratio * 2**shift) for ratio in ratios)
    y, xs = b.dense_result(), [b.view(value) for value in b.node.inputs]
    for view in y, *xs:
        require(
            view.shape == y.shape and view.is_dense and view.dtype == UINT8, "not adjacent bytes"
        )
    parameters: Parameters = {
        "size": y.size,
        "a_multiplier": first,
        "b_multiplier": second,
        "offset": -(first * grids[0].zero_point + second * grids[1].zero_point),
        "requantize": _requantize(grid, relu, shift),
    }
    b.emit("int8_sum", parameters, [y, *xs], b.parts(y.size))
    return True


def _grid_of(value: Value) -> Quantisation:
    assert value.quantisation
    return value.quantisation


def _ratio(grid: Grid, *scales: float) -> float:
    """Zero for scales that the operator refuses: it is then left to say so."""
    try:
        return grid.ratio(*scales)
    except ValueError:
        return 0


def _requantize(grid: Grid, relu: bool, shift: int, multiplier: int = 0) -> Parameters:
    return {
        "multiplier": multiplier,
        "shift": shift,
        "zero_point": grid.zero_point,
        "low": grid.zero_point if relu else 0,
    }


def lower(b: Builder, step: Step) -> bool:
    """Whether it has added the operator's steps. If not, it has added nothing."""
    is_typed = (
        len(b.node.outputs) == 1 and len(b.node.inputs) == len(step.inputs) and not b.node.measures
    )
    is_empty = any(isinstance(size, int) and not size for x in b.node.inputs for size in x.shape)
    lowering = (
        LOWERINGS.get(step.op.type) if is_built_in(step) and is_typed and not is_empty else None
    )
    return lowering is not None and lowering(b, step.arguments)


LOWERINGS: dict[str, Callable[[Builder, dict[str, Any]], bool]] = {
    "Int8Conv": _conv,
    "Int8ConvRelu": lambda b, arguments: _conv(b, arguments, relu=True),
    "Int8ConvTranspose": _conv_transpose,
    "Int8FC": _fully_connected,
    "Int8Sum": _sum,
    "Int8Add": _sum,
    "Int8SumRelu": lambda b, arguments: _sum(b, arguments, relu=True),
    "Int8AddRelu": lambda b, arguments: _sum(b, arguments, relu=True),
}
