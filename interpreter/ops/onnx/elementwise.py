"""Elementwise operators. Their inputs broadcast as in numpy."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Literal

import numpy as np

from interpreter.registry import NO_TYPE, operator
from interpreter.schema import BoolTensor, FloatTensor, IntTensor
from interpreter.shapes import like_input, phantom
from interpreter.symbolic.sizes import broadcast_shapes
from netdef.tensors import Tensor, dtype_of

_OF_FLOATS: dict[str, tuple[Callable[[Tensor], Any], str]] = {
    "Acosh": (np.arccosh, "inverse hyperbolic cosine"),
    "Asinh": (np.arcsinh, "inverse hyperbolic sine"),
    "Atanh": (np.arctanh, "inverse hyperbolic tangent"),
    "Expm1": (np.expm1, "exponential, less one,"),
    "Round": (np.rint, "nearest whole number, or of two the even one,"),
}


def _register(name: str, function: Callable[[Tensor], Any], meaning: str) -> None:
    def apply(x: FloatTensor) -> Any:
        return function(x)

    apply.__doc__ = f"The {meaning} of each element."
    operator(name, shape=like_input, caffe2_types=NO_TYPE)(apply)


for _name, _row in _OF_FLOATS.items():
    _register(_name, *_row)


def _broadcast(*xs: Tensor) -> Tensor:
    if xs[-1].dtype != xs[-2].dtype:
        raise ValueError("its inputs should have one type")
    return phantom(reduce(broadcast_shapes, (x.shape for x in xs)), xs[-1].dtype)


@operator(shape=_broadcast, caffe2_types=NO_TYPE)
def Select(condition: BoolTensor, a: Tensor, b: Tensor) -> Tensor:
    """a where the condition is true, and b elsewhere."""
    _broadcast(condition, a, b)
    return np.where(condition, a, b)


@operator(shape=_broadcast, keeps_type="all", caffe2_types=NO_TYPE)
def Maximum(a: Tensor, b: Tensor) -> Any:
    """The larger of a and b."""
    _broadcast(a, b)
    return np.maximum(a, b)


@operator(shape=_broadcast, keeps_type="all", caffe2_types=NO_TYPE)
def Minimum(a: Tensor, b: Tensor) -> Any:
    """The smaller of a and b."""
    _broadcast(a, b)
    return np.minimum(a, b)


@operator(shape=_broadcast, keeps_type="all", caffe2_types=NO_TYPE)
def Remainder(a: Tensor, b: Tensor, *, fmod: bool = False) -> Any:
    """The remainder of a / b. It has the sign of b, or with fmod that of a."""
    _broadcast(a, b)
    if a.dtype.kind != "f" and not b.all():
        raise ValueError("an integer is divided by zero")
    return (np.fmod if fmod else np.mod)(a, b)


@operator(shape=_broadcast, caffe2_types=NO_TYPE)
def BitShift(a: IntTensor, b: IntTensor, *, direction: Literal["LEFT", "RIGHT"]) -> Any:
    """a shifted left or right by b bits."""
    _broadcast(a, b)
    return a << b if direction == "LEFT" else a >> b


@operator(shape=lambda x, *, to: phantom(x.shape, dtype_of(to)), caffe2_types=NO_TYPE)
def BitCast(x: Tensor, *, to: int) -> Tensor:
    """The same bits as another type of the same width."""
    if dtype_of(to).itemsize != x.dtype.itemsize:
        raise ValueError(f"{dtype_of(to)} is not as wide as {x.dtype}")
    return x.view(dtype_of(to))
