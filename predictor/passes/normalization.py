"""Recognises layer norm, RMS norm and softmax where exporters write them as several operators."""

from predictor.ir import kinds
from predictor.ir.graph import Node, Value
from predictor.passes.patterns import Pattern, constant, op, scalar, value
from predictor.passes.rewriting import Rewriter, Rules

recognise_norms = rules = Rules("recognise_norms")
x = value("x")


def _over_root_mean_square(numerator: Pattern, squared: Pattern) -> Pattern:
    spread = op("reduce_mean", op("square", squared), name="power") + constant("epsilon")
    root = op("sqrt", spread)
    inverse = op("rsqrt", spread) | op("reciprocal", root) | op("div", 1, root)
    return numerator / root | numerator * inverse


# The numerator and the variance may share one mean, or each compute their own.
_centred = [x - op("reduce_mean", x, name=name) for name in ("mean", "mean_again")]


@rules.on(_over_root_mean_square(*_centred) | _over_root_mean_square(x, x))
def _layer_norm(w: Rewriter, x: Value, epsilon: Value, **means: Node) -> Value | None:
    number, last = scalar(epsilon), kinds.Reduce("mean", (x.rank - 1,))
    if number is None or any(mean.kind != last for mean in means.values()):
        return None
    return w.node(kinds.LayerNorm(number, centred="mean" in means), x, None, None)


_weights = op("exp", x - op("reduce_max", x, name="peak"), name="weights")


@rules.on(_weights / op("reduce_sum", _weights, name="total"))
def _softmax(w: Rewriter, x: Value, peak: Node, total: Node, weights: Node) -> Value | None:
    assert isinstance(peak.kind, kinds.Reduce) and isinstance(total.kind, kinds.Reduce)
    axis, *others = total.kind.axes
    return None if others or peak.kind.axes != (axis,) else w.node(kinds.Softmax(axis), x)
