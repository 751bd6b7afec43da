"""Activations, arithmetic and logic."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from interpreter.symbolic.sizes import surely
from netdef.tensors import read_only
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import BOOL, FLOAT32, INT32, INT64, INTEGERS, NUMBERS, Value, constant

_ARITHMETIC = (FLOAT32, *INTEGERS)
_LARGEST = float(np.finfo(np.float32).max)

# The function of each operator, and the arguments that are its parameters.
_UNARY = {
    **{name: (name.lower(),) for name in ("Acos", "Asin", "Atan", "Cos", "Cosh", "Sin", "Sinh")},
    **{name: (name.lower(),) for name in ("Tan", "Tanh", "Erf", "Exp", "Log", "Log1p", "Cbrt")},
    **{name: (name.lower(),) for name in ("Sqrt", "Rsqrt", "Reciprocal", "Ceil", "Floor")},
    **{name: (name.lower(),) for name in ("Sigmoid", "Softplus", "Softsign", "Mish")},
    "HardSigmoid": ("hard_sigmoid", "alpha", "beta"),
    "LeakyRelu": ("leaky_relu", "alpha"),
    "ReplaceNaN": ("replace_nan", "value"),
    "ThresholdedRelu": ("threshold", "alpha"),
}
# Operators that also take integers: the float function's name, and its form for integers.
_OF_NUMBERS: dict[str, tuple[str, Callable[[Emitter, Value], Value]]] = {
    "Negative": ("negative", lambda e, x: e.binary("sub", e.number(0, x.dtype), x)),
    "Abs": ("abs", lambda e, x: e.binary("max", x, e.binary("mul", x, -1))),
    "Sign": ("sign", lambda e, x: e.binary("min", e.binary("max", x, -1), 1)),
    "Sqr": ("square", lambda e, x: e.binary("mul", x, x)),
}
_BINARY = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "And", "Or", "Xor")},
    **{f"Bitwise{name}": name.lower() for name in ("And", "Or", "Xor")},
    "EQ": "equal",
    "NE": "not_equal",
    "LT": "less",
    "LE": "less_equal",
    "GT": "less",
    "GE": "less_equal",  # GT and GE swap their operands
}
_FOLDS = {
    "Sum": "add",
    "SumInt": "add",
    "SumRelu": "add",
    "Mean": "add",
    "Max": "max",
    "Min": "min",
}


@translates(*_UNARY)
def _unary(e: Emitter, x: Value) -> Result:
    function, *names = _UNARY[e.operator]
    parameters = [e[name] for name in names]
    need(function != "leaky_relu" or math.isfinite(e["alpha"]), "its slope is not finite")
    return e.unary(function, x, *parameters)


@translates(*_OF_NUMBERS, types=(FLOAT32, INT32, INT64))
def _of_numbers(e: Emitter, x: Value) -> Result:
    function, in_arithmetic = _OF_NUMBERS[e.operator]
    return e.unary(function, x) if x.dtype == FLOAT32 else in_arithmetic(e, x)


@translates("Relu", "ReluN")
def _relu(e: Emitter, x: Value) -> Result:
    most = e.arguments.get("n", math.inf)
    need(most > 0, "n is not positive")
    return e.unary("clamp", x, 0.0, most)


@translates("Clip")
def _clip(e: Emitter, x: Value) -> Result:
    """Where a side has no bound, infinity becomes the largest finite number."""
    low = -_LARGEST if e["min"] == -math.inf else e["min"]
    high = _LARGEST if e["max"] == math.inf else e["max"]
    need(low <= high, "its bounds cross")
    return e.unary("clamp", x, low, high)


@translates("Elu", "Selu")
def _elu(e: Emitter, x: Value) -> Result:
    need(math.isfinite(e["alpha"]), "its alpha is not finite")
    return e.unary("elu", x, e["alpha"], e.arguments.get("scale", 1.0))


@translates("Swish")
def _swish(e: Emitter, x: Value) -> Result:
    return e.unary("silu", x, 1.0)


@translates("Gelu")
def _gelu(e: Emitter, x: Value) -> Result:
    return e.unary("gelu_tanh" if e["fast_gelu"] else "gelu", x)


@translates("Glu")
def _glu(e: Emitter, x: Value) -> Result:
    axis, half = e["dim"] % x.rank, e.shape[e["dim"]]
    gates = e.unary("sigmoid", e.sliced(x, axis, half, half))
    return e.binary("mul", e.sliced(x, axis, 0, half), gates)


@translates("PRelu")
def _prelu(e: Emitter, x: Value, slopes: Value) -> Result:
    return e.binary("prelu", x, e.per_channel(slopes, x.rank))


@translates("Cube")
def _cube(e: Emitter, x: Value) -> Result:
    return e.unary("power", x, 3.0)


@translates("Logit")
def _logit(e: Emitter, x: Value) -> Result:
    need(0 < e["eps"] < 0.5, "its eps is out of range")
    x = e.unary("clamp", x, e["eps"], 1 - e["eps"])
    return e.unary("log", e.binary("div", x, e.binary("sub", e.number(1), x)))


@translates("Scale")
def _scale(e: Emitter, x: Value) -> Result:
    return e.binary("mul", x, e["scale"])


@translates("NormalizePlanarYUV")
def _normalize(e: Emitter, x: Value, mean: Value, std: Value) -> Result:
    centred = e.binary("sub", x, e.per_channel(mean, x.rank))
    return e.binary("div", centred, e.per_channel(std, x.rank))


@translates(*_BINARY, types=_ARITHMETIC)
def _binary(e: Emitter, a: Value, b: Value) -> Result:
    function = _BINARY[e.operator]
    wrong = {FLOAT32: ("and", "or", "xor"), BOOL: ("add", "sub", "mul", "div")}.get(a.dtype, ())
    need(function not in wrong, f"it has no kernel for {a.dtype}")
    b = e.reshaped(b, e["broadcast"].aligned(a.shape, b.shape))
    return e.binary(function, *((b, a) if e.operator in ("GT", "GE") else (a, b)))


@translates("Pow")
def _power(e: Emitter, x: Value, power: Value | None = None) -> Result:
    if power is None:
        named = {0.5: "sqrt", 2.0: "square", -1.0: "reciprocal"}.get(e["exponent"])
        return e.unary(named, x) if named else e.unary("power", x, e["exponent"])
    return e.binary("pow", x, e.reshaped(power, e["broadcast"].aligned(x.shape, power.shape)))


@translates("Mod", types=(INT32, INT64))
def _remainder(e: Emitter, x: Value) -> Result:
    need(0 < abs(e["divisor"]) <= np.iinfo(x.dtype).max, "its divisor is out of range")
    return e.binary("mod" if e["sign_follow_divisor"] else "fmod", x, e["divisor"])


@translates(*_FOLDS, types=(FLOAT32, INT32, INT64))
def _fold(e: Emitter, *xs: Value) -> Result:
    y = reduce(lambda a, b: e.binary(_FOLDS[e.operator], a, b), xs)
    if e.operator == "SumRelu":
        return e.unary("clamp", y, 0.0, math.inf) if y.dtype == FLOAT32 else e.binary("max", y, 0)
    return e.binary("div", y, len(xs)) if e.operator == "Mean" else y


@translates("Not", types=(BOOL,))
def _not(e: Emitter, x: Value) -> Result:
    return e.binary("xor", x, 1)


@translates("IsNaN")
def _is_nan(e: Emitter, x: Value) -> Result:
    return e.cast(e.binary("not_equal", x, x), np.uint8)


@translates("IsEmpty", types=NUMBERS, takes_empty=True)
def _is_empty(e: Emitter, x: Value) -> Result:
    if surely(x.size != 0) or surely(x.size == 0):
        return constant(read_only(np.array(not x.size)))
    return e.reshaped(e.binary("equal", e.sizes(x.size), 0), ())


@translates("Where", "Conditional", types=(BOOL,))
def _where(e: Emitter, condition: Value, a: Value, b: Value) -> Result:
    by_rows = e.arguments.get("broadcast_on_rows", True)
    fits = condition.shape == (a.shape[:1] if by_rows else a.shape)
    need(fits and (a.shape, a.dtype) == (b.shape, b.dtype), "its inputs do not match")
    return e.where(e.reshaped(condition, condition.shape + (1,) * (a.rank - condition.rank)), a, b)


@translates("Cast", "HalfToFloat", types=NUMBERS)
def _cast(e: Emitter, x: Value) -> Result:
    dtype = e.outputs[0].dtype
    need(dtype != np.float16 or x.dtype in (dtype, FLOAT32), "it has no kernel for float16")
    return e.cast(x, dtype)


@translates("FloatToHalf")
def _to_half(e: Emitter, x: Value) -> Result:
    largest = float(np.finfo(np.float16).max)
    return e.cast(e.unary("clamp", x, -largest, largest) if e["clip"] else x, np.float16)


@translates("AffineChannel", "AffineChannelNd", "AffineNd")
def _affine(e: Emitter, x: Value, scale: Value, bias: Value) -> Result:
    return e.broadcasting(kinds.Affine(), x, *(e.per_channel(v, x.rank) for v in (scale, bias)))


@translates("ElementwiseLinear")
def _linear(e: Emitter, x: Value, scale: Value, bias: Value) -> Result:
    need(-x.rank <= e["axis"] < x.rank, "it has no such axis")
    row = x.shape[e["axis"] :]
    fit = ((v.size, v.dtype) == (math.prod(row), FLOAT32) for v in (scale, bias))
    need(all(fit), "its inputs do not match")
    return e.broadcasting(kinds.Affine(), x, e.reshaped(scale, row), e.reshaped(bias, row))


@translates("WeightedSum")
def _weighted_sum(e: Emitter, *pairs: Value) -> Result:
    xs, weights = pairs[::2], pairs[1::2]
    fit = all(x.shape == e.shape for x in xs) and [w.size for w in weights] == [1] * len(xs)
    need(fit and {v.dtype for v in pairs} == {FLOAT32}, "its inputs do not match")
    terms = (e.binary("mul", x, e.reshaped(w, ())) for x, w in zip(xs, weights, strict=True))
    return reduce(lambda a, b: e.binary("add", a, b), terms)


@translates("SpatialBN")
def _batch_norm(
    e: Emitter, x: Value, scale: Value, bias: Value, mean: Value, variance: Value, *_: Value
) -> Result:
    need(e["is_test"], "it is in training mode")
    spread = e.unary("rsqrt", e.binary("add", e.flat(variance), e["epsilon"]))
    gain = e.binary("mul", e.flat(scale), spread)
    return _affine(e, x, gain, e.binary("sub", e.flat(bias), e.binary("mul", e.flat(mean), gain)))
