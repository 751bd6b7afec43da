"""numpy's everyday functions on a net's values, within what Caffe2's operators accept."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from exporter.onnx.importing.graph import (
    Value,
    binary,
    broadcast_dims,
    call,
    calls,
    constant,
    integers,
    shaped,
    unary,
    unfolded,
)
from exporter.onnx.importing.sizes import as_dims
from exporter.onnx.types import Unsupported
from interpreter.axes import axis_index
from netdef.arguments import arguments_of
from netdef.tensors import code_of


def cast(x: Value, dtype: DTypeLike) -> Value:
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x
    if "O" in (x.dtype.kind, dtype.kind):
        raise Unsupported("Caffe2 does not convert between strings and numbers")
    if x.array is not None:
        with np.errstate(all="ignore"):
            return constant(x.array.astype(dtype), name=x.name)
    if x.dtype == np.float16:
        return cast(unary("HalfToFloat", x, gives=np.float32), dtype)
    if dtype == np.float16:
        return unary("FloatToHalf", cast(x, np.float32), gives=dtype)
    if (earlier := x.made_by("Cast")) and np.can_cast(earlier.inputs[0].dtype, x.dtype):
        return cast(earlier.inputs[0], dtype)
    return unary("Cast", x, gives=dtype, to=code_of(dtype))


def shape_of(x: Value) -> Value:
    if x.is_fixed():
        return integers(x.fixed())
    return shaped(call("Shape", x, gives=np.int64), None if x.shape is None else (x.rank,))


def size(x: Value, axis: int) -> Value:
    """The size of one axis, as a vector of one element."""
    if (fixed := x.size(axis)) is not None:
        return integers([fixed])
    axis = axis_index(axis, x.rank) if axis < 0 else axis
    return shaped(call("Shape", x, gives=np.int64, axes=[axis]), (1,))


def reshape(x: Value, shape: Sequence[int] | Value) -> Value:
    """As in Caffe2: a size of 0 keeps the old size, and -1 is inferred."""
    if isinstance(shape, Value) and (shape.array is None or not shape.array.size):
        return shaped(calls([x.dtype, np.int64], "Reshape", x, shape)[0], as_dims(shape))
    sizes = shape.items() if isinstance(shape, Value) else list(shape)
    if sizes == [-1] and x.shape is not None and x.rank == 1:
        return x
    if not sizes:
        return shaped(squeeze(reshape(x, [1]), 0), ())
    y = calls([x.dtype, np.int64], "Reshape", x, shape=sizes)[0]
    return shaped(y, tuple(size if size > 0 else None for size in sizes))


def unsqueeze(x: Value, *axes: int) -> Value:
    """Insert axes of size 1. `axes` are positions in the result, and are not negative."""
    if not axes:
        return x
    if x.array is not None:
        return constant(np.expand_dims(x.array, axes))
    y = call("ExpandDims", x, dims=sorted(axes))
    if x.shape is None:
        return y
    rest = iter(x.shape)
    return shaped(y, tuple(1 if i in axes else next(rest) for i in range(x.rank + len(axes))))


def squeeze(x: Value, *axes: int) -> Value:
    if not axes:
        return x
    y = call("Squeeze", x, dims=sorted(axes))
    return shaped(y, x.shape and tuple(size for i, size in enumerate(x.shape) if i not in axes))


def transpose(x: Value, *axes: int) -> Value:
    if list(axes) == sorted(axes):
        return x
    if x.array is not None:
        return constant(x.array.transpose(axes), name=x.name and f"{x.name}_transposed")
    if x.codes and x.source:
        codes, axis = transpose(x.codes, *axes), arguments_of(x.source.op).get("axis")
        axis = None if axis is None else axes.index(axis)
        return unfolded("DequantizeLinear", codes, *x.source.inputs[1:], gives=x.dtype, axis=axis)
    y = call("Transpose", as_number(x), axes=axes)
    return cast(shaped(y, x.shape and tuple(x.dims[axis] for axis in axes)), x.dtype)


def swap_with_last(x: Value, axis: int, rank: int) -> Value:
    axes = list(range(rank))
    axes[axis], axes[-1] = axes[-1], axes[axis]
    return transpose(x, *axes)


def concat(xs: Sequence[Value], axis: int) -> Value:
    if len(xs) == 1:
        return xs[0]
    y = calls([xs[0].dtype, np.int32], "Concat", *xs, axis=axis)[0]
    if any(x.shape is None for x in xs):
        return y
    axis = axis_index(axis, xs[0].rank)
    lengths = [size for x in xs if isinstance(size := x.dims[axis], int)]
    return resized(y, xs[0], axis, sum(lengths) if len(lengths) == len(xs) else None)


def cut(x: Value, axis: int, start: int, end: int) -> Value:
    """A slice along one axis, with Caffe2's bounds: an `end` of -1 is the end."""
    if (start, end) in ((0, -1), (0, x.size(axis))):
        return x
    starts, ends = [0] * x.rank, [-1] * x.rank
    starts[axis], ends[axis] = start, end
    whole = x.size(axis)
    length = whole and len(range(whole)[start : end if end >= 0 else whole + 1 + end])
    return resized(call("Slice", x, starts=starts, ends=ends), x, axis, length)


def pick(x: Value, axis: int, indices: Value) -> Value:
    """Gather along one axis, with a vector of non-negative indices."""
    return resized(call("Gather", x, indices, axis=axis), x, axis, indices.size(0))


def take(x: Value, axis: int, index: Value | int) -> Value:
    """x at one index of an axis, which is dropped."""
    y = call("Gather", x, integers(index) if isinstance(index, int) else index, axis=axis)
    return shaped(y, x.shape and (*x.shape[:axis], *x.shape[axis + 1 :]))


def flip(x: Value, axis: int) -> Value:
    settings = -1, np.iinfo(np.int64).min, axis, -1
    return unary("StridedSlice", x, *(integers([setting]) for setting in settings))


def split(x: Value, count: int, axis: int) -> list[Value]:
    """Split x into `count` equal parts."""
    return [resized(y, x, axis) for y in calls([x.dtype] * count, "Split", x, axis=axis)]


def resized(y: Value, x: Value, axis: int, length: int | None = None) -> Value:
    """Record that y has x's shape, except for `length` along one axis, and return y."""
    return shaped(y, x.shape and (*x.shape[:axis], length, *x.shape[axis + 1 :]))


def from_start(indices: Value, length: Value) -> Value:
    """Normalise indices: add `length` to the negative ones."""
    if indices.array is not None and indices.array.min(initial=0) >= 0:
        return indices
    return indices + cast(indices < 0, indices.dtype) * cast(reshape(length, []), indices.dtype)


def arange(stop: Value, step: int = 1) -> Value:
    bounds = integers(0), reshape(stop, []), integers(step)
    return shaped(call("Range", *bounds), (None,))


def along(vector: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return unsqueeze(vector, *range(1, rank - axis_index(axis, rank)))


def expand(x: Value, shape: Value) -> Value:
    if shape.size(0) == 0:
        return x
    if shape.array is not None and shape.array.all():
        y = cast(call("Expand", as_number(x), shape), x.dtype)
    else:
        y = call("BroadcastTo", x, shape)
    return shaped(y, broadcast_dims(x.shape, as_dims(shape)))


def alike(*xs: Value) -> list[Value]:
    """Broadcast the values to one shape, for those of Caffe2's operators that do not broadcast."""
    if all(x.shape == xs[0].shape and x.shape is not None and None not in x.shape for x in xs):
        return list(xs)
    first = xs[0]
    for x in xs[1:]:
        first = expand(first, shape_of(x))
    if all(x.is_fixed() for x in xs):
        first = shaped(first, np.broadcast_shapes(*(x.fixed() for x in xs)))
    return [first, *(shaped(expand(x, shape_of(first)), first.shape) for x in xs[1:])]


def where(condition: Value, a: Value, b: Value) -> Value:
    y = call("Select", condition, a, b, gives=a.dtype)
    return shaped(y, broadcast_dims(condition.shape, a.shape, b.shape))


def maximum(a: Value, b: Value) -> Value:
    return binary("Maximum", a, b)


def minimum(a: Value, b: Value) -> Value:
    return binary("Minimum", a, b)


def as_number(x: Value) -> Value:
    return cast(x, np.int32) if x.dtype == np.bool_ else x
