"""Region proposals, pooling over regions, and non-maximum suppression, for upright boxes."""

import math

import numpy as np

from exporter.onnx.exporting.arrays import (
    END,
    Size,
    arange,
    as_matrix,
    cast,
    channels_first,
    clip,
    concat,
    cut,
    expand,
    full,
    in_order,
    reduced,
    reshape,
    reshape_like,
    size,
    sizes,
    take,
    transpose,
    unsqueeze,
    vector,
)
from exporter.onnx.exporting.graph import Value, node, nodes
from exporter.onnx.exporting.table import exports
from exporter.onnx.tables import require
from interpreter.ops.detection.boxes import ROTATED, BoxRules
from interpreter.ops.detection.proposals import Collection, Pyramid
from interpreter.ops.detection.regions import Bins
from interpreter.ops.detection.suppression import Suppression
from interpreter.schema import Floats, Order

_LOWEST = float(np.finfo(np.float32).min)
_LARGEST_GROWTH = math.log(1000 / 16)


@exports.named("GenerateProposals", "GenerateProposalsCPP")
def GenerateProposals(
    scores: Value,
    deltas: Value,
    im_info: Value,
    anchors: Value,
    *,
    rules: BoxRules,
    spatial_scale: float,
    pre_nms_topN: int,
    post_nms_topN: int,
    nms_thresh: float,
    min_size: float,
) -> tuple[Value, Value]:
    require(anchors.size(1) != ROTATED, "a rotated box")
    batch, count, height, width = sizes(scores)
    scores, best = _best(as_matrix(scores, 1), pre_nms_topN)
    cell = node("Mod", best, vector([height * width]))
    x, y = (unsqueeze(v, 2) for v in (node("Mod", cell, vector([width])), cell // width))
    shifts = cast(concat([x, y, x, y], 2), anchors.dtype) * (1 / spatial_scale)
    deltas = transpose(reshape(deltas, [batch, count, 4, height * width]), 0, 1, 3, 2)
    deltas = reshape(deltas, [batch, count * height * width, 4])
    deltas = node("GatherND", deltas, unsqueeze(best, 2), batch_dims=1)
    boxes = _moved(take(anchors, best // (height * width)) + shifts, deltas, rules.extra)

    image, scale = _size_and_scale(im_info)
    boxes = _clipped(boxes, node("Floor", image), rules.extra)
    centres, sides = _centres_and_sides(boxes, rules.extra)
    fits = (sides >= scale * min_size) & (centres < image)
    scores = node("Where", take(fits, 0, 2) & take(fits, 1, 2), scores, _LOWEST)
    kept = _suppress(boxes, unsqueeze(scores, 1), nms_thresh, rules.extra, post_nms_topN, _LOWEST)
    places = take(kept, [0, 2], 1)
    owners = cast(take(kept, [0], 1), boxes.dtype)
    return concat([owners, node("GatherND", boxes, places)], 1), node("GatherND", scores, places)


@exports
def BBoxTransform(
    rois: Value,
    deltas: Value,
    im_info: Value,
    *,
    rules: BoxRules,
    weights: Floats,
    apply_scale: bool,
) -> tuple[Value, Value]:
    owners, boxes = _split_rois(rois)
    image, scale = _size_and_scale(take(im_info, owners))
    changes = reshape(deltas, [size(deltas, 0), size(deltas, 1) // 4, 4]) / weights
    moved = _moved(unsqueeze(boxes, 1) / scale, changes, rules.extra)
    moved = _clipped(moved, node("Floor", image / scale + 0.5), rules.extra)
    counts = reduced("Sum", cast(_one_hot(owners, size(im_info, 0)), np.float32), 1)
    return reshape_like(moved * scale if apply_scale else moved, deltas), counts


@exports
def BoxWithNMSLimit(
    scores: Value,
    boxes: Value,
    batch_splits: Value | None = None,
    *,
    suppression: Suppression,
    cls_agnostic_bbox_reg: bool,
    input_boxes_include_bg_cls: bool,
    output_classes_include_bg_cls: bool,
) -> tuple[Value, ...]:
    """NonMaxSuppression gets the classes as its batch, and the images as its classes."""
    require(not suppression.soft, "soft NMS")
    scores, boxes = as_matrix(scores, 1), as_matrix(boxes, 1)
    first = int(input_boxes_include_bg_cls)
    regions, classes = sizes(scores)
    scores = transpose(cut(scores, 1, first, classes - 1 + first), 1, 0)
    boxes = transpose(reshape(boxes, [regions, size(boxes, 1) // 4, 4]), 1, 0, 2)
    boxes = (
        expand(boxes, [classes - 1, regions, 4]) if cls_agnostic_bbox_reg else cut(boxes, 0, first)
    )

    counts = cast(batch_splits, np.int64) if batch_splits else vector([regions])
    starts = unsqueeze(node("CumSum", counts, 0, exclusive=1), 1)
    owned = (arange(regions) >= starts) & (arange(regions) < starts + unsqueeze(counts, 1))
    scores = node("Where", owned, unsqueeze(scores, 1), _LOWEST)
    rule = suppression.overlap, suppression.extra, suppression.most, suppression.least_score
    kept = _suppress(boxes, scores, *rule)
    kept = take(kept, _within_limit(node("GatherND", scores, kept), kept, counts, suppression.most))

    labels, images, rows = (take(kept, column, 1) for column in range(3))
    by_image = cast(_one_hot(images, size(counts, 0)), np.float32)
    by_class = cast(_one_hot(labels + 1, classes), np.float32)
    return (
        node("GatherND", scores, kept),
        node("GatherND", boxes, take(kept, [0, 2], 1)),
        cast(labels + int(output_classes_include_bg_cls), np.float32),
        reduced("Sum", by_image, 1),
        cast(rows - take(reshape(starts, [-1]), images), np.int32),
        cast(node("MatMul", by_image, transpose(by_class, 1, 0)), np.int32),
    )


def _within_limit(scores: Value, kept: Value, counts: Value, most: int) -> Value:
    """The indices of each image's best detections, grouped by image and otherwise in order."""
    owned = _one_hot(take(kept, 1, 1), size(counts, 0))
    _, best = _best(node("Where", owned, scores, _LOWEST), most)
    chosen = node("ScatterElements", full(sizes(owned), 0), best, full(sizes(best), 1), axis=1)
    return take(node("NonZero", owned & (chosen > 0)), 1)


@exports
def RoIAlign(x: Value, rois: Value, *, bins: Bins, order: Order) -> Value:
    owners, boxes = _split_rois(rois)
    pooled = node(
        "RoiAlign",
        channels_first(x, order),
        boxes,
        owners,
        output_height=bins.rows,
        output_width=bins.columns,
        spatial_scale=bins.scale,
        sampling_ratio=max(bins.samples, 0),
        coordinate_transformation_mode="half_pixel" if bins.aligned else "output_half_pixel",
    )
    return in_order(pooled, order)


@exports
def CollectRpnProposals(*regions_then_scores: Value, collection: Collection) -> Value:
    regions = regions_then_scores[: collection.levels]
    scores = regions_then_scores[collection.levels :]
    _, best = _best(concat([reshape(level, [-1]) for level in scores], 0), collection.most)
    return take(concat(regions, 0), best)


@exports
def DistributeFpnProposals(rois: Value, *, pyramid: Pyramid) -> list[Value]:
    _, sides = _centres_and_sides(cut(rois, 1, 1), pyramid.extra)
    side = node("Sqrt", clip(reduced("Prod", sides, 1), 0, None))
    octaves = node("Log", side / pyramid.canonical_scale + 1e-6) / math.log(2)
    levels = clip(node("Floor", octaves + pyramid.canonical_level), pyramid.lowest, pyramid.highest)
    members = [
        take(node("NonZero", node("Equal", levels, float(level))), 0)
        for level in range(pyramid.lowest, pyramid.highest + 1)
    ]
    places = arange(size(rois, 0))
    restore = node("ScatterElements", places, concat(members, 0), places)
    return [*(take(rois, chosen) for chosen in members), cast(restore, np.int32)]


@exports
def CollectAndDistributeFpnRpnProposals(
    *regions_then_scores: Value, collection: Collection, pyramid: Pyramid
) -> list[Value]:
    rois = CollectRpnProposals(*regions_then_scores, collection=collection)
    return [rois, *DistributeFpnProposals(rois, pyramid=pyramid)]


def _best(scores: Value, most: int) -> list[Value]:
    """The top `most` scores along the last axis, and their indices. All, if `most` <= 0."""
    count = vector([size(scores, -1)])
    found = nodes(2, "TopK", scores, node("Min", count, [most]) if most > 0 else count, axis=-1)
    for value in found:
        value.shape = (*scores.dims[:-1], None)
    return found


def _suppress(
    boxes: Value, scores: Value, overlap: float, extra: int, most: int, least_score: float
) -> Value:
    """Non-maximum suppression. Each row of the result is a kept box's index in `scores`."""
    edges = boxes + [0, 0, extra, extra] if extra else boxes  # noqa: RUF005 - these are numbers
    limits = [most if most > 0 else END], [min(overlap, 1.0)], [least_score]
    return node("NonMaxSuppression", edges, scores, *limits)


def _split_rois(rois: Value) -> tuple[Value, Value]:
    """Each region's image and its box. Rows that hold only a box belong to the first image."""
    if rois.size(1) == 4:
        return full([size(rois, 0)], 0, np.int64), rois
    rois.fixed(slice(1, None))
    return cast(take(rois, 0, 1), np.int64), cut(rois, 1, 1)


def _size_and_scale(im_info: Value) -> tuple[Value, Value]:
    """Each image's [width, height] and [scale], ready to broadcast over its boxes."""
    return take(im_info, [[1, 0]], 1), take(im_info, [[2]], 1)


def _centres_and_sides(boxes: Value, extra: int) -> tuple[Value, Value]:
    corner, far_corner = nodes(2, "Split", boxes, [2, 2], axis=-1)
    sides = far_corner - corner + extra
    return corner + sides / 2, sides


def _moved(boxes: Value, deltas: Value, extra: int) -> Value:
    centres, sides = _centres_and_sides(boxes, extra)
    shift, growth = nodes(2, "Split", deltas, [2, 2], axis=-1)
    centres = shift * sides + centres
    reach = node("Exp", clip(growth, None, _LARGEST_GROWTH)) * sides / 2
    return concat([centres - reach, centres + reach - extra], -1)


def _clipped(boxes: Value, image: Value, extra: int) -> Value:
    return node("Relu", node("Min", boxes, concat([image, image], -1) - extra))


def _one_hot(owners: Value, count: Size) -> Value:
    """A boolean matrix [count, items] that is true where `owners[item]` is the row's index."""
    return node("Equal", unsqueeze(arange(count), 1), owners)
