"""Element-wise functions."""

from exporter.onnx.forms.table import forms
from exporter.onnx.importing.arrays import alike, cast, where
from exporter.onnx.importing.graph import Value, call, shaped, unary
from exporter.onnx.tables import require


@forms
def Select(condition: Value, a: Value, b: Value) -> Value:
    a, b, condition = alike(a, b, condition)
    return shaped(call("Where", condition, a, b, gives=a.dtype), a.shape)


@forms
def Maximum(a: Value, b: Value) -> Value:
    return unary("Max", *alike(a, b)) if a.dtype == "float32" else where(a < b, b, a)


@forms
def Minimum(a: Value, b: Value) -> Value:
    return unary("Min", *alike(a, b)) if a.dtype == "float32" else where(a > b, b, a)


@forms
def Round(x: Value) -> Value:
    below = unary("Floor", x)
    is_odd = unary("Floor", below * 0.5) * 2 < below
    return below + cast((x - below > 0.5) | ((x - below >= 0.5) & is_odd), x.dtype)


@forms
def Remainder(a: Value, b: Value, *, fmod: bool) -> Value:
    require(a.dtype.kind == "i", "the remainder of floats")
    rest = a - a / b * b  # Caffe2's division rounds towards zero, as fmod's does
    return rest if fmod else rest + b * cast(unary("Sign", rest) * unary("Sign", b) < 0, b.dtype)
