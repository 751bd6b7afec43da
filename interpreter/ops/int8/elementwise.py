"""Quantised sums and activations."""

import math

import numpy as np

from interpreter.axes import as_matrix, check_alike
from interpreter.ops.int8.grid import LEVELS, Grid, centred, levels_of, shift, with_levels
from interpreter.registry import operator
from interpreter.shapes import like_input
from netdef.tensors import Int8Tensor, Tensor

_PROBABILITIES = Grid(1 / 256, 0)


def _on_grid(*xs: Int8Tensor, grid: Grid) -> Int8Tensor:
    check_alike([levels_of(x) for x in xs])
    return grid.phantom(xs[0].data.shape)


@operator("Int8Sum", "Int8Add", shape=_on_grid)
def Int8Sum(x: Int8Tensor, *others: Int8Tensor, grid: Grid) -> Int8Tensor:
    """Add tensors of one shape."""
    xs = x, *others
    _on_grid(*xs, grid=grid)
    ratios = [grid.ratio(x.scale) for x in xs]
    bits = 22 - math.frexp(max(ratios))[1]  # the largest multiplier has 22 bits
    terms = (centred(x, np.int64) * round(r * 2**bits) for x, r in zip(xs, ratios, strict=True))
    return grid.holding(shift(sum(terms, np.zeros((), np.int64)), bits))


@operator("Int8SumRelu", "Int8AddRelu", shape=_on_grid)
def Int8SumRelu(x: Int8Tensor, *others: Int8Tensor, grid: Grid) -> Int8Tensor:
    """Int8Sum, then Relu."""
    return Int8Relu(Int8Sum(x, *others, grid=grid))


@operator(shape=lambda x: with_levels(x, like_input(levels_of(x))))
def Int8Relu(x: Int8Tensor) -> Int8Tensor:
    """Clamp values below the zero point to the zero point."""
    return with_levels(x, np.asarray(np.maximum(levels_of(x), np.uint8(x.zero_point))))


@operator(shape=_on_grid)
def Int8LeakyRelu(x: Int8Tensor, *, grid: Grid, alpha: float = 0.01) -> Int8Tensor:
    """Scale negative elements by alpha."""
    steps = (LEVELS - x.zero_point).astype(np.float32) * grid.ratio(x.scale)
    return _look_up(x, np.where(steps < 0, steps * alpha, steps), grid)


def _as_probabilities(x: Int8Tensor) -> Int8Tensor:
    return _on_grid(x, grid=_PROBABILITIES)


@operator(shape=_as_probabilities)
def Int8Sigmoid(x: Int8Tensor) -> Int8Tensor:
    """The logistic function, in steps of 1/256."""
    real = (LEVELS - x.zero_point).astype(np.float32) * x.scale
    return _look_up(x, 256 / (1 + np.exp(-real)), _PROBABILITIES)


def _look_up(x: Int8Tensor, steps: Tensor, grid: Grid) -> Int8Tensor:
    """Apply a function by table lookup. `steps` is its value / output scale for each uint8."""
    table = grid.holding(np.rint(steps)).data
    return Int8Tensor(np.asarray(table.take(levels_of(x))), grid.scale, grid.zero_point)


@operator(shape=_as_probabilities)
def Int8Softmax(x: Int8Tensor, *, axis: int = 1) -> Int8Tensor:
    """Softmax over the axes from `axis` on, in steps of 1/256."""
    rows = as_matrix(levels_of(x), axis)
    shares = softmax_shares(rows, softmax_powers(x.scale, rows.shape[1]))
    return _PROBABILITIES.holding(shares.reshape(x.data.shape))


def softmax_powers(scale: float, length: int) -> Tensor:
    """A fixed-point table of exp(-d * scale), for each distance d below a row's maximum."""
    largest = min((2**32 - 1) / max(length, 1), 2**23 - 1)  # so that a row's sum fits 32 bits
    powers: Tensor = np.rint(np.exp(-LEVELS * scale) * largest).astype(np.int32)
    return powers


def softmax_shares(rows: Tensor, table: Tensor) -> Tensor:
    powers = table.astype(np.int64).take(rows.max(axis=1, keepdims=True, initial=0) - rows)
    totals = powers.sum(axis=1, keepdims=True)
    shares: Tensor = np.minimum((powers * 256 + totals // 2) // totals, 255)
    return shares
