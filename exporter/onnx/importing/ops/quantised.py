"""Quantisation, as arithmetic on floats."""

import numpy as np

from exporter.onnx.importing.arrays import along, cast
from exporter.onnx.importing.graph import Value, unary
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require


@imports
def QuantizeLinear(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,  # which is how ONNX works out `gives`
    saturate: int = 1,  # concerns 8-bit floats alone
    gives: np.dtype[np.integer],
) -> Value:
    require(not block_size, "quantisation by blocks")
    steps = unary("Round", cast(x, np.float32) / _spread(scale, x, axis))
    steps = steps + _spread(zero_point, x, axis) if zero_point else steps
    return unary("Clip", steps, min=float(np.iinfo(gives).min), max=float(np.iinfo(gives).max))


@imports
def DequantizeLinear(
    x: Value, scale: Value, zero_point: Value | None = None, *, axis: int = 1, block_size: int = 0
) -> Value:
    require(not block_size, "quantisation by blocks")
    steps = cast(x, np.float32)
    return (steps - _spread(zero_point, x, axis) if zero_point else steps) * _spread(scale, x, axis)


def _spread(grid: Value, x: Value, axis: int) -> Value:
    """A scale or a zero point, for the whole of x or for each place along an axis."""
    floats = cast(grid, np.float32)
    return floats if grid.shape in ((), (1,)) else along(floats, axis, x.rank)
