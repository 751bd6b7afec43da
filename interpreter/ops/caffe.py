"""Layers of Caffe and its forks that Caffe2's operators cannot express for all input sizes."""

import math
from typing import Literal

import numpy as np

from interpreter.axes import check_indices, check_rank
from interpreter.ops.conv import patches
from interpreter.ops.pool import AveragePool, MaxPool, pool_geometry, pooled_shape
from interpreter.ops.resampling import interpolated
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import Floats, FloatTensor, Ints
from interpreter.shapes import phantom
from interpreter.symbolic.sizes import scaled_down
from interpreter.window import Window
from netdef.tensors import Tensor


def _interp_shape(
    x: Tensor, like: Tensor | None = None, *, size: Ints, shrink: int, zoom: int
) -> Tensor:
    check_rank(x, 4)
    if min(*size, shrink, zoom) < 1:
        raise ValueError("its size and factors should be positive")
    sizes = size if like is None else like.shape[2:]
    if len(sizes) not in (0, 2):
        raise ValueError(f"its size should be a height and a width, but is {list(sizes)}")
    sizes = sizes or tuple((old - 1) // shrink * zoom + 1 for old in x.shape[2:])
    return phantom((*x.shape[:2], *sizes), x.dtype)


@operator(shape=_interp_shape, caffe2_types=NO_TYPE)
def Interp(
    x: FloatTensor, like: Tensor | None = None, *, size: Ints = (), shrink: int = 1, zoom: int = 1
) -> Tensor:
    """Bilinear resize to another image's size, to `size`, or by the shrink and zoom factors."""
    return interpolated(x, _interp_shape(x, like, size=size, shrink=shrink, zoom=zoom).shape)


def grid_window(image: Ints, bins: int) -> Window:
    """The smallest window that covers the image in `bins` steps, padded equally on both sides."""
    kernel = tuple(-(-size // bins) for size in image)
    pads = tuple((span * bins - size + 1) // 2 for span, size in zip(kernel, image, strict=True))
    if any(pad >= span for pad, span in zip(pads, kernel, strict=True)):
        raise ValueError(f"the image {list(image)} does not fill {bins} by {bins} bins")
    return Window(kernel, kernel, pads=pads * 2)


def _grid_shape(x: Tensor, *, bins: int) -> Tensor:
    check_rank(x, 4)
    if bins < 1:
        raise ValueError(f"bins should be positive, but is {bins}")
    return phantom((*x.shape[:2], bins, bins), x.dtype)


@operator(shape=_grid_shape, caffe2_types=NO_TYPE)
def GridPool(x: FloatTensor, *, bins: int, mode: Literal["max", "mean"] = "max") -> Tensor:
    """Pool an image of any size into `bins` by `bins`: one level of a spatial pyramid."""
    _grid_shape(x, bins=bins)
    window = grid_window(x.shape[2:], bins)
    if mode == "max":
        return MaxPool(x, window=window)
    return AveragePool(x, window=window, count_include_pad=True)


@operator(
    shape=lambda x, *, window: pooled_shape(x, window=window, order="NCHW"), caffe2_types=NO_TYPE
)
def MaxPoolMask(x: FloatTensor, *, window: Window) -> Tensor:
    """The index within its channel of the first maximum under each window, as a float."""
    check_rank(x, 4)
    g = pool_geometry(x, window, "NCHW")
    padded = g.pad(x, first_axis=2, value=-np.inf)
    seen = patches(padded, Window(g.kernel, g.stride).on(padded.shape[2:]))
    best = seen.reshape(*x.shape[:2], math.prod(g.kernel), *g.output).argmax(axis=2)
    taps = np.divmod(best, g.kernel[1])
    sweeps = zip(np.indices(g.output), g.stride, g.before, taps, strict=True)
    rows, columns = (place * stride - before + tap for place, stride, before, tap in sweeps)
    return np.asarray(rows * x.shape[3] + columns, x.dtype)


def unpooled_shape(x: Tensor, mask: Tensor, *, size: Ints, scales: Floats, trims: Ints) -> Tensor:
    check_rank(x, 4)
    if mask.shape != x.shape:
        raise ValueError("its two inputs should have one shape")
    if {len(size or scales), len(trims)} != {2} or not all(0 < n < np.inf for n in size or scales):
        raise ValueError("it needs a positive size or scale for each of two axes")
    grown = (scaled_down(x.shape[2 + axis], scales[axis]) - trims[axis] for axis in (0, 1))
    return phantom((*x.shape[:2], *(size or grown)), x.dtype)


@operator(shape=unpooled_shape, caffe2_types=NO_TYPE)
def MaxUnpool(
    x: FloatTensor,
    mask: FloatTensor,
    *,
    size: Ints = (),
    scales: Floats = (2.0, 2.0),
    trims: Ints = (0, 0),
) -> Tensor:
    """Scatter values to MaxPoolMask's indices, in an image of `size` or scaled minus `trims`."""
    shape = unpooled_shape(x, mask, size=size, scales=scales, trims=trims).shape
    planes, pixels = math.prod(shape[:2]), math.prod(x.shape[2:])
    y, places = np.zeros((planes, math.prod(shape[2:])), x.dtype), mask.astype(np.intp)
    check_indices(places, y.shape[1], "place")
    np.put_along_axis(y, places.reshape(planes, pixels), x.reshape(planes, pixels), axis=1)
    return y.reshape(shape)
