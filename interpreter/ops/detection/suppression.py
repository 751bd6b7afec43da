"""Non-maximum suppression: of boxes that overlap, keep the best."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from interpreter.ops.detection.boxes import ROTATED, UPRIGHT, overlaps
from interpreter.registry import operator
from interpreter.schema import FloatTensor
from interpreter.shapes import Count, phantom
from netdef.tensors import Tensor

_BLOCK = 128  # boxes compared at once, so that the work stops soon after enough are kept


def best_first(scores: Tensor, most: int = 0) -> Tensor:
    """The indices by descending score, only the top `most` if that is positive. Ties keep order."""
    costs = -scores
    if not 0 < most < len(scores):
        return np.argsort(costs, kind="stable")
    contenders = np.flatnonzero(~(costs > np.partition(costs, most - 1)[most - 1]))
    return contenders[np.argsort(costs[contenders], kind="stable")[:most]]


def suppress(boxes: Tensor, threshold: float, extra: int, most: int) -> Tensor:
    """NMS of boxes that are sorted best first: the indices of those that are kept."""
    most = most if most > 0 else len(boxes)
    kept: list[int] = []
    for start in range(0, len(boxes), _BLOCK):
        places = np.arange(start, min(start + _BLOCK, len(boxes)))
        if kept:
            places = places[(overlaps(boxes[kept], boxes[places], extra) <= threshold).all(axis=0)]
        apart = overlaps(boxes[places], boxes[places], extra) <= threshold
        alive = np.ones(len(places), bool)
        for row, place in enumerate(places.tolist()):
            if alive[row]:
                kept.append(place)
                alive &= apart[row]
        if len(kept) >= most:
            break
    return np.array(kept[:most], np.intp)


@dataclass(frozen=True)
class Suppression:
    """The arguments that say which of a class's boxes survive."""

    least_score: float
    overlap: float
    most: int
    extra: int
    soft: Literal["linear", "gaussian"] | None
    sigma: float
    least_soft_score: float

    @staticmethod
    def from_arguments(
        *,
        score_thresh: float = 0.05,
        nms: float = 0.3,
        detections_per_im: int = 100,
        legacy_plus_one: bool = True,
        soft_nms_enabled: bool = False,
        soft_nms_method: Literal["linear", "gaussian"] = "linear",
        soft_nms_sigma: float = 0.5,
        soft_nms_min_score_thres: float = 0.001,
    ) -> "Suppression":
        return Suppression(
            least_score=score_thresh,
            overlap=nms,
            most=detections_per_im,
            extra=int(legacy_plus_one),
            soft=soft_nms_method if soft_nms_enabled else None,
            sigma=soft_nms_sigma,
            least_soft_score=soft_nms_min_score_thres,
        )

    def detect(self, scores: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From one image's [region, class] tables: each detection's region, class and score."""
        likely = scores > self.least_score
        found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, scores.dtype))]
        for label in np.flatnonzero(likely.any(axis=0)):
            rows = np.flatnonzero(likely[:, label])
            survive = self._soft if self.soft else self._hard
            kept, kept_scores = survive(scores[rows, label], boxes[rows, label])
            found.append((rows[kept], np.full(len(kept), label), kept_scores))
        rows, labels, final = map(np.concatenate, zip(*found, strict=True))
        best = np.sort(best_first(final, self.most))
        return rows[best], labels[best], final[best]

    def _hard(self, scores: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        order = best_first(scores)
        kept = order[suppress(boxes[order], self.overlap, self.extra, self.most)]
        return kept, scores[kept]

    def _soft(self, scores: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Soft-NMS: lower the scores of overlapping boxes instead of dropping them."""
        scores, pending, kept = scores.copy(), np.arange(len(scores)), []
        while pending.size:
            best = scores[pending].argmax()
            kept.append(pending[best])
            pending[best] = pending[0]
            pending = pending[1:]
            [overlap] = overlaps(boxes[kept[-1:]], boxes[pending], self.extra)
            if self.soft == "gaussian":
                scores[pending] *= np.exp(-overlap * overlap / self.sigma)
            else:
                scores[pending] *= np.where(overlap > self.overlap, 1 - overlap, 1)
            pending = pending[scores[pending] >= self.least_soft_score]
        return np.array(kept, np.intp), scores[kept]


def _detected_shape(
    scores: Tensor, boxes: Tensor, splits: Tensor | None = None, *, rotated: bool, count: Count
) -> tuple[Tensor, ...]:
    found, images = count(), 1 if splits is None else splits.size
    return (
        phantom((found,), scores.dtype),
        phantom((found, ROTATED if rotated else UPRIGHT), boxes.dtype),
        phantom((found,)),
        phantom((images,)),
        phantom((found,), np.int32),
        phantom((images, _as_table(scores, "scores").shape[1]), np.int32),
    )


@operator(shape=_detected_shape)
def BoxWithNMSLimit(
    scores: FloatTensor,
    boxes: FloatTensor,
    batch_splits: Tensor | None = None,
    *,
    suppression: Suppression,
    rotated: bool = False,
    cls_agnostic_bbox_reg: bool = False,
    input_boxes_include_bg_cls: bool = True,
    output_classes_include_bg_cls: bool = True,
) -> tuple[Tensor, ...]:
    """Pick each image's detections: scores, boxes, classes, counts, regions, counts by class."""
    scores, boxes = _as_table(scores, "scores"), _as_table(boxes, "boxes")
    (regions, classes), box_size = scores.shape, ROTATED if rotated else UPRIGHT
    first = int(input_boxes_include_bg_cls)  # otherwise the background's score comes last
    per_region = 1 if cls_agnostic_bbox_reg else classes - 1 + first
    if boxes.shape != (regions, per_region * box_size):
        raise ValueError(f"its boxes should have the shape {[regions, per_region * box_size]}")
    boxes = boxes.reshape(regions, per_region, box_size)
    boxes = np.broadcast_to(boxes, (regions, classes - 1 + first, box_size))[:, first:]
    scores = scores[:, first : first + classes - 1]

    found = []
    for image in _images(batch_splits, regions):
        rows, labels, final = suppression.detect(scores[image], boxes[image])
        counts = np.bincount(labels + 1, minlength=classes)
        found.append((final, boxes[image][rows, labels], labels, rows, counts[None]))
    final, chosen, labels, rows, counts = map(np.concatenate, zip(*found, strict=True))
    return (
        final,
        chosen,
        (labels + output_classes_include_bg_cls).astype(np.float32),
        counts.sum(axis=1).astype(np.float32),
        rows.astype(np.int32),
        counts.astype(np.int32),
    )


def _as_table(x: Tensor, name: str) -> Tensor:
    if x.ndim < 2 or x.shape[2:] not in ((), (1, 1)):
        raise ValueError(f"its {name} should have a row for each region")
    return x.reshape(x.shape[:2])


def _images(splits: Tensor | None, regions: int) -> list[slice]:
    """The rows that belong to each image."""
    if splits is None:
        return [slice(None)]
    if splits.ndim != 1 or not splits.size or splits.min() < 0 or splits.sum() != regions:
        raise ValueError(f"its batch splits should share out the {regions} regions")
    ends = np.cumsum(splits, dtype=np.intp).tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
