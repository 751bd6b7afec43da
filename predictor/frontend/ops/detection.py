"""The operators of detectors: proposals, pooling over regions, suppression and FPN's routing."""

import math
from dataclasses import fields
from typing import Any

from interpreter.ops.detection.boxes import UPRIGHT
from interpreter.symbolic.sizes import fixed, hint, minimum
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir import detection, kinds
from predictor.ir.detection import MOST_BYTE_SAMPLES, ROW, at_most
from predictor.ir.graph import FLOAT32, INT32, INT64, NUMBERS, UINT8, Value
from predictor.ir.quantised import grid_of

_COUNT = (1,), INT64
_REFUSED = "it refuses its inputs"
_ROTATED = "it has no kernel for rotated boxes"
_POOLS: dict[str, Any] = {
    "RoIAlign": "roi_align",
    "RoIAlignMax": "roi_align_max",
    "RoIPool": "roi_pool",
    "RoIPoolF": "roi_pool",
}


def _kind(e: Emitter, kind: type[kinds.Kind]) -> kinds.Kind:
    """Build a kind of node from the operator's arguments that have its fields' names."""
    return kind(**{field.name: e[field.name] for field in fields(kind)})


def _need_floats(*xs: Value) -> None:
    for x in xs:
        need(x.dtype == FLOAT32, f"it has no kernel for {x.dtype}")


def _need_regions(rois: Value) -> None:
    _need_floats(rois)
    need(rois.rank == 2 and fixed(rois.shape[1]) in (UPRIGHT, UPRIGHT + 1), _REFUSED)


@translates("GenerateProposals", "GenerateProposalsCPP")
def _proposals(e: Emitter, scores: Value, deltas: Value, im_info: Value, anchors: Value) -> Result:
    _need_floats(deltas, im_info, anchors)
    need(anchors.shape[1] == UPRIGHT, _ROTATED)
    need(scores.rank == 4 and e["spatial_scale"], _REFUSED)
    images, count, *grid = scores.shape
    fits = anchors.shape[0] == count and deltas.shape == (images, UPRIGHT * count, *grid)
    need(fits and im_info.shape == (images, 3), _REFUSED)
    tried = at_most(math.prod(scores.shape[1:]), e["pre_nms_topN"])
    room = images * at_most(tried, e["post_nms_topN"])
    found, *results = e.several(
        _kind(e, detection.GenerateProposals),
        [scores, deltas, im_info, anchors],
        [_COUNT, ((room, 1 + UPRIGHT), FLOAT32), ((room,), FLOAT32)],
    )
    regions = e.counted(found, room, usual=hint(room))
    return [e.sliced(result, 0, 0, regions) for result in results]


@translates("BBoxTransform", takes_empty=True)
def _transform(e: Emitter, rois: Value, deltas: Value, im_info: Value) -> Result:
    need(not e["rotated"], _ROTATED)
    _need_floats(deltas, im_info)
    _need_regions(rois)
    need(deltas.rank == im_info.rank == 2 and len(e["weights"]) == UPRIGHT, _REFUSED)
    need(deltas.shape[0] == rois.shape[0] and deltas.shape[1] % UPRIGHT == 0, _REFUSED)
    images = 1 if rois.shape[1] == UPRIGHT else im_info.shape[0]
    need(images and im_info.shape == (images, 3), _REFUSED)
    results = [((images,), FLOAT32), (deltas.shape, FLOAT32)]
    return e.several(_kind(e, detection.BBoxTransform), [rois, deltas, im_info], results)[::-1]


@translates("BoxWithNMSLimit", takes_empty=True)
def _detections(e: Emitter, scores: Value, boxes: Value, splits: Value | None = None) -> Result:
    need(not e["rotated"], _ROTATED)
    _need_floats(boxes)
    need(boxes.rank >= 2 and boxes.shape[2:] in ((), (1, 1)), _REFUSED)
    (regions, classes), first = scores.shape[:2], int(e["input_boxes_include_bg_cls"])
    sets = 1 if e["cls_agnostic_bbox_reg"] else classes - 1 + first
    need(classes > 1 and boxes.shape[:2] == (regions, sets * UPRIGHT), _REFUSED)
    need(not splits or (splits.rank == 1 and splits.size), _REFUSED)
    images, room = splits.size if splits else 1, regions * (classes - 1)
    room = minimum(room, images * most) if (most := e["suppression"].most) > 0 else room
    found, rows, totals, by_class = e.several(
        _kind(e, detection.BoxWithNMSLimit),
        [
            *(e.reshaped(x, x.shape[:2]) for x in (scores, boxes)),
            splits and e.cast(splits, FLOAT32),
        ],
        [_COUNT, ((room, ROW), FLOAT32), ((images,), FLOAT32), ((images, classes), INT32)],
    )
    rows = e.sliced(rows, 0, 0, e.counted(found, room))
    score, label, region = (e.flat(e.sliced(rows, 1, column, 1)) for column in (0, 5, 6))
    return [score, e.sliced(rows, 1, 1, UPRIGHT), label, totals, e.cast(region, INT32), by_class]


@translates("DetectionOutput")
def _single_shot(e: Emitter, offsets: Value, scores: Value, priors: Value) -> Result:
    _need_floats(scores, priors)
    decoding, selection, images = e["decoding"], e["selection"], offsets.shape[0]
    count = math.prod(priors.shape[2:]) // UPRIGHT
    need(count and count * UPRIGHT == math.prod(priors.shape[2:]), _REFUSED)
    priors = e.reshaped(e.sliced(priors, 0, 0, 1), (priors.shape[1], count, UPRIGHT))
    offsets = e.reshaped(offsets, (images, count, decoding.box_sets * UPRIGHT))
    scores = e.reshaped(scores, (images, count, decoding.classes))
    need(selection.most, "it keeps nothing")
    most = at_most(at_most(count, selection.most_of_a_class) * decoding.classes, selection.most)
    found, rows = e.several(
        _kind(e, detection.DetectionOutput),
        [offsets, scores, priors],
        [_COUNT, ((images * most, ROW), FLOAT32)],
    )
    return e.of_rank(e.sliced(rows, 0, 0, e.counted(found, images * most, axis=2)), 4)


@translates("NonMaxSuppression", takes_empty=True)
def _suppression(
    e: Emitter, boxes: Value, scores: Value, most: Value, overlap: Value, least: Value | None = None
) -> Result:
    _need_floats(scores)
    need(all(setting.size == 1 for setting in (most, overlap, least) if setting), _REFUSED)
    images, classes, kept = scores.shape
    if most.constant is not None:
        kept = minimum(kept, max(most.constant.item(), 0))
    settings = e.cast(most, INT64), e.cast(overlap, FLOAT32), least and e.cast(least, FLOAT32)
    kind, room = detection.NonMaxSuppression(e["center_point_box"], kept), images * classes * kept
    found, rows = e.several(kind, [boxes, scores, *settings], [_COUNT, ((room, 3), INT64)])
    return e.sliced(rows, 0, 0, e.counted(found, room))


@translates(*_POOLS)
def _pool(e: Emitter, x: Value, rois: Value) -> Result:
    _need_regions(rois)
    need(math.isfinite(e["bins"].scale), _REFUSED)
    return e.on_channels_last(detection.RegionPool(_POOLS[e.operator], e["bins"]), x, rois)


@translates("Int8RoIAlign", types=(UINT8,), quantised=True)
def _align_bytes(e: Emitter, x: Value, rois: Value) -> Result:
    _need_regions(rois)
    grid, kind = grid_of(e.outputs[0]), detection.RegionPool("roi_align", e["bins"])
    fits = 2**-8 < grid_of(x).scale / grid.scale < 254 and e["bins"].samples <= MOST_BYTE_SAMPLES
    need(fits, "its sums need more than 32 bits")
    return e.node(kind, x, rois, shape=e.shape, dtype=UINT8, grid=grid)


@translates("HeatmapMaxKeypoint")
def _keypoints(e: Emitter, heatmaps: Value, boxes: Value) -> Result:
    _need_floats(boxes)
    return e.node(_kind(e, detection.HeatmapMaxKeypoint), heatmaps, boxes, shape=e.shape)


# ---- Feature pyramids ----


def _best_first(e: Emitter, scores: Value, count: int) -> Value:
    """The indices of the highest scores. Ties keep their order."""
    return e.several(kinds.TopK(0), [scores], [((count,), scores.dtype), ((count,), INT64)])[1]


@translates("CollectRpnProposals", takes_empty=True)
def _collect(e: Emitter, *inputs: Value) -> Value:
    _need_floats(*inputs)
    levels, most = e["collection"].levels, e["collection"].most
    need(len(inputs) == 2 * levels, _REFUSED)
    regions, scores = inputs[:levels], list(map(e.flat, inputs[levels:]))
    need(all(r.shape == (s.size, 5) for r, s in zip(regions, scores, strict=True)), _REFUSED)
    joined = e.unary("replace_nan", e.concat(scores, 0), -math.inf)
    return e.gathered(e.concat(regions, 0), 0, _best_first(e, joined, at_most(joined.size, most)))


@translates("DistributeFpnProposals", takes_empty=True)
def _distribute(e: Emitter, rois: Value, *, first_output: int = 0) -> list[Value]:
    need(rois.rank == 2 and rois.shape[1] == 5, _REFUSED)
    pyramid, left = e["pyramid"], rois.shape[0]
    sides = e.binary("sub", e.sliced(rois, 1, 3, 2), e.sliced(rois, 1, 1, 2))
    sides = e.binary("add", sides, pyramid.extra)
    areas = e.flat(e.binary("mul", e.sliced(sides, 1, 0, 1), e.sliced(sides, 1, 1, 1)))
    ratios = e.binary("div", e.unary("sqrt", areas), pyramid.canonical_scale)
    ratios = e.unary("replace_nan", e.binary("add", ratios, 1e-6), 0.0)

    # The lowest level takes the remaining boxes, so that the counts provably add up.
    taken, places = e.expanded(e.number(False, bool), areas.shape), list[Value]()
    usual = hint(left) // (pyramid.highest - pyramid.lowest + 1)
    for level in range(pyramid.highest, pyramid.lowest, -1):
        least = e.number(2.0 ** max(min(level - pyramid.canonical_level, 127), -126))
        reaches = e.binary("less_equal", least, ratios)
        found, own = e.non_zero(e.binary("xor", reaches, taken))
        count = e.counted(found, left, usual, output=first_output + level - pyramid.lowest)
        places.insert(0, e.sliced(own, 0, 0, count))
        taken, left = reaches, left - count
    places.insert(0, e.sliced(e.non_zero(e.binary("xor", taken, True))[1], 0, 0, left))
    restore = _best_first(e, e.binary("mul", e.concat(places, 0), -1), rois.shape[0])
    return [*(e.gathered(rois, 0, own) for own in places), e.cast(restore, INT32)]


@translates("CollectAndDistributeFpnRpnProposals", takes_empty=True)
def _redistribute(e: Emitter, *inputs: Value) -> Result:
    rois = _collect(e, *inputs)
    return [rois, *_distribute(e, rois, first_output=1)]


@translates("BatchPermutation", types=NUMBERS)
def _permute(e: Emitter, x: Value, indices: Value) -> Result:
    need(indices.rank == 1 and indices.shape == x.shape[:1], _REFUSED)
    return e.gathered(x, 0, indices)
