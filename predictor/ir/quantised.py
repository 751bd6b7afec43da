"""The arithmetic of quantised values, which the passes, the plan and the numpy back end share."""

import math
from typing import Any

import numpy as np

from interpreter.ops.onnx.quantised import levels
from interpreter.symbolic.sizes import hint
from netdef.tensors import Tensor
from predictor.ir import kinds
from predictor.ir.graph import UINT8, Quantisation, Value

LEVELS = np.arange(256, dtype=np.uint8)
LARGEST_SUM, LARGEST_EXACT_FLOAT = 2**31 - 1, 2**24
_FEWEST_CHANNELS = 16  # the widest vector
LARGEST_WINDOW = 1 << 18
"""The most pixels in a pooling window for which the mean is rounded exactly."""


def grid_of(value: Value) -> Quantisation:
    assert value.quantisation
    return value.quantisation


def _spread(numbers: Any, grid: Quantisation, rank: int, dtype: Any) -> Tensor:
    trailing = () if grid.axis is None else (-1, *[1] * (rank - 1 - grid.axis))
    return np.array(numbers, dtype).reshape(trailing)


def centred(array: Tensor, grid: Quantisation, dtype: Any = np.float32) -> Tensor:
    """The array minus its zero point."""
    steps = array.astype(dtype)
    steps -= _spread(grid.zero_point, grid, array.ndim, dtype)
    return steps


def dequantised(array: Tensor, grid: Quantisation) -> Tensor:
    reals = centred(array, grid)
    reals *= _spread(grid.scale, grid, array.ndim, np.float32)
    return reals


def quantised(reals: Tensor, grid: Quantisation) -> Tensor:
    with np.errstate(all="ignore"):
        return levels(reals, np.float32(grid.scale), grid.zero_point, UINT8)


def level_range(kind: kinds.Kind, grid: Quantisation) -> tuple[int, int]:
    """The lowest and the highest level of a result, after any clamp."""
    name, *ends = getattr(kind, "activation", kinds.IDENTITY)
    low, high = quantised(np.array(ends, np.float32), grid) if name == "clamp" else (0, 255)
    return int(low), int(high)


def multipliers(x: Quantisation, weight: Quantisation, y_scale: float, outputs: int) -> Tensor:
    """For each output channel, the factor from the integer sum to the result's scale."""
    scales = np.float32(x.scale) * np.array(weight.scale, np.float32) / np.float32(y_scale)
    return np.broadcast_to(scales, outputs).copy()


def largest_sum(weight: Value, outputs: int) -> int:
    """An upper bound on the magnitude of one output's integer sum."""
    return hint(weight.size) // outputs * 255**2


def fixed_point_terms(scales: list[float], y: Quantisation) -> tuple[list[int], int]:
    """For an Add: each input's fixed-point multiplier, the largest of 22 bits, and their shift."""
    ratios = [float(np.float32(scale) / np.float32(y.scale)) for scale in scales]
    if not all(0 < ratio < math.inf for ratio in ratios):
        return [], -1
    shift = 22 - math.frexp(max(ratios))[1]
    return [round(ratio * 2**shift) for ratio in ratios], shift


def can_add(a: Value, b: Value, y: Quantisation) -> bool:
    return 2 <= fixed_point_terms([grid_of(a).scale, grid_of(b).scale], y)[1] <= 31


def is_depthwise(kind: kinds.Kind, weight: Value) -> bool:
    return isinstance(kind, kinds.Conv) and weight.shape[:2] == (kind.group, 1) and kind.group > 1


def slides(kind: kinds.Kind, largest: float) -> bool:
    """Whether a depthwise layer can use the sliding-window kernel, given its largest sum."""
    assert isinstance(kind, kinds.Conv)
    g = kind.geometry
    is_square = len(g.kernel) == 2 and all(len(set(pair)) == 1 for pair in (g.kernel, g.stride))
    has_kernel = g.kernel[0] in (3, 5, 7) and (g.stride[0] == 1 or {*g.dilation} == {1})
    fits = kind.group >= _FEWEST_CHANNELS and largest <= LARGEST_EXACT_FLOAT
    return is_square and has_kernel and g.stride[0] <= 2 and fits
