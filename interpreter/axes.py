"""Checks and views that operators of every family need."""

import math
from collections.abc import Sequence

import numpy as np

from interpreter.schema import Order
from netdef.tensors import Shape, Tensor


def axis_index(axis: int, rank: int) -> int:
    """The non-negative form of an axis that may be negative."""
    if not -rank <= axis < rank:
        raise ValueError(f"there is no axis {axis} among {rank}")
    return axis % rank


def split_shape(shape: Shape, axis: int) -> tuple[Shape, Shape]:
    """The dimensions before `axis`, and those from it on."""
    if not -len(shape) <= axis <= len(shape):
        raise ValueError(f"there is no axis {axis} among {len(shape)}")
    return shape[:axis], shape[axis:]


def as_matrix(x: Tensor, axis: int) -> Tensor:
    """x with the axes before `axis` as rows, and the rest as columns."""
    rows, columns = split_shape(x.shape, axis)
    return x.reshape(math.prod(rows), math.prod(columns))


def with_new_axes(x: Tensor, axes: Sequence[int]) -> Tensor:
    """x with axes of size one at these positions of the result."""
    if len(set(axes)) < len(axes):
        raise ValueError(f"the axes {list(axes)} repeat")
    old = iter(x.shape)
    return x.reshape([1 if axis in axes else next(old) for axis in range(x.ndim + len(axes))])


def channel_axis(x: Tensor, order: Order) -> int:
    if x.ndim < 2:
        raise ValueError("its input should have a batch axis and a channel axis")
    return 1 if order == "NCHW" else x.ndim - 1


def all_but_channels(x: Tensor, order: Order) -> tuple[int, ...]:
    channels = channel_axis(x, order)
    return tuple(axis for axis in range(x.ndim) if axis != channels)


def per_channel(values: Tensor, x: Tensor, order: Order) -> Tensor:
    """One value for each of x's channels, shaped to broadcast against x."""
    axis = channel_axis(x, order)
    if values.size != x.shape[axis]:
        raise ValueError(f"the input has {x.shape[axis]} channels, not {values.size}")
    return values.reshape((values.size,) + (1,) * (x.ndim - 1 - axis))


def sum_to(x: Tensor, shape: Shape) -> Tensor:
    """Undo broadcasting: add x up along the axes that `shape` lacks, or has with size one."""
    aligned = (1,) * (x.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(aligned) if size != x.shape[axis])
    return (np.asarray(x.sum(axes)) if axes else x).reshape(shape)


def channel_sums(x: Tensor, order: Order = "NCHW") -> Tensor:
    """The sum of each channel."""
    return np.asarray(x.sum(all_but_channels(x, order)))


def check_rank(x: Tensor, rank: int, name: str = "its input") -> None:
    if x.ndim != rank:
        raise ValueError(f"{name} should have {rank} axes, but has {x.ndim}")


def check_alike(xs: Sequence[Tensor]) -> None:
    if any(x.shape != xs[0].shape or x.dtype != xs[0].dtype for x in xs):
        raise ValueError("its inputs should all have one shape and one type")


def check_indices(indices: Tensor, size: int, what: str = "index", least: int = 0) -> None:
    """Refuse out-of-range indices, which numpy would wrap around or clip."""
    at = indices.item  # argmin and argmax cost a fraction of min and max on a short vector
    if indices.size and not least <= at(indices.argmin()) <= at(indices.argmax()) < size:
        wrong = indices[(indices < least) | (indices >= size)].flat[0]
        raise ValueError(f"the {what} {wrong} is outside {least} to {size - 1}")
