"""The scale and zero point of a quantised tensor (its grid), and requantisation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from interpreter.registry import operators
from interpreter.shapes import phantom
from netdef.tensors import Int8Tensor, Shape, Tensor, describe

ChannelsLast: TypeAlias = Literal["NHWC"]

LEVELS = np.arange(256)
"""Every uint8 value, from which elementwise operators build their lookup tables."""


@dataclass(frozen=True)
class Grid:
    """The scale and the zero point of an operator's output."""

    scale: float
    zero_point: int

    @staticmethod
    def from_arguments(*, Y_scale: float = 1.0, Y_zero_point: int = 0) -> "Grid":
        if not 0 < Y_scale < math.inf:
            raise ValueError(f"Y_scale should be a positive number, but is {Y_scale}")
        if not 0 <= Y_zero_point <= 255:
            raise ValueError(f"Y_zero_point should be from 0 to 255, but is {Y_zero_point}")
        return Grid(Y_scale, Y_zero_point)

    def phantom(self, shape: Shape) -> Int8Tensor:
        return Int8Tensor(phantom(shape, np.uint8), self.scale, self.zero_point)

    def holding(self, steps: Tensor) -> Int8Tensor:
        """A quantised tensor from integer offsets from the zero point, saturated to uint8."""
        data = np.clip(steps, -self.zero_point, 255 - self.zero_point)
        data += self.zero_point
        return Int8Tensor(np.asarray(data, np.uint8), self.scale, self.zero_point)

    def ratio(self, *scales: float, divisor: int = 1) -> float:
        """The product of `scales`, divided by this scale and by `divisor`, computed in float32."""
        product = np.prod(np.array(scales, np.float32))
        ratio = float(product / (np.float32(self.scale) * np.float32(divisor)))
        if not 0 < ratio < 2**20:
            raise ValueError(f"Y_scale={self.scale:g} is out of all proportion to its inputs")
        return ratio


def shape_rule(name: str) -> Callable[..., Any]:
    """The shape rule of a float operator, which its quantised counterpart shares."""
    rule = operators()[name].shape
    assert rule, name
    return rule


def levels_of(x: Int8Tensor) -> Tensor:
    """The integers of a quantised tensor, which must be uint8."""
    if x.data.dtype != np.uint8:
        raise ValueError(f"it takes quantised uint8, but was given {describe(x)}")
    return x.data


def with_levels(x: Int8Tensor, levels: Tensor) -> Int8Tensor:
    """A quantised tensor of `levels`, with x's scale and zero point."""
    return Int8Tensor(levels, x.scale, x.zero_point)


def centred(x: Int8Tensor, dtype: DTypeLike) -> Tensor:
    """x's integers minus its zero point."""
    steps = levels_of(x).astype(dtype)
    steps -= x.zero_point
    return steps


def shift(x: Tensor, bits: int) -> Tensor:
    """x / 2**bits, with halves rounded away from zero."""
    if bits <= 0:
        return x << -bits
    bits = min(bits, 62)
    rounded: Tensor = (x + ((1 << bits - 1) - (x < 0))) >> bits
    return rounded


def requantise(sums: Tensor, ratio: float) -> Tensor:
    """Multiply 32-bit sums by a ratio in fixed point, which rounds twice."""
    mantissa, exponent = math.frexp(ratio)
    multiplier = min(round(mantissa * 2**31), 2**31 - 1)
    products = sums.astype(np.int64) * multiplier
    if exponent > 0:  # QNNPACK takes only ratios below 1
        return shift(products, 31 - exponent)
    return shift((products + 2**30) >> 31, -exponent)
