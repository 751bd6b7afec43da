"""Convolutions: which kernel suits a shape, and how the weights are packed for it."""

import math
from dataclasses import dataclass, replace

from predictor.graph.ir import FLOAT32
from predictor.graph.kinds import UNBOUNDED, Bounds
from predictor.plan import loops
from predictor.plan.builder import Builder
from predictor.plan.images import Sweep, image_numbers, padded
from predictor.plan.memory import View, require, round_up
from predictor.plan.steps import Numbers, named

# Packed weights and scratch memory are sized for the widest variant, and so fit every one.
WIDEST_VECTOR = 16
STRIP = 6

MACS_PER_CYCLE = 16
WINOGRAD_POINTS = {(3, 3): (4, 6), (5, 5): (6,)}


@dataclass(frozen=True)
class Filter:
    weight: View
    """[groups, outputs per group, height, width, inputs per group]"""
    scale: View | None = None
    bias: View | None = None
    clamp: Bounds = UNBOUNDED

    def numbers(self) -> Numbers:
        sizes = "groups outputs height width inputs"
        steps = "group_step output_step row_step column_step input_step"
        return named(f"{sizes} {steps}", self.weight.shape + self.weight.strides)

    def check(self, y: View, x: View, sweep: Sweep) -> None:
        groups, outputs, height, width, inputs = self.weight.shape
        channels = (groups * inputs, groups * outputs) == (x.shape[3], y.shape[3])
        fits = channels and x.shape[0] == y.shape[0] and sweep.kernel == (height, width)
        require(fits and self.weight.size, "a filter does not fit its images")
        for vector in filter(None, (self.scale, self.bias)):
            fits = vector.shape == (y.shape[3],) and vector.has_adjacent_channels
            require(fits and vector.dtype.itemsize == 4, "a bias does not fit its filter")


def split_groups(weight: View, groups: int) -> View:
    return weight.reshaped(groups, weight.shape[0] // groups, *weight.shape[1:])


def convolve(
    b: Builder, y: View, x: View, f: Filter, sweep: Sweep, residual: View | None = None
) -> None:
    f.check(y, x, sweep)
    require(y.dtype == x.dtype == f.weight.dtype == FLOAT32, "an operand is not float32")
    if residual:
        require(residual.dtype == FLOAT32, "an operand is not float32")
        residual = loops.with_adjacent_channels(b, residual.broadcast(y.shape))
    groups, outputs, _, _, inputs = f.weight.shape
    if groups > 1 and outputs == inputs == 1:
        _depthwise(b, y, loops.with_adjacent_channels(b, x), f, sweep, residual)
    elif b.winograd and (points := _winograd_points(y, f, sweep)):
        _winograd(b, y, loops.with_adjacent_channels(b, x), f, sweep, residual, points)
    else:
        x = padded(b, x, sweep.before, sweep.reach(y))
        _direct(b, y, x, f, sweep._replace(before=(0, 0)), residual)


def _numbers(y: View, x: View, f: Filter, sweep: Sweep, residual: View | None) -> Numbers:
    return {
        "y": image_numbers(y),
        "x": image_numbers(x),
        "residual": image_numbers(residual) if residual else {},
        "window": sweep.numbers(),
        "groups": f.weight.shape[0],
        "range": f.clamp._asdict(),
    }


def _direct(b: Builder, y: View, x: View, f: Filter, sweep: Sweep, residual: View | None) -> None:
    groups, outputs, *taps = f.weight.shape
    size = groups * round_up(outputs, WIDEST_VECTOR) * math.prod(taps)
    packed = b.pack("pack_conv", f.numbers(), size, f.weight, f.scale)
    cycles = y.size * math.prod(taps) / MACS_PER_CYCLE
    numbers = _numbers(y, x, f, sweep, residual)
    b.emit("conv", "nb_conv", numbers, [y, x, packed, f.bias, residual], cycles)


def _depthwise(
    b: Builder, y: View, x: View, f: Filter, sweep: Sweep, residual: View | None
) -> None:
    if residual:  # too rare to be worth a place in the kernel
        sums = b.temporary(y.shape)
        _depthwise(b, sums, x, replace(f, clamp=UNBOUNDED), sweep, None)
        loops.emit_map(b, "add", y, sums, residual, clamp=f.clamp)
        return
    packed = b.pack("pack_depthwise", f.numbers(), f.weight.size, f.weight, f.scale)
    cycles = y.size * math.prod(sweep.kernel) / 8
    (side, width), (stride, across) = sweep.kernel, sweep.stride
    square = (side, stride, sweep.dilation) == (width, across, (1, 1))
    sliding = square and side in (3, 5) and stride <= 2 and x.shape[3] >= WIDEST_VECTOR
    kernel = f"depthwise_{side}_{stride}" if sliding and x.strides[2] > 0 else "depthwise"
    b.emit(kernel, "nb_conv", _numbers(y, x, f, sweep, None), [y, x, packed, f.bias], cycles)


def _tiles(y: View, side: int) -> int:
    batch, height, width, _ = y.shape
    return batch * math.ceil(height / side) * math.ceil(width / side)


def _cycles(rows: int, inputs: int, outputs: int, overhead: int = 0) -> float:
    """Of a matrix product. Under a dozen rows, the time is that of fetching the weights."""
    products = (max(rows, 12) + 2) * (inputs + 4) * round_up(outputs, 8)
    return (products + rows * overhead) / MACS_PER_CYCLE


def _winograd_cycles(y: View, f: Filter, points: int) -> float:
    _, outputs, height, _, inputs = f.weight.shape
    transforms = 10 * (round_up(inputs, 8) + round_up(outputs, 8))
    return points**2 * _cycles(_tiles(y, points - height + 1), inputs, outputs, transforms)


def _winograd_points(y: View, f: Filter, sweep: Sweep) -> int | None:
    """The side of the tile that is fastest, if any is clearly faster than the plain product."""
    groups, outputs, *taps = f.weight.shape
    if groups > 1 or sweep.stride != (1, 1) or sweep.dilation != (1, 1):
        return None
    costs: dict[int | None, float] = {None: 0.8 * _cycles(_tiles(y, 1), math.prod(taps), outputs)}
    for points in WINOGRAD_POINTS.get((taps[0], taps[1]), ()):
        costs[points] = _winograd_cycles(y, f, points)
    return min(costs, key=costs.__getitem__)


def _winograd(
    b: Builder, y: View, x: View, f: Filter, sweep: Sweep, residual: View | None, points: int
) -> None:
    _, outputs, height, _, inputs = f.weight.shape
    side, cycles = points - height + 1, _winograd_cycles(y, f, points)
    size = points**2 * round_up(outputs, WIDEST_VECTOR) * inputs
    packed = b.pack("pack_winograd", {**f.numbers(), "points": points}, size, f.weight, f.scale)

    # A small block stays in the cache, and a large one reads the weights less often.
    block = min(_tiles(y, side), 2 * STRIP if inputs * outputs <= 64 * 64 else 10 * STRIP)
    x_pitch, y_pitch = round_up(inputs, WIDEST_VECTOR), round_up(outputs, WIDEST_VECTOR)
    # Planes are an odd number of cache lines apart, or they would compete for the same ones.
    x_plane, y_plane = block * x_pitch | 16, block * y_pitch | 16
    scratch = b.temporary([b.parts(cycles), points**2, x_plane + y_plane])
    numbers: Numbers = {
        "conv": _numbers(y, x, f, sweep, residual),
        "points": points,
        "block": block,
        "x_pitch": x_pitch,
        "y_pitch": y_pitch,
        "x_plane": x_plane,
        "y_plane": y_plane,
    }
    operands = [y, x, packed, f.bias, residual, scratch]
    b.emit(f"winograd_{side}_{height}", "nb_winograd", numbers, operands, cycles)
