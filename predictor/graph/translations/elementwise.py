"""Activations and arithmetic."""

import math
from functools import reduce
from typing import Any

from netdef.tensors import Tensor
from predictor.graph.emitter import Emitter, constant
from predictor.graph.ir import FLOAT32, Value
from predictor.graph.kinds import RELU, Binary, Bounds, Clamp, Unary
from predictor.graph.translations.table import MOVABLE, Result, translates

_BINARY: dict[str, Any] = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div"}
_FOLDS: dict[str, Any] = {"Sum": "add", "SumRelu": "add", "Max": "max", "Min": "min"}
_UNARY: dict[str, Any] = {
    "Abs": "abs",
    "Elu": "elu",
    "Erf": "erf",
    "Exp": "exp",
    "LeakyRelu": "leaky_relu",
    "Sigmoid": "sigmoid",
    "Sqrt": "sqrt",
    "Tanh": "tanh",
}


@translates("Relu", "ReluN", "Clip")
def _clamp(e: Emitter, x: Value) -> Result:
    given = e.step.arguments
    bounds = Bounds(given.get("min", 0.0), given.get("max", given.get("n", math.inf)))
    return e.node(Clamp(bounds), x) if bounds.low < bounds.high else None


@translates(*_UNARY)
def _unary(e: Emitter, x: Value) -> Result:
    alpha = e.step.arguments.get("alpha", 0.0)
    return e.node(Unary(_UNARY[e.step.op.type], alpha), x) if math.isfinite(alpha) else None


@translates("PRelu")
def _prelu(e: Emitter, x: Value, slope: Tensor) -> Result:
    return e.node(Binary("prelu"), x, _per_channel(e, slope, e["order"]))


@translates("Swish")
def _swish(e: Emitter, x: Value) -> Result:
    return e.node(Binary("mul"), x, e.node(Unary("sigmoid"), x))


@translates("Gelu")
def _gelu(e: Emitter, x: Value) -> Result:
    if not e["fast_gelu"]:
        return e.node(Unary("gelu"), x)
    gain = math.sqrt(8 / math.pi)  # (1 + tanh(t)) / 2 is sigmoid(2t)
    bend = e.node(Binary("mul"), _square(e, x), e.number(0.044715 * gain))
    slope = e.node(Binary("add"), bend, e.number(gain))
    return e.node(Binary("mul"), x, e.node(Unary("sigmoid"), e.node(Binary("mul"), x, slope)))


@translates("Sqr")
def _square(e: Emitter, x: Value) -> Value:
    return e.node(Binary("mul"), x, x)


@translates("HardSigmoid")
def _hard_sigmoid(e: Emitter, x: Value) -> Result:
    scaled = e.node(Binary("mul"), x, e.number(e["alpha"]))
    return e.node(Binary("add", Bounds(0.0, 1.0)), scaled, e.number(e["beta"]))


@translates("Scale")
def _scale(e: Emitter, x: Value) -> Result:
    return e.node(Binary("mul"), x, e.number(e["scale"]))


@translates("NormalizePlanarYUV")
def _normalise(e: Emitter, x: Value, mean: Tensor, std: Tensor) -> Result:
    centred = e.node(Binary("sub"), x, _per_channel(e, mean, "NCHW"))
    return e.node(Binary("div"), centred, _per_channel(e, std, "NCHW"))


@translates(*_BINARY, data=None)
def _binary(e: Emitter, a: Value, b: Value) -> Result:
    a, b = e.aligned(a, a.shape), e.aligned(b, e["broadcast"].aligned(a.shape, b.shape))
    return e.node(Binary(_BINARY[e.step.op.type]), a, b)


@translates(*_FOLDS, data=None)
def _fold(e: Emitter, *xs: Value) -> Result:
    y = reduce(lambda a, b: e.node(Binary(_FOLDS[e.step.op.type]), a, b), xs)
    return e.node(RELU, y) if e.step.op.type == "SumRelu" else y


@translates("Cast", types=MOVABLE)
def _cast(e: Emitter, x: Value) -> Result:
    if e.outputs[0].dtype == x.dtype:
        return x
    return e.cast(x, FLOAT32) if e.outputs[0].dtype == FLOAT32 else None


def _per_channel(e: Emitter, values: Tensor, order: str) -> Value:
    trailing = len(e.shape) - 2 if order == "NCHW" else 0
    return e.aligned(constant(values), (values.size, *[1] * trailing))
