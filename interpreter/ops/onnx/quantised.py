"""Quantisation as ONNX has it: plain integers, with their scales and zero points as inputs."""

import math
from typing import Any

import numpy as np

from interpreter.axes import axis_index
from interpreter.ops import conv
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import FloatTensor
from interpreter.shapes import phantom
from interpreter.symbolic.sizes import broadcast_shapes
from interpreter.window import Window
from netdef.tensors import Shape, Tensor, describe


def spread_shape(x: Shape, grid: Shape, axis: int) -> Shape:
    """The shape in which a per-tensor or per-axis scale or zero point broadcasts against x."""
    if math.prod(grid) == 1:
        return ()
    axis = axis_index(axis, len(x))
    if len(grid) != 1 or grid[0] != x[axis]:
        raise ValueError(
            f"a scale or zero point should have 1 or {x[axis]} values, not {list(grid)}"
        )
    return (*grid, *[1] * (len(x) - 1 - axis))


def _spread(grid: Tensor, x: Tensor, axis: int) -> Tensor:
    return grid.reshape(spread_shape(x.shape, grid.shape, axis))


def _check_types(x: Tensor, zero_point: Tensor) -> None:
    """Checked here, since an IntTensor annotation would make a Predictor widen inputs to int64."""
    if x.dtype.kind not in "iu":
        raise ValueError(f"it takes integers, but was given {describe(x)}")
    if x.dtype != zero_point.dtype:
        raise ValueError(f"{describe(x)} has a zero point of another type, {zero_point.dtype}")


def levels(x: Tensor, scale: Any, zero_point: Any, dtype: np.dtype[Any]) -> Tensor:
    """Quantise, rounding halves to even and mapping NaN to the lowest level."""
    steps = np.rint(x.astype(np.float32, copy=False) / scale) + zero_point
    return np.asarray(np.fmin(np.fmax(steps, np.iinfo(dtype).min), np.iinfo(dtype).max), dtype)


def _quantised_shape(x: Tensor, scale: Tensor, zero_point: Tensor, *, axis: int) -> Tensor:
    for grid in scale, zero_point:
        spread_shape(x.shape, grid.shape, axis)
    if zero_point.dtype.kind not in "iu" or zero_point.dtype.itemsize > 2:
        raise ValueError(
            f"its zero point should be 8 or 16-bit integers, not {describe(zero_point)}"
        )
    return phantom(x.shape, zero_point.dtype)


@operator(shape=_quantised_shape, caffe2_types=NO_TYPE)
def QuantizeLinear(
    x: FloatTensor, scale: FloatTensor, zero_point: Tensor, *, axis: int = 1
) -> Tensor:
    """x / scale, rounded, plus the zero point, within the range of the zero point's type."""
    dtype = _quantised_shape(x, scale, zero_point, axis=axis).dtype
    steps, zeros = (_spread(each, x, axis).astype(np.float32) for each in (scale, zero_point))
    return levels(x, steps, zeros, dtype)


def _real_shape(x: Tensor, scale: Tensor, zero_point: Tensor, *, axis: int) -> Tensor:
    _check_types(x, zero_point)
    for grid in scale, zero_point:
        spread_shape(x.shape, grid.shape, axis)
    return phantom(x.shape)


@operator(shape=_real_shape, unpacks=True, caffe2_types=NO_TYPE)
def DequantizeLinear(x: Tensor, scale: FloatTensor, zero_point: Tensor, *, axis: int = 1) -> Tensor:
    """(x - zero point) * scale, as float32."""
    _check_types(x, zero_point)
    real = x.astype(np.float32)
    real -= _spread(zero_point, x, axis).astype(np.float32)
    real *= _spread(scale, x, axis).astype(np.float32)
    return real


@operator(
    shape=lambda x: (phantom(x.shape, np.uint8), phantom(()), phantom((), np.uint8)),
    caffe2_types=NO_TYPE,
)
def DynamicQuantizeLinear(x: FloatTensor) -> tuple[Tensor, Tensor, Tensor]:
    """x quantised to uint8, over a range that spans its values and 0; then scale and zero point."""
    low, high, byte = np.float32(x.min(initial=0)), np.float32(x.max(initial=0)), np.dtype(np.uint8)
    scale = np.asarray(1 if high == low else (high - low) / np.float32(255), np.float32)
    zero_point = levels(np.asarray(-low), scale, 0, byte)
    return levels(x, scale, zero_point, byte), scale, zero_point


def _centred(x: Tensor, zero_point: Tensor, terms: int) -> Tensor:
    """x minus its zero point, as floats (for BLAS) that sum `terms` products exactly."""
    exact = np.float32 if terms * 255**2 <= 2**24 else np.float64
    centred: Tensor = x.astype(exact) - zero_point.astype(exact)
    return centred


def _check_bytes(*pairs: tuple[Tensor, Tensor]) -> None:
    for x, zero_point in pairs:
        _check_types(x, zero_point)
        if x.dtype.itemsize != 1:
            raise ValueError(f"it takes int8 or uint8, but was given {describe(x)}")


def _product_shape(a: Tensor, b: Tensor, a_zero: Tensor, b_zero: Tensor) -> Tensor:
    _check_bytes((a, a_zero), (b, b_zero))
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
        raise ValueError("its inputs should be matrices, or stacks of them, that can be multiplied")
    spread_shape(a.shape, a_zero.shape, -2)
    spread_shape(b.shape, b_zero.shape, -1)
    stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return phantom((*stack, a.shape[-2], b.shape[-1]), np.int32)


@operator(shape=_product_shape, terms=lambda a, *_: a.shape[-1], caffe2_types=NO_TYPE)
def MatMulInteger(a: Tensor, b: Tensor, a_zero: Tensor, b_zero: Tensor) -> Tensor:
    """The int32 product of 8-bit matrices minus their zero points: a's by row, b's by column."""
    _product_shape(a, b, a_zero, b_zero)
    left = _centred(a, _spread(a_zero, a, -2), a.shape[-1])
    sums: Tensor = left @ _centred(b, _spread(b_zero, b, -1), a.shape[-1])
    return sums.astype(np.int64).astype(np.int32)


def _convolved_shape(
    x: Tensor, w: Tensor, x_zero: Tensor, w_zero: Tensor, *, window: Window, group: int
) -> Tensor:
    _check_bytes((x, x_zero), (w, w_zero))
    if x_zero.size != 1:
        raise ValueError(f"its input should have one zero point, but has {describe(x_zero)}")
    spread_shape(w.shape, w_zero.shape, 0)
    return phantom(conv.conv_shape(x, w, window=window, group=group, order="NCHW").shape, np.int32)


@operator(shape=_convolved_shape, layer="convolution", caffe2_types=NO_TYPE)
def ConvInteger(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor,
    w_zero: Tensor,
    *,
    window: Window,
    group: int = 1,
) -> Tensor:
    """Conv in int32, of 8-bit inputs minus their zero points. Each filter may have its own."""
    _convolved_shape(x, w, x_zero, w_zero, window=window, group=group)
    terms = math.prod(w.shape[1:])
    left, right = _centred(x, x_zero.reshape(()), terms), _centred(w, _spread(w_zero, w, 0), terms)
    sums = conv.Conv(left, right, window=window, group=group, order="NCHW")
    return sums.astype(np.int64).astype(np.int32)
