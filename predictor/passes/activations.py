"""Recognises the activations that exporters write as several operators."""

import math

from predictor.ir import kinds
from predictor.ir.graph import Node, Value
from predictor.passes.patterns import Pattern, constant, op, scalar, value
from predictor.passes.rewriting import Rewriter, Rules

recognise_activations = rules = Rules("recognise_activations")
x = value("x")


def _half_of_x_times(gate: Pattern) -> Pattern:
    return x * gate * 0.5 | x * 0.5 * gate | x * (gate * 0.5)


_erf = op("erf", x / math.sqrt(2) | x * math.sqrt(0.5))


@rules.on(_half_of_x_times(_erf + 1))
def _gelu(w: Rewriter, x: Value) -> Value:
    return w.unary("gelu", x)


_square, _gain = op("square", x), math.sqrt(2 / math.pi)
_cubic = (
    (x + (op("power", x, name="power") | _square * x) * 0.044715) * _gain
    | (x + x * 0.044715 * x * x) * _gain
    | x * _gain * (x * 0.044715 * x + 1)
    | x * _gain * (_square * 0.044715 + 1)
)


@rules.on(_half_of_x_times(op("tanh", _cubic) + 1))
def _gelu_by_tanh(w: Rewriter, x: Value, power: Node | None = None) -> Value | None:
    is_cube = power is None or _parameters(power) == (3, 0)
    return w.unary("gelu_tanh", x) if is_cube else None


@rules.on(x * op("sigmoid", x | x * constant("beta")))
def _silu(w: Rewriter, x: Value, beta: Value | None = None) -> Value | None:
    factor = scalar(beta) if beta else 1.0
    return None if factor is None else w.unary("silu", x, factor)


@rules.on(x * op("tanh", op("softplus", x)))
def _mish(w: Rewriter, x: Value) -> Value:
    return w.unary("mish", x)


_relu6 = op("clamp", x + 3, name="clamp")


@rules.on(_relu6 / 6 | _relu6 * (1 / 6))
def _hard_sigmoid(w: Rewriter, x: Value, clamp: Node) -> Value | None:
    return w.unary("hard_sigmoid", x, 1 / 6, 0.5) if _parameters(clamp) == (0, 6) else None


@rules.on(x * _relu6 / 6 | x * _relu6 * (1 / 6))
def _hard_swish_by_relu6(w: Rewriter, x: Value, clamp: Node) -> Value | None:
    return w.unary("hard_swish", x, 1 / 6, 0.5) if _parameters(clamp) == (0, 6) else None


@rules.on(x * op("hard_sigmoid", x, name="gate"))
def _hard_swish(w: Rewriter, x: Value, gate: Node) -> Value:
    return w.unary("hard_swish", x, *_parameters(gate))


@rules.on(op("Where", op("less", x, 0), x * value("slopes"), x))
def _prelu(w: Rewriter, x: Value, slopes: Value) -> Value:
    return w.binary("prelu", x, slopes)


@rules.on(op("prelu", x, constant("slope")))
def _leaky_relu(w: Rewriter, x: Value, slope: Value) -> Value | None:
    number = scalar(slope)
    return None if number is None else w.unary("leaky_relu", x, number)


def _parameters(node: Node) -> tuple[float, float]:
    assert isinstance(node.kind, kinds.Unary)
    return node.kind.function[1:]
