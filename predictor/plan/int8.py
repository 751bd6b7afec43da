"""Steps on quantised values."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from interpreter.symbolic.sizes import ceil_div, minimum, round_up, same, surely
from netdef.tensors import Tensor
from predictor.ir import kinds, quantised
from predictor.ir.graph import FLOAT32, INT32, UINT8, Quantisation, Value
from predictor.ir.quantised import grid_of
from predictor.ir.sharing import shared
from predictor.plan import convolution, elementwise, windows
from predictor.plan.builder import Builder
from predictor.plan.catalog import constant
from predictor.plan.convolution import STRIP, WIDEST_VECTOR, Convolution
from predictor.plan.steps import Parameters, named
from predictor.plan.views import View, require
from predictor.plan.windows import Sweep

_LINE = 4 * WIDEST_VECTOR  # bytes
_GATHERED = 1 << 18  # bytes of windows that stay in the level 2 cache
_MACS_PER_CYCLE = 48


def _levels(b: Builder, shift: int = 0, multiplier: int = 0) -> Parameters:
    """The nb_requantize of the node's result."""
    grid = grid_of(b.node.output)
    low, high = quantised.level_range(b.node.kind, grid)
    fixed_point = {"multiplier": multiplier, "shift": shift}
    return {**fixed_point, "zero_point": grid.zero_point, "low": low, "high": high}


# ---- Products ----


@dataclass(frozen=True)
class _Centring:
    """For each output: its weights' zero point, and what is subtracted to fit them in int8."""

    zero_points: Tensor
    centres: Tensor
    largest: int


def _centring(weight: Tensor, grid: Quantisation, outputs: int) -> _Centring:
    zero_points = np.broadcast_to(np.array(grid.zero_point, INT32), outputs).copy()
    for centres in zero_points, np.full(outputs, 128 if weight.dtype == UINT8 else 0, INT32):
        low, high = int(weight.min()) - centres.max(), int(weight.max()) - centres.min()
        if low >= -128 and high <= 127:
            break
    return _Centring(zero_points, centres, int(max(-low, high)))


def layer_of(
    b: Builder, kind: kinds.Linear, given: kinds.LinearOperands, layer: Convolution
) -> Convolution:
    """The same layer, with the kernels for quantised operands."""
    y, weight = b.node.output, given.weight
    grids, outputs = (grid_of(given.x), grid_of(weight)), y.shape[-1]
    y_scale = y.quantisation.scale if y.quantisation else 1
    factors = shared(quantised.multipliers, *grids, y_scale, outputs)
    scales = b.constant(factors)
    if given.scale and given.scale.constant is not None:
        scales = b.constant(shared(np.multiply, factors, given.scale.constant))
    elif layer.scale and (factors == 1).all():
        scales = layer.scale
    elif layer.scale:
        elementwise.binary(b, "mul", product := b.temporary([outputs]), scales, layer.scale)
        scales = product
    parameters: Parameters = {"type": y.dtype.name, "x_zero_point": grids[0].zero_point}
    if y.quantisation:
        mantissa, exponent = math.frexp(factors[0]) if kind.as_qnnpack else (0, 0)
        levels = _levels(b, -exponent, round(mantissa * 2**31))
        parameters = {**parameters, "requantize": levels}
        layer = layer._replace(activation=kinds.IDENTITY)
    is_own = quantised.is_depthwise(kind, weight) and y.quantisation and given.bias
    if is_own and given.bias and given.bias.constant is not None:
        largest = quantised.largest_sum(weight, outputs) + np.abs(given.bias.constant).max().item()
        if quantised.slides(kind, largest):
            return layer._replace(scale=scales, kernel=partial(_depthwise, given, parameters))
    return layer._replace(scale=scales, kernel=partial(_convolve, given, parameters))


def _convolve(
    given: kinds.LinearOperands,
    own: Parameters,
    b: Builder,
    y: View,
    x: View,
    layer: Convolution,
    sweep: Sweep,
) -> None:
    require(x.dtype == UINT8 and layer.weight.dtype.itemsize == 1, "an operand is not bytes")
    groups, outputs, *taps = layer.weight.shape
    depth = math.prod(taps)
    centring = shared(_centring, given.weight.constant, grid_of(given.weight), groups * outputs)
    size = (groups * round_up(outputs, WIDEST_VECTOR) + WIDEST_VECTOR) * (2 + ceil_div(depth, 4))
    vectors = map(b.constant, (centring.zero_points, centring.centres))
    packed = b.pack("pack_int8_conv", layer.filter(), size, layer.weight, *vectors)

    # A row has room to be widened, and is an odd number of cache lines.
    pitch, pixels = 2 * round_up(depth, _LINE) + _LINE, math.prod(y.shape[:3])
    block = minimum(pixels, constant("int8_block"), max(_GATHERED // depth // STRIP, 2) * STRIP)
    parts = b.parts(y.size * (depth // _MACS_PER_CYCLE + 1) // 2)
    reach = [(count - 1) * step for count, step in zip(y.shape[1:3], sweep.stride, strict=True)]
    is_inside = all(surely(last < size) for last, size in zip(reach, x.shape[1:3], strict=True))
    parameters = {
        **own,
        "conv": convolution.conv_parameters(y, x, layer, sweep),
        "largest_weight": centring.largest,
        "has_shifts": bool((centring.centres != centring.zero_points).any()),
        "is_pointwise": is_inside and same(sweep.kernel + sweep.before, (1, 1, 0, 0)),
        "block": block,
        "pitch": pitch,
    }
    offsets, bias = (layer.bias, None) if y.dtype == UINT8 else (None, layer.bias)
    scratch, zero_point = b.temporary([parts, block, pitch], UINT8), b.optional(given.zero_point)
    operands = [y, x, packed, offsets, layer.residual, layer.slopes, scratch, layer.scale, bias]
    b.emit("int8_conv", parameters, [*operands, zero_point], parts)


def _depthwise(
    given: kinds.LinearOperands,
    own: Parameters,
    b: Builder,
    y: View,
    x: View,
    layer: Convolution,
    sweep: Sweep,
) -> None:
    assert given.bias
    require(
        y.dtype == x.dtype == UINT8 and x.shape[3] >= WIDEST_VECTOR, "a depthwise layer's types"
    )
    steps = shared(quantised.centred, given.weight.constant, grid_of(given.weight))
    filters = b.constant(steps).transposed(0, 2, 3, 1)
    floats = Convolution(convolution.split_groups(filters, x.shape[3]))
    packed = b.pack("pack_depthwise", floats.filter(), steps.size, floats.weight, None)
    offsets = b.constant(shared(np.asarray, given.bias.constant, FLOAT32))
    (side, _), (stride, _), pitch = sweep.kernel, sweep.stride, round_up(x.shape[3], WIDEST_VECTOR)
    parts, rows = b.parts(y.size * side * side // 8), (side - 1) * sweep.dilation[0] + 1
    scratch = b.temporary([parts, y.shape[2] + rows * x.shape[2], pitch])
    parameters = {**own, "conv": convolution.conv_parameters(y, x, layer, sweep), "pitch": pitch}
    operands = [y, x, packed, offsets, layer.scale, scratch]
    b.emit(f"int8_depthwise_{side}_{stride}", parameters, operands, parts)


# ---- Element by element ----


def _map(b: Builder, kernel: str, xs: list[View], *more: View, **parameters: object) -> None:
    y = b.dense_result()
    xs = [elementwise.along_rows(b, x, y) for x in xs]
    loop = elementwise.loop_over(y, xs, "as they are")
    b.emit(kernel, {"loop": loop, **parameters}, [y, *xs, *more], b.parts(y.size // 3))


def quantize(b: Builder, x: View, *grid: View) -> None:
    if known := b.node.output.quantisation:
        grid = b.scalar(known.scale), b.scalar(known.zero_point, UINT8)
    require([v.dtype for v in (x, *grid)] == [FLOAT32, FLOAT32, UINT8], "Quantize's types")
    _map(b, "quantize", [x], *grid)


def dequantize(b: Builder, x: Value) -> None:
    scale, zero_point, axis = grid_of(x)
    require(x.dtype == UINT8 and axis is None, "Dequantize's type")
    _map(b, "dequantize", [b.view(x)], a_zero_point=zero_point, scale=scale)


def look_up(b: Builder, x: View, table: bytes) -> None:
    y = b.node.output
    require(x.dtype.itemsize == y.dtype.itemsize == 1 and len(table) == 256, "a table's types")
    if table == quantised.LEVELS.tobytes() and x.dtype == y.dtype:
        b.bind(y, x)
    else:
        _map(b, "look_up", [x], b.constant(np.frombuffer(table, UINT8)))


def arithmetic(b: Builder, name: str, *xs: Value) -> None:
    require(all(x.dtype == UINT8 for x in xs), "an operand is not uint8")
    (first, second), y = map(grid_of, xs), grid_of(b.node.output)
    parameters: dict[str, object] = {"requantize": _levels(b)}
    if name == "add":
        terms, shift = quantised.fixed_point_terms([first.scale, second.scale], y)
        parameters = dict(zip(("a_multiplier", "b_multiplier"), terms, strict=True))
        parameters["requantize"] = _levels(b, shift)
    else:
        parameters["scale"] = quantised.multipliers(first, second, y.scale, 1).item()
    zero_points = {"a_zero_point": first.zero_point, "b_zero_point": second.zero_point}
    _map(b, f"int8_{name}", list(map(b.view, xs)), **zero_points, **parameters)


def pool(b: Builder, x: Value, kind: kinds.Pool) -> None:
    y, image = windows.as_image(b.result()), windows.as_image(b.view(x))
    image, sweep = elementwise.with_adjacent_channels(b, image), Sweep.of(kind.geometry)
    require(y.dtype == image.dtype == UINT8 and x.rank <= 4, "an operand is not an image of bytes")
    parameters = {
        "pool": windows.pool_parameters(y, image, kind, sweep),
        "requantize": _levels(b),
        "x_zero_point": grid_of(x).zero_point,
        "halves_away": kind.as_qnnpack,
        "x_scale": grid_of(x).scale,
        "y_scale": grid_of(b.node.output).scale,
    }
    parts = b.parts(y.size * math.prod(sweep.kernel) // 16)
    b.emit(f"int8_{kind.function}_pool", parameters, [y, image], parts)


def softmax(b: Builder, x: View, powers: View) -> None:
    y, x = b.dense_result(), elementwise.with_adjacent_channels(b, x)
    has_table = (powers.shape, powers.dtype) == ((256,), INT32) and powers.is_dense
    require(y.dtype == x.dtype == UINT8 and y.shape == x.shape and has_table, "a softmax of bytes")
    parameters = named("rows channels y_step x_step", (*y.shape, y.strides[0], x.strides[0]))
    b.emit("int8_softmax", parameters, [y, x, powers], b.parts(y.size * 8))
