"""Checks and views that operators of every family need."""

import math
from collections.abc import Sequence

from interpreter.schema import Order
from netdef.tensors import Shape, Tensor


def axis_index(axis: int, rank: int) -> int:
    """An axis that may count from the end, counted from the start."""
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


def channel_axis(x: Tensor, order: Order) -> int:
    if x.ndim < 2:
        raise ValueError("its input should have a batch axis and a channel axis")
    return 1 if order == "NCHW" else x.ndim - 1


def per_channel(values: Tensor, x: Tensor, order: Order) -> Tensor:
    """One value for each of x's channels, shaped to broadcast against x."""
    axis = channel_axis(x, order)
    if values.size != x.shape[axis]:
        raise ValueError(f"the input has {x.shape[axis]} channels, not {values.size}")
    return values.reshape((values.size,) + (1,) * (x.ndim - 1 - axis))


def check_rank(x: Tensor, rank: int, name: str = "its input") -> None:
    if x.ndim != rank:
        raise ValueError(f"{name} should have {rank} axes, but has {x.ndim}")


def check_alike(xs: Sequence[Tensor]) -> None:
    if any(x.shape != xs[0].shape or x.dtype != xs[0].dtype for x in xs):
        raise ValueError("its inputs should all have one shape and one type")


def check_indices(indices: Tensor, size: int, what: str = "index", least: int = 0) -> None:
    """Refuse what numpy would wrap around or clip."""
    if indices.size and not least <= indices.min() <= indices.max() < size:
        wrong = indices[(indices < least) | (indices >= size)].flat[0]
        raise ValueError(f"the {what} {wrong} is outside {least} to {size - 1}")
