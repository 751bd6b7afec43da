"""The layers of detectors."""

import math
from typing import Any

from exporter.caffe.builder import Blob, Builder, require, translates
from exporter.caffe.caffe_pb2 import PriorBoxParameter

_MOST_SHAPES = 1024


@translates("PriorBox")
def _prior_box(b: Builder, features: Blob, image: Blob) -> Blob:
    p = b.layer.prior_box_param
    shapes = _shapes(p) if p.min_size else list(zip(p.width, p.height, strict=False))
    require(len(p.width) == len(p.height), "it needs a height for each width")
    require(not (p.width and p.min_size), "it takes min_size, or width and height")
    size, steps = [p.img_h or p.img_size, p.img_w or p.img_size], [p.step_h, p.step_w]
    steps = [step or p.step for step in steps]
    return b.op(
        "PriorBox",
        features,
        image,
        rank=3,
        widths=[width for width, _ in shapes],
        heights=[height for _, height in shapes],
        variances=list(p.variance or [0.1]) * (4 if len(p.variance) < 2 else 1),
        offset=p.offset,
        clip=p.clip,
        steps=steps if all(steps) else None,
        image_size=size if all(size) else None,
    )


def _shapes(p: PriorBoxParameter) -> list[tuple[float, float]]:
    """The width and height of each prior box at one location."""
    require(len(p.max_size) in (0, len(p.min_size)), "it needs a max_size for each min_size")
    require(len(p.min_size) * (1 + len(p.aspect_ratio)) <= _MOST_SHAPES, "it has too many sizes")
    sizes = [*p.min_size, *p.max_size, *p.aspect_ratio]
    require(all(size > 0 for size in sizes), "its sizes and aspect ratios should be positive")
    ratios, shapes = [1.0], []
    for ratio in p.aspect_ratio:
        if all(abs(ratio - earlier) >= 1e-6 for earlier in ratios):
            ratios += [ratio, 1 / ratio] if p.flip else [ratio]
    for place, least in enumerate(p.min_size):
        sides = [least, math.sqrt(least * p.max_size[place])] if p.max_size else [least]
        shapes += [(side, side) for side in sides]
        shapes += [(least * math.sqrt(ratio), least / math.sqrt(ratio)) for ratio in ratios[1:]]
    return shapes


@translates("DetectionOutput")
def _detection_output(b: Builder, offsets: Blob, scores: Blob, priors: Blob, *shown: Blob) -> Blob:
    """A fourth bottom is only the image on which Caffe shows the boxes."""
    p = b.layer.detection_output_param
    require(len(shown) < 2, "RefineDet's five bottoms are not supported")
    require(p.normalized_bbox, "normalized_bbox: false is not supported")
    is_fixed = p.nms_param.eta >= 1 or p.nms_param.nms_threshold <= 0.5
    require(is_fixed, "an nms_threshold that eta lowers is not supported")
    return b.op(
        "DetectionOutput",
        offsets,
        scores,
        priors,
        rank=4,
        num_classes=p.num_classes,
        share_location=p.share_location,
        background_label_id=p.background_label_id,
        code_type=PriorBoxParameter.CodeType.Name(p.code_type),
        variance_encoded_in_target=p.variance_encoded_in_target,
        clip=p.clip,
        confidence_threshold=p.confidence_threshold,
        nms_threshold=p.nms_param.nms_threshold,
        top_k=p.nms_param.top_k,
        keep_top_k=p.keep_top_k,
    )


@translates("ROIPooling")
def _roi_pooling(b: Builder, x: Blob, rois: Blob) -> Blob:
    p = b.layer.roi_pooling_param
    bins: dict[str, Any] = {"pooled_h": p.pooled_h, "pooled_w": p.pooled_w}
    return b.op(
        "RoIPool",
        x,
        b.op("Flatten", rois, rank=2),
        **bins,
        spatial_scale=p.spatial_scale,
        is_test=1,
    )
