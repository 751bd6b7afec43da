"""Rearranging an image's pixels and channels."""

from functools import partial
from typing import Literal

import numpy as np

from interpreter.axes import channel_axis, check_rank
from interpreter.gradients import gradient, through_copies
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Order
from interpreter.shapes import known, like_input, phantom
from interpreter.symbolic.sizes import scaled_down
from interpreter.window import Window, channels_first, in_order
from netdef.tensors import Tensor


def _in_groups(x: Tensor, group: int, order: Order) -> tuple[Tensor, int]:
    axis = channel_axis(x, order)
    if group < 1 or x.shape[axis] % group:
        raise ValueError(f"its {x.shape[axis]} channels do not divide into {group} groups")
    return x.reshape(*x.shape[:axis], group, x.shape[axis] // group, *x.shape[axis + 1 :]), axis


@operator(
    shape=lambda x, *, group, order: like_input(x, _in_groups(x, group, order)[0]), moves=True
)
def ChannelShuffle(x: Tensor, *, group: int = 1, order: Order = "NCHW") -> Tensor:
    """Interleave the channels of the groups."""
    grouped, axis = _in_groups(x, group, order)
    return grouped.swapaxes(axis, axis + 1).reshape(x.shape)


@gradient(ChannelShuffle)
def ChannelShuffleGradient(dy: Tensor, *, group: int = 1, order: Order = "NCHW") -> Tensor:
    return ChannelShuffle(dy, group=dy.shape[channel_axis(dy, order)] // group, order=order)


def _padded_shape(x: Tensor, *, window: Window, order: Order) -> Tensor:
    check_rank(x, 4)
    batch, channels, *image = channels_first(x, order).shape
    return in_order(phantom((batch, channels, *window.border(image).output), x.dtype), order)


@operator(shape=_padded_shape, moves=True)
def PadImage(
    x: Tensor,
    *,
    window: Window,
    mode: Literal["constant", "reflect", "edge"] = "constant",
    value: float = 0.0,
    order: Order = "NCHW",
) -> Tensor:
    """Add a border: a constant, the image's mirror, or its edge repeated. Negative pads crop."""
    _padded_shape(x, window=window, order=order)
    x = channels_first(x, order)
    border = window.border(x.shape[2:])
    if mode == "constant":
        return in_order(border.pad(x, first_axis=2, value=value), order)
    for axis, (head, size) in enumerate(zip(border.before, border.output, strict=True), 2):
        sources, last = np.arange(size) - head, x.shape[axis] - 1
        if mode == "reflect" and last > 0:
            sources = last - abs(sources % (2 * last) - last)
        x = x.take(sources, axis, mode="clip")
    return in_order(x, order)


@gradient(PadImage)
def PadImageGradient(
    dy: Tensor,
    *,
    window: Window,
    mode: Literal["constant", "reflect", "edge"] = "constant",
    order: Order = "NCHW",
) -> Tensor:
    dy = channels_first(dy, order)
    shape = window.border(dy.shape[2:]).unpad(dy, first_axis=2).shape
    return in_order(through_copies(partial(PadImage, window=window, mode=mode), shape, dy), order)


def _scales(given: Tensor | None, height: float, width: float) -> Tensor:
    scales = np.array([height, width] if given is None else known(given), np.float32)
    if scales.shape != (2,) or not (scales > 0).all():
        raise ValueError(f"it needs two positive scales, but has {scales.tolist()}")
    return scales


def _resized_shape(
    x: Tensor,
    scales: Tensor | None = None,
    *,
    height_scale: float,
    width_scale: float,
    order: Order,
) -> Tensor:
    check_rank(x, 4)
    batch, channels, *image = channels_first(x, order).shape
    sizes = map(scaled_down, image, _scales(scales, height_scale, width_scale))
    return in_order(phantom((batch, channels, *sizes), x.dtype), order)


def nearest_sources(size: int, new_size: int, scale: float) -> Tensor:
    """The source index of each output pixel along an axis."""
    sources = np.arange(new_size, dtype=np.float32) / np.float32(scale)
    return np.minimum(sources.astype(np.intp), size - 1)


@operator(shape=_resized_shape, moves=True)
def ResizeNearest(
    x: Tensor,
    scales: FloatTensor | None = None,
    *,
    height_scale: float = 1.0,
    width_scale: float = 1.0,
    order: Order = "NCHW",
) -> Tensor:
    """Resize by repeating or dropping pixels. The scales are arguments, or a second input."""
    like = _resized_shape(
        x, scales, height_scale=height_scale, width_scale=width_scale, order=order
    )
    for axis, scale in enumerate(_scales(scales, height_scale, width_scale), order.index("H")):
        x = x.take(nearest_sources(x.shape[axis], like.shape[axis], scale), axis)
    return x


@gradient(ResizeNearest)
def ResizeNearestGradient(
    dy: Tensor,
    x: Tensor,
    scales: Tensor | None = None,
    *,
    height_scale: float = 1.0,
    width_scale: float = 1.0,
    order: Order = "NCHW",
) -> Tensor:
    scales = _scales(scales, height_scale, width_scale)
    return through_copies(partial(ResizeNearest, scales=scales, order=order), x.shape, dy)
