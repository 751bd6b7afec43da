"""The kinds of node that detectors need. Each means what the operator of its name does.

Boxes are upright. Where the data says how many rows a result has, the first output is that count,
as one int64, and the result has room for the most that there can be.
"""

from dataclasses import dataclass
from typing import Literal

from interpreter.ops.detection.boxes import BoxRules
from interpreter.ops.detection.regions import Bins
from interpreter.ops.detection.ssd import Decoding, Selection
from interpreter.ops.detection.suppression import Suppression
from interpreter.symbolic.sizes import minimum
from predictor.ir.kinds import OfBoxes

ROW = 7
"""The numbers in a row of detections."""
MOST_BYTE_SAMPLES = 181
"""The most samples along a bin's side, so that their sum in steps of 1 / 255 fits 32 bits."""


def at_most(size: int, limit: int) -> int:
    """The size capped at the limit. A limit of zero or less means no limit."""
    return minimum(size, limit) if limit > 0 else size


@dataclass(eq=False, repr=False)
class GenerateProposals(OfBoxes):
    """Scores, deltas, im_info and anchors. It gives a count, regions and their scores."""

    rules: BoxRules
    spatial_scale: float
    pre_nms_topN: int
    post_nms_topN: int
    nms_thresh: float
    min_size: float


@dataclass(eq=False, repr=False)
class BBoxTransform(OfBoxes):
    """Regions, deltas and im_info. It gives how many regions each image has, and the boxes."""

    rules: BoxRules
    weights: tuple[float, ...]
    apply_scale: bool


@dataclass(eq=False, repr=False)
class BoxWithNMSLimit(OfBoxes):
    """Score and box matrices, and the number of rows for each image or None.

    It gives a count; rows of (score, box, class, region); and the number of detections for each
    image, and for each class of each image.
    """

    suppression: Suppression
    cls_agnostic_bbox_reg: bool
    input_boxes_include_bg_cls: bool
    output_classes_include_bg_cls: bool


@dataclass(eq=False, repr=False)
class DetectionOutput(OfBoxes):
    """Offsets and scores, [images, priors, ...], and priors, [1 or 2, priors, 4].

    It gives a count and rows.
    """

    decoding: Decoding
    selection: Selection


@dataclass(eq=False, repr=False)
class NonMaxSuppression(OfBoxes):
    """Boxes, scores, the int64 limit per class, the IoU threshold, and a score threshold or None.

    It gives a count and rows.
    """

    center_point_box: bool
    most: int
    """An upper bound on the boxes kept per class: the lesser of the limit and the box count."""


@dataclass(eq=False, repr=False)
class RegionPool(OfBoxes):
    """An image and regions. For `roi_align`, the image and the result may be quantised."""

    function: Literal["roi_align", "roi_align_max", "roi_pool"]
    bins: Bins

    @property
    def name(self) -> str:
        return self.function


@dataclass(eq=False, repr=False)
class HeatmapMaxKeypoint(OfBoxes):
    """Heat maps, with their channels first, and boxes."""

    should_output_softmax: bool
