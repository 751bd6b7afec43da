"""Shapes that are checked, or that are known only at run time."""

from itertools import zip_longest

import numpy as np

from interpreter.axes import axis_index, with_new_axes
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import Ints, IntTensor
from interpreter.shapes import by_views, known, phantom
from interpreter.symbolic.sizes import broadcast_shapes
from netdef.tensors import Tensor


def items(setting: Tensor) -> list[int]:
    """The elements of an input that holds sizes or axes. In a shape rule they may be symbolic."""
    return list(known(setting).ravel().tolist())


@operator(shape=by_views, moves=True, caffe2_types=NO_TYPE)
def CheckShape(x: Tensor, *, shape: Ints = ()) -> Tensor:
    """The input, if it has this shape, in which -1 is any size."""
    if not shape and x.size == 1:  # a scalar is often given as a vector
        return x.reshape(())
    if x.ndim != len(shape) or any(n not in (-1, m) for n, m in zip(shape, x.shape, strict=True)):
        wanted = ", ".join("?" if size == -1 else str(size) for size in shape)
        raise ValueError(f"the model's file declares the shape [{wanted}]")
    return x


@operator(shape=by_views, moves=True, caffe2_types=NO_TYPE)
def ReshapeTo(x: Tensor, *, shape: Ints) -> Tensor:
    """Reshape, but 0 keeps a size even in an empty tensor."""
    return x.reshape(
        [old if new == 0 else new for new, old in zip_longest(shape, x.shape)][: len(shape)]
    )


def _broadcast_shape(x: Tensor, shape: Tensor) -> Tensor:
    return phantom(broadcast_shapes(x.shape, items(shape)), x.dtype)


@operator(shape=_broadcast_shape, moves=True, caffe2_types=NO_TYPE)
def BroadcastTo(x: Tensor, shape: IntTensor) -> Tensor:
    """Expand, but 0 is an ordinary size."""
    return np.broadcast_to(x, _broadcast_shape(x, shape).shape).copy()


@operator(shape=by_views, moves=True, caffe2_types=NO_TYPE)
def SqueezeAxes(x: Tensor, axes: IntTensor | None = None) -> Tensor:
    """Remove these axes of size one, or else all of them."""
    if axes is None:
        return x.reshape([size for size in x.shape if size != 1])
    return x.squeeze(tuple(axis_index(axis, x.ndim) for axis in items(axes)))


@operator(shape=by_views, moves=True, caffe2_types=NO_TYPE)
def UnsqueezeAxes(x: Tensor, axes: IntTensor) -> Tensor:
    """Insert axes of size one, which end up at these positions."""
    return with_new_axes(x, [axis_index(axis, x.ndim + axes.size) for axis in items(axes)])
