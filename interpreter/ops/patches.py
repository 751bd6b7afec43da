"""Operators on the patches that a window cuts from an image."""

import math
from functools import partial
from typing import Any

import numpy as np

from interpreter.gradients import Wiring, gradient, set_rule, through_copies
from interpreter.ops.conv import FILTERS_FIRST, patches
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Order
from interpreter.shapes import phantom
from interpreter.window import Geometry, Window, channels_first, in_order
from netdef.tensors import Tensor

_PLANES = slice(None), slice(None)  # every image and channel


class PatchWindow(Window):
    """Im2Col's window, in which a per-axis size such as `stride_h` overrides `stride`."""

    @staticmethod
    def from_arguments(**arguments: Any) -> Window:
        for name, default in (("kernel", 0), ("stride", 1), ("dilation", 1)):
            general = arguments.get(name, default)
            sizes = [arguments.get(f"{name}_{axis}", general) for axis in "hw"]
            arguments.setdefault(name + "s", sizes)
        return Window.from_arguments(**arguments)


def _geometry(x: Tensor, window: Window, order: Order) -> Geometry:
    if x.ndim < 3:
        raise ValueError("its input should have batch, channel and spatial axes")
    return window.on(channels_first(x, order).shape[2:])


def _columns_shape(x: Tensor, *, window: Window, order: Order) -> Tensor:
    geometry = _geometry(x, window, order)
    depth = channels_first(x, order).shape[1] * math.prod(geometry.kernel)
    return in_order(phantom((x.shape[0], depth, *geometry.output), x.dtype), order)


@operator(shape=_columns_shape)
def Im2Col(x: Tensor, *, window: PatchWindow, order: Order = "NCHW") -> Tensor:
    """Lay each patch out along the channel axis, in the order of a filter's elements."""
    return _columns(x, window, order)


def _columns(x: Tensor, window: Window, order: Order) -> Tensor:
    shape = _columns_shape(x, window=window, order=order).shape
    view = patches(channels_first(x, order), _geometry(x, window, order))
    if order == "NHWC":  # [N, C, *kernel, *output] becomes [N, *output, *kernel, C]
        view = view.transpose(0, *range(x.ndim, view.ndim), *range(2, x.ndim), 1)
    return view.copy().reshape(shape)


def _image_shape(columns: Tensor, like: Tensor, *, window: Window, order: Order) -> Tensor:
    expected = _columns_shape(like, window=window, order=order).shape
    if columns.shape != expected:
        raise ValueError(f"its columns should have the shape {list(expected)}")
    return phantom(like.shape, columns.dtype)


@operator(shape=_image_shape)
def Col2Im(
    columns: FloatTensor, like: Tensor, *, window: PatchWindow, order: Order = "NCHW"
) -> Tensor:
    """The transpose of Im2Col: add each patch back into an image shaped like the second input."""
    image = channels_first(_image_shape(columns, like, window=window, order=order), order)
    geometry = _geometry(like, window, order)
    (batch, channels, *sizes), taps = image.shape, math.prod(geometry.kernel)
    if order == "NCHW":
        parts = np.moveaxis(columns.reshape(batch, channels, taps, *geometry.output), 2, 0)
    else:
        parts = columns.reshape(batch, *geometry.output, taps, channels)
        parts = np.moveaxis(parts, (-2, -1), (0, 2))
    padded = geometry.pad(np.zeros(image.shape, image.dtype), first_axis=2)
    for tap, part in zip(geometry.taps(), parts, strict=True):
        padded[(*_PLANES, *tap)] += part
    inside = (slice(head, head + size) for head, size in zip(geometry.before, sizes, strict=True))
    return in_order(padded[(*_PLANES, *inside)], order)


set_rule(Wiring("Col2Im", "dy x"), Im2Col)
set_rule(Wiring("Im2Col"), Col2Im)


def _local_shape(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None = None,
    *,
    window: Window,
    group: int,
    order: Order,
) -> Tensor:
    geometry = _geometry(x, window, order)
    places, channels = geometry.output, channels_first(x, order).shape[1]
    if filters.ndim != 2 * len(places) + 2:
        raise ValueError(f"its filters should have {2 * len(places) + 2} axes")
    outputs = filters.shape[len(places)]
    if group < 1 or channels % group or outputs % group:
        raise ValueError(f"{channels} and {outputs} channels do not make {group} groups")
    one_place = in_order(phantom((outputs, channels // group, *geometry.kernel)), order).shape
    if filters.shape != places + one_place:
        raise ValueError(f"its filters should have the shape {list(places + one_place)}")
    if bias is not None and bias.shape != (*places, outputs):
        raise ValueError(f"its bias should have the shape {[*places, outputs]}")
    return in_order(phantom((len(x), outputs, *places), x.dtype), order)


@operator("LC", "LC1D", "LC2D", "LC3D", shape=_local_shape)
def LC(
    x: FloatTensor,
    w: FloatTensor,
    b: FloatTensor | None = None,
    *,
    window: Window,
    group: int = 1,
    order: Order = "NCHW",
) -> Tensor:
    """A locally connected layer: a convolution with its own filters and bias at each position."""
    result = _local_shape(x, w, b, window=window, group=group, order=order)
    batch, outputs, *places = channels_first(result, order).shape
    columns = _by_place(x, window, group, order)
    y = w.reshape(len(columns), group, outputs // group, columns.shape[2]) @ columns
    y = y.reshape(*places, outputs, batch)
    if b is not None:
        y += b[..., None]
    return in_order(np.moveaxis(y, (-1, -2), (0, 1)), order)


@gradient(LC, **FILTERS_FIRST)
def LCGradient(
    x: Tensor,
    w: Tensor,
    dy: Tensor,
    *,
    window: Window,
    group: int = 1,
    order: Order = "NCHW",
    no_bias: bool = False,
) -> list[Tensor]:
    by_place = partial(_by_place, window=window, group=group, order=order)
    columns, dy = by_place(x), np.moveaxis(channels_first(dy, order), (0, 1), (-1, -2))
    grouped = dy.reshape(len(columns), group, dy.shape[-2] // group, len(x))
    dw = grouped @ columns.swapaxes(2, 3)
    dx = through_copies(by_place, x.shape, w.reshape(dw.shape).swapaxes(2, 3) @ grouped)
    return [dw.reshape(w.shape), *([] if no_bias else [dy.sum(-1)]), dx]


def _by_place(x: Tensor, window: Window, group: int, order: Order) -> Tensor:
    """The patches as [positions, group, elements of a filter, batch]."""
    geometry, depth = _geometry(x, window, order), channels_first(x, order).shape[1] // group
    count, taps = math.prod(geometry.output), math.prod(geometry.kernel)
    columns = _columns(x, window, order)
    if order == "NCHW":
        columns = columns.reshape(len(x), group, depth * taps, count).transpose(3, 1, 2, 0)
    else:
        columns = columns.reshape(len(x), count, taps, group, depth).transpose(1, 3, 2, 4, 0)
    return columns.reshape(count, group, depth * taps, len(x))
