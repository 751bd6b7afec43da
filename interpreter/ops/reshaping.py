"""The same elements under another name, shape or order of axes."""

import math

import numpy as np

from interpreter.axes import as_matrix, axis_index, with_new_axes
from interpreter.gradients import Wiring, no_gradient, same_gradient, set_rule
from interpreter.registry import ANY_TYPE, NUMBERS, operator
from interpreter.schema import Ints, IntTensor
from interpreter.shapes import by_views, like_input
from interpreter.symbolic.sizes import surely
from interpreter.symbolic.tensors import size_tensor
from interpreter.window import channels_first, in_order
from netdef.arguments import arguments_of
from netdef.proto import OperatorDef
from netdef.tensors import Tensor

IDENTITIES = (
    "Alias",
    "AliasWithName",
    "Copy",
    "CopyCPUToGPU",
    "CopyFromCPUInput",
    "CopyGPUToCPU",
    "EnsureCPUOutput",
    "EnsureDense",
    "StopGradient",
)


@operator(*IDENTITIES, shape=by_views, moves=True, caffe2_types=ANY_TYPE)
def Copy(x: Tensor) -> Tensor:
    """The input, unchanged."""
    return x


@operator(shape=like_input)
def NegateGradient(x: Tensor) -> Tensor:
    """The input, unchanged. Its gradient changes sign."""
    return x


@operator(shape=like_input)
def CopyOnDeviceLike(x: Tensor, like: Tensor) -> Tensor:
    """The first input, unchanged."""
    return x


@operator(shape=lambda x, *, run: run(x), caffe2_types=ANY_TYPE)
def Size(x: Tensor) -> Tensor:
    """The number of elements."""
    return size_tensor(x.size)


@operator(shape=lambda x, *, run: run(x), caffe2_types=ANY_TYPE, terms=lambda x, axes: 0)
def Shape(x: Tensor, *, axes: Ints = ()) -> Tensor:
    """The sizes of all axes, or of those given."""
    return size_tensor([x.shape[axis_index(axis, x.ndim)] for axis in axes] or x.shape)


@operator(shape=by_views, auxiliary=(1,), moves=True, caffe2_types=ANY_TYPE)
def Reshape(
    x: Tensor, sizes: IntTensor | None = None, *, shape: Ints | None = None
) -> tuple[Tensor, Tensor]:
    """A new shape, in which 0 keeps a size and -1 is inferred. Also gives the old shape."""
    if (sizes is None) == (shape is None):
        raise ValueError("it needs either the argument 'shape' or a second input")
    asked = list(shape or ()) if sizes is None else sizes.reshape(-1).tolist()
    if asked.count(-1) > 1 or any(size < -1 for size in asked):
        raise ValueError(f"the shape {asked} may have one -1, and nothing lower")
    new = list(asked)
    for axis, (size, old) in enumerate(zip(asked, x.shape, strict=False)):
        # For an empty tensor, 0 is an ordinary size.
        if not surely(size == old) and size == 0 and x.size:
            new[axis] = old
    if -1 in new:
        new[new.index(-1)] = x.size // (-math.prod(new) or 1)
    if math.prod(new) != x.size:
        raise ValueError(f"{x.size:,} elements do not fill the shape {asked}")
    return x.reshape(new), size_tensor(x.shape, np.int64 if sizes is None else sizes.dtype)


@operator(shape=by_views, moves=True, caffe2_types=ANY_TYPE)
def Flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    """A matrix, with the axes before `axis` as rows."""
    return as_matrix(x, axis)


@operator(shape=by_views, moves=True, caffe2_types=ANY_TYPE)
def FlattenToVec(x: Tensor) -> Tensor:
    """A vector of all the elements."""
    return x.reshape(-1)


@operator(shape=lambda x, like, *, run: run(like_input(x), like))
def ResizeLike(x: Tensor, like: Tensor) -> Tensor:
    """The elements of x in the shape of another tensor."""
    if x.size != like.size:
        raise ValueError("its inputs should have the same number of elements")
    return x.reshape(like.shape)


@operator(shape=by_views)
def MergeDim(x: Tensor) -> Tensor:
    """Join the first two axes into one."""
    if x.ndim < 2:
        raise ValueError("its input should have two axes or more")
    return x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])


@operator(shape=by_views)
def PrependDim(x: Tensor, *, dim_size: int) -> Tensor:
    """Split the first axis in two, of which the first has the size dim_size."""
    if not x.ndim or dim_size < 1 or x.shape[0] % dim_size:
        raise ValueError(f"its first axis does not divide into {dim_size} parts")
    return x.reshape(dim_size, x.shape[0] // dim_size, *x.shape[1:])


@operator(shape=by_views, moves=True, caffe2_types=ANY_TYPE)
def ExpandDims(x: Tensor, *, dims: Ints) -> Tensor:
    """Insert axes of size one, which end up at the positions `dims`."""
    return with_new_axes(x, [axis_index(axis, x.ndim + len({*dims})) for axis in {*dims}])


@operator(shape=by_views, moves=True, caffe2_types=ANY_TYPE)
def Squeeze(x: Tensor, *, dims: Ints) -> Tensor:
    """Remove axes of size one."""
    axes = tuple({axis_index(axis, x.ndim) for axis in dims})
    if any(x.shape[axis] != 1 for axis in axes):
        raise ValueError(f"the axes {list(dims)} should have size 1")
    return x.squeeze(axes)


@operator(shape=by_views, moves=True, caffe2_types=NUMBERS, on_cudnn=True)
def Transpose(x: Tensor, *, axes: Ints = ()) -> Tensor:
    """Put the axes in the given order, or reverse them."""
    if axes and sorted(axes) != list(range(x.ndim)):
        raise ValueError(f"{list(axes)} is not an order of {x.ndim} axes")
    return x.transpose(axes or None)


@operator(shape=by_views, moves=True)
def NCHW2NHWC(x: Tensor) -> Tensor:
    """Move the channels to the last axis."""
    return in_order(_images(x), "NHWC")


@operator(shape=by_views, moves=True)
def NHWC2NCHW(x: Tensor) -> Tensor:
    """Move the channels from the last axis to the second."""
    return channels_first(_images(x), "NHWC")


def _images(x: Tensor) -> Tensor:
    if x.ndim < 3:
        raise ValueError(f"its input should be a batch of images, but has {x.ndim} axes")
    return x


def _inverse_order(op: OperatorDef) -> dict[str, Tensor | None]:
    axes = arguments_of(op).get("axes")
    return {"axes": None if axes is None else np.argsort(axes)}


# The gradient of each is the operator that undoes it.
set_rule(same_gradient, Copy)
set_rule(no_gradient, "StopGradient", Shape, Size)
set_rule(Wiring("Negative"), NegateGradient)
set_rule(Wiring("Copy"), CopyOnDeviceLike)
set_rule(
    Wiring("Reshape", "dy old_shape", outputs="y old_shape", arguments=lambda op: {"shape": None}),
    Reshape,
)
set_rule(Wiring("ResizeLike", "dy x"), Flatten, FlattenToVec, ResizeLike, MergeDim)
set_rule(Wiring("MergeDim"), PrependDim)
set_rule(Wiring("Squeeze"), ExpandDims)
set_rule(Wiring("ExpandDims"), Squeeze)
set_rule(Wiring("Transpose", arguments=_inverse_order), Transpose)
set_rule(Wiring("NHWC2NCHW"), NCHW2NHWC)
set_rule(Wiring("NCHW2NHWC"), NHWC2NCHW)
