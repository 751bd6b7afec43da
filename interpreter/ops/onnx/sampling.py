"""Sampling images between their pixels, and non-maximum suppression."""

from functools import reduce
from itertools import product
from typing import Any, Literal, TypeAlias

import numpy as np

from interpreter.axes import check_rank
from interpreter.ops.detection.boxes import areas
from interpreter.ops.detection.regions import Bins, corners, pooled_shape, regions_of
from interpreter.ops.detection.suppression import best_first, suppress
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.shapes import Count, phantom
from netdef.tensors import Tensor

Padding: TypeAlias = Literal["zeros", "border", "reflection"]

CUBIC = -0.75


def _sampled_shape(x: Tensor, grid: Tensor) -> Tensor:
    if grid.ndim != x.ndim or grid.shape[0] != x.shape[0] or grid.shape[-1] != x.ndim - 2:
        raise ValueError("its grid should be [batch, ..., coordinates], to suit its images")
    return phantom((*x.shape[:2], *grid.shape[1:-1]), x.dtype)


def _folded_in(places: Tensor, size: int, padding: Padding, align_corners: bool) -> Any:
    if padding == "reflection":
        low, span = (0, size - 1) if align_corners else (-0.5, size)
        places = low + span - np.abs(np.abs(places - low) % max(2 * span, 1) - span)
    return places if padding == "zeros" else places.clip(0, size - 1)


def _cubic(d: Tensor) -> Tensor:
    inner = ((CUBIC + 2) * d - CUBIC - 3) * d * d + 1
    return np.where(d <= 1, inner, CUBIC * (((d - 5) * d + 8) * d - 4))


@operator(shape=_sampled_shape, caffe2_types=NO_TYPE)
def GridSample(
    x: Tensor,
    grid: FloatTensor,
    *,
    mode: Literal["linear", "nearest", "cubic"] = "linear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
    in_pixels: bool = False,
) -> Tensor:
    """Sample images at points (x, y, ...), whose coordinates are in pixels or from -1 to 1."""
    shape: Any = _sampled_shape(x, grid).shape
    axes = []
    for size, points in zip(x.shape[2:], np.moveaxis(grid, -1, 0)[::-1], strict=True):
        at = (points + 1) / 2 * (size - 1) if align_corners else ((points + 1) * size - 1) / 2
        at = points if in_pixels else at
        if mode != "cubic":
            at = _folded_in(at, size, padding_mode, align_corners)
        if mode == "nearest":
            taps = [(np.rint(at), np.ones_like(at))]
        else:
            pixels = [np.floor(at) + i for i in ((0, 1) if mode == "linear" else (-1, 0, 1, 2))]
            weight = _cubic if mode == "cubic" else lambda d: 1 - d
            taps = [(pixel, weight(np.abs(at - pixel))) for pixel in pixels]
        taps = [(_folded_in(pixel, size, padding_mode, align_corners), w) for pixel, w in taps]
        inside = [(pixel >= 0) & (pixel < size) for pixel, _ in taps]
        pairs = zip(taps, inside, strict=True)
        axes.append(
            [(np.where(ok, p, 0).astype(np.intp), np.where(ok, w, 0)) for (p, w), ok in pairs]
        )
    images, batch = np.moveaxis(x, 1, -1), np.arange(len(x)).reshape(-1, *[1] * len(axes))
    y = np.zeros((shape[0], *shape[2:], shape[1]), np.result_type(x, grid))
    for corner in product(*axes):
        places, weights = zip(*corner, strict=True)
        y += images[(batch, *places)] * reduce(np.multiply, weights)[..., None]
    return np.moveaxis(y, -1, 1).astype(x.dtype)


@operator(shape=lambda x, rois, *, bins: pooled_shape(x, rois, bins=bins), caffe2_types=NO_TYPE)
def RoIAlignMax(x: FloatTensor, rois: FloatTensor, *, bins: Bins) -> Tensor:
    """In each bin of each region, the largest of the weighted pixels that RoIAlign would add."""
    y = np.zeros(pooled_shape(x, rois, bins=bins).shape, x.dtype)
    images, (owners, boxes) = x.transpose(0, 2, 3, 1), regions_of(x, rois)
    for i, points in enumerate(bins.points(boxes)):
        terms = (pixels * w[..., None] for pixels, w in corners(images[owners[i]], *points))
        y[i] = reduce(np.maximum, terms).max((2, 3)).transpose(2, 0, 1)
    return y


def _survivors(boxes: Tensor, overlap: float, most: int) -> Tensor:
    """The indices that NMS keeps. A box with no area overlaps nothing."""
    survives = areas(boxes, 0) <= 0
    others = np.flatnonzero(~survives)
    survives[others[suppress(boxes[others], overlap, 0, most)]] = True
    return np.flatnonzero(survives)[:most]


def _chosen_shape(boxes: Tensor, scores: Tensor, *settings: Tensor, count: Count) -> Tensor:
    check_rank(scores, 3, "its scores")
    if boxes.shape != (needed := (scores.shape[0], scores.shape[2], 4)):
        raise ValueError(f"its boxes should have the shape {list(needed)}")
    return phantom((count(), 3), np.int64)


@operator(shape=_chosen_shape, caffe2_types=NO_TYPE)
def NonMaxSuppression(
    boxes: FloatTensor,
    scores: FloatTensor,
    most: IntTensor,
    overlap: Tensor,
    least_score: Tensor | None = None,
    *,
    center_point_box: bool = False,
) -> Tensor:
    """In each image and class, the boxes that overlap no better one: [image, class, box]."""
    _chosen_shape(boxes, scores, count=int)
    a, b = boxes[..., :2], boxes[..., 2:]
    a, b = (a - b / 2, a + b / 2) if center_point_box else (a, b)
    upright = np.concatenate([np.minimum(a, b), np.maximum(a, b)], -1)
    passing = np.ones(scores.shape, bool) if least_score is None else scores > least_score.item()
    chosen = [np.empty((0, 3), np.int64)]
    for image, kind in np.argwhere(passing.any(2) & (most.item() > 0)):
        places = np.flatnonzero(passing[image, kind])
        places = places[best_first(scores[image, kind, places])]
        kept = places[_survivors(upright[image, places], overlap.item(), most.item())]
        chosen.append(np.stack(np.broadcast_arrays(image, kind, kept), 1))
    return np.concatenate(chosen)
