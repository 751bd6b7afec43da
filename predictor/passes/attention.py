"""Attention, from the two products and the softmax that exporters write."""

import math

from interpreter.symbolic.sizes import same
from predictor.ir import kinds
from predictor.ir.graph import Node, Value
from predictor.passes.patterns import Pattern, constant, op, scalar, value
from predictor.passes.rewriting import Rewriter, Rules

recognise_attention = rules = Rules("recognise_attention")

_MOST_AXES = 5


def _maybe_scaled(x: Pattern, name: str) -> Pattern:
    return x * constant(f"{name}_factor") | x / constant(f"{name}_divisor") | x


_keys = value("keys")
_product = op(
    "MatMul",
    _maybe_scaled(value("queries"), "query"),
    op("Transpose", _keys * constant("key_factor"), name="turn") | _maybe_scaled(_keys, "key"),
    name="product",
)
_scores, _mask, _fill = _maybe_scaled(_product, "score"), value("mask"), constant("fill")
_masked = op("Where", _mask, _scores, _fill, name="keep") | op("Where", _mask, _fill, _scores)
_weights = op("Softmax", (_masked | _scores) + value("bias") | _masked | _scores, name="softmax")
_safe_weights = op("Where", op("not_equal", _weights, _weights), 0, _weights, name="safety")


@rules.on(op("MatMul", _weights | _safe_weights, value("values")))
def _attention(
    w: Rewriter,
    queries: Value,
    keys: Value,
    values: Value,
    product: Node,
    softmax: Node,
    turn: Node | None = None,
    mask: Value | None = None,
    fill: Value | None = None,
    keep: Node | None = None,
    bias: Value | None = None,
    safety: Node | None = None,
    **scales: Value,
) -> Value | None:
    numbers = {name: scalar(x) for name, x in {**scales, "fill": fill}.items() if x}
    scale, y = 1.0, w.root.output
    for name, number in numbers.items():
        if number is None or (name != "fill" and not (number and math.isfinite(number))):
            return None
        scale *= 1 if name == "fill" else 1 / number if name.endswith("divisor") else number
    is_by_rows = softmax.kind == kinds.Softmax(y.rank - 1)
    if (
        not is_by_rows
        or y.rank > _MOST_AXES
        or not same(softmax.output.shape, product.output.shape)
    ):
        return None
    if turn:
        keys = w.node(turn.kind, keys, shape=turn.output.shape)
    kind = kinds.Attention(scale, numbers.get("fill") or 0.0, keep is not None, safety is not None)
    return w.node(kind, queries, keys, values, mask, bias, shape=y.shape)
