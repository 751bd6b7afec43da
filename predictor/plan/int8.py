"""Quantised operators. The graph leaves them as the net has them, which is NHWC already."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from interpreter.ops.int8.grid import Grid
from predictor.graph.ir import UINT8, Quantisation, Value
from predictor.plan import loops, transposed
from predictor.plan.builder import Builder
from predictor.plan.convolution import STRIP, WIDEST_VECTOR, Filter, split_groups
from predictor.plan.images import Sweep, image_numbers
from predictor.plan.memory import View, require, round_up
from predictor.plan.steps import Numbers

LARGEST_SUM = 2**31 - 1


class Layer:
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
        b, x = self.b, loops.with_adjacent_channels(self.b, x)
        assert self.bias is not None
        f = Filter(weight, bias=b.constant(self.bias).reshaped(self.bias.size))
        f.check(y, x, sweep)
        require(y.dtype == x.dtype == weight.dtype == UINT8, "an operand is not uint8")
        groups, outputs, height, width, inputs = weight.shape
        pairs = math.ceil(height * width * inputs / 2)
        cycles = y.size * (pairs / 16 + 1)
        mantissa, exponent = math.frexp(self.ratio)
        numbers: Numbers = {
            "y": image_numbers(y),
            "x": image_numbers(x),
            "window": sweep.numbers(),
            "groups": groups,
            "x_zero_point": self.x_grid.zero_point,
            "scratch_step": round_up(STRIP * pairs, 16),
            "requantize": _requantize(self.grid, self.relu, -exponent, round(mantissa * 2**31)),
        }
        packing = {**f.numbers(), "zero_point": self.weight_grid.zero_point}
        if groups > 1 and outputs == inputs == 1:
            packed = b.pack("pack_int8_depthwise", packing, weight.size, weight)
            b.emit("int8_depthwise", "nb_int8_conv", numbers, [y, x, packed, f.bias], cycles)
        else:
            size = groups * round_up(outputs, 2 * WIDEST_VECTOR) * pairs
            packed = b.pack("pack_int8_conv", packing, size, weight)
            scratch = b.temporary([b.parts(cycles), round_up(STRIP * pairs, 16)], np.int32)
            b.emit("int8_conv", "nb_int8_conv", numbers, [y, x, packed, f.bias, scratch], cycles)


def _conv(b: Builder, arguments: dict[str, Any], relu: bool = False) -> bool:
    layer = Layer(b, arguments, relu)
    if len(layer.x.shape) != 4 or not layer.is_possible():
        return False
    sweep = Sweep.of(arguments["window"].on(layer.x.shape[1:3], layer.weight.shape[1:3]))
    if not sweep.is_modest:
        return False
    layer.convolve(b.result(), layer.x, split_groups(layer.weight, arguments["group"]), sweep)
    return True


def _conv_transpose(b: Builder, arguments: dict[str, Any]) -> bool:
    layer = Layer(b, arguments)
    if len(layer.x.shape) != 4 or not layer.is_possible():
        return False
    x, kernel = layer.x, layer.weight.shape[1:3]
    geometry = arguments["window"].transposed_on(x.shape[1:3], kernel, arguments["adj"].sizes)
    if not transposed.can_split(geometry):
        return False
    weight = split_groups(layer.weight, arguments["group"]).transposed(0, 4, 2, 3, 1)
    for phase in transposed.split(b, b.result(), x, weight, geometry, layer.x_grid.zero_point):
        layer.convolve(*phase)
    return True


def _fully_connected(b: Builder, arguments: dict[str, Any]) -> bool:
    layer = Layer(b, arguments)
    if not layer.is_possible():
        return False
    rows, outputs = b.node.output.shape
    x = loops.reshape(b, layer.x, (1, 1, rows, layer.x.size // rows))
    weight = layer.weight.reshaped(1, outputs, 1, 1, x.shape[3])
    layer.convolve(b.result().reshaped(1, 1, rows, outputs), x, weight, Sweep((1, 1)))
    return True


def _sum(b: Builder, arguments: dict[str, Any], relu: bool = False) -> bool:
    grid, grids = arguments["grid"], list(map(_grid_of, b.node.inputs))
    ratios = [_ratio(grid, own.scale) for own in grids]
    shift = 22 - math.frexp(max(ratios))[1]
    if len(ratios) != 2 or not all(ratios) or not 0 <= shift <= 31:
        return False
    first, second = (round(ratio * 2**shift) for ratio in ratios)
    y, xs = b.result(), [b.view(value) for value in b.node.inputs]
    for view in y, *xs:
        require(view == view.buffer.view(y.shape) and view.dtype == UINT8, "not adjacent bytes")
    numbers: Numbers = {
        "size": y.size,
        "a_multiplier": first,
        "b_multiplier": second,
        "offset": -(first * grids[0].zero_point + second * grids[1].zero_point),
        "requantize": _requantize(grid, relu, shift),
    }
    b.emit("int8_sum", "nb_int8_sum", numbers, [y, *xs], y.size)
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


def _requantize(grid: Grid, relu: bool, shift: int, multiplier: int = 0) -> Numbers:
    return {
        "multiplier": multiplier,
        "shift": shift,
        "zero_point": grid.zero_point,
        "low": grid.zero_point if relu else 0,
    }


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
"""Each says whether it has added the operator's steps. If not, it has added nothing."""
