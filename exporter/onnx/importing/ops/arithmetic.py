"""Arithmetic, comparisons and logic, element by element."""

from functools import partial, reduce

import numpy as np

from exporter.onnx.importing.arrays import alike, cast, maximum, minimum, unsqueeze, where
from exporter.onnx.importing.graph import Value, binary, call, shaped, unary
from exporter.onnx.importing.reading import caffe2_dtype
from exporter.onnx.importing.table import imports, unchecked
from exporter.onnx.library import proto
from interpreter.axes import axis_index
from netdef.arguments import arguments_of
from netdef.tensors import code_of

_UNARY = (
    *("Acos", "Asin", "Atan", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh"),
    *("Ceil", "Erf", "Exp", "Floor", "Log1p", "Not", "Reciprocal", "Sign", "Sqrt"),
    *("Acosh", "Asinh", "Atanh", "Expm1", "Round"),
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


def _aligned(a: Value, b: Value, axis: int | None, broadcast: int) -> Value:
    """Legacy broadcasting: before opset 7, b was aligned with a's axes from `axis` on."""
    if not broadcast or axis is None or b.shape in ((), (1,)):
        return b
    return unsqueeze(b, *range(b.rank, a.rank - axis_index(axis, a.rank)))


def _binary(kind: str, a: Value, b: Value, *, axis: int | None = None, broadcast: int = 0) -> Value:
    return binary(kind, a, _aligned(a, b, axis, broadcast))


for name in _UNARY:
    imports.named(name)(partial(_unary, name))
for name, kind in _BINARY.items():
    imports.named(name)(partial(_binary, kind))


@imports
def Add(a: Value, b: Value, *, axis: int | None = None, broadcast: int = 0) -> Value:
    b = _aligned(a, b, axis, broadcast)
    return _as_bias(a, b) or _as_bias(b, a) or a + b


def _as_bias(product: Value, bias: Value) -> Value | None:
    """Fuse a constant addend into an FC that has a zero bias, if possible."""
    if not bias.is_weight or not (layer := product.made_by("FC")):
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
def Pow(x: Value, exponent: Value, *, axis: int | None = None, broadcast: int = 0) -> Value:
    exponent = _aligned(x, exponent, axis, broadcast)
    if exponent.array is not None and exponent.shape in ((), (1,)) and x.shape:
        if exponent.item() == 2:
            return x * x
        if x.dtype == np.float32:
            return unary("Pow", x, exponent=float(exponent.item()))
    real = x if x.dtype.kind == "f" else cast(x, np.float64)
    return cast(binary("Pow", *alike(real, cast(exponent, real.dtype))), x.dtype)


@imports
def Mod(a: Value, b: Value, *, fmod: int = 0) -> Value:
    return binary("Remainder", a, b, fmod=fmod)


@imports
def BitShift(a: Value, b: Value, *, direction: str) -> Value:
    return binary("BitShift", a, b, direction=direction)


@imports
@unchecked
def BitCast(x: Value, *, to: int) -> Value:
    x, dtype = cast(x, np.float16) if x.was_half else x, caffe2_dtype(to)
    return unary("BitCast", x, gives=dtype, to=code_of(dtype))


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
def Cast(x: Value, *, to: int | str, saturate: int = 1, round_mode: str = "up") -> Value:
    """The other attributes concern 8-bit floats alone."""
    dtype = caffe2_dtype(proto.TensorProto.DataType.Value(to) if isinstance(to, str) else to)
    return cast(x, np.float32 if x.was_half and dtype == np.float16 else dtype)


@imports
def CastLike(x: Value, model: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return cast(x, model.dtype)
