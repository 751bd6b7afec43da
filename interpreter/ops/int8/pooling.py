"""Quantised pooling, over windows and over regions."""

import math

import numpy as np

from interpreter.ops.detection import regions
from interpreter.ops.detection.regions import Bins
from interpreter.ops.int8.elementwise import Int8Relu
from interpreter.ops.int8.grid import (
    ChannelsLast,
    Grid,
    centred,
    levels_of,
    requantise,
    shift,
    with_levels,
)
from interpreter.ops.pool import pool, pool_geometry, pooled_shape
from interpreter.registry import operator
from interpreter.schema import FloatTensor
from interpreter.window import Window, channels_first, in_order
from netdef.tensors import Int8Tensor, Tensor

_WEIGHT_STEP = 1 / 255  # Int8RoIAlign's bilinear weights are quantised too


def _max_shape(x: Int8Tensor, *, window: Window) -> Int8Tensor:
    return with_levels(x, pooled_shape(levels_of(x), window=window, order="NHWC"))


@operator(shape=_max_shape)
def Int8MaxPool(x: Int8Tensor, *, window: Window, order: ChannelsLast = "NHWC") -> Int8Tensor:
    """The largest element under the window."""
    geometry = pool_geometry(levels_of(x), window, order)
    maxima = pool(channels_first(x.data, order), geometry, np.maximum, 0)
    return with_levels(x, in_order(maxima, order))


@operator(shape=_max_shape)
def Int8MaxPoolRelu(x: Int8Tensor, *, window: Window, order: ChannelsLast = "NHWC") -> Int8Tensor:
    """Int8MaxPool, then Relu."""
    return Int8Relu(Int8MaxPool(x, window=window, order=order))


def _average_shape(x: Int8Tensor, *, grid: Grid, window: Window) -> Int8Tensor:
    return grid.phantom(_max_shape(x, window=window).data.shape)


@operator(shape=_average_shape)
def Int8AveragePool(
    x: Int8Tensor, *, grid: Grid, window: Window, order: ChannelsLast = "NHWC"
) -> Int8Tensor:
    """The mean under the window, in which padding counts as zeros."""
    geometry = pool_geometry(x.data, window, order)
    sums = in_order(pool(channels_first(centred(x, np.int32), order), geometry, np.add, 0), order)
    mantissa, exponent = math.frexp(grid.ratio(x.scale, divisor=math.prod(geometry.kernel)))
    return grid.holding(shift(sums.astype(np.int64) * int(mantissa * 2**24), 24 - exponent))


@operator(shape=_average_shape)
def Int8AveragePoolRelu(
    x: Int8Tensor, *, grid: Grid, window: Window, order: ChannelsLast = "NHWC"
) -> Int8Tensor:
    """Int8AveragePool, then Relu."""
    return Int8Relu(Int8AveragePool(x, grid=grid, window=window, order=order))


def _regions_shape(x: Int8Tensor, rois: Tensor, *, grid: Grid, bins: Bins) -> Int8Tensor:
    return grid.phantom(regions.pooled_shape(levels_of(x), rois, bins=bins, order="NHWC").shape)


@operator(shape=_regions_shape)
def Int8RoIAlign(
    x: Int8Tensor, rois: FloatTensor, *, grid: Grid, bins: Bins, order: ChannelsLast = "NHWC"
) -> Int8Tensor:
    """RoIAlign, with bilinear weights of 8 bits."""
    steps = np.zeros(_regions_shape(x, rois, grid=grid, bins=bins).data.shape, np.int64)
    images = x.data.astype(np.int32)
    owners, boxes = regions.regions_of(images, rois)
    for i, (ys, xs) in enumerate(bins.points(boxes)):
        for pixels, weights in regions.corners(images[owners[i]], ys, xs):
            whole = np.rint(weights / _WEIGHT_STEP).astype(np.int32)
            steps[i] += np.einsum("hwijc,hwij->hwc", pixels, whole)
        samples = ys.shape[2] * xs.shape[3]
        sums = steps[i] - 255 * samples * x.zero_point  # as if the weights summed to 255
        steps[i] = requantise(sums, grid.ratio(x.scale, _WEIGHT_STEP, divisor=samples))
    return grid.holding(steps)
