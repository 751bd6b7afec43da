"""Position-sensitive pooling: R-FCN's bins, and DensePose's points."""

from collections.abc import Iterator

import numpy as np

from interpreter.axes import check_rank
from interpreter.gradients import gradient
from interpreter.ops.detection.region_gradients import spread
from interpreter.ops.detection.regions import corners, regions_of
from interpreter.ops.elementwise import round_away
from interpreter.registry import operator
from interpreter.schema import FloatTensor
from interpreter.shapes import phantom
from netdef.limits import check_size
from netdef.tensors import Tensor

_POINTS_PER_IMAGE = 196


def _pooled_shape(
    x: Tensor, rois: Tensor, *, group_size: int, output_dim: int
) -> tuple[Tensor, Tensor]:
    check_rank(x, 4)
    if min(group_size, output_dim) < 1 or x.shape[1] != output_dim * group_size**2:
        raise ValueError("it should have output_dim * group_size² channels")
    shape = (rois.shape[0], output_dim, group_size, group_size)
    return phantom(shape, x.dtype), phantom(shape, np.int32)


def _shares(first: Tensor, last: Tensor, scale: float, bins: int, size: int) -> Tensor:
    """Along one axis: each pixel's weight in the mean of each bin, as [region, bin, pixel]."""
    check_size((len(first), bins, size), first.dtype)
    start, end = round_away(first) * scale, (round_away(last) + 1) * scale
    step = np.maximum(end - start, 0.1) / bins
    edges = (np.arange(bins + 1, dtype=step.dtype) * step[:, None] + start[:, None])[..., None]
    inside = (np.floor(edges[:, :-1]) <= np.arange(size)) & (
        np.arange(size) < np.ceil(edges[:, 1:])
    )
    return np.asarray(inside / np.maximum(inside.sum(axis=2, keepdims=True), 1), first.dtype)


def _regions(
    x: Tensor, rois: Tensor, scale: float, bins: int
) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Each region's image index, row weights and column weights."""
    owners, boxes = regions_of(x, rois)
    left, top, right, bottom = boxes.T
    down = _shares(top, bottom, scale, bins, x.shape[2])
    return zip(owners, down, _shares(left, right, scale, bins, x.shape[3]), strict=True)


@operator(shape=_pooled_shape, auxiliary=(1,))
def PSRoIPool(
    x: FloatTensor,
    rois: FloatTensor,
    *,
    spatial_scale: float = 1.0,
    group_size: int = 1,
    output_dim: int = 1,
) -> tuple[Tensor, Tensor]:
    """Position-sensitive average pooling of each region; then the channel that each output read."""
    shape = _pooled_shape(x, rois, group_size=group_size, output_dim=output_dim)[0].shape
    maps, pooled = x.reshape(len(x), *shape[1:], *x.shape[2:]), np.empty(shape, x.dtype)
    for i, (image, down, across) in enumerate(_regions(x, rois, spatial_scale, group_size)):
        pooled[i] = (down[:, None, None, :] @ maps[image] @ across[:, :, None])[..., 0, 0]
    return pooled, np.broadcast_to(np.arange(x.shape[1], dtype=np.int32).reshape(shape[1:]), shape)


@gradient(PSRoIPool, outputs="y channels")
def PSRoIPoolGradient(
    x: Tensor, rois: Tensor, channels: Tensor, dy: Tensor, *, spatial_scale: float = 1.0
) -> Tensor:
    dx = np.zeros((len(x), *dy.shape[1:], *x.shape[2:]), dy.dtype)
    for i, (image, down, across) in enumerate(_regions(x, rois, spatial_scale, dy.shape[2])):
        dx[image] += dy[i, ..., None, None] * down[:, None, :, None] * across[:, None, :]
    return dx.reshape(x.shape)


def _points(x: Tensor, points: Tensor, scale: float) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """For each image, its slice of the points, and their y and x. Points come in image order."""
    check_rank(x, 4)
    if points.size and (points.shape[1:] != (3,) or len(points) > len(x) * _POINTS_PER_IMAGE):
        raise ValueError(f"it takes up to {_POINTS_PER_IMAGE} rows of three for each image")
    for first in range(0, points.size // 3, _POINTS_PER_IMAGE):
        own = slice(first, first + _POINTS_PER_IMAGE)
        yield own, points[own, 2] * scale, points[own, 1] * scale


@operator(shape=lambda x, points: phantom((points.shape[0], x.shape[1]), x.dtype))
def PoolPointsInterp(x: FloatTensor, points: FloatTensor, *, spatial_scale: float = 1.0) -> Tensor:
    """DensePose's bilinear samples: 196 rows of [unused, x, y] for each image in turn."""
    samples = np.zeros((len(points), x.shape[1]), x.dtype)
    for image, (own, ys, xs) in enumerate(_points(x, points, spatial_scale)):
        for pixels, weights in corners(x[image].transpose(1, 2, 0), ys, xs):
            samples[own] += pixels * weights[:, None]
    return samples


@gradient(PoolPointsInterp)
def PoolPointsInterpGradient(
    x: Tensor, points: Tensor, dy: Tensor, *, spatial_scale: float = 1.0
) -> Tensor:
    dx = np.zeros(x.transpose(0, 2, 3, 1).shape, dy.dtype)
    for image, (own, ys, xs) in enumerate(_points(x, points, spatial_scale)):
        spread(dx[image], ys, xs, dy[own])
    return dx.transpose(0, 3, 1, 2)
