"""Arithmetic, comparisons and logic, element by element."""

from functools import partial, reduce

import numpy as np

from exporter.onnx.importing.arrays import broadcast, cast, maximum, minimum, where
from exporter.onnx.importing.graph import Value, binary, call, shaped, unary
from exporter.onnx.importing.reading import caffe2_dtype
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from netdef.arguments import arguments_of

_UNARY = (
    *("Acos", "Asin", "Atan", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh"),
    *("Ceil", "Erf", "Exp", "Floor", "Log1p", "Not", "Reciprocal", "Sign", "Sqrt"),
)
_BINARY = {
    **{name: name for name in ("Sub", "Mul", "Div", "And", "Or", "Xor")},
    **{name: name for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")},
    "Equal": "EQ",
    "Greater": "GT",
    "GreaterOrEqual": "GE",
    "Less": "LT",
    "LessOrEqual": "LE",
}


def _unary(kind: str, x: Value) -> Value:
    return unary(kind, x)


for name in _UNARY:
    imports.named(name)(partial(_unary, name))
for name, kind in _BINARY.items():
    imports.named(name)(partial(binary, kind))


@imports
def Add(a: Value, b: Value) -> Value:
    return _as_bias(a, b) or _as_bias(b, a) or a + b


def _as_bias(product: Value, bias: Value) -> Value | None:
    """A constant that is added to a product with constant weights makes it a whole layer."""
    if bias.array is None or not (layer := product.made_by("FC")):
        return None
    x, weight, zeros = layer.inputs
    if zeros.array is None or zeros.array.any() or zeros.shape != bias.shape:
        return None
    return shaped(call("FC", x, weight, bias, **arguments_of(layer.op)), product.shape)


@imports
def Neg(x: Value) -> Value:
    return unary("Negative", x)


@imports
def Abs(x: Value) -> Value:
    return unary("Abs", x) if x.dtype == np.float32 else x * unary("Sign", x)


@imports
def BitwiseNot(x: Value) -> Value:
    return -1 - x


@imports
def Pow(x: Value, exponent: Value) -> Value:
    if exponent.array is not None and exponent.shape in ((), (1,)) and x.shape:
        if exponent.item() == 2:
            return x * x
        if x.dtype == np.float32:
            return unary("Pow", x, exponent=float(exponent.item()))
    return binary("Pow", *broadcast(x, cast(exponent, x.dtype)))


@imports
def Mod(a: Value, b: Value, *, fmod: int = 0) -> Value:
    require(a.dtype.kind == "i", "the remainder of floats")
    rest = a - a / b * b  # Caffe2's division rounds towards zero, as fmod's does
    return rest if fmod else rest + b * cast(unary("Sign", rest) * unary("Sign", b) < 0, b.dtype)


@imports
def Sum(*xs: Value) -> Value:
    return reduce(Value.__add__, xs)


@imports
def Mean(*xs: Value) -> Value:
    return Sum(*xs) / len(xs)


@imports
def Max(*xs: Value) -> Value:
    return reduce(maximum, xs)


@imports
def Min(*xs: Value) -> Value:
    return reduce(minimum, xs)


@imports
def Clip(x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    bounds = {name: bound for name, bound in (("min", min), ("max", max)) if bound}
    if x.dtype == np.float32 and all(bound.array is not None for bound in bounds.values()):
        numbers = {"min": -np.inf, "max": np.inf, **{k: b.item() for k, b in bounds.items()}}
        if numbers["min"] <= numbers["max"]:
            return unary("Clip", x, **numbers)
    x = Max(x, cast(min, x.dtype)) if min else x
    return Min(x, cast(max, x.dtype)) if max else x


@imports
def Round(x: Value) -> Value:
    below = unary("Floor", x)
    is_odd = unary("Floor", below * 0.5) * 2 < below
    return below + cast((x - below > 0.5) | ((x - below >= 0.5) & is_odd), x.dtype)


@imports
def IsNaN(x: Value) -> Value:
    return binary("NE", x, x)


@imports
def IsInf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    low = x <= (-np.inf if detect_negative else np.nan)
    return low | (x >= (np.inf if detect_positive else np.nan))


@imports
def Where(condition: Value, a: Value, b: Value) -> Value:
    return where(condition, a, b)


@imports
def Cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """The other attributes concern 8-bit floats alone."""
    dtype = caffe2_dtype(to)
    return cast(x, np.float32 if x.was_half and dtype == np.float16 else dtype)


@imports
def CastLike(x: Value, model: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return cast(x, model.dtype)
