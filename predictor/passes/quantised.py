"""Turns float layers between a Dequantize and a Quantize into integer layers.

`gather_conversions` moves each `Dequantize` down to the layer that reads it, and each `Quantize` up
to the layer that feeds it. `use_integers` then fuses them into those layers.
"""

import math
from dataclasses import replace

import numpy as np

from interpreter.symbolic.sizes import same
from interpreter.window import Geometry
from netdef.tensors import Tensor
from predictor.ir import kinds
from predictor.ir.evaluation import evaluate
from predictor.ir.functions import UNARY
from predictor.ir.graph import FLOAT32, INT32, UINT8, Node, Quantisation, Value, constant
from predictor.ir.kinds import LinearOperands
from predictor.ir.quantised import (
    LARGEST_SUM,
    LARGEST_WINDOW,
    LEVELS,
    can_add,
    dequantised,
    grid_of,
    is_depthwise,
    largest_sum,
    multipliers,
    quantised,
    slides,
)
from predictor.ir.sharing import shared
from predictor.passes import patterns
from predictor.passes.patterns import Pattern, op, scalar, value
from predictor.passes.rewriting import Rewriter, Rules

gather_conversions = Rules("gather_conversions")
use_integers = Rules("use_integers")
widen_the_rest = Rules("widen_the_rest")

x = value("x")
_real, _real_weight = op("Dequantize", x), op("Dequantize", patterns.constant("weight"))
_layer = op("Conv ConvTranspose Dense", name="layer")


def _quantize(operand: Pattern) -> Pattern:
    return op("Quantize", operand)


def _as_real(w: Rewriter, x: Value) -> Value:
    return w.node(kinds.Dequantize(), x, dtype=FLOAT32)


def _unsigned(w: Rewriter, x: Value) -> Value:
    """Only weights may be signed."""
    return w.retyped(x, UINT8, grid_of(x).unsigned(x.dtype))


def _operands(layer: Node) -> LinearOperands:
    return LinearOperands(*layer.operands)  # type: ignore[arg-type]


# ---- Tables ----


def _table_of(node: Node) -> Tensor:
    assert isinstance(node.kind, kinds.Table)
    return np.frombuffer(node.kind.levels, np.uint8)


@gather_conversions.on(op("Table", op("Table", x, name="first")), shares=True)
def _two_tables(w: Rewriter, x: Value, first: Node) -> Value:
    y = w.root.output
    return w.looked_up(x, _table_of(w.root)[_table_of(first)], y.dtype, y.quantisation)


_function = op(" ".join(UNARY), _real, name="function")
_with_number = op("add sub mul div", _real, patterns.constant("number"), name="function")


@gather_conversions.on(_quantize(_real | _function | _with_number), shares=True)
@use_integers.on(_quantize(_real | _function), shares=True)
def _by_table(
    w: Rewriter, x: Value, function: Node | None = None, number: Value | None = None
) -> Value | None:
    grid = w.root.output.quantisation
    if not grid or x.constant is not None or (number and scalar(number) is None):
        return None
    reals = dequantised(LEVELS, grid_of(x))
    if function:
        operands = [v.constant.ravel() if v is number else reals for v in function.inputs]  # type: ignore[union-attr]
        reals = evaluate(function.kind, reals.shape, FLOAT32, *operands)
    return w.looked_up(x, quantised(reals, grid), UINT8, grid)


# ---- Moving the conversions ----


@gather_conversions.on(
    op("Reshape Transpose Slice Gather", op("Table", x, name="table")), shares=True
)
def _move_before_table(w: Rewriter, x: Value, table: Node) -> Value:
    moved = w.node(w.root.kind, x, *w.root.operands[1:], shape=w.root.output.shape)
    return w.like(table, moved)


@gather_conversions.on(op("Reshape Transpose Slice Gather Pool", _real), shares=True)
@use_integers.on(op("Transpose", _real), shares=True)  # the layout pass moves these back
def _move_integers(w: Rewriter, x: Value) -> Value | None:
    kind, shape, grid = w.root.kind, w.root.output.shape, grid_of(x)
    if isinstance(kind, kinds.Pool) and (kind.function != "max" or x.rank > 4):
        return None
    if grid.axis is not None:
        if (axis := _axis_after(kind, x, grid.axis, shape)) is None:
            return None
        grid = grid._replace(axis=axis)
    elif not isinstance(kind, kinds.Reshape | kinds.Transpose):
        x = _unsigned(w, x)
        grid = grid_of(x)
    moved = w.node(kind, x, *w.root.operands[1:], shape=shape, dtype=x.dtype, grid=grid)
    return _as_real(w, moved)


def _axis_after(kind: kinds.Kind, x: Value, axis: int, shape: tuple[int, ...]) -> int | None:
    """Where an axis is after a move, if it stays whole."""
    if isinstance(kind, kinds.Transpose):
        return kind.axes.index(axis)
    own = math.prod(x.shape[:axis]), x.shape[axis]
    places = (i for i, size in enumerate(shape) if same((math.prod(shape[:i]), size), own))
    return next(places, None) if isinstance(kind, kinds.Reshape) else None


@gather_conversions.on(_quantize(op("Concat", name="move")))
@use_integers.on(_quantize(op("Reshape", name="move")))
def _quantize_first(w: Rewriter, move: Node) -> Value | None:
    if not (grid := w.root.output.quantisation):
        return None
    return w.like(move, *(w.node(w.root.kind, v, dtype=UINT8, grid=grid) for v in move.inputs))


@gather_conversions.on(op("MatMul", x, _real_weight), shares=True)
def _dense(w: Rewriter, x: Value, weight: Value) -> Value | None:
    *stack, inputs, outputs = weight.shape
    grid = grid_of(weight)
    if math.prod(stack) != 1 or grid.axis not in (None, weight.rank - 1):
        return None
    rows = w.transposed(w.reshaped(weight, (inputs, outputs)), (1, 0))
    rows = w.retyped(rows, rows.dtype, grid._replace(axis=grid.axis and 0))
    return w.node(kinds.Dense(), x, _as_real(w, rows), shape=w.root.output.shape)


# ---- Layers ----


@gather_conversions.on(op("Cast", _layer) | op("Cast", op("Transpose", _layer, name="move")))
def _sums_as_floats(w: Rewriter, layer: Node, move: Node | None = None) -> Value | None:
    if (layer.output.dtype, w.root.output.dtype) != (INT32, FLOAT32):
        return None
    sums = w.node(layer.kind, *layer.operands, shape=layer.output.shape, dtype=FLOAT32)
    return w.like(move, sums) if move else sums


@use_integers.on(op("Conv ConvTranspose Dense", _real, _real_weight), shares=True)
def _integer_inputs(w: Rewriter, x: Value, weight: Value) -> Value | None:
    kind, given, outputs = w.root.kind, _operands(w.root), w.root.output.shape[-1]
    axis = grid_of(weight).axis
    if isinstance(kind, kinds.ConvTranspose):
        is_by_output = axis is None or (axis, kind.group) == (1, 1)
    else:
        is_by_output = axis in (None, 0) and (x.rank <= 4 or isinstance(kind, kinds.Dense))
    if x.constant is not None or given.gate or not is_by_output:
        return None
    if largest_sum(weight, outputs) > LARGEST_SUM:
        return None
    return w.like(w.root, *given._replace(x=x, weight=weight))


@use_integers.on(_quantize(_layer))
def _integer_output(w: Rewriter, layer: Node) -> Value | None:
    """Fold the layer's scale into the weight's, and round its bias to the units of the sum."""
    kind, given, grid = layer.kind, _operands(layer), w.root.output.quantisation
    assert isinstance(kind, kinds.Linear)
    if not (grid and given.x.quantisation and _only_clamps(kind)):
        return None
    if given.residual or given.slopes or given.zero_point:
        return None
    if any(vector and vector.constant is None for vector in (given.scale, given.bias)):
        return None
    weight, outputs = given.weight, layer.output.shape[-1]
    if given.scale:
        if isinstance(kind, kinds.ConvTranspose) and kind.group > 1:
            return None
        scale, zero_point, _ = grid_of(weight)
        scales = np.array(scale, np.float32) * np.asarray(given.scale.constant)
        zeros = np.broadcast_to(zero_point, outputs)
        axis = int(isinstance(kind, kinds.ConvTranspose))
        folded = Quantisation(tuple(scales.tolist()), tuple(zeros.tolist()), axis)
        weight = w.retyped(weight, weight.dtype, folded)
    steps = multipliers(grid_of(given.x), grid_of(weight), 1, outputs).astype(np.float64)
    bias = np.asarray(given.bias.constant) if given.bias else np.zeros(outputs)
    offsets = np.rint(np.divide(bias, steps, out=np.zeros(outputs), where=steps != 0))
    largest = largest_sum(weight, outputs) + np.abs(offsets).max()
    is_exact = (np.abs(offsets * steps - bias) <= grid.scale / 16).all()
    if not (is_exact and largest <= LARGEST_SUM and np.abs(steps).max() < grid.scale * 2**30):
        return None
    if is_depthwise(kind, weight) and not slides(kind, largest):
        return None
    return w.like(layer, given.x, weight, None, constant(offsets.astype(INT32)))


def _only_clamps(kind: kinds.Activated) -> bool:
    name, low, high = kind.activation
    return name == "identity" or (name == "clamp" and low <= high)


_other = op("Dequantize", value("other"))


@use_integers.on(_quantize(op("add mul", _real, _other, name="arithmetic")), shares=True)
def _arithmetic(w: Rewriter, x: Value, other: Value, arithmetic: Node) -> Value | None:
    grid, kind = w.root.output.quantisation, arithmetic.kind
    assert isinstance(kind, kinds.Binary)
    if not (grid and _only_clamps(kind)) or {grid_of(x).axis, grid_of(other).axis} != {None}:
        return None
    if kind.function == "add" and not can_add(x, other, grid):
        return None
    return w.like(arithmetic, _unsigned(w, x), _unsigned(w, other))


@use_integers.on(_quantize(op("Pool reduce_mean", _real, name="pool")), shares=True)
def _mean(w: Rewriter, x: Value, pool: Node) -> Value | None:
    kind, image = pool.kind, x.shape[1:-1]
    if isinstance(kind, kinds.Reduce) and kind.axes == tuple(range(1, x.rank - 1)):
        ones, zeros = (1,) * len(image), (0,) * len(image)
        kind = kinds.Pool("mean", Geometry(image, ones, ones, zeros, zeros, ones))
    if not (isinstance(kind, kinds.Pool) and kind.function == "mean" and x.rank in (3, 4)):
        return None
    if x.constant is not None or not w.root.output.quantisation:
        return None
    is_small = math.prod(kind.geometry.kernel) <= LARGEST_WINDOW
    return w.like(replace(pool, kind=kind), x) if is_small else None


# ---- Fallbacks for what has no integer kernel ----


@widen_the_rest.on(_real_weight)
def _float_weight(w: Rewriter, weight: Value) -> Value:
    return constant(shared(dequantised, weight.constant, grid_of(weight)))


@widen_the_rest.on(op("Transpose", op("Quantize", x, name="conversion")))
def _transpose_first(w: Rewriter, x: Value, conversion: Node) -> Value:
    """Transpose before quantising: floats are transposed in vectors, and bytes one by one."""
    turned = w.node(w.root.kind, x, shape=w.root.output.shape)
    return w.like(conversion, turned, *conversion.operands[1:])


@widen_the_rest.on(op("Dequantize", op("Transpose", x, name="move")))
def _transpose_last(w: Rewriter, x: Value, move: Node) -> Value:
    return w.like(move, _as_real(w, x))


@widen_the_rest.on(op("Conv", name="layer"))
def _float_depthwise(w: Rewriter, layer: Node) -> Value | None:
    """A depthwise layer has so few products per input that it is faster in floats."""
    given = _operands(layer)
    if not (given.x.quantisation and is_depthwise(layer.kind, given.weight)):
        return None
    if layer.output.dtype != FLOAT32:
        return None
    reals = _as_real(w, given.x)
    if given.zero_point:
        reals = w.binary("sub", reals, w.cast(given.zero_point, FLOAT32))
    weight = _float_weight(w, given.weight)
    return w.like(layer, *given._replace(x=reals, weight=weight, zero_point=None))
