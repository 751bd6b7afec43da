"""Fills, shapes, and new views of a tensor."""

from typing import Any

import numpy as np

from exporter.onnx.exporting.arrays import (
    as_matrix,
    cast,
    channels_first,
    concat,
    full,
    in_order,
    product,
    reshape,
    reshape_like,
    size,
    sizes,
    squeeze,
    transpose,
    unsqueeze,
    vector,
)
from exporter.onnx.exporting.graph import Value, constant, node
from exporter.onnx.exporting.table import Context, exports
from exporter.onnx.tables import require
from interpreter.axes import axis_index
from interpreter.ops.fills import Extent
from interpreter.ops.reshaping import IDENTITIES
from interpreter.schema import Ints

_GIVEN = ("", "Bool", "ByteStringToUInt8", "Double", "Int", "Int16", "Int64", "String")


@exports.named(*IDENTITIES)
def Copy(x: Value) -> Value:
    return x


@exports
def ConstantFill(
    like: Value,
    given: Value | None = None,
    *,
    extent: Extent,
    value: Any,
    dtype: int,
    context: Context,
) -> Value:
    single = constant(_fill(context, ()))
    return _shaped_by(
        like, extent, "Expand", reshape(cast(given, single.dtype), []) if given else single
    )


@exports.named(*(f"GivenTensor{kind}Fill" for kind in _GIVEN))
def GivenTensorFill(
    like: Value, *, extent: Extent, values: Any, context: Context, dtype: int = 0
) -> Value:
    count = len(values) if isinstance(values, np.ndarray) else sum(map(len, values))
    return _shaped_by(like, extent, "Reshape", constant(_fill(context, (count,))))


def _fill(context: Context, shape: Ints) -> Any:
    """What the operator would give if it were told this shape."""
    extent = Extent(shape, extra_shape=(), input_as_shape=False)
    return context.step.operator.function(**{**context.step.arguments, "extent": extent})


def _shaped_by(like: Value, extent: Extent, kind: str, values: Value) -> Value:
    leading = cast(like, np.int64) if extent.input_as_shape else node("Shape", like)
    shape = concat([leading, vector(extent.extra_shape)], 0) if extent.extra_shape else leading
    y = node(kind, values, shape, allowzero=1 if kind == "Reshape" else None)
    y.shape = (
        *((None,) * like.fixed()[0] if extent.input_as_shape else like.dims),
        *extent.extra_shape,
    )
    return y


@exports
def Range(*bounds: Value) -> Value:
    given = [reshape(bound, []) for bound in bounds]
    zero, one = given[0].like(0), given[0].like(1)
    y = node("Range", *([zero, *given, one] if len(given) == 1 else [*given, one][:3]))
    y.shape = y.shape or (None,)
    return y


@exports
def Shape(x: Value, *, axes: Ints) -> Value:
    return vector([size(x, axis) for axis in axes]) if axes else node("Shape", x)


@exports
def Size(x: Value) -> Value:
    return node("Size", x)


@exports
def IsEmpty(x: Value) -> Value:
    return node("Equal", node("Size", x), 0)


@exports
def HasElements(*xs: Value) -> Value:
    return node("Max", *map(Size, xs)) > 0


@exports
def Reshape(x: Value, wanted: Value | None = None, *, shape: Ints) -> list[Value]:
    y = node("Reshape", x, cast(wanted, np.int64) if wanted else shape)
    if wanted and wanted.array is None:
        y.shape = (None,) * wanted.fixed()[0]
    return [y, cast(node("Shape", x), wanted.dtype if wanted else np.int64)]


@exports
def Flatten(x: Value, *, axis: int) -> Value:
    return as_matrix(x, axis)


@exports
def FlattenToVec(x: Value) -> Value:
    return reshape(x, [-1])


@exports
def ExpandDims(x: Value, *, dims: Ints) -> Value:
    return unsqueeze(x, *sorted({*dims}))


@exports
def Squeeze(x: Value, *, dims: Ints) -> Value:
    return squeeze(x, *sorted({*dims}))


@exports
def Transpose(x: Value, *, axes: Ints) -> Value:
    return transpose(x, *(axes or reversed(range(x.rank))))


@exports
def NCHW2NHWC(x: Value) -> Value:
    return in_order(x, "NHWC")


@exports
def NHWC2NCHW(x: Value) -> Value:
    return channels_first(x, "NHWC")


@exports
def ResizeLike(x: Value, like: Value) -> Value:
    return reshape_like(x, like)


@exports
def PrependDim(x: Value, *, dim_size: int) -> Value:
    first, *rest = sizes(x)
    return reshape(x, [dim_size, first // dim_size, *rest])


@exports
def MergeDim(x: Value) -> Value:
    return reshape(x, [product(sizes(x)[:2]), *sizes(x)[2:]])


@exports
def Expand(x: Value, shape: Value) -> Value:
    """In Caffe2's Expand, -1 keeps a size, just as 1 does."""
    wanted = cast(shape, np.int64)
    y = node("Expand", x, node("Abs", wanted) if wanted.array is None else np.abs(wanted.array))
    y.shape = y.shape or (None,) * max(x.rank, *shape.fixed())
    return y


@exports
def Tile(x: Value, *settings: Value, tiles: int, axis: int) -> Value:
    count = reshape(cast(settings[0], np.int64), [1]) if settings else tiles
    if len(settings) < 2:
        axis = axis_index(axis, x.rank)
        return NumpyTile(x, vector([count if i == axis else 1 for i in range(x.rank)]))
    chosen = node("Mod", reshape(cast(settings[1], np.int64), [1]), x.rank)
    return NumpyTile(x, node("Where", node("Equal", chosen, np.arange(x.rank)), count, 1))


@exports
def NumpyTile(x: Value, repeats: Value) -> Value:
    y = node("Tile", x, cast(repeats, np.int64))
    y.shape = y.shape or (None,) * x.rank
    return y


@exports
def CopyOnDeviceLike(x: Value, like: Value) -> Value:
    return x


@exports
def GaussianFill(like: Value | None = None, *, extent: Extent, mean: float, std: float) -> Value:
    return node("RandomNormalLike", _zeros(like, extent), mean=mean, scale=std)


@exports
def UniformFill(
    like: Value | None = None, *bounds: Value, extent: Extent, min: float, max: float
) -> Value:
    require(not bounds and min <= max, "a range that is empty, or is an input,")
    return node("RandomUniformLike", _zeros(like, extent), low=min, high=max)


def _zeros(like: Value | None, extent: Extent) -> Value:
    zero = constant(0, np.float32)
    return _shaped_by(like, extent, "Expand", zero) if like else full(extent.of(None), 0)
