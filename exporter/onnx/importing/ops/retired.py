"""The experimental operators that ONNX dropped in opset 10, and that old model zoos still hold."""

from collections.abc import Sequence

import numpy as np

from exporter.onnx.importing.arrays import cast, concat, expand, reshape, shape_of
from exporter.onnx.importing.graph import Value, constant, integers, unary
from exporter.onnx.importing.ops.slicing import Slice
from exporter.onnx.importing.reading import caffe2_dtype
from exporter.onnx.importing.table import imports

imports.named("DynamicSlice")(Slice)


@imports
def Affine(x: Value, *, alpha: float = 1.0, beta: float = 0.0) -> Value:
    return x * alpha + beta


@imports
def Scale(x: Value, *, scale: float = 1.0) -> Value:
    return x * scale


@imports
def ScaledTanh(x: Value, *, alpha: float = 1.0, beta: float = 1.0) -> Value:
    return unary("Tanh", x * beta) * alpha


@imports
def ParametricSoftplus(x: Value, *, alpha: float = 1.0, beta: float = 1.0) -> Value:
    return unary("Softplus", x * beta) * alpha


@imports
def ImageScaler(x: Value, *, bias: Sequence[float] = (0.0,), scale: float = 1.0) -> Value:
    return x * scale + x.like(np.reshape(bias, (-1, 1, 1)))


@imports
def Crop(x: Value, *, border: Sequence[int], scale: Sequence[int] = ()) -> Value:
    """`scale` is the output's size. Without it, the right and bottom borders are cropped too."""
    left, top, right, bottom = border
    ends = [top + scale[0], left + scale[1]] if scale else [-n or 2**62 for n in (bottom, right)]
    return Slice(x, integers([top, left]), integers(ends), integers([2, 3]))


@imports
def ConstantFill(
    like: Value | None = None,
    *,
    dtype: int = 1,
    extra_shape: Sequence[int] = (),
    input_as_shape: int = 0,
    shape: Sequence[int] = (),
    value: float = 0.0,
) -> Value:
    fill = cast(constant(value), caffe2_dtype(dtype))
    return expand(fill, _extent(like, shape, extra_shape, input_as_shape))


@imports
def GivenTensorFill(
    like: Value | None = None,
    *,
    extra_shape: Sequence[int] = (),
    input_as_shape: int = 0,
    shape: Sequence[int] = (),
    values: Sequence[float],
) -> Value:
    return reshape(constant(values, np.float32), _extent(like, shape, extra_shape, input_as_shape))


def _extent(like: Value | None, shape: Sequence[int], extra: Sequence[int], is_shape: int) -> Value:
    if like is None:
        return integers(shape)
    leading = cast(like, np.int64) if is_shape else shape_of(like)
    return concat([leading, integers(extra)], 0) if extra else leading
