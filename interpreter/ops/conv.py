"""Convolution, as matrix products of the filters with patches of the image."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from interpreter.axes import channel_sums, per_channel
from interpreter.gradients import gradient
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Order
from interpreter.shapes import phantom
from interpreter.window import Adjustment, Geometry, Window, channels_first, in_order
from netdef.limits import check_size
from netdef.proto import OperatorDef
from netdef.tensors import Tensor

_PATCH_BYTES = 1 << 21  # patches are gathered in blocks that stay in the cache
_LEAST_COLUMNS = 1024  # but wide enough to amortise BLAS's repacking of the filters
_BATCHED_FLOATS = 1 << 15  # the size of a block that spans the whole batch


def conv_geometry(x: Tensor, w: Tensor, b: Tensor | None, window: Window, group: int) -> Geometry:
    """Check that channels-first operands fit together, and return the window's geometry."""
    _check_channels(x, group, channels=w.shape[1] * group)
    if len(w) % group:
        raise ValueError(f"its {len(w)} filters do not divide into {group} groups")
    _check_bias(b, len(w))
    geometry = window.on(x.shape[2:], w.shape[2:])
    check_size((x.shape[0], len(w), *geometry.output), x.dtype)
    return geometry


def conv_shape(
    x: Tensor, w: Tensor, b: Tensor | None = None, *, window: Window, group: int, order: Order
) -> Tensor:
    x, w = _as_channels_first(x, w, order)
    geometry = conv_geometry(x, w, b, window, group)
    return in_order(phantom((x.shape[0], len(w), *geometry.output), x.dtype), order)


@operator(
    "Conv", "Conv1D", "Conv2D", "Conv3D", shape=conv_shape, layer="convolution", on_cudnn=True
)
def Conv(
    x: FloatTensor,
    w: FloatTensor,
    b: FloatTensor | None = None,
    *,
    window: Window,
    group: int = 1,
    order: Order = "NCHW",
) -> Tensor:
    """Slide filters over an image of one to three axes, and add a bias."""
    x, w = _as_channels_first(x, w, order)
    y = correlate(x, w, conv_geometry(x, w, b, window, group), group)
    if b is not None:
        y += per_channel(b, y, "NCHW")
    return in_order(y, order)


def _bias_or_not(op: OperatorDef) -> dict[str, int | None]:
    return {"no_bias": 1 if len(op.input) == 2 else None}


FILTERS_FIRST: dict[str, Any] = {
    "gives": "w b x",
    "arguments": _bias_or_not,
    "last_unless": "no_gradient_to_input",
}
"""The wiring of a convolution's gradient."""


@gradient(Conv, **FILTERS_FIRST)
def ConvGradient(
    x: Tensor,
    w: Tensor,
    dy: Tensor,
    *,
    window: Window,
    group: int = 1,
    order: Order = "NCHW",
    no_bias: bool = False,
) -> list[Tensor]:
    x, w, dy = *_as_channels_first(x, w, order), channels_first(dy, order)
    geometry = conv_geometry(x, w, None, window, group)
    dw = _filter_gradient(x, dy, geometry, group)
    dx = stamp(dy, w, replace(geometry, output=x.shape[2:]), group)
    return [in_order(dw, order), *([] if no_bias else [channel_sums(dy)]), in_order(dx, order)]


@operator(shape=conv_shape, layer="convolution")
def ConvRelu(
    x: FloatTensor,
    w: FloatTensor,
    b: FloatTensor | None = None,
    *,
    window: Window,
    group: int = 1,
    order: Order = "NCHW",
) -> Tensor:
    """Conv, then Relu."""
    return Conv(x, w, b, window=window, group=group, order=order).clip(0, np.inf)


def correlate(x: Tensor, w: Tensor, geometry: Geometry, group: int) -> Tensor:
    """Cross-correlate [N, C, ...] with filters [M, C / group, ...], giving [N, M, ...]."""
    depth, row = math.prod(w.shape[1:]), math.prod(geometry.output[1:])
    filters = w.reshape(group, len(w) // group, depth)
    if len(x) > geometry.output[-1]:
        y = np.empty((group, len(w) // group, geometry.output[0] * row * len(x)), x.dtype)
        for places, columns in _batched_columns(x, geometry, group):
            np.matmul(filters, columns, out=y[..., places])
        return np.moveaxis(y.reshape(len(w), *geometry.output, len(x)), -1, 0)
    y = np.empty((len(x), group, len(w) // group, geometry.output[0] * row), x.dtype)
    view = patches(x, geometry)
    for images, rows in _blocks(view, geometry):
        block = view[(images, Ellipsis, rows) + (slice(None),) * (x.ndim - 3)]
        out = y[images, :, :, rows.start * row : rows.stop * row]
        np.matmul(filters, block.reshape(len(block), group, depth, out.shape[-1]), out=out)
    return y.reshape(len(x), len(w), *geometry.output)


def _filter_gradient(x: Tensor, dy: Tensor, geometry: Geometry, group: int) -> Tensor:
    """The gradient of `correlate` with respect to its filters."""
    count, channels = dy.shape[1] // group, x.shape[1] // group
    dy = _batch_last(dy).reshape(group, count, len(x) * math.prod(geometry.output))
    dw = np.zeros((group, channels * math.prod(geometry.kernel), count), x.dtype)
    for places, columns in _batched_columns(x, geometry, group):
        dw += columns @ dy[..., places].swapaxes(1, 2)
    return dw.swapaxes(1, 2).copy().reshape(group * count, channels, *geometry.kernel)


def _batch_last(x: Tensor) -> Tensor:
    """A copy as [C, ..., N], which gives numpy long contiguous runs even if images are narrow.

    Results keep that layout in memory, so the layers after this one gain from it too.
    """
    return np.ascontiguousarray(np.moveaxis(x, 0, -1))


def _batched_columns(x: Tensor, geometry: Geometry, group: int) -> Iterator[tuple[slice, Tensor]]:
    """Yield blocks of output rows: a slice of positions, and patches [group, depth, positions]."""
    view = np.moveaxis(patches(np.moveaxis(_batch_last(x), -1, 0), geometry), 0, -1)
    depth = x.shape[1] // group * math.prod(geometry.kernel)
    height, width = geometry.output[0], math.prod(geometry.output[1:]) * len(x)
    rows = -(-max(_BATCHED_FLOATS // max(depth, 1), _LEAST_COLUMNS // 2) // max(width, 1))
    for top in range(0, height, rows):
        block = view[(slice(None),) * (x.ndim - 1) + (slice(top, top + rows),)]
        places = slice(top * width, min(top + rows, height) * width)
        yield places, block.reshape(group, depth, places.stop - places.start)


def patches(x: Tensor, geometry: Geometry) -> Tensor:
    """A view [N, C, *kernel, *output] of the input under each kernel element at each output."""
    x = geometry.pad(x, first_axis=2)
    steps = x.strides[2:]
    within = (step * d for step, d in zip(steps, geometry.dilation, strict=True))
    across = (step * s for step, s in zip(steps, geometry.stride, strict=True))
    shape = (*x.shape[:2], *geometry.kernel, *geometry.output)
    return np.lib.stride_tricks.as_strided(x, shape, (*x.strides[:2], *within, *across))


def _blocks(view: Tensor, geometry: Geometry) -> Iterator[tuple[slice, slice]]:
    """Split the patches by images, or within an image by rows of the output."""
    height, width = geometry.output[0], math.prod(geometry.output[1:])
    row_bytes = max(view[:1].nbytes // height, 1)
    rows = max(_PATCH_BYTES // row_bytes, -(-_LEAST_COLUMNS // width))
    if geometry.is_pointwise:  # its patches are the image itself
        rows = height
    images = max(rows // height, 1)
    for first in range(0, len(view), images):
        for top in range(0, height, rows):
            yield slice(first, first + images), slice(top, top + rows)


def transposed_geometry(
    x: Tensor, w: Tensor, b: Tensor | None, window: Window, adj: Adjustment, group: int
) -> Geometry:
    """As `conv_geometry`, for filters [C, M / group, ...]."""
    _check_channels(x, group, channels=len(w))
    if len(w) % group:
        raise ValueError(f"its {len(w)} channels do not divide into {group} groups")
    _check_bias(b, w.shape[1] * group)
    return window.transposed_on(x.shape[2:], w.shape[2:], adj.sizes)


def _conv_transpose_shape(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    window: Window,
    adj: Adjustment,
    group: int,
    order: Order,
) -> Tensor:
    x, w = _as_channels_first(x, w, order)
    geometry = transposed_geometry(x, w, b, window, adj, group)
    return in_order(phantom((x.shape[0], w.shape[1] * group, *geometry.output), x.dtype), order)


@operator(shape=_conv_transpose_shape, layer="transposed convolution", on_cudnn=True)
def ConvTranspose(
    x: FloatTensor,
    w: FloatTensor,
    b: FloatTensor | None = None,
    *,
    window: Window,
    adj: Adjustment,
    group: int = 1,
    order: Order = "NCHW",
) -> Tensor:
    """Transposed convolution: add up filters scaled by each input pixel, and add a bias."""
    x, w = _as_channels_first(x, w, order)
    y = stamp(x, w, transposed_geometry(x, w, b, window, adj, group), group)
    return in_order(y if b is None else y + per_channel(b, y, "NCHW"), order)


@gradient(ConvTranspose, **FILTERS_FIRST)
def ConvTransposeGradient(
    x: Tensor,
    w: Tensor,
    dy: Tensor,
    *,
    window: Window,
    adj: Adjustment,
    group: int = 1,
    order: Order = "NCHW",
    no_bias: bool = False,
) -> list[Tensor]:
    x, w, dy = *_as_channels_first(x, w, order), channels_first(dy, order)
    geometry = replace(transposed_geometry(x, w, None, window, adj, group), output=x.shape[2:])
    dw, dx = _filter_gradient(dy, x, geometry, group), correlate(dy, w, geometry, group)
    return [in_order(dw, order), *([] if no_bias else [channel_sums(dy)]), in_order(dx, order)]


def stamp(x: Tensor, w: Tensor, geometry: Geometry, group: int) -> Tensor:
    """The transpose of `correlate`: [N, C, ...] and filters [C, M / group, ...] to [N, M, ...]."""
    batch, channels, image = len(x), w.shape[1] * group, x.shape[2:]
    check_size((batch, channels, *geometry.kernel, *image), x.dtype)
    taps = math.prod(geometry.kernel)
    by_tap = w.reshape(group, len(w) // group, w.shape[1], taps).transpose(0, 3, 2, 1)
    filters = by_tap.reshape(group, taps * w.shape[1], len(w) // group)
    columns = _batch_last(x).reshape(group, len(w) // group, math.prod(image) * batch)
    stamps = (filters @ columns).reshape(group, taps, w.shape[1], *image, batch)

    edges = zip(geometry.before, geometry.output, geometry.after, strict=True)
    canvas = np.zeros(check_size((channels, *map(sum, edges), batch), x.dtype), x.dtype)
    grouped = canvas.reshape(group, w.shape[1], *canvas.shape[1:])
    for index, tap in enumerate(replace(geometry, output=image).taps()):
        grouped[(slice(None), slice(None), *tap)] += stamps[:, index]
    y = np.moveaxis(geometry.unpad(canvas, first_axis=1), -1, 0)
    return y if batch > image[-1] else np.ascontiguousarray(y)


def _as_channels_first(x: Tensor, w: Tensor, order: Order) -> tuple[Tensor, Tensor]:
    if w.ndim < 3:
        raise ValueError(f"its filters should have 3 axes or more, but have {w.ndim}")
    if x.ndim != w.ndim:
        raise ValueError(f"its input should have {w.ndim} axes ({order}), but has {x.ndim}")
    return channels_first(x, order), channels_first(w, order)


def _check_channels(x: Tensor, group: int, channels: int) -> None:
    if group < 1:
        raise ValueError(f"group should be at least 1, but is {group}")
    if x.shape[1] != channels:
        raise ValueError(f"its filters need {channels} channels, but the input has {x.shape[1]}")


def _check_bias(b: Tensor | None, channels: int) -> None:
    if b is not None and b.shape != (channels,):
        raise ValueError(f"its bias should have the shape [{channels}], but has {list(b.shape)}")
