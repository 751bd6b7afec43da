"""Dense layers, products of stacks of matrices, and attention."""

import math
from collections.abc import Sequence

from interpreter.symbolic.sizes import hint, surely
from predictor.ir import kinds
from predictor.ir.graph import BOOL, FLOAT32
from predictor.plan import elementwise
from predictor.plan.builder import Builder
from predictor.plan.catalog import constant
from predictor.plan.convolution import MACS_PER_CYCLE, Convolution, convolve
from predictor.plan.steps import Parameters, named
from predictor.plan.views import View, require
from predictor.plan.windows import Sweep

STACK_RANK, PANEL = constant("stack_rank"), constant("widest_panel")
HUGE_WEIGHT = 4 << 20
"""Packing a larger weight would double a model's memory, so it needs more rows to pay off."""
CACHED_WEIGHT = 1 << 18
"""A weight this small stays in the cache, where packed is twice as fast even for one row."""


def dense(b: Builder, y: View, x: View, layer: Convolution) -> None:
    """The layer's weight is [outputs, inputs]."""
    weight, rows = layer.weight, math.prod(x.shape[:-1])
    outputs, inputs = weight.shape
    filters = layer._replace(weight=weight.reshaped(1, outputs, 1, 1, inputs))

    def packed() -> None:
        residual = layer.residual and _pixels(b, layer.residual.broadcast(y.shape))
        convolve(b, _pixels(b, y), _pixels(b, x), filters._replace(residual=residual), Sweep())

    def as_they_lie() -> None:
        matrix = y.reshaped(rows, outputs)
        filters.check(_pixels(b, y), _pixels(b, x), Sweep())
        residual = layer.residual and elementwise.as_rows(b, layer.residual.broadcast(y.shape))
        parameters = {
            **_product(matrix, a := elementwise.as_rows(b, x), weight.transposed(1, 0)),
            "activation": layer.activation._asdict(),
            "residual_step": residual.strides[0] if residual else 0,
            "residual_last": layer.residual_last,
        }
        operands = [matrix, a, weight, layer.bias, residual, layer.slopes, layer.scale]
        b.emit("dot_products", parameters, operands, b.parts(weight.size * (rows + 3) // 16))

    is_packed_once = weight.buffer.constant is not None or b.is_invariant(weight)
    is_cached = is_packed_once and weight.size <= CACHED_WEIGHT and b.options.keeps_packed
    if layer.kernel or inputs < 64 or is_cached or not weight.has_adjacent_channels:
        packed()
    else:  # with few rows the time goes into reading the weights, so packing would gain nothing
        b.choose(rows - (16 if weight.size > HUGE_WEIGHT else 2), packed, as_they_lie)


def _pixels(b: Builder, x: View) -> View:
    """Rows as the pixels of an image."""
    if len(x.shape) > 4:
        return elementwise.reshape(b, x, (math.prod(x.shape[:-3]), *x.shape[-3:]))
    missing = 4 - len(x.shape)
    return x._replace(shape=(1,) * missing + x.shape, strides=(0,) * missing + x.strides)


def _matrices(view: View, stack: Sequence[int]) -> Parameters:
    """An nb_matrices, for a view whose leading axes broadcast to `stack`."""
    strides = view.broadcast((*stack, *view.shape[-2:])).strides
    steps = (*[0] * (STACK_RANK - len(stack)), *strides[:-2])
    return {"steps": steps, "row_step": strides[-2], "column_step": strides[-1]}


def _stack(shape: Sequence[int]) -> tuple[int, ...]:
    require(len(shape) <= STACK_RANK, "a stack of matrices has too many axes")
    return (*[1] * (STACK_RANK - len(shape)), *shape)


def _product(y: View, left: View, right: View) -> Parameters:
    (*stack, rows, columns), depth = y.shape, left.shape[-1]
    fit = (left.shape[-2], *right.shape[-2:]) == (rows, depth, columns)
    require(fit and y.dtype == left.dtype == right.dtype == FLOAT32, "a product's operands")
    require(y.has_adjacent_channels and left.has_adjacent_channels, "a product's layout")
    views = {"y": y, "a": left, "b": right}
    return {
        **named("stack rows depth columns", (_stack(stack), rows, depth, columns)),
        **{name: _matrices(view, stack) for name, view in views.items()},
    }


def matmul(b: Builder, y: View, left: View, right: View) -> None:
    *stack, rows, _ = y.shape
    if len(stack) > STACK_RANK:
        views = [view.broadcast((*stack, *view.shape[-2:])) for view in (y, left, right)]
        count = math.prod(stack)
        y, left, right = (elementwise.reshape(b, v, (count, *v.shape[-2:])) for v in views)
    left, depth = elementwise.with_adjacent_channels(b, left), left.shape[-1]
    parameters, parts = _product(y, left, right), b.parts(y.size * depth // MACS_PER_CYCLE)

    def packed() -> None:
        b.emit("matmul", parameters, [y, left, right, b.temporary([parts, depth, PANEL])], parts)

    def as_they_lie() -> None:
        b.emit("dot_products", parameters, [y, left, right], parts)

    b.choose(rows - 2 if surely(right.strides[-2] == 1) else 1, packed, as_they_lie)


def attention(
    b: Builder,
    kind: kinds.Attention,
    queries: View,
    keys: View,
    values: View,
    mask: View | None,
    bias: View | None,
) -> None:
    (*stack, rows, width), (depth, length) = b.node.output.shape, keys.shape[-2:]
    y = _result_like(b, queries)
    fit = (*queries.shape[-2:], *values.shape[-2:]) == (rows, depth, length, width)
    floats = all(view.dtype == FLOAT32 for view in (y, queries, keys, values, bias) if view)
    require(fit and floats and (not mask or mask.dtype == BOOL), "attention's operands")
    scores = (*stack, rows, length)
    mask, bias = (view and view.broadcast(scores) for view in (mask, bias))
    views = {"y": y, "queries": queries, "keys": keys, "values": values, "mask": mask, "bias": bias}
    parameters = {
        **named("stack rows depth length width", (_stack(stack), rows, depth, length, width)),
        **{name: _matrices(view, stack) for name, view in views.items() if view},
        **vars(kind),
    }
    parts = b.parts(math.prod(scores) * (depth + width) // MACS_PER_CYCLE)
    scratch = b.temporary([parts, depth + width + 2 * constant("key_block"), PANEL])
    b.emit("attention", parameters, [*views.values(), scratch], parts)


def _result_like(b: Builder, queries: View) -> View:
    """The output, with its heads interleaved like the queries', so that merging them is free."""
    shape = b.node.output.shape
    if b.has_home() or len(shape) < 3 or hint(queries.strides[-3]) > hint(queries.strides[-2]):
        return b.result()
    axes = (*range(len(shape) - 3), len(shape) - 2, len(shape) - 3, len(shape) - 1)
    return b.bind(b.node.output, b.temporary([shape[axis] for axis in axes]).transposed(*axes))
