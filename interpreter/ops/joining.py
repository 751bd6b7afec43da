"""Joining tensors, and cutting them apart."""

from itertools import accumulate

import numpy as np

from interpreter.axes import axis_index, with_new_axes
from interpreter.executor import Context
from interpreter.gradients import Wiring, gradient, set_rule
from interpreter.registry import ANY_TYPE, operator
from interpreter.schema import Ints, IntTensor, Order
from interpreter.shapes import by_views, phantom
from interpreter.symbolic.sizes import minimum
from interpreter.symbolic.tensors import size_tensor
from netdef.limits import check_size
from netdef.tensors import Tensor


def joined_axis(axis: int | None, order: Order, rank: int) -> int:
    """The axis that Concat and Split work along: by default an image's channels."""
    return axis_index(order.index("C") if axis is None else axis, rank)


def _check_new_axis(axis: int | None, add_axis: bool) -> None:
    if add_axis and axis is None:  # Caffe2 would ignore it
        raise ValueError("add_axis needs the argument 'axis'")


def _without_last_ones(x: Tensor, rank: int) -> Tensor:
    """Drop trailing axes of size one past `rank`, since Caffe2 lets a column join a vector."""
    extra = x.shape[rank:]
    return x.reshape(x.shape[:rank]) if extra and all(size == 1 for size in extra) else x


def _parts(
    xs: tuple[Tensor, ...], axis: int | None, add_axis: bool, order: Order
) -> tuple[list[Tensor], int, Tensor]:
    """The tensors as they are joined, the axis, and their sizes along it."""
    _check_new_axis(axis, add_axis)
    axis = joined_axis(axis, order, xs[0].ndim + add_axis)
    xs = tuple(_without_last_ones(x, xs[0].ndim) for x in xs)
    if len({(x.ndim, x.dtype) for x in xs}) > 1:
        raise ValueError("its inputs should have one type and one number of axes")
    parts = [with_new_axes(x, [axis]) for x in xs] if add_axis else list(xs)
    first, *others = (x.shape[:axis] + x.shape[axis + 1 :] for x in parts)
    if any(other != first for other in others):
        raise ValueError(f"its inputs' shapes should differ only along axis {axis}")
    check_size([sum(x.size for x in xs)], xs[0].dtype)
    return parts, axis, size_tensor([x.shape[axis] for x in parts], np.int32)


def _concat_shape(
    *xs: Tensor, axis: int | None, add_axis: bool, order: Order
) -> tuple[Tensor, Tensor]:
    (x, *_), axis, sizes = _parts(xs, axis, add_axis, order)
    return phantom((*x.shape[:axis], sum(sizes.tolist()), *x.shape[axis + 1 :]), x.dtype), sizes


@operator(
    "Concat",
    "DepthConcat",
    shape=_concat_shape,
    auxiliary=(1,),
    moves=True,
    keeps_type="all",
    caffe2_types=ANY_TYPE,
)
def Concat(
    x: Tensor,
    *others: Tensor,
    axis: int | None = None,
    add_axis: bool = False,
    order: Order = "NCHW",
) -> tuple[Tensor, Tensor]:
    """Join tensors along an axis, or along a new one. Also gives each one's size along it."""
    parts, axis, sizes = _parts((x, *others), axis, add_axis, order)
    return np.concatenate(parts, axis), sizes


@operator("Split", "DepthSplit", shape=by_views, moves=True, caffe2_types=ANY_TYPE)
def Split(
    x: Tensor,
    lengths: IntTensor | None = None,
    *,
    context: Context,
    split: Ints = (),
    axis: int | None = None,
    add_axis: bool = False,
    order: Order = "NCHW",
) -> list[Tensor]:
    """Cut along an axis into parts of the given sizes, or into equal ones. add_axis drops it."""
    _check_new_axis(axis, add_axis)
    axis, count = joined_axis(axis, order, x.ndim), context.outputs
    total = x.shape[axis]
    sizes = list(split) if lengths is None else lengths.reshape(-1).tolist()
    sizes = [1] * count if add_axis else sizes or [total // count] * count
    if len(sizes) != count or sum(sizes) != total or any(size < 0 for size in sizes):
        raise ValueError(f"it cannot cut {total} along axis {axis} into {count} parts of {sizes}")
    lead = (slice(None),) * axis
    ends = zip(accumulate(sizes), sizes, strict=True)
    parts = [x[(*lead, slice(end - size, end))] for end, size in ends]
    return [part.squeeze(axis) for part in parts] if add_axis else parts


set_rule(Wiring("Split", "dy sizes", gives="x others", outputs="y sizes"), Concat)
set_rule(Wiring("Concat", "dys"), Split)


def slice_ranges(shape: tuple[int, ...], starts: Ints, ends: Ints) -> tuple[slice, ...]:
    """Slice's bounds as Python slices. Negative ones count from one past the end: -1 is the end."""
    if len(starts) != len(ends) or len(starts) > len(shape):
        raise ValueError(f"it needs as many starts as ends, and at most {len(shape)}")
    ranges = []
    for size, *bounds in zip(shape, starts, ends, strict=False):
        start, end = (minimum(bound, size) if bound >= 0 else size + 1 + bound for bound in bounds)
        is_range = 0 <= start <= end
        if not is_range and size:
            raise ValueError(f"{bounds[0]} to {bounds[1]} is not a range in an axis of {size}")
        ranges.append(slice(start, end) if is_range and end <= size else slice(0, 0))
    return tuple(ranges)


@operator(shape=by_views, moves=True, caffe2_types=ANY_TYPE)
def Slice(x: Tensor, *bounds: IntTensor, starts: Ints = (), ends: Ints = ()) -> Tensor:
    """The box from starts up to ends, given as arguments or as two inputs. -1 is an axis's end."""
    if len(bounds) not in (0, 2):
        raise ValueError("starts and ends should be two inputs, or two arguments")
    if bounds:
        starts, ends = (tuple(bound.reshape(-1).tolist()) for bound in bounds)
    ranges = slice_ranges(x.shape, starts, ends)
    return x[ranges] if ranges else x


@gradient(Slice, reads="x bounds dy")
def SliceGradient(x: Tensor, *bounds_and_dy: Tensor, starts: Ints = (), ends: Ints = ()) -> Tensor:
    *bounds, dy = bounds_and_dy
    dx = np.zeros(x.shape, dy.dtype)
    Slice(dx, *bounds, starts=starts, ends=ends)[...] = dy
    return dx
