"""PriorBox and DetectionOutput, from Caffe's SSD fork. Caffe2 never had them.

A box is [left, top, right, bottom], as fractions of the image's width and height.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from interpreter.axes import check_rank
from interpreter.ops.detection.boxes import centres_and_sizes
from interpreter.ops.detection.suppression import best_first
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import Floats, FloatTensor, Ints
from interpreter.shapes import Count, phantom
from netdef.tensors import Tensor

ROW = 7  # image, class, score and box
_BLOCK = 256  # boxes compared at once, so that the work stops soon after enough are kept


@dataclass(frozen=True)
class Priors:
    """The arguments that describe the prior boxes at each cell of a feature map, in pixels."""

    widths: Floats
    heights: Floats
    variances: Floats
    offset: float
    clip: bool
    steps: Floats
    """The vertical and horizontal spacing of the cells. By default they cover the image."""
    image_size: Ints

    @staticmethod
    def from_arguments(
        *,
        widths: Floats,
        heights: Floats,
        variances: Floats = (0.1, 0.1, 0.1, 0.1),
        offset: float = 0.5,
        clip: bool = False,
        steps: Floats = (),
        image_size: Ints = (),
    ) -> "Priors":
        if not widths or len(widths) != len(heights):
            raise ValueError("it needs the sizes of its boxes")
        if len(variances) != 4 or not {len(steps), len(image_size)} <= {0, 2}:
            raise ValueError("it needs four variances, and two steps and image sizes if any")
        return Priors(widths, heights, variances, offset, clip, steps, image_size)

    @property
    def corners(self) -> Tensor:
        """Each box's [left, top, right, bottom], centred on the origin."""
        reach = np.array([self.widths, self.heights], np.float32).T / 2
        return np.concatenate([-reach, reach], axis=1)


def _priors_shape(features: Tensor, image: Tensor, *, priors: Priors) -> Tensor:
    check_rank(features, 4, "its features")
    check_rank(image, 4, "its image")
    return phantom((1, 2, features.shape[2] * features.shape[3] * len(priors.widths) * 4))


@operator(shape=_priors_shape, caffe2_types=NO_TYPE)
def PriorBox(features: Tensor, image: Tensor, *, priors: Priors) -> Tensor:
    """The prior boxes at each cell of a feature map, and their variances, as [1, 2, 4 × boxes]."""
    both = np.empty(_priors_shape(features, image, priors=priors).shape, np.float32)
    grid, size = features.shape[2:], np.array(priors.image_size or image.shape[2:], np.float32)
    steps = np.array(priors.steps or size / grid, np.float32)
    y, x = (np.indices(grid, np.float32) + priors.offset) * steps[:, None, None]
    boxes = (np.stack([x, y, x, y], -1)[:, :, None] + priors.corners) / size[[1, 0, 1, 0]]
    both[0, 0] = (boxes.clip(0, 1) if priors.clip else boxes).ravel()
    both[0, 1].reshape(-1, 4)[:] = priors.variances
    return both


@dataclass(frozen=True)
class Decoding:
    """The arguments that say how predicted offsets move the priors."""

    classes: int
    box_sets: int
    """1 if all classes share their boxes, or else the number of classes."""
    code: str
    uses_variances: bool
    clip: bool

    @staticmethod
    def from_arguments(
        *,
        num_classes: int,
        share_location: bool = True,
        code_type: Literal["CORNER", "CENTER_SIZE", "CORNER_SIZE"] = "CORNER",
        variance_encoded_in_target: bool = False,
        clip: bool = False,
    ) -> "Decoding":
        if num_classes < 1:
            raise ValueError(f"num_classes should be positive, but is {num_classes}")
        sets = 1 if share_location else num_classes
        return Decoding(num_classes, sets, code_type, not variance_encoded_in_target, clip)

    def boxes(self, offsets: Tensor, priors: Tensor, variances: Tensor) -> Tensor:
        offsets = offsets * variances if self.uses_variances else offsets
        centres, sizes = centres_and_sizes(priors, 0)
        if self.code == "CENTER_SIZE":
            centres, reach = centres + offsets[:, :2] * sizes, np.exp(offsets[:, 2:]) * sizes / 2
            boxes = np.concatenate([centres - reach, centres + reach], axis=1)
        else:
            boxes = priors + offsets * (np.tile(sizes, 2) if self.code == "CORNER_SIZE" else 1)
        return boxes.clip(0, 1) if self.clip else boxes


@dataclass(frozen=True)
class Selection:
    """The arguments that say which boxes are kept. A negative count is no limit."""

    background: int
    least_score: float
    most_of_a_class: int
    """How many boxes of each class go into suppression."""
    overlap: float
    most: int

    @staticmethod
    def from_arguments(
        *,
        background_label_id: int = 0,
        confidence_threshold: float = -np.inf,
        top_k: int = -1,
        nms_threshold: float = 0.3,
        keep_top_k: int = -1,
    ) -> "Selection":
        if nms_threshold < 0:
            raise ValueError(f"nms_threshold should not be negative, but is {nms_threshold}")
        return Selection(
            background_label_id, confidence_threshold, top_k, nms_threshold, keep_top_k
        )

    def candidates(self, scores: Tensor) -> Tensor:
        """The flat indices of the [prior, class] scores that go into suppression, best first."""
        classes, likely = scores.shape[1], scores > self.least_score
        if 0 <= self.background < classes:
            likely[:, self.background] = False
        most = self.most_of_a_class
        if 0 < most < min(len(scores), np.count_nonzero(likely) // classes):  # leaves less to sort
            likely &= scores >= np.partition(scores.T, -most)[:, -most]
        places = np.flatnonzero(likely)
        places = places[best_first(scores.ravel()[places])]
        if not 0 <= most < len(places):
            return places
        by_class = np.argsort(places % classes, kind="stable")
        labels = places[by_class] % classes
        ranks = np.arange(len(places)) - np.searchsorted(labels, labels)
        return np.asarray(places[np.sort(by_class[ranks < most])])

    def survivors(self, boxes: Tensor, labels: Tensor) -> Tensor:
        """Per-class NMS of boxes that are sorted best first: the indices of those that are kept."""
        most, kept = len(boxes) if self.most < 0 else self.most, np.empty(0, np.intp)
        for start in range(0, len(boxes), _BLOCK):
            new = np.arange(start, min(start + _BLOCK, len(boxes)))
            if kept.size:
                new = np.delete(new, self._clashes(boxes, labels, kept, new)[1])
            earlier, later = self._clashes(boxes, labels, new, new)
            # Iterate to a fixed point: each pass decides one more box in every chain of overlaps.
            alive, before = np.ones(len(new), bool), None
            while not np.array_equal(alive, before):  # type: ignore[arg-type]
                alive, before = np.bincount(later[alive[earlier]], minlength=len(new)) == 0, alive
            kept = np.concatenate([kept, new[alive]])
            if len(kept) >= most:
                break
        return kept[:most]

    def _clashes(
        self, boxes: Tensor, labels: Tensor, first: Tensor, second: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The indices into `first` and `second` of each pair where one may suppress the other."""
        a, b = boxes[first].T[:, :, None], np.ascontiguousarray(boxes[second].T)
        may = (first[:, None] < second) & (labels[first, None] == labels[second])
        may &= (a[0] < b[2]) & (a[1] < b[3]) & (a[2] > b[0]) & (a[3] > b[1])
        rows, columns = np.divmod(np.flatnonzero(may), len(second))
        a, b = a[:, :, 0].take(rows, 1), b.take(columns, 1)
        sides = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
        shared, own, other = (w * h for w, h in (sides, a[2:] - a[:2], b[2:] - b[:2]))
        clash = shared / (own + other - shared) > self.overlap
        return rows[clash], columns[clash]


def _count_priors(offsets: Tensor, scores: Tensor, priors: Tensor, decoding: Decoding) -> int:
    if priors.ndim < 3 or priors.shape[1] < 1 + decoding.uses_variances or not offsets.ndim:
        raise ValueError("its priors should be [1, 2, 4 × boxes]")
    count, batch = priors.size // (4 * priors.shape[0] * priors.shape[1] or 1), offsets.shape[0]
    sizes = count * decoding.box_sets * 4, count * decoding.classes
    if offsets.size != batch * sizes[0] or scores.size != batch * sizes[1]:
        raise ValueError(f"{count} priors need {sizes[0]} offsets and {sizes[1]} scores an image")
    return count


def _detections_shape(
    offsets: Tensor, scores: Tensor, priors: Tensor, *, decoding: Decoding, count: Count
) -> Tensor:
    _count_priors(offsets, scores, priors, decoding)
    return phantom((1, 1, count(), ROW))


@operator(shape=_detections_shape, caffe2_types=NO_TYPE)
def DetectionOutput(
    offsets: FloatTensor,
    scores: FloatTensor,
    priors: FloatTensor,
    *,
    decoding: Decoding,
    selection: Selection,
) -> Tensor:
    """SSD's detections as [1, 1, count, 7]: image, class, score and box, by image and score.

    If there are none, each image has one row of -1.
    """
    count, batch = _count_priors(offsets, scores, priors, decoding), len(offsets)
    anchors = priors[0].reshape(priors.shape[1], count, 4)
    offsets = offsets.reshape(batch, count, decoding.box_sets, 4)
    found = [np.empty((0, ROW), np.float32)]
    for image, table in enumerate(scores.reshape(batch, count, decoding.classes)):
        rows, labels = np.divmod(selection.candidates(table), decoding.classes)
        moves = offsets[image, rows, labels % decoding.box_sets]
        boxes = decoding.boxes(moves, anchors[0].take(rows, 0), anchors[-1].take(rows, 0))
        kept = selection.survivors(boxes, labels)
        columns = np.full(len(kept), image), labels[kept], table[rows[kept], labels[kept]]
        found.append(np.column_stack([*columns, boxes[kept]]))
    detections = np.concatenate(found, dtype=np.float32)
    if not detections.size:
        detections = np.full((batch, ROW), -1, np.float32)
        detections[:, 0] = np.arange(batch)
    return detections[None, None]
