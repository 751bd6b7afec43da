"""Arithmetic, comparisons and logic, element by element."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from exporter.onnx.exporting.arrays import cast, clip, reshape, unsqueeze
from exporter.onnx.exporting.graph import Value, node
from exporter.onnx.exporting.table import exports
from exporter.onnx.tables import require
from interpreter.ops.arithmetic import Broadcast
from interpreter.ops.elementwise import target_type

_SAME_UNARY = "Abs Acos Asin Atan Ceil Cos Cosh Erf Exp Floor Log Not Reciprocal Sign Sin Sinh"
_UNARY: dict[str, Callable[[Value], Value]] = {
    **{name: partial(node, name) for name in (*_SAME_UNARY.split(), "Sqrt", "Tan", "Tanh")},
    "Cbrt": lambda x: node("Sign", x) * node("Pow", node("Abs", x), x.like(1 / 3)),
    "Cube": lambda x: x * x * x,
    "HalfToFloat": lambda x: cast(x, np.float32),
    "IsNaN": lambda x: cast(node("IsNaN", x), np.uint8),
    "Log1p": lambda x: node("Log", x + 1),
    "Negative": partial(node, "Neg"),
    "Rsqrt": lambda x: node("Reciprocal", node("Sqrt", x)),
    "Sqr": lambda x: x * x,
}
_BINARY = {
    **{name: name for name in ("Add", "Sub", "Mul", "Div", "And", "Or", "Xor")},
    **{name: name for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")},
    "EQ": "Equal",
    "GE": "GreaterOrEqual",
    "GT": "Greater",
    "LE": "LessOrEqual",
    "LT": "Less",
}


def _binary(kind: str, a: Value, b: Value, *, broadcast: Broadcast) -> Value:
    if broadcast.legacy and (a.shape == () or (b.is_fixed() and {*b.dims} <= {1})):
        b = reshape(b, [])
    elif broadcast.legacy and broadcast.axis != -1:
        b = unsqueeze(b, *range(b.rank, a.rank - broadcast.axis))
    if a.dtype == np.bool_ and kind not in ("And", "Or", "Xor", "Equal"):
        if kind.startswith("Bitwise"):
            return node(kind.removeprefix("Bitwise"), a, b)
        a, b = cast(a, np.int32), cast(b, np.int32)
    return node(kind, a, b)


for name, function in _UNARY.items():
    exports.named(name)(function)
for name, kind in _BINARY.items():
    exports.named(name)(partial(_binary, kind))


@exports
def NE(a: Value, b: Value, *, broadcast: Broadcast) -> Value:
    return node("Not", _binary("Equal", a, b, broadcast=broadcast))


@exports
def Pow(x: Value, power: Value | None = None, *, broadcast: Broadcast, exponent: float) -> Value:
    return _binary("Pow", x, power or x.like(exponent), broadcast=broadcast)


@exports
def Mod(x: Value, *, divisor: int, sign_follow_divisor: bool) -> Value:
    return node("Mod", x, x.like(divisor)) if sign_follow_divisor else x - x / divisor * divisor


@exports
def Scale(x: Value, *, scale: float) -> Value:
    return x * scale


@exports
def Sum(*xs: Value) -> Value:
    return reduce(Value.__add__, xs)


@exports
def SumRelu(*xs: Value) -> Value:
    return node("Relu", Sum(*xs))


@exports
def WeightedSum(*pairs: Value) -> Value:
    return Sum(*(x * reshape(w, []) for x, w in zip(pairs[::2], pairs[1::2], strict=True)))


@exports
def Mean(*xs: Value) -> Value:
    return Sum(*xs) / len(xs)


@exports
def Max(*xs: Value) -> Value:
    return node("Max", *xs)


@exports
def Min(*xs: Value) -> Value:
    return node("Min", *xs)


@exports
def Clip(x: Value, *, min: float, max: float) -> Value:
    if x.dtype.kind == "f":  # ONNX's default bounds would clip infinities
        return clip(x, min, max)
    whole = np.iinfo(x.dtype)
    return clip(x, min if min > whole.min else None, max if max < whole.max else None)


@exports
def Logit(x: Value, *, eps: float) -> Value:
    x = clip(x, eps, 1 - eps)
    return node("Log", x / (1 - x))


@exports
def ReplaceNaN(x: Value, *, value: float) -> Value:
    return node("Where", node("IsNaN", x), x.like(value), x)


@exports
def Cast(x: Value, *, to: Any) -> Value:
    dtype = target_type(to)
    require(x.dtype.kind + dtype.kind not in ("fO", "bO"), "writing such values as strings")
    return cast(x, dtype)


@exports
def FloatToHalf(x: Value, *, clip: bool) -> Value:
    largest = float(np.finfo(np.float16).max)
    return cast(Clip(x, min=-largest, max=largest) if clip else x, np.float16)


@exports
def Where(condition: Value, a: Value, b: Value, *, broadcast_on_rows: bool = True) -> Value:
    chosen = unsqueeze(condition, *range(1, a.rank)) if broadcast_on_rows else condition
    if a.dtype == np.bool_:  # ONNX Runtime's Where does not take bool
        return (chosen & a) | (node("Not", chosen) & b)
    return node("Where", chosen, a, b)


exports.named("Conditional")(Where)
