"""From a net's predictions to boxes, and from boxes to the levels of a feature pyramid."""

from dataclasses import dataclass

import numpy as np

from interpreter.axes import check_indices, check_rank
from interpreter.gradients import gradient
from interpreter.ops.detection.boxes import (
    ROTATED,
    UPRIGHT,
    BoxRules,
    areas,
    centres_and_sizes,
    split_rois,
)
from interpreter.ops.detection.suppression import best_first, suppress
from interpreter.registry import operator
from interpreter.schema import Floats, FloatTensor, IntTensor
from interpreter.shapes import Count, like_input, phantom
from netdef.tensors import Tensor


def _proposed_shape(
    scores: Tensor, deltas: Tensor, im_info: Tensor, anchors: Tensor, *, count: Count
) -> tuple[Tensor, Tensor]:
    check_rank(anchors, 2, "its anchors")
    regions = count()
    return phantom((regions, 1 + anchors.shape[1]), scores.dtype), phantom((regions,), scores.dtype)


@operator("GenerateProposals", "GenerateProposalsCPP", shape=_proposed_shape)
def GenerateProposals(
    scores: FloatTensor,
    deltas: FloatTensor,
    im_info: FloatTensor,
    anchors: FloatTensor,
    *,
    rules: BoxRules,
    spatial_scale: float = 1 / 16,
    pre_nms_topN: int = 6000,
    post_nms_topN: int = 300,
    nms_thresh: float = 0.7,
    min_size: float = 16.0,
) -> tuple[Tensor, Tensor]:
    """Move the best anchors by their deltas and apply NMS: the regions, and their scores."""
    _check_anchors(scores, deltas, anchors)
    _check_im_info(im_info, len(scores))
    box_size = anchors.shape[1]
    deltas = deltas.reshape(len(scores), len(anchors), box_size, *scores.shape[2:])
    regions, region_scores = [np.empty((0, 1 + box_size), scores.dtype)], [scores.ravel()[:0]]
    for image, info in enumerate(im_info):
        image_size, flat_scores = info[1::-1], scores[image].ravel()
        best = best_first(flat_scores, pre_nms_topN)
        anchor, y, x = np.unravel_index(best, scores.shape[1:])
        shifts = np.stack([x, y, x, y] if box_size == UPRIGHT else [x, y], axis=1)
        boxes = anchors[anchor]
        boxes[:, : shifts.shape[1]] += shifts.astype(boxes.dtype) * (1 / spatial_scale)
        boxes = rules.moved(boxes, deltas[image, anchor, :, y, x])
        boxes = rules.clipped(boxes, np.trunc(image_size))

        centres, sizes = centres_and_sizes(boxes, rules.extra)
        fits = (sizes >= min_size * info[2]) & (centres < image_size)
        kept = np.flatnonzero(fits[:, 0] & fits[:, 1])
        kept = kept[suppress(boxes[kept], nms_thresh, rules.extra, post_nms_topN)]
        regions.append(np.insert(boxes[kept], 0, image, axis=1))
        region_scores.append(flat_scores[best[kept]])
    return np.concatenate(regions), np.concatenate(region_scores)


def _check_anchors(scores: Tensor, deltas: Tensor, anchors: Tensor) -> None:
    check_rank(scores, 4, "its scores")
    batch, count, *grid = scores.shape
    if anchors.shape not in ((count, UPRIGHT), (count, ROTATED)):
        raise ValueError(f"its anchors should be {count} boxes, one for each channel of the scores")
    if list(deltas.shape) != [batch, anchors.size, *grid]:
        raise ValueError(f"its deltas should have the shape {[batch, anchors.size, *grid]}")


def _check_im_info(im_info: Tensor, images: int) -> None:
    if im_info.shape != (images, 3):
        raise ValueError(f"im_info should be [{images}, 3]: each image's height, width and scale")


def _transformed_shape(rois: Tensor, deltas: Tensor, im_info: Tensor) -> tuple[Tensor, Tensor]:
    return like_input(deltas), phantom(im_info.shape[:1])


@operator(shape=_transformed_shape, auxiliary=(1,))
def BBoxTransform(
    rois: FloatTensor,
    deltas: FloatTensor,
    im_info: FloatTensor,
    *,
    rules: BoxRules,
    weights: Floats = (1.0, 1.0, 1.0, 1.0),
    apply_scale: bool = True,
    rotated: bool = False,
) -> tuple[Tensor, Tensor]:
    """Move each region by each class's deltas, and count the regions of each image."""
    box_size = ROTATED if rotated else UPRIGHT
    check_rank(rois, 2, "its regions")
    check_rank(im_info, 2, "im_info")
    _check_im_info(im_info, 1 if rois.shape[1] == box_size else len(im_info))
    owners, boxes = split_rois(rois, box_size, len(im_info))
    if deltas.ndim != 2 or len(deltas) != len(rois) or deltas.shape[1] % box_size:
        raise ValueError(f"its deltas should have {len(rois)} rows, with {box_size} for each class")
    if len(weights) != 4:
        raise ValueError(f"it needs 4 weights, but was given {len(weights)}")

    info = im_info[owners, None]
    scales = np.where(np.arange(box_size) < 4, info[..., 2:], 1)  # an angle has no scale
    changes = deltas.reshape(len(rois), deltas.shape[1] // box_size, box_size)
    changes = changes / np.array((*weights, 1)[:box_size], deltas.dtype)
    moved = rules.moved(boxes[:, None] / scales, changes)
    moved = rules.clipped(moved, np.trunc(info[..., 1::-1] / info[..., 2:] + 0.5))
    counts = np.bincount(owners, minlength=len(im_info)).astype(np.float32)
    return (moved * scales if apply_scale else moved).reshape(deltas.shape), counts


@dataclass(frozen=True)
class Collection:
    """The arguments that say how the pyramid's proposals are merged."""

    levels: int
    most: int

    @staticmethod
    def from_arguments(
        *, rpn_min_level: int = 2, rpn_max_level: int = 6, rpn_post_nms_topN: int = 2000
    ) -> "Collection":
        return Collection(rpn_max_level - rpn_min_level + 1, rpn_post_nms_topN)


@dataclass(frozen=True)
class Pyramid:
    """The arguments that say at which level a region of a given size is pooled."""

    lowest: int
    highest: int
    canonical_level: int
    canonical_scale: int
    extra: int

    @staticmethod
    def from_arguments(
        *,
        roi_min_level: int = 2,
        roi_max_level: int = 5,
        roi_canonical_level: int = 4,
        roi_canonical_scale: int = 224,
        legacy_plus_one: bool = True,
    ) -> "Pyramid":
        if not 0 <= roi_max_level - roi_min_level < 64:
            raise ValueError(f"no pyramid has the levels {roi_min_level} to {roi_max_level}")
        canonical = roi_canonical_level, roi_canonical_scale
        return Pyramid(roi_min_level, roi_max_level, *canonical, int(legacy_plus_one))


def _collected_shape(*regions_then_scores: Tensor, count: Count) -> Tensor:
    return phantom((count(), 5), regions_then_scores[0].dtype)


def _distributed_shape(rois: Tensor, *, pyramid: Pyramid, count: Count) -> list[Tensor]:
    levels = range(pyramid.lowest, pyramid.highest + 1)
    shares = [_collected_shape(rois, count=count) for _ in levels]
    return [*shares, phantom(rois.shape[:1], np.int32)]


def _redistributed_shape(*inputs: Tensor, pyramid: Pyramid, count: Count) -> list[Tensor]:
    rois = _collected_shape(*inputs, count=count)
    return [rois, *_distributed_shape(rois, pyramid=pyramid, count=count)]


@operator(shape=_collected_shape)
def CollectRpnProposals(*regions_then_scores: FloatTensor, collection: Collection) -> Tensor:
    """Merge the regions that each level proposes, best first."""
    levels = collection.levels
    if len(regions_then_scores) != 2 * levels:
        raise ValueError(f"it takes regions, then scores, for each of {levels} levels")
    regions, scores = regions_then_scores[:levels], regions_then_scores[levels:]
    if any(r.shape != (s.size, 5) for r, s in zip(regions, scores, strict=True)):
        raise ValueError("each level should have a row of 5 numbers for each of its scores")
    best = best_first(np.concatenate(scores, axis=None), collection.most)
    collected: Tensor = np.concatenate(regions)[best]
    return collected


@operator(shape=_distributed_shape)
def DistributeFpnProposals(rois: FloatTensor, *, pyramid: Pyramid) -> tuple[Tensor, ...]:
    """Assign regions to pyramid levels by size; the last output restores their order."""
    if rois.ndim != 2 or rois.shape[1] != 5:
        raise ValueError("its regions should have rows of 5 numbers")
    sides = np.sqrt(np.fmax(areas(rois[:, 1:], pyramid.extra), 0))
    levels = np.floor(pyramid.canonical_level + np.log2(sides / pyramid.canonical_scale + 1e-6))
    levels = np.clip(levels, pyramid.lowest, pyramid.highest)
    restore = np.argsort(np.argsort(levels, kind="stable")).astype(np.int32)
    return *(rois[levels == n] for n in range(pyramid.lowest, pyramid.highest + 1)), restore


@operator(shape=_redistributed_shape)
def CollectAndDistributeFpnRpnProposals(
    *regions_then_scores: FloatTensor, collection: Collection, pyramid: Pyramid
) -> tuple[Tensor, ...]:
    """CollectRpnProposals, followed by DistributeFpnProposals of its result."""
    rois = CollectRpnProposals(*regions_then_scores, collection=collection)
    return rois, *DistributeFpnProposals(rois, pyramid=pyramid)


@operator(shape=like_input)
def BatchPermutation(x: Tensor, indices: IntTensor) -> Tensor:
    """Reorder the first axis."""
    if indices.ndim != 1 or indices.shape != x.shape[:1]:
        raise ValueError("it needs one index for each item of the batch")
    check_indices(indices, len(x))
    return x[indices]


@gradient(BatchPermutation)
def BatchPermutationGradient(indices: Tensor, dy: Tensor) -> Tensor:
    dx = np.zeros_like(dy)
    np.add.at(dx, indices, dy)
    return dx
