"""Rounding filters so that their errors cancel in the output.

A layer's inputs are correlated: neighbouring pixels are alike, and after a Relu all are positive.
So the weights of a filter are rounded in turn, each up or down, whichever better makes up for those
before it. This is Babai's nearest plane, as GPTQ (Frantar et al., 2022) applies it.
"""

import math

import numpy as np

from exporter.shrinking.forms import TOP, Int8Weight
from exporter.shrinking.layers import WeightedLayer
from netdef.tensors import Tensor

_BLOCK = 288  # errors cancel within blocks of so many inputs, which keeps the cost linear
_RUN = 16  # inputs whose errors are passed on in one matrix product
_VALUES_AT_ONCE = 1 << 21
# The prior for a layer's inputs: the fraction of their mean square that is common to all of them,
# the correlation of neighbouring pixels, and the prior's weight in observed columns.
_COMMON, _NEIGHBOURS, _WORTH_OF_GUESS = 0.3, 0.7, 64
_LEAST_GUESS = 0.3  # the prior's minimum weight, since later inputs will differ


class Moments:
    """The second moments of a layer's inputs, as the blocks of a block-diagonal matrix."""

    def __init__(self, layer: WeightedLayer) -> None:
        self.layer = layer
        taps = math.prod(layer.kernel)
        channels = layer.weight[0].size // taps
        self.blocks = -(-channels // max(_BLOCK // taps, 1))
        self._channels = -(-channels // self.blocks)
        self.length = self._channels * taps
        self._sums: Tensor | float = 0.0
        self._count = 0

    def add(self, columns: Tensor) -> None:
        blocks = self.in_blocks(columns)
        self._sums = self._sums + blocks @ blocks.swapaxes(-1, -2)
        self._count += columns.shape[-1]

    def in_blocks(self, x: Tensor) -> Tensor:
        """[groups, inputs, n] as [groups, blocks, length, n]."""
        padded = np.pad(x, [(0, 0), (0, self.blocks * self.length - x.shape[1]), (0, 0)])
        return padded.reshape(len(x), self.blocks, self.length, -1)

    def estimate(self) -> Tensor:
        """The moments up to a factor: the observed ones mixed with the prior, more so if few."""
        nearness: Tensor = np.eye(self._channels)
        for size in self.layer.kernel:
            distances = abs(np.subtract.outer(range(size), range(size)))
            nearness = np.kron(nearness, _NEIGHBOURS**distances)
        guess: Tensor = _COMMON + (1 - _COMMON) * nearness
        if not isinstance(self._sums, np.ndarray) or not np.isfinite(self._sums).all():
            return guess
        power = np.einsum("...ii->...i", self._sums).mean(-1)[..., None, None]
        seen = self._sums / np.where(power > 0, power, 1)
        share = max(_WORTH_OF_GUESS / (_WORTH_OF_GUESS + self._count), _LEAST_GUESS)
        mixed: Tensor = (1 - share) * seen + share * guess
        return mixed


def rounded(layer: WeightedLayer, moments: Moments | None = None) -> Int8Weight:
    """Round the layer's weight to int8 with error feedback. Each value goes up or down only."""
    nearest = Int8Weight.nearest(layer.weight, layer.axis)
    if not layer.has_filters or math.prod(layer.kernel) > _BLOCK:
        return nearest
    moments = moments or Moments(layer)
    feedback = _feedback(moments.estimate())
    filters = layer.as_filters(layer.weight)
    groups, outputs, inputs = filters.shape
    scales = np.where(nearest.scales > 0, nearest.scales, np.inf).reshape(groups, outputs, 1)
    codes = np.empty(filters.shape, np.int8)
    stride = max(_VALUES_AT_ONCE // (groups * inputs), _RUN)
    for some in (slice(start, start + stride) for start in range(0, outputs, stride)):
        steps = (filters[:, some] / scales[:, some]).clip(-TOP, TOP)
        blocks = _round_in_turn(moments.in_blocks(steps.swapaxes(1, 2)), feedback)
        codes[:, some] = blocks.reshape(groups, -1, steps.shape[1])[:, :inputs].swapaxes(1, 2)
    return Int8Weight(layer.from_filters(codes), nearest.scales)


def _feedback(moments: Tensor) -> Tensor:
    """[..., i, j] is the fraction of weight j's error that a later weight i compensates for."""
    upper = np.linalg.cholesky(moments[..., ::-1, ::-1])[..., ::-1, ::-1]
    unit: Tensor = upper / np.einsum("...ii->...i", upper)[..., None, :]
    return np.ascontiguousarray(unit.swapaxes(-1, -2), np.float32)


def _round_in_turn(steps: Tensor, feedback: Tensor) -> Tensor:
    """Round `steps`, [..., length, filters], in order with error feedback. Integers stay exact."""
    codes, errors = np.empty_like(steps), np.empty_like(steps)
    length = steps.shape[-2]
    for start in range(0, length, _RUN):
        run = slice(start, start + _RUN)
        owed = feedback[..., run, :start] @ errors[..., :start, :]
        for i in range(start, min(start + _RUN, length)):
            exact = steps[..., i, :]
            recent = feedback[..., i : i + 1, start:i] @ errors[..., start:i, :]
            wanted = exact + owed[..., i - start, :] + recent[..., 0, :]
            codes[..., i, :] = np.rint(wanted).clip(np.floor(exact), np.ceil(exact))
            errors[..., i, :] = exact - codes[..., i, :]
    return codes
