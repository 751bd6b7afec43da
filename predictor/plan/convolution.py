"""Convolutions: which kernel suits a shape, and how the weights are packed for it."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from interpreter.symbolic.sizes import ceil_div, maximum, minimum, round_up, same, surely
from interpreter.window import Geometry
from predictor.ir.graph import FLOAT32
from predictor.ir.kinds import IDENTITY, Function
from predictor.plan import elementwise
from predictor.plan.builder import Builder
from predictor.plan.catalog import constant
from predictor.plan.steps import Parameters, named
from predictor.plan.views import View, require
from predictor.plan.windows import Sweep, as_image, image_parameters

# Packed weights and scratch memory are sized for the widest variant, and so fit every one.
WIDEST_VECTOR, STRIP = constant("widest_vector"), constant("strip")

MACS_PER_CYCLE = 16
WINOGRAD_POINTS = {(3, 3): (4, 6), (5, 5): (6,)}


class Convolution(NamedTuple):
    """The operands of a `Linear` node, apart from x."""

    weight: View
    """[groups, outputs per group, height, width, inputs per group]"""
    scale: View | None = None
    bias: View | None = None
    residual: View | None = None
    gate: View | None = None
    slopes: View | None = None
    activation: Function = IDENTITY
    residual_last: bool = False
    kernel: "Callable[[Builder, View, View, Convolution, Sweep], None] | None" = None
    """The function that emits the layer's steps, if its operands are not floats."""

    def filter(self) -> Parameters:
        sizes = "groups outputs height width inputs"
        steps = "group_step output_step row_step column_step input_step"
        return named(f"{sizes} {steps}", self.weight.shape + self.weight.strides)

    def check(self, y: View, x: View, sweep: Sweep) -> None:
        groups, outputs, height, width, inputs = self.weight.shape
        channels = (groups * inputs, groups * outputs) == (x.shape[3], y.shape[3])
        fits = channels and x.shape[0] == y.shape[0] and sweep.kernel == (height, width)
        require(fits and self.weight.size, "a filter does not fit its images")
        for vector in filter(None, (self.scale, self.bias, self.slopes)):
            fits = vector.shape == (y.shape[3],) and vector.has_adjacent_channels
            require(fits and vector.dtype.itemsize == 4, "a bias does not fit its filter")


def split_groups(weight: View, groups: int) -> View:
    return weight.reshaped(groups, weight.shape[0] // groups, *weight.shape[1:])


def is_depthwise(weight: View) -> bool:
    groups, outputs, *_, inputs = weight.shape
    return groups > 1 and outputs == inputs == 1


def convolve_any(b: Builder, y: View, x: View, layer: Convolution, geometry: Geometry) -> None:
    """Convolve images of one to three spatial axes. The layer's weight has the same number."""
    if len(x.shape) == 5:
        _convolve_video(b, y, x, layer, geometry)
        return
    weight, residual = layer.weight, layer.residual and as_image(layer.residual.broadcast(y.shape))
    if len(x.shape) == 3:
        weight = weight.reshaped(*weight.shape[:2], 1, *weight.shape[2:])
    layer = layer._replace(weight=weight, residual=residual)
    convolve(b, as_image(y), as_image(x), layer, Sweep.of(geometry))


def _convolve_video(b: Builder, y: View, x: View, layer: Convolution, g: Geometry) -> None:
    """A 3-D convolution as a running sum of 2-D ones, one for each frame of the filter."""
    (batch, frames, *frame), (_, kept, *pixels) = x.shape, y.shape
    if not (surely(g.before[0] == 0) and surely(g.after[0] == 0)):
        longer = b.temporary((batch, g.before[0] + frames + g.after[0], *frame))
        x = elementwise.pad(b, longer, x, (0, g.before[0], 0, 0, 0), "constant")
    images = (batch * kept, *pixels)
    residual = layer.residual and elementwise.reshape(b, layer.residual.broadcast(y.shape), images)
    sums = None if layer.residual_last else residual
    groups, outputs, taps, *rest = layer.weight.shape
    for tap in range(taps):
        met = elementwise.reshape(
            b, x.sliced(1, tap * g.dilation[0], kept, g.stride[0]), (images[0], *frame)
        )
        weight = layer.weight.sliced(2, tap, 1).reshaped(groups, outputs, *rest)
        part = Convolution(weight, layer.scale, None if tap else layer.bias, sums)
        if tap == taps - 1:
            part, sums = (
                part._replace(slopes=layer.slopes, activation=layer.activation),
                y.reshaped(*images),
            )
        else:
            sums = b.temporary(images)
        convolve(b, sums, met, part, Sweep.of(g))
    if residual and sums and layer.residual_last:
        elementwise.binary(b, "add", sums, sums, residual)


def convolve(b: Builder, y: View, x: View, layer: Convolution, sweep: Sweep) -> None:
    layer.check(y, x, sweep)
    floats = layer.residual, layer.gate, *(() if layer.kernel else (y, x, layer.weight))
    require(all(view.dtype == FLOAT32 for view in floats if view), "an operand is not float32")
    x = elementwise.with_adjacent_channels(b, x)
    if layer.residual:
        residual = elementwise.with_adjacent_channels(b, layer.residual.broadcast(y.shape))
        layer = layer._replace(residual=residual)
    if layer.kernel or is_depthwise(layer.weight):
        (layer.kernel or _depthwise)(b, y, x, layer, sweep)
        return

    groups, outputs, *taps = layer.weight.shape
    is_plain = groups == 1 and sweep.stride == sweep.dilation == (1, 1) and b.options.winograd
    # Winograd's has to be clearly faster, since it rounds worse.
    least, best = (
        _cycles(_tiles(y, 1), math.prod(taps), outputs) * 4,
        partial(_direct, b, y, x, layer, sweep),
    )
    for points in WINOGRAD_POINTS.get((taps[0], taps[1]), ()) if is_plain else ():
        cycles = _winograd_cycles(y, layer, points) * 5
        tiled = partial(_winograd, b, y, x, layer, sweep, points)
        least, best = minimum(least, cycles), partial(b.choose, least - cycles, tiled, best)
    best()


def conv_parameters(y: View, x: View, layer: Convolution, sweep: Sweep) -> Parameters:
    return {
        "y": image_parameters(y),
        "x": image_parameters(x),
        "residual": image_parameters(layer.residual) if layer.residual else {},
        "window": sweep.parameters(),
        "groups": layer.weight.shape[0],
        "activation": layer.activation._asdict(),
        "residual_last": layer.residual_last,
    }


def _direct(b: Builder, y: View, x: View, layer: Convolution, sweep: Sweep) -> None:
    groups, outputs, *taps = layer.weight.shape
    size = groups * round_up(outputs, WIDEST_VECTOR) * math.prod(taps)
    packed = b.pack("pack_conv", layer.filter(), size, layer.weight, layer.scale)
    parts = b.parts(y.size * math.prod(taps) // MACS_PER_CYCLE)
    parameters, scratch, gate = conv_parameters(y, x, layer, sweep), None, layer.gate
    if gate:
        require(groups == 1 and same(sweep.kernel + sweep.before, (1, 1, 0, 0)), "a gate's window")
        gate = elementwise.as_rows(b, gate).broadcast((x.shape[0], x.shape[3]))
        require(gate.has_adjacent_channels, "a gate has one number for all channels")
        scratch = b.temporary([parts, STRIP, x.shape[3]])
        parameters = {**parameters, "gate_step": gate.strides[0]}
    operands = [y, x, packed, layer.bias, layer.residual, layer.slopes, scratch, gate]
    b.emit("conv", parameters, operands, parts)


def _depthwise(b: Builder, y: View, x: View, layer: Convolution, sweep: Sweep) -> None:
    if layer.residual:  # too rare to be worth a place in the kernel
        sums, rest = b.temporary(y.shape), layer._replace(residual=None)
        if layer.residual_last:
            _depthwise(b, sums, x, rest, sweep)
            elementwise.binary(b, "add", y, sums, layer.residual)
            return
        _depthwise(b, sums, x, rest._replace(activation=IDENTITY, slopes=None), sweep)
        elementwise.binary(b, "add", y, sums, layer.residual, activation=layer.activation)
        if layer.slopes:
            elementwise.binary(b, "prelu", y, y, layer.slopes)
        return
    packed = b.pack("pack_depthwise", layer.filter(), layer.weight.size, layer.weight, layer.scale)
    (side, width), (stride, across) = sweep.kernel, sweep.stride
    is_square = (side, stride) == (width, across) and (stride == 1 or sweep.dilation == (1, 1))
    slides = is_square and (side, stride) in ((3, 1), (3, 2), (5, 1), (5, 2), (7, 1), (7, 2))
    slides = slides and x.shape[3] >= WIDEST_VECTOR and x.strides[2] > 0
    kernel = f"depthwise_{side}_{stride}" if slides else "depthwise"
    parts = b.parts(y.size * math.prod(sweep.kernel) // 8)
    b.emit(
        kernel,
        conv_parameters(y, x, layer, sweep),
        [y, x, packed, layer.bias, None, layer.slopes],
        parts,
    )


def _tiles(y: View, side: int) -> int:
    batch, height, width, _ = y.shape
    return batch * ceil_div(height, side) * ceil_div(width, side)


def _cycles(rows: int, inputs: int, outputs: int, overhead: int = 0) -> int:
    """The cost of a matrix product, times MACS_PER_CYCLE. Under 12 rows, memory is the limit."""
    return (maximum(rows, 12) + 2) * ((inputs + 4) * round_up(outputs, 8)) + rows * overhead


def _winograd_cycles(y: View, layer: Convolution, points: int) -> int:
    _, outputs, height, _, inputs = layer.weight.shape
    transforms = 10 * (round_up(inputs, 8) + round_up(outputs, 8))
    return _cycles(_tiles(y, points - height + 1), inputs, outputs, transforms) * (points * points)


def _winograd(b: Builder, y: View, x: View, layer: Convolution, sweep: Sweep, points: int) -> None:
    _, outputs, height, _, inputs = layer.weight.shape
    side, parts = points - height + 1, b.parts(_winograd_cycles(y, layer, points) // MACS_PER_CYCLE)
    size = points**2 * round_up(outputs, WIDEST_VECTOR) * inputs
    filters = {**layer.filter(), "points": points}
    packed = b.pack("pack_winograd", filters, size, layer.weight, layer.scale)

    # A small block stays in the cache, and a large one reads the weights less often.
    block = minimum(_tiles(y, side), 2 * STRIP if inputs * outputs <= 64 * 64 else 10 * STRIP)
    x_pitch, y_pitch = round_up(inputs, WIDEST_VECTOR), round_up(outputs, WIDEST_VECTOR)
    # Planes are an odd number of cache lines apart, or they would compete for the same ones.
    x_plane, y_plane = (block * pitch // 32 * 32 + 16 for pitch in (x_pitch, y_pitch))
    scratch = b.temporary([parts, points**2, x_plane + y_plane])
    parameters = {
        "conv": conv_parameters(y, x, layer, sweep),
        "points": points,
        "block": block,
        "x_pitch": x_pitch,
        "y_pitch": y_pitch,
        "x_plane": x_plane,
        "y_plane": y_plane,
    }
    operands = [y, x, packed, layer.bias, layer.residual, layer.slopes, scratch]
    b.emit(f"winograd_{side}_{height}", parameters, operands, parts, failure="not_finite")
