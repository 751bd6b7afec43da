"""Operators that only rearrange quantised elements, and keep the scale and the zero point."""

from collections.abc import Callable
from typing import Any

import numpy as np

from interpreter.axes import axis_index, check_rank
from interpreter.ops import images, joining, reshaping
from interpreter.ops.int8.grid import ChannelsLast, shape_rule, with_levels
from interpreter.registry import operator
from interpreter.schema import Ints, IntTensor, Order
from interpreter.shapes import known, like_input, phantom
from interpreter.symbolic.sizes import scaled_down
from netdef.tensors import Int8Tensor, Tensor


def _by_views(x: Int8Tensor, *settings: Tensor, run: Callable[..., Any]) -> Any:
    return run(with_levels(x, like_input(x.data)), *map(known, settings))


@operator(shape=_by_views, auxiliary=(1,), moves=True)
def Int8Reshape(
    x: Int8Tensor, sizes: IntTensor | None = None, *, shape: Ints | None = None
) -> tuple[Int8Tensor, Tensor]:
    """Reshape: the new tensor, and the old shape."""
    reshaped, old_shape = reshaping.Reshape(x.data, sizes, shape=shape)
    return with_levels(x, reshaped), old_shape


@operator(shape=_by_views, moves=True)
def Int8Flatten(x: Int8Tensor, *, axis: int = 1) -> Int8Tensor:
    """A matrix, with the axes before `axis` as rows."""
    return with_levels(x, reshaping.Flatten(x.data, axis=axis))


@operator(shape=_by_views, moves=True)
def Int8Transpose(x: Int8Tensor, *, axes: Ints = ()) -> Int8Tensor:
    """Put the axes in the given order, or reverse them."""
    return with_levels(x, reshaping.Transpose(x.data, axes=axes))


@operator(shape=_by_views, moves=True)
def Int8Slice(
    x: Int8Tensor,
    *bounds: IntTensor,
    starts: Ints = (),
    ends: Ints = (),
    dim: int | None = None,
    start_idx: int = 0,
    end_idx: int = -1,
) -> Int8Tensor:
    """Slice, or with `dim` the range from start_idx to end_idx of that one axis."""
    if dim is not None:
        before = axis_index(dim, x.data.ndim)
        starts, ends = (0,) * before + (start_idx,), (-1,) * before + (end_idx,)
    return with_levels(x, joining.Slice(x.data, *bounds, starts=starts, ends=ends))


def _shuffled_shape(x: Int8Tensor, *, group: int) -> Int8Tensor:
    return with_levels(x, shape_rule("ChannelShuffle")(x.data, group=group, order="NHWC"))


@operator(shape=_shuffled_shape, moves=True)
def Int8ChannelShuffle(
    x: Int8Tensor, *, group: int = 1, order: ChannelsLast = "NHWC"
) -> Int8Tensor:
    """Interleave the channels of the groups."""
    return with_levels(x, images.ChannelShuffle(x.data, group=group, order=order))


def _concat_shape(
    *xs: Int8Tensor, axis: int | None, add_axis: bool, order: Order | None
) -> tuple[Int8Tensor, Tensor]:
    rule, axis = shape_rule("Concat"), concat_axis(axis, order)
    joined, sizes = rule(*_on_one_grid(xs), axis=axis, add_axis=add_axis, order="NHWC")
    return with_levels(xs[0], joined), sizes


@operator(shape=_concat_shape, auxiliary=(1,), moves=True)
def Int8Concat(
    x: Int8Tensor,
    *others: Int8Tensor,
    axis: int | None = None,
    add_axis: bool = False,
    order: Order | None = None,
) -> tuple[Int8Tensor, Tensor]:
    """Join tensors of one scale and zero point, and give each one's size along the axis."""
    levels = _on_one_grid((x, *others))
    joined, sizes = joining.Concat(*levels, axis=concat_axis(axis, order), add_axis=add_axis)
    return with_levels(x, joined), sizes


def concat_axis(axis: int | None, order: Order | None) -> int:
    """The given axis; or else the channel axis of `order`, or 0 if there is no order."""
    if axis is not None:
        return axis
    return order.index("C") if order else 0


def _on_one_grid(xs: tuple[Int8Tensor, ...]) -> list[Tensor]:
    if len({(np.float32(x.scale), x.zero_point) for x in xs}) > 1:
        raise ValueError("its inputs should have one scale and one zero point")
    return [x.data for x in xs]


def _resized_shape(
    x: Int8Tensor, *, height_scale: float, width_scale: float, output_size: Ints
) -> Int8Tensor:
    check_rank(x.data, 4)
    batch, height, width, channels = x.data.shape
    if len(output_size) not in (0, 2) or min(height_scale, width_scale) <= 0:
        raise ValueError("it needs positive scales, or an output_size of a height and a width")
    image = output_size or (scaled_down(height, height_scale), scaled_down(width, width_scale))
    return with_levels(x, phantom((batch, *image, channels), x.data.dtype))


@operator(shape=_resized_shape, moves=True)
def Int8ResizeNearest(
    x: Int8Tensor, *, height_scale: float = 1.0, width_scale: float = 1.0, output_size: Ints = ()
) -> Int8Tensor:
    """Resize by repeating or dropping pixels, by scales or to a size."""
    levels = x.data
    shape = _resized_shape(
        x, height_scale=height_scale, width_scale=width_scale, output_size=output_size
    ).data.shape
    for axis, scale in enumerate((height_scale, width_scale), 1):
        size, new_size = levels.shape[axis], shape[axis]
        sources = images.nearest_sources(size, new_size, new_size / size if output_size else scale)
        levels = levels.take(sources, axis)
    return with_levels(x, levels)
