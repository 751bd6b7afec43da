"""What the element-wise functions mean, in numpy. `kernels/functions.h` has them in C."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from netdef.tensors import Tensor
from predictor.ir.kinds import Function


def _erf(x: Tensor) -> Any:
    from scipy.special import erf

    return erf(x)


def _sigmoid(x: Tensor) -> Any:
    return 1 / (1 + np.exp(-x))


def _softplus(x: Tensor) -> Any:
    return np.logaddexp(x, np.float32(0))


def _leaky(x: Tensor, slope: Tensor | float) -> Any:
    return x.clip(-math.inf, 0) * slope + x.clip(0, math.inf)  # far faster than np.where


def _divisor(b: Tensor) -> Tensor:
    if b.dtype.kind != "f" and not b.all():
        raise ValueError("an integer is divided by zero")
    return b


def _divide(a: Tensor, b: Tensor) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, _divisor(b))) // b


_WITH_PARAMETERS: dict[str, Callable[[Tensor, float, float], Any]] = {
    "clamp": lambda x, low, high: x.clip(low, high),
    "leaky_relu": lambda x, slope, _: _leaky(x, slope),
    "elu": lambda x, alpha, scale: (np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))) * scale,
    "threshold": lambda x, least, _: np.where(x > least, x, np.float32(0)),
    "hard_sigmoid": lambda x, a, b: (x * a + b).clip(0, 1),
    "hard_swish": lambda x, a, b: x * (x * a + b).clip(0, 1),
    "silu": lambda x, beta, _: x * _sigmoid(x * beta),
    "power": lambda x, exponent, _: x ** np.float32(exponent),
    "replace_nan": lambda x, value, _: np.where(np.isnan(x), np.float32(value), x),
}
_PLAIN: dict[str, Callable[[Tensor], Any]] = {
    **{name: getattr(np, name) for name in ("abs", "negative", "square", "sqrt", "cbrt")},
    **{name: getattr(np, name) for name in ("reciprocal", "floor", "ceil", "exp", "log", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    **{f"a{name}h": getattr(np, f"arc{name}h") for name in ("sin", "cos", "tan")},
    "expm1": np.expm1,
    "identity": lambda x: x,
    "round": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sign": lambda x: (x > 0).astype(np.float32) - (x < 0),
    "erf": _erf,
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "softsign": lambda x: x / (1 + np.abs(x)),
    "mish": lambda x: x * np.tanh(_softplus(x)),
    "gelu": lambda x: 0.5 * x * (1 + _erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)),
}
UNARY = (*_WITH_PARAMETERS, *_PLAIN)

COMPARISONS: dict[str, Callable[[Tensor, Tensor], Any]] = {
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less": np.less,
    "less_equal": np.less_equal,
}
BINARY: dict[str, Callable[[Tensor, Tensor], Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "max": np.maximum,
    "min": np.minimum,
    **COMPARISONS,
    "mod": lambda a, b: np.mod(a, _divisor(b)),
    "fmod": lambda a, b: np.fmod(a, _divisor(b)),
    # Floats only
    "pow": np.power,
    "prelu": _leaky,
    # Integers only
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
COMMUTATIVE = ("add", "mul", "max", "min", "equal", "not_equal", "and", "or", "xor")


def apply(function: Function, x: Tensor) -> Tensor:
    name, a, b = function
    y = _PLAIN[name](x) if name in _PLAIN else _WITH_PARAMETERS[name](x, a, b)
    return np.asarray(y, np.float32)
