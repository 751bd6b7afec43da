"""Constants, shapes, and new views of a tensor."""

from collections.abc import Sequence

import numpy as np

from exporter.onnx.importing.arrays import (
    cast,
    concat,
    expand,
    reshape,
    shape_of,
    squeeze,
    transpose,
    unsqueeze,
)
from exporter.onnx.importing.graph import Value, call, constant, integers, shaped, unary
from exporter.onnx.importing.sizes import as_dims
from exporter.onnx.importing.table import imports
from netdef.limits import check_size
from netdef.tensors import Tensor, code_of


@imports
def Constant(
    *,
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Value:
    if value is not None:
        return constant(value)
    floats = value_floats if value_float is None else value_float
    if floats is not None:
        return constant(floats, np.float32)
    return integers(value_ints or [] if value_int is None else value_int)


@imports
def ConstantOfShape(shape: Value, *, value: Tensor | None = None) -> Value:
    fill = constant(np.float32(0) if value is None else value.reshape(()))
    if shape.array is not None:
        return constant(np.full(check_size(shape.items(), fill.dtype), fill.array))
    number = cast(fill, np.float32) if fill.dtype == np.float16 else fill
    arguments = {"value": number.item(), "dtype": code_of(number.dtype), "input_as_shape": 1}
    return shaped(call("ConstantFill", shape, gives=number.dtype, **arguments), as_dims(shape))


@imports
def Range(start: Value, limit: Value, delta: Value) -> Value:
    if delta.array is not None and delta.item() > 0:
        return call("Range", start, limit, delta)
    sign = unary("Sign", delta)  # counting down, Caffe2 can leave the last integer out
    return call("Range", start * sign, limit * sign, delta * sign) * sign


@imports
def Identity(x: Value) -> Value:
    return x


@imports
def Shape(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    if x.shape is None and (start, end) == (0, None):
        return shape_of(x)
    axes = range(x.rank)[start:end]
    if x.is_fixed(slice(start, end)):
        return integers(x.fixed(slice(start, end)))
    x.is_measured = True
    shape = call("Shape", x, gives=np.int64, axes=None if len(axes) == x.rank else axes)
    shape.sizes = np.array(x.dims[start:end], object)
    return shape


@imports
def Size(x: Value) -> Value:
    return integers(np.prod(x.fixed())) if x.is_fixed() else call("Size", x, gives=np.int64)


@imports
def Reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    if shape.array is None:
        # With allowzero, a size that is 0 at run time makes Caffe2 fail, or comes from x itself.
        return shaped(reshape(x, shape), as_dims(shape))
    if allowzero and 0 in shape.items():
        return constant(np.zeros(shape.items(), x.dtype))
    return reshape(x, shape)


@imports
def Flatten(x: Value, *, axis: int = 1) -> Value:
    return call("Flatten", x, axis=axis + x.rank if axis < 0 else axis)


@imports
def Squeeze(x: Value, axes: Value | None = None) -> Value:
    if axes is None:
        return squeeze(x, *(axis for axis, size in enumerate(x.fixed()) if size == 1))
    return squeeze(x, *(axis + x.rank if axis < 0 else axis for axis in axes.items()))


@imports
def Unsqueeze(x: Value, axes: Value) -> Value:
    places = axes.items()
    return unsqueeze(x, *(axis + x.rank + len(places) if axis < 0 else axis for axis in places))


@imports
def Transpose(x: Value, *, perm: Sequence[int] | None = None) -> Value:
    return transpose(x, *(reversed(range(x.rank)) if perm is None else perm))


@imports
def Expand(x: Value, shape: Value) -> Value:
    return expand(x, shape)


@imports
def Tile(x: Value, repeats: Value) -> Value:
    """Broadcasting along a new axis before each old one repeats a tensor of any type."""
    ones = integers(np.ones((x.rank, 1)))
    pairs = reshape(concat([unsqueeze(repeats, 1), ones], 1), [2 * x.rank])
    tiles = expand(unsqueeze(x, *range(0, 2 * x.rank, 2)), pairs)
    return shaped(reshape(tiles, shape_of(x) * repeats), (None,) * x.rank)
