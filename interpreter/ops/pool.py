"""Pooling. A maximum or a sum over a window is separable, so it is taken one axis at a time."""

import math
from itertools import chain

import numpy as np

from interpreter.gradients import gradient
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Order
from interpreter.shapes import phantom
from interpreter.window import Geometry, Window, channels_first, in_order
from netdef.limits import check_size
from netdef.tensors import Shape, Tensor

_EVERY_CHANNEL = (slice(None), slice(None))


def pool_geometry(x: Tensor, window: Window, order: Order) -> Geometry:
    if x.ndim < 3:
        raise ValueError(f"its input should be a batch of images ({order}), but has {x.ndim} axes")
    geometry = window.on(channels_first(x, order).shape[2:])
    if set(geometry.dilation) != {1}:
        raise ValueError("pooling takes no dilation")
    if any(pad >= size for pad, size in zip(window.pads, geometry.kernel * 2, strict=False)):
        raise ValueError(f"each pad should be smaller than the kernel {list(geometry.kernel)}")
    return geometry


def pooled_shape(x: Tensor, *, window: Window, order: Order) -> Tensor:
    output = pool_geometry(x, window, order).output
    return in_order(phantom((*channels_first(x, order).shape[:2], *output), x.dtype), order)


@operator("MaxPool", "MaxPool1D", "MaxPool2D", "MaxPool3D", shape=pooled_shape, on_cudnn=True)
def MaxPool(x: FloatTensor, *, window: Window, order: Order = "NCHW") -> Tensor:
    """The largest element under the window."""
    geometry = pool_geometry(x, window, order)
    return in_order(pool(channels_first(x, order), geometry, np.maximum, -np.inf), order)


@gradient(MaxPool)
def MaxPoolGradient(
    x: Tensor, y: Tensor, dy: Tensor, *, window: Window, order: Order = "NCHW"
) -> Tensor:
    """Every element that equals a window's maximum gets all of its gradient."""
    geometry = pool_geometry(x, window, order)
    x, y, dy = (channels_first(blob, order) for blob in (x, y, dy))
    x = geometry.pad(x, first_axis=2, value=-np.inf)
    alike = np.empty_like(y)
    alike[...] = dy  # numpy is far quicker on operands that have one layout
    tiled = tuple(np.multiply(geometry.output, geometry.kernel)) == x.shape[2:]
    if tiled and geometry.kernel == geometry.stride:
        sizes = chain(*zip(geometry.output, geometry.kernel, strict=True))
        tiles, within = x.reshape(*x.shape[:2], *sizes), tuple(range(3, 2 * x.ndim - 2, 2))
        dx = (np.expand_dims(alike, within) * (tiles == np.expand_dims(y, within))).reshape(x.shape)
    else:
        dx = np.zeros_like(x)
        for tap in geometry.taps():
            met = _EVERY_CHANNEL + tap
            dx[met] += alike * (x[met] == y)
    return in_order(geometry.unpad(dx, first_axis=2), order)


@operator(
    "AveragePool",
    "AveragePool1D",
    "AveragePool2D",
    "AveragePool3D",
    shape=pooled_shape,
    on_cudnn=True,
)
def AveragePool(
    x: FloatTensor, *, window: Window, order: Order = "NCHW", count_include_pad: bool = False
) -> Tensor:
    """The mean under the window, of the image alone or with its padding of zeros."""
    geometry, x = pool_geometry(x, window, order), channels_first(x, order)
    counts = window_counts(x.shape[2:], geometry, count_include_pad).astype(x.dtype)
    return in_order(pool(x, geometry, np.add, 0) / counts, order)


@gradient(AveragePool)
def AveragePoolGradient(
    x: Tensor,
    y: Tensor,
    dy: Tensor,
    *,
    window: Window,
    order: Order = "NCHW",
    count_include_pad: bool = False,
) -> Tensor:
    geometry, x = pool_geometry(x, window, order), channels_first(x, order)
    counts = window_counts(x.shape[2:], geometry, count_include_pad).astype(x.dtype)
    dx, share = geometry.pad(np.zeros_like(x), first_axis=2), channels_first(dy, order) / counts
    for tap in geometry.taps():
        dx[_EVERY_CHANNEL + tap] += share
    return in_order(geometry.unpad(dx, first_axis=2), order)


@operator(shape=pooled_shape)
def LpPool(x: FloatTensor, *, window: Window, order: Order = "NCHW", p: float = 2.0) -> Tensor:
    """The p-norm of the elements under the window."""
    geometry = pool_geometry(x, window, order)
    return in_order(
        pool(np.abs(channels_first(x, order)) ** p, geometry, np.add, 0) ** (1 / p), order
    )


@gradient(LpPool)
def LpPoolGradient(
    x: Tensor, y: Tensor, dy: Tensor, *, window: Window, order: Order = "NCHW", p: float = 2.0
) -> Tensor:
    size = math.prod(pool_geometry(x, window, order).kernel)
    shares = size * dy / np.where(y == 0, 1, y) ** (p - 1)
    spread = AveragePoolGradient(x, y, shares, window=window, order=order, count_include_pad=True)
    return np.asarray(spread * np.sign(x) * np.abs(x) ** (p - 1))


def pool(x: Tensor, geometry: Geometry, combine: np.ufunc, padding: float) -> Tensor:
    """Combine the elements under each window of an image [N, C, ...]."""
    if sum(geometry.kernel) > sum(x.shape[2:]):
        return _pool_by_pixels(x, geometry, combine, padding)
    x = geometry.pad(x, first_axis=2, value=padding)
    if x.shape[2:] == geometry.kernel:
        return np.asarray(combine.reduce(x, axis=tuple(range(2, x.ndim)), keepdims=True))
    axes = zip(geometry.kernel, geometry.stride, geometry.output, strict=True)
    for axis, (kernel, stride, count) in enumerate(axes, 2):
        lead, reach = (slice(None),) * axis, (count - 1) * stride + 1
        taps = [x[(*lead, slice(i, i + reach, stride))] for i in range(kernel)]
        x = combine(taps[0], taps[1]) if kernel > 1 else taps[0]
        for tap in taps[2:]:
            combine(x, tap, out=x)
    return x


def _pool_by_pixels(x: Tensor, geometry: Geometry, combine: np.ufunc, padding: float) -> Tensor:
    """Pool by looping over pixels, not kernel elements, for a window that is mostly padding."""
    axes = zip(geometry.kernel, geometry.stride, geometry.before, geometry.output, strict=True)
    for axis, (kernel, stride, before, count) in enumerate(axes, 2):
        pixels = np.moveaxis(x, axis, 0)
        pooled = np.full(check_size((count, *pixels.shape[1:]), x.dtype), padding, x.dtype)
        for place, pixel in enumerate(pixels, before):
            first, last = (place - kernel) // stride + 1, place // stride
            covering = pooled[max(first, 0) : max(last + 1, 0)]
            combine(covering, pixel, out=covering)
        x = np.moveaxis(pooled, 0, axis)
    return x


def window_counts(image: Shape, geometry: Geometry, include_pad: bool) -> Tensor:
    """The divisor of the average at each output."""
    if include_pad or not any(geometry.before + geometry.after):
        return np.array(math.prod(geometry.kernel))
    return pool(np.ones((1, 1, *image), np.int32), geometry, np.add, 0)
