"""Making quantised tensors, and turning them back into real numbers."""

import math

import numpy as np

from interpreter.ops.int8.grid import Grid
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Ints
from interpreter.shapes import phantom
from netdef.limits import check_size
from netdef.tensors import Int8Tensor, Tensor


@operator(shape=lambda x, *, grid: grid.phantom(x.shape))
def Int8Quantize(x: FloatTensor, *, grid: Grid) -> Int8Tensor:
    """Quantise with the given scale and zero point, rounding to the nearest level."""
    return grid.holding(np.rint(x.astype(np.float32, copy=False) / np.float32(grid.scale)))


@operator(shape=lambda x: phantom(x.data.shape))
def Int8Dequantize(x: Int8Tensor) -> Tensor:
    """The real values that a quantised tensor represents."""
    real = x.data.astype(np.float32)
    real -= x.zero_point
    real *= np.float32(x.scale)
    return real


@operator
def Int8GivenTensorFill(
    *, values: bytes = b"", shape: Ints = (), Y_scale: float = 1.0, Y_zero_point: int = 0
) -> Int8Tensor:
    """A quantised tensor of the given bytes."""
    return Int8Tensor(_shaped(np.frombuffer(values, np.uint8), shape), Y_scale, Y_zero_point)


@operator
def Int8GivenIntTensorFill(
    *, values: Tensor, shape: Ints = (), Y_scale: float = 1.0, Y_zero_point: int = 0
) -> Int8Tensor:
    """A quantised tensor of the given 32-bit integers, as used for biases."""
    return Int8Tensor(_shaped(values.astype(np.int32), shape), Y_scale, Y_zero_point)


def _shaped(values: Tensor, shape: Ints) -> Tensor:
    count = math.prod(check_size(shape, values.dtype))
    if values.size != count:
        raise ValueError(f"the shape {list(shape)} needs {count:,} values, not {values.size:,}")
    return values.reshape(shape)
