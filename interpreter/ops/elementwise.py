"""Functions of one tensor, element by element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from interpreter.gradients import Wiring, gradient, no_gradient, set_rule
from interpreter.registry import ANY_TYPE, NUMBERS, operator
from interpreter.schema import BoolTensor, FloatTensor
from interpreter.shapes import like_input, phantom
from netdef.proto import TensorProto
from netdef.tensors import Tensor, dtype_of


def erf(x: Tensor) -> Tensor:
    from scipy import special

    return np.asarray(special.erf(x), x.dtype)


def round_away(x: Tensor) -> Tensor:
    """Round as C does, with halves away from zero."""
    return np.asarray(np.trunc(x + np.copysign(x.dtype.type(0.5), x)))


_OF_FLOATS: dict[str, tuple[Callable[[Tensor], Any], str]] = {
    "Acos": (np.arccos, "arc cosine"),
    "Asin": (np.arcsin, "arc sine"),
    "Atan": (np.arctan, "arc tangent"),
    "Cbrt": (np.cbrt, "cube root"),
    "Ceil": (np.ceil, "ceiling"),
    "Cos": (np.cos, "cosine"),
    "Cosh": (np.cosh, "hyperbolic cosine"),
    "Erf": (erf, "error function"),
    "Exp": (np.exp, "exponential"),
    "Floor": (np.floor, "floor"),
    "Log": (np.log, "natural logarithm"),
    "Log1p": (np.log1p, "natural logarithm of one plus the value"),
    "Reciprocal": (np.reciprocal, "reciprocal"),
    "Rsqrt": (lambda x: np.reciprocal(np.sqrt(x)), "reciprocal of the square root"),
    "Sin": (np.sin, "sine"),
    "Sinh": (np.sinh, "hyperbolic sine"),
    "Sqrt": (np.sqrt, "square root"),
    "Tan": (np.tan, "tangent"),
    "Tanh": (np.tanh, "hyperbolic tangent"),
}
_OF_NUMBERS: dict[str, tuple[Callable[[Tensor], Any], str]] = {
    "Abs": (np.abs, "absolute value"),
    "Cube": (lambda x: x * x * x, "cube"),
    "Negative": (np.negative, "negation"),
    "Sign": (lambda x: (x > 0).astype(x.dtype) - (x < 0), "sign"),
    "Sqr": (np.square, "square"),
}


_TRAITS: dict[str, dict[str, Any]] = {
    "Abs": {"keeps_type": "first"},
    "Negative": {"keeps_type": "first", "caffe2_types": NUMBERS},
    "Reciprocal": {"caffe2_types": ("float32", "float64")},
    "Sign": {"caffe2_types": NUMBERS},
    "Sqr": {"keeps_type": "first"},
    "Tanh": {"on_cudnn": True},
}


def _register(name: str, function: Callable[[Tensor], Any], meaning: str, accepts: Any) -> None:
    def apply(x: Tensor) -> Any:
        return function(x)

    apply.__doc__ = f"The {meaning} of each element."
    apply.__annotations__["x"] = accepts
    operator(name, shape=like_input, **_TRAITS.get(name, {}))(apply)


for _table, _accepts in ((_OF_FLOATS, FloatTensor), (_OF_NUMBERS, Tensor)):
    for _name, _row in _table.items():
        _register(_name, *_row, _accepts)

# What each gradient operator reads, and the derivative as a function of that x or y.
_SLOPES: dict[str, tuple[str, Callable[[Tensor], Any]]] = {
    "Abs": ("x dy", np.sign),
    "Acos": ("x dy", lambda x: -1 / np.sqrt(1 - x * x)),
    "Asin": ("x dy", lambda x: 1 / np.sqrt(1 - x * x)),
    "Atan": ("x dy", lambda x: 1 / (1 + x * x)),
    "Cbrt": ("dy y", lambda y: 1 / (3 * y * y)),
    "Cos": ("x dy", lambda x: -np.sin(x)),
    "Cosh": ("dy x", np.sinh),
    "Cube": ("dy x", lambda x: 3 * x * x),
    "Erf": ("x dy", lambda x: np.exp(-x * x) * (2 / math.sqrt(math.pi))),
    "Log1p": ("x dy", lambda x: 1 / (1 + x)),
    "Reciprocal": ("y dy", lambda y: -y * y),
    "Rsqrt": ("dy y", lambda y: -0.5 * y * y * y),
    "Sin": ("x dy", np.cos),
    "Sinh": ("dy x", np.cosh),
    "Sqr": ("x dy", lambda x: 2 * x),
    "Sqrt": ("y dy", lambda y: 0.5 / y),
    "Tan": ("x dy", lambda x: 1 / np.square(np.cos(x))),
    "Tanh": ("y dy", lambda y: 1 - y * y),
}


def _register_gradient(name: str, reads: str, slope: Callable[[Tensor], Any]) -> None:
    @gradient(name, reads=reads, shape=like_input)
    def apply(first: Tensor, second: Tensor) -> Any:
        return first * slope(second) if reads.startswith("dy") else second * slope(first)


for _name, _slope in _SLOPES.items():
    _register_gradient(_name, *_slope)
set_rule(Wiring("Mul", "y dy"), "Exp")
set_rule(Wiring("Div", "dy x"), "Log")
set_rule(Wiring("Negative"), "Negative")
set_rule(no_gradient, "Ceil", "Floor", "Sign")


@operator(shape=like_input)
def Scale(x: FloatTensor, *, scale: float = 1.0) -> Tensor:
    """Multiply by a constant."""
    return x * scale


set_rule(Wiring("Scale"), Scale)


@operator(shape=like_input, keeps_type="first")
def Clip(x: Tensor, *, min: float = -np.inf, max: float = np.inf) -> Tensor:
    """Keep each element between min and max, or else within the type's finite range."""
    if x.dtype.kind == "f":
        largest = float(np.finfo(x.dtype).max)
        min, max = (-largest if min == -np.inf else min), (largest if max == np.inf else max)
    return x.clip(min, max).astype(x.dtype, copy=False)


@gradient(Clip)
def ClipGradient(y: Tensor, dy: Tensor, *, min: float = -np.inf, max: float = np.inf) -> Tensor:
    return dy * ((y > min) & (y < max))


@operator(shape=like_input)
def Logit(x: FloatTensor, *, eps: float = 1e-6) -> Tensor:
    """log(x / (1 - x)), with x kept between eps and 1 - eps."""
    if not 0 < eps < 0.5:
        raise ValueError(f"eps should be between 0 and 0.5, but is {eps}")
    x = x.clip(eps, 1 - eps)
    return np.asarray(np.log(x / (1 - x)))


@gradient(Logit)
def LogitGradient(x: Tensor, dy: Tensor, *, eps: float = 1e-6) -> Tensor:
    return np.asarray(np.where((x < eps) | (x > 1 - eps), x.dtype.type(0), dy / (x * (1 - x))))


@operator(shape=like_input)
def ReplaceNaN(x: FloatTensor, *, value: float = 0.0) -> Tensor:
    """Replace each NaN with a value."""
    return np.where(np.isnan(x), x.dtype.type(value), x)


@operator(shape=lambda x: phantom(x.shape, np.uint8))
def IsNaN(x: FloatTensor) -> Tensor:
    """1 for each element that is NaN and 0 for the rest, as uint8."""
    return np.asarray(np.isnan(x), np.uint8)


@operator(shape=like_input, caffe2_types=ANY_TYPE)
def Not(x: BoolTensor) -> Tensor:
    """The logical opposite of each element."""
    return ~x


def target_type(to: int | bytes) -> np.dtype[Any]:
    """A type given by its code in TensorProto, or by its name there."""
    return dtype_of(
        TensorProto.DataType.Value(to.decode().upper()) if isinstance(to, bytes) else to
    )


@operator(shape=lambda x, *, to: phantom(x.shape, target_type(to)), caffe2_types=ANY_TYPE)
def Cast(x: Tensor, *, to: Any = TensorProto.FLOAT) -> Tensor:
    """Convert to another element type. Fractions are truncated towards zero."""
    dtype = target_type(to)
    if x.dtype == dtype:
        return x
    if x.dtype == object:
        raise ValueError("strings cannot be cast to numbers")
    if dtype.kind == "O":
        return np.char.mod(b"%f" if x.dtype.kind == "f" else b"%d", x).astype(object)
    if {x.dtype.name, dtype.name} == {"uint8", "int8"}:  # int8 weights are stored as uint8
        return x.view(dtype)
    return x.astype(dtype)


@operator(shape=lambda x: phantom(x.shape, np.float16))
def FloatToHalf(x: FloatTensor, *, clip: bool = False) -> Tensor:
    """Round to float16. With clip, what is too large becomes the largest value, not infinity."""
    largest = float(np.finfo(np.float16).max)
    return (x.clip(-largest, largest) if clip else x).astype(np.float16)


@operator(shape=lambda x: phantom(x.shape, np.float32), caffe2_types=ANY_TYPE)
def HalfToFloat(x: FloatTensor) -> Tensor:
    """Widen float16 to float32."""
    return x.astype(np.float32)


def _cast_gradient_shape(dy: Tensor, x: Tensor) -> Tensor:
    return phantom(dy.shape, x.dtype) if x.dtype.kind == "f" else phantom(x.shape, dy.dtype)


@gradient(Cast, FloatToHalf, HalfToFloat, shape=_cast_gradient_shape)
def CastGradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy.astype(x.dtype) if x.dtype.kind == "f" else np.zeros(x.shape, dy.dtype)
