"""Sizes that are converted to float and back, as when an image is resized by a factor."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from interpreter.executor import Step
from interpreter.symbolic.sizes import ceil_div, scaled_down, surely
from netdef.tensors import Tensor
from predictor.ir.graph import FLOAT32, Value

_LARGEST_FACTOR = 2**15  # so that no product overflows


class Scaled(NamedTuple):
    """A tensor of floats, each of which is a size times a constant."""

    sizes: Tensor
    factors: Tensor

    def rounded_down(self) -> Tensor:
        pairs = zip(self.sizes.flat, self.factors.flat, strict=True)
        return np.array([scaled_down(*pair) for pair in pairs], object).reshape(self.sizes.shape)

    def rounded_up(self) -> Tensor:
        """Valid only if the products are exact in float32."""
        ratios = (float(factor).as_integer_ratio() for factor in self.factors.flat)
        ups = [ceil_div(size * n, d) for size, (n, d) in zip(self.sizes.flat, ratios, strict=True)]
        return np.array(ups, object).reshape(self.sizes.shape)


def scaled_by(step: Step, inputs: Sequence[Scaled | Tensor | None], y: Value) -> Scaled | None:
    """A step's output as a `Scaled`, if that follows from what is known of its inputs."""
    match step.op.type, *inputs:
        case "Cast", np.ndarray() as sizes if sizes.dtype == object and y.dtype == FLOAT32:
            are_sizes = all(surely(size >= 0) for size in sizes.flat)
            return Scaled(sizes, np.ones(sizes.shape, FLOAT32)) if are_sizes else None
        case "Floor", Scaled() as x:
            return Scaled(x.rounded_down(), np.ones_like(x.factors))
        case "Ceil", Scaled() as x if all(map(_is_exact, x.sizes.flat, x.factors.flat)):
            return Scaled(x.rounded_up(), np.ones_like(x.factors))
        case ("Mul", Scaled() as x, np.ndarray() as by) | (
            "Mul",
            np.ndarray() as by,
            Scaled() as x,
        ):
            return _times(x, by, y)
        case "Div", Scaled() as x, np.ndarray() as by:
            is_exact = all(math.frexp(divisor)[0] == 0.5 for divisor in by.flat)
            return _times(x, 1 / by, y) if is_exact else None
    return None


def _is_exact(size: int, factor: float) -> bool:
    numerator, denominator = float(factor).as_integer_ratio()
    return numerator < 256 and denominator < 2**24 and bool(size * numerator < 2**24)


def _times(x: Scaled, factors: Tensor, y: Value) -> Scaled | None:
    """Only one multiplication is tracked, since a second would round again."""
    fits = x.sizes.shape == y.shape and (factors.size == 1 or factors.shape == y.shape)
    if fits and np.all(x.factors == 1) and np.all((factors > 0) & (factors < _LARGEST_FACTOR)):
        return Scaled(x.sizes, np.resize(factors, y.shape))
    return None
