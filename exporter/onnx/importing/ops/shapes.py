"""Constants, shapes, and new views of a tensor."""

import math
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
    where,
)
from exporter.onnx.importing.graph import Value, call, constant, integers, shaped, unary
from exporter.onnx.importing.ops.slicing import Slice
from exporter.onnx.importing.sizes import as_dims
from exporter.onnx.importing.table import imports, unchecked
from interpreter.axes import axis_index
from netdef.limits import check_size
from netdef.tensors import Tensor, code_of


@imports
@unchecked
def Constant(
    *,
    sparse_value: Tensor | None = None,
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Value:
    if (array := sparse_value if value is None else value) is not None:
        return constant(array)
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
@unchecked
def Range(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    """As in ONNX Runtime, a vector of one element is accepted as a scalar."""
    wide = np.promote_types(start.dtype, np.int32) if start.dtype.kind == "i" else start.dtype
    bounds = [cast(x if x.shape == () else reshape(x, []), wide) for x in (start, limit, delta)]
    if delta.array is not None and delta.item() > 0:
        y = call("Range", *bounds)
    else:
        sign = unary("Sign", bounds[2])  # Caffe2's descending Range can drop its last integer
        y = call("Range", *(bound * sign for bound in bounds)) * sign
    return cast(shaped(y, (None,)), start.dtype)


@imports
@unchecked
def Identity(x: Value) -> Value:
    x.readers -= 1
    return x


@imports
def Shape(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    if x.shape is None:
        bounds = integers([start]), integers([2**62 if end is None else end])
        return shape_of(x) if (start, end) == (0, None) else Slice(shape_of(x), *bounds)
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
        return reshape(x, shape)
    if allowzero and 0 in shape.items():
        return constant(np.zeros(shape.items(), x.dtype))
    if 0 in shape.items() and not (x.is_fixed() and all(x.dims)):
        return shaped(call("ReshapeTo", x, shape=shape.items()), as_dims(shape))
    return reshape(x, shape)


@imports
def Flatten(x: Value, *, axis: int = 1) -> Value:
    return call("Flatten", x, axis=axis + x.rank if axis < 0 else axis)


def _are_known(axes: Value, x: Value) -> bool:
    """Whether the axes are constants that can be converted to non-negative ones."""
    return axes.array is not None and (x.shape is not None or axes.array.min(initial=0) >= 0)


def _with_more_axes(y: Value, x: Value, axes: Value, sign: int) -> Value:
    if x.shape is None or not axes.is_fixed():
        return y
    return shaped(y, (None,) * (x.rank + sign * math.prod(axes.fixed())))


@imports
def Squeeze(x: Value, axes: Value | None = None) -> Value:
    if axes is None and x.is_fixed():
        return squeeze(x, *(axis for axis, size in enumerate(x.fixed()) if size == 1))
    if axes is None:
        return call("SqueezeAxes", x)
    if not _are_known(axes, x):
        return _with_more_axes(call("SqueezeAxes", x, axes), x, axes, -1)
    return squeeze(x, *(axis + x.rank if axis < 0 else axis for axis in axes.items()))


@imports
def Unsqueeze(x: Value, axes: Value) -> Value:
    if not _are_known(axes, x):
        return _with_more_axes(call("UnsqueezeAxes", x, axes), x, axes, 1)
    places = axes.items()
    return unsqueeze(x, *(axis + x.rank + len(places) if axis < 0 else axis for axis in places))


@imports
def Transpose(x: Value, *, perm: Sequence[int] | None = None) -> Value:
    return transpose(x, *(reversed(range(x.rank)) if perm is None else perm))


@imports
def Expand(x: Value, shape: Value) -> Value:
    return expand(x, shape)


@imports
def Tile(x: Value, repeats: Value, axis: Value | None = None) -> Value:
    """Tile by broadcasting along a new axis before each old one, which works for any type."""
    if axis:  # before opset 6, one axis was repeated
        is_repeated = constant(np.arange(x.rank) == axis_index(int(axis.item()), x.rank))
        repeats = where(is_repeated, cast(repeats, np.int64), integers(1))
    rank = repeats.fixed()[0] if x.shape is None else x.rank
    pairs = reshape(concat([unsqueeze(repeats, 1), integers(np.ones((rank, 1)))], 1), [2 * rank])
    tiles = expand(unsqueeze(x, *range(0, 2 * rank, 2)), pairs)
    return shaped(reshape(tiles, shape_of(x) * repeats), (None,) * rank)
