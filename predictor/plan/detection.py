"""The steps of detectors. Their kernels check the data; the sizes are checked here."""

from typing import Any

import numpy as np

from interpreter.symbolic.sizes import minimum, round_up
from predictor.ir import detection, kinds
from predictor.ir.detection import MOST_BYTE_SAMPLES, ROW, at_most
from predictor.ir.graph import FLOAT32, INT32, INT64
from predictor.ir.quantised import grid_of
from predictor.plan.builder import Builder
from predictor.plan.convolution import WIDEST_VECTOR
from predictor.plan.elementwise import dense, reshape, with_adjacent_channels
from predictor.plan.steps import Parameters, named
from predictor.plan.views import View, require
from predictor.plan.windows import image_parameters

_MOST_PLACES = 2**31 - 1  # an index shares a 64-bit sort key with its score
_MOST_SAMPLES = 1024  # along a side of a bin


def lower(b: Builder, kind: kinds.OfBoxes, *operands: Any) -> None:
    match kind:
        case detection.GenerateProposals():
            _proposals(b, kind, *operands)
        case detection.BBoxTransform():
            _transform(b, kind, *operands)
        case detection.BoxWithNMSLimit():
            _detections(b, kind, *operands)
        case detection.DetectionOutput():
            _single_shot(b, kind, *operands)
        case detection.NonMaxSuppression():
            _suppression(b, kind, *operands)
        case detection.RegionPool():
            _pool(b, kind, *operands)
        case detection.HeatmapMaxKeypoint():
            _keypoints(b, kind, *operands)


def _results(b: Builder) -> list[View]:
    return [b.dense_result(value) for value in b.node.outputs]


def _emit(b: Builder, kernel: str, parameters: Parameters, *operands: View | None) -> None:
    """Emit a call on one thread. It runs even with no boxes, since it has to write their count."""
    b.emit(kernel, parameters, operands, 1, may_be_empty=operands)


def _tables(scores: View, boxes: View, **more: object) -> Parameters:
    """An nb_suppression, from views as [images, rows, columns]."""
    require(scores.dtype == boxes.dtype == FLOAT32, "an operand is not float32")
    require(scores.shape[:2] == boxes.shape[:2], "the boxes do not suit their scores")
    require(scores.shape[1] * scores.shape[2] <= _MOST_PLACES, "there are too many boxes")
    steps = (named("image_step row_step column_step", view.strides) for view in (scores, boxes))
    return {**named("images rows columns scores boxes", (*scores.shape, *steps)), **more}


def _keys(b: Builder, count: int) -> View:
    return b.temporary([count], INT64)


def _survivors(b: Builder, count: int) -> View:
    """Scratch for the boxes that survive suppression: four coordinates and an area each."""
    return b.temporary([round_up(count, WIDEST_VECTOR), 5])


def _proposals(b: Builder, kind: detection.GenerateProposals, *operands: View) -> None:
    images, anchors, height, width = operands[0].shape
    scores, deltas = (
        reshape(b, x, (*x.shape[:2], height * width)).transposed(0, 2, 1) for x in operands[:2]
    )
    im_info, corners = (dense(b, x) for x in operands[2:])
    places = anchors * height * width
    tried = at_most(places, kind.pre_nms_topN)
    kept = at_most(tried, kind.post_nms_topN)
    found, regions, best = _results(b)
    require(regions.shape == (images * kept, 5) == (best.size, 5), "the room for proposals")
    shapes = deltas.shape[2], im_info.shape, corners.shape
    require(shapes == (4 * anchors, (images, 3), (anchors, 4)), "the operands of proposals")
    suppression = _tables(
        scores, deltas, tried=tried, kept=kept, overlap=kind.nms_thresh, extra=kind.rules.extra
    )
    parameters = named(
        "suppression width stride least_size",
        (suppression, width, 1 / kind.spatial_scale, kind.min_size),
    )
    inputs, scratch = (scores, deltas, im_info, corners), (_keys(b, places), _survivors(b, kept))
    _emit(b, "proposals", parameters, found, regions, best, *inputs, *scratch)


def _regions(rois: View, images: int) -> Parameters:
    require(rois.dtype == FLOAT32 and 4 <= rois.shape[1] <= 5, "a region is not a box")
    return named("count columns images", (*rois.shape, images))


def _transform(
    b: Builder, kind: detection.BBoxTransform, rois: View, deltas: View, im_info: View
) -> None:
    rois, deltas, im_info = dense(b, rois), with_adjacent_channels(b, deltas), dense(b, im_info)
    counts, boxes = _results(b)
    fits = boxes.shape == deltas.shape == (rois.shape[0], deltas.shape[1] // 4 * 4)
    require(fits and im_info.shape == (counts.size, 3), "the operands of a box transform")
    parameters = {
        "regions": _regions(rois, counts.size),
        "classes": deltas.shape[1] // 4,
        "delta_step": deltas.strides[0],
        "rescales": kind.apply_scale,
        "extra": kind.rules.extra,
        **named("x_weight y_weight width_weight height_weight", kind.weights),
    }
    _emit(b, "box_transform", parameters, counts, boxes, rois, deltas, im_info)


def _detections(
    b: Builder, kind: detection.BoxWithNMSLimit, scores: View, boxes: View, splits: View | None
) -> None:
    s, first = kind.suppression, int(kind.input_boxes_include_bg_cls)
    regions, classes, images = scores.shape[0], scores.shape[1] - 1, splits.size if splits else 1
    scores = with_adjacent_channels(b, scores).sliced(1, first, classes)
    class_step = 0 if kind.cls_agnostic_bbox_reg else 4
    boxes = with_adjacent_channels(b, boxes)
    boxes = boxes.sliced(1, first * class_step, (classes - 1) * class_step + 4)
    kept = regions if s.soft else at_most(regions, s.most)
    most = s.most if s.most > 0 else regions * classes
    found, rows, totals, by_class = _results(b)
    room = minimum(regions * classes, images * most) if s.most > 0 else most
    shapes = rows.shape, totals.shape, by_class.shape
    require(shapes == ((room, ROW), (images,), (images, classes + 1)), "the room for detections")
    scores, boxes = (view.broadcast((1, *view.shape)) for view in (scores, boxes))
    limits = {"kept": kept, "least_score": s.least_score, "overlap": s.overlap, "extra": s.extra}
    parameters = {
        "suppression": _tables(scores, boxes, images=images, **limits),
        "most": most,
        "class_step": class_step,
        "first_label": kind.output_classes_include_bg_cls,
        "softness": s.soft or "hard",
        "sigma": s.sigma,
        "least_soft_score": s.least_soft_score,
    }
    keys, candidates = _keys(b, regions + kept * classes), b.temporary([kept * classes, 3])
    operands = scores, boxes, splits and dense(b, splits), keys, _survivors(b, kept), candidates
    _emit(b, "box_with_nms_limit", parameters, found, rows, totals, by_class, *operands)


def _single_shot(
    b: Builder, kind: detection.DetectionOutput, offsets: View, scores: View, priors: View
) -> None:
    d, s, (images, count, classes) = kind.decoding, kind.selection, scores.shape
    offsets, (found, rows) = with_adjacent_channels(b, offsets), _results(b)
    fits = priors.shape[1:] == (count, 4) and offsets.shape[2] == 4 * d.box_sets
    require(fits and d.box_sets in (1, classes), "the operands of SSD's output")
    require(rows.shape[0] >= images, "the room for detections")
    boxes = dense(b, priors.sliced(0, 0, 1))
    variances = dense(b, priors.sliced(0, priors.shape[0] - 1, 1)) if d.uses_variances else None
    tried = count if s.most_of_a_class < 0 else minimum(count, s.most_of_a_class)
    kept = tried if s.most < 0 else minimum(tried, s.most)
    limits = {"tried": tried, "kept": kept, "least_score": s.least_score, "overlap": s.overlap}
    parameters = {
        "suppression": _tables(scores, offsets, **limits),
        "most": rows.shape[0] // images,
        "class_step": 4 * (d.box_sets > 1),
        "background": s.background,
        "code": d.code.lower(),
        "clips": d.clip,
    }
    scratch = _keys(b, count), _survivors(b, kept), _keys(b, kept * classes)
    inputs = offsets, scores, boxes, variances
    _emit(b, "detection_output", parameters, found, rows, *inputs, *scratch)


def _suppression(
    b: Builder, kind: detection.NonMaxSuppression, boxes: View, scores: View, *settings: View | None
) -> None:
    (images, classes, count), (found, rows) = scores.shape, _results(b)
    fits = rows.shape == (images * classes * kind.most, 3) and boxes.shape[2] == 4
    types = zip(settings, (INT64, FLOAT32, FLOAT32), strict=True)
    are_single = all((view.size, view.dtype) == (1, dtype) for view, dtype in types if view)
    require(fits and are_single, "the operands of a suppression")
    parameters = {
        "suppression": _tables(scores.transposed(0, 2, 1), boxes, kept=kind.most),
        "has_centres": kind.center_point_box,
    }
    scratch = _keys(b, count), _survivors(b, kind.most)
    _emit(b, "non_max_suppression", parameters, found, rows, boxes, scores, *settings, *scratch)


def _pool(b: Builder, kind: detection.RegionPool, x: View, rois: View) -> None:
    y, x, rois, bins = b.result(), with_adjacent_channels(b, x), dense(b, rois), kind.bins
    require(y.shape[::3] == (rois.shape[0], x.shape[3]) and y.dtype == x.dtype, "pooled regions")
    require(x.shape[1] < 2**24 and x.shape[2] < 2**24, "a float cannot number the pixels")
    kernel: str = kind.function
    parameters = {
        "regions": _regions(rois, x.shape[0]),
        "y": image_parameters(y),
        "x": image_parameters(x),
        "samples": max(bins.samples, 0),
        "most_samples": max(bins.samples, _MOST_SAMPLES),
        "aligned": bins.aligned,
        "scale": bins.scale,
    }
    parts, scratch = b.parts(y.size * 2), None
    if b.node.output.quantisation:
        x_grid, y_grid = grid_of(b.node.inputs[0]), grid_of(b.node.output)
        kernel, step = "int8_roi_align", round_up(x.shape[3], WIDEST_VECTOR)
        scratch = b.temporary([parts, step], INT32)
        parameters |= {
            "most_samples": MOST_BYTE_SAMPLES,
            "requantize": {"zero_point": y_grid.zero_point, "high": np.iinfo(y.dtype).max},
            **named(
                "x_zero_point x_scale y_scale", (x_grid.zero_point, x_grid.scale, y_grid.scale)
            ),
        }
    elif kernel == "roi_align":  # a tap for each pixel at most, and one that ends each list
        scratch = b.temporary([parts, y.shape[2] * (x.shape[2] + 1) + x.shape[1] + 1], INT64)
    parameters["scratch_step"] = scratch.shape[1] if scratch else 0
    b.emit(kernel, parameters, [y, x, rois, scratch], parts)


def _keypoints(b: Builder, kind: detection.HeatmapMaxKeypoint, x: View, boxes: View) -> None:
    regions, points, height, width = x.shape
    pixels = reshape(b, x.transposed(0, 2, 3, 1), (regions, height * width, points))
    x = with_adjacent_channels(b, pixels).reshaped(regions, height, width, points)
    y, boxes = b.dense_result(), with_adjacent_channels(b, boxes)
    fits = y.shape == (regions, 4, points) and boxes.shape[0] == regions and boxes.shape[1] >= 4
    require(fits and height > 1 and width > 1 and height * width <= _MOST_PLACES, "heat maps")
    parameters = named(
        "x box_step has_softmax",
        (image_parameters(x), boxes.strides[0], kind.should_output_softmax),
    )
    b.emit("keypoints", parameters, [y, x, boxes], b.parts(x.size // 4))
