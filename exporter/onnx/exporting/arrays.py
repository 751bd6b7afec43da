"""numpy's everyday functions on a graph's values. Each makes as few nodes as it can."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from onnx import numpy_helper

from exporter.onnx.exporting.graph import Value, as_value, constant, node
from exporter.onnx.types import code_of
from interpreter.schema import Order

Size: TypeAlias = int | Value
"""A number if it is fixed, or else an int64 vector of one element."""

END = np.iinfo(np.int64).max


def size(x: Value, axis: int) -> Size:
    if (fixed := x.size(axis)) is not None:
        return fixed
    value = node("Shape", x, start=axis, end=None if axis == -1 else axis + 1)
    value.shape, value.stands_for = (1,), x.shape[axis] if x.shape else None
    return value


def sizes(x: Value) -> list[Size]:
    return [size(x, axis) for axis in range(x.rank)]


def product(factors: Sequence[Size]) -> Size:
    fixed = math.prod(factor for factor in factors if isinstance(factor, int))
    varying: list[Size] = [factor for factor in factors if isinstance(factor, Value)]
    return reduce(lambda a, b: a * b, varying if fixed == 1 and varying else [*varying, fixed])


def vector(items: Sequence[Size]) -> Value:
    """Sizes as one int64 vector."""
    return concat([as_value([i]) if isinstance(i, int) else i for i in items] or [as_value([])], 0)


def scalar(item: Size) -> Value:
    return as_value(item) if isinstance(item, int) else reshape(item, [])


def cast(x: Value, dtype: DTypeLike) -> Value:
    if x.dtype == dtype:
        return x
    if x.array is not None:
        return constant(x.array.astype(dtype), name=x.name)
    return node("Cast", x, to=code_of(dtype))


def reshape(x: Value, shape: Sequence[Size]) -> Value:
    """As in numpy: 0 is a literal size, and -1 is inferred."""
    fixed = [item for item in shape if isinstance(item, int)]
    dims = tuple(_dim(item) for item in shape)
    if dims == x.shape and None not in dims:
        return x
    if len(fixed) == len(shape):
        if x.array is not None:
            return constant(x.array.reshape(fixed), name=x.name)
        return node("Reshape", x, fixed, allowzero=1 if 0 in fixed else None)
    if len(fixed) == len(shape) - 1 and min(fixed, default=1) > 0:
        y = node("Reshape", x, [item if isinstance(item, int) else -1 for item in shape])
    else:
        y = node("Reshape", x, vector(shape), allowzero=1)
    y.shape = dims
    return y


def reshape_like(x: Value, model: Value) -> Value:
    return reshape(x, sizes(model))


def as_matrix(x: Value, axis: int) -> Value:
    """x with the axes before `axis` as rows, and the rest as columns."""
    if x.array is not None:
        return reshape(x, [product(sizes(x)[:axis]), product(sizes(x)[axis:])])
    if x.shape is not None and x.rank == 2 and axis in (1, -1):
        return x
    y = node("Flatten", x, axis=axis)
    if x.shape and axis == 1:
        y.shape = (x.shape[0], y.dims[1])
    return y


def unsqueeze(x: Value, *axes: int) -> Value:
    if x.array is not None:
        return constant(np.expand_dims(x.array, axes), name=x.name)
    return node("Unsqueeze", x, axes) if axes else x


def squeeze(x: Value, *axes: int) -> Value:
    return node("Squeeze", x, axes) if axes else x


def transpose(x: Value, *axes: int) -> Value:
    """Transpose x. Consecutive transposes are merged, or cancel out."""
    if x.source and x.source.kind == "Transpose" and (earlier := x.source.inputs[0]):
        order = x.source.attributes["perm"]
        x, axes = earlier, tuple(order[axis] for axis in axes)
    if list(axes) == sorted(axes):
        return x
    if x.array is not None:
        return constant(x.array.transpose(axes), name=x.name)
    if x.source and x.source.kind == "DequantizeLinear":  # runtimes want it next to its layer
        (codes, *grid), axis = x.source.inputs, x.source.attributes.get("axis")
        if codes and codes.array is not None:
            axis = None if axis is None else axes.index(axis % x.rank)
            return node("DequantizeLinear", transpose(codes, *axes), *grid, axis=axis)
    return node("Transpose", x, perm=list(axes))


def channels_first(x: Value, order: Order) -> Value:
    return x if order == "NCHW" else transpose(x, 0, x.rank - 1, *range(1, x.rank - 1))


def in_order(x: Value, order: Order) -> Value:
    """The inverse of `channels_first`."""
    return x if order == "NCHW" else transpose(x, 0, *range(2, x.rank), 1)


def per_channel(values: Value, x: Value, order: Order = "NCHW") -> Value:
    """One value for each of x's channels, shaped to broadcast against x."""
    return reshape(values, [-1] + [1] * (x.rank - 2 if order == "NCHW" else 0))


def concat(xs: Sequence[Value], axis: int) -> Value:
    arrays = [x.array for x in xs if x.array is not None]
    if len(arrays) == len(xs):
        return constant(np.concatenate(arrays, axis))
    return xs[0] if len(xs) == 1 else node("Concat", *xs, axis=axis)


def cut(x: Value, axis: int, start: Size, stop: Size = END) -> Value:
    """x[start:stop] along one axis."""
    y = node("Slice", x, vector([start]), vector([stop]), [axis])
    if x.shape is not None and (isinstance(start, Value) or isinstance(stop, Value)):
        y.shape = tuple(None if i == axis % x.rank else dim for i, dim in enumerate(x.shape))
    return y


def take(x: Value, indices: Any, axis: int = 0) -> Value:
    return node("Gather", x, indices, axis=axis)


def full(shape: Sequence[Size], value: float, dtype: DTypeLike = np.float32) -> Value:
    y = node(
        "ConstantOfShape", vector(shape), value=numpy_helper.from_array(np.full(1, value, dtype))
    )
    y.shape = tuple(map(_dim, shape))
    return y


def expand(x: Value, shape: Sequence[Size]) -> Value:
    """x broadcast to a shape, which has a size for each axis of the result."""
    y = node("Expand", x, vector(shape))
    y.shape = tuple(map(_dim, shape))
    return y


def arange(stop: Size) -> Value:
    return node("Range", 0, scalar(stop), 1)


def clip(x: Value, least: float | None, most: float | None) -> Value:
    return node("Clip", x, *(None if bound is None else x.like(bound) for bound in (least, most)))


def reduced(kind: str, x: Value, *axes: int, keep: bool = False) -> Value:
    """Reduce along axes. `kind` is Sum, Max and so on. With no axes, x is returned as it is."""
    return node("Reduce" + kind, x, axes, keepdims=int(keep)) if axes else x


def _dim(item: Size) -> int | str | None:
    if isinstance(item, Value):
        return item.stands_for
    return item if item >= 0 else None
