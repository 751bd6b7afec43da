"""The detectors' nodes in numpy, each run by the operator that it stands for."""

from typing import Any

import numpy as np

from interpreter.ops.detection import keypoints, proposals, regions, ssd, suppression
from interpreter.ops.int8.grid import Grid
from interpreter.ops.int8.pooling import Int8RoIAlign
from interpreter.ops.onnx import sampling
from netdef.tensors import Tensor
from predictor.ir import detection
from predictor.ir.graph import Node


def results(node: Node, *operands: Any) -> list[Tensor]:
    """The node's outputs. Unlike the kernels', those with a row count have no unused rows."""
    match kind := node.kind:
        case detection.GenerateProposals():
            return _counted(*proposals.GenerateProposals(*operands, **vars(kind)))
        case detection.BBoxTransform():
            return [*proposals.BBoxTransform(*operands, **vars(kind))][::-1]
        case detection.BoxWithNMSLimit():
            *columns, totals, rows, by_class = suppression.BoxWithNMSLimit(*operands, **vars(kind))
            return _counted(np.column_stack([*columns, rows.astype(np.float32)]), totals, by_class)
        case detection.DetectionOutput():
            offsets, scores, priors = operands
            return _counted(ssd.DetectionOutput(offsets, scores, priors[None], **vars(kind))[0, 0])
        case detection.NonMaxSuppression(centres):
            return _counted(sampling.NonMaxSuppression(*operands, center_point_box=centres))
        case detection.HeatmapMaxKeypoint():
            return [keypoints.HeatmapMaxKeypoint(*operands, **vars(kind))]
        case detection.RegionPool():
            return [_pooled(node, kind, *operands)]
    raise NotImplementedError(kind.name)


def _counted(rows: Tensor, *others: Tensor) -> list[Tensor]:
    return [np.array([len(rows)], np.int64), rows, *others]


def _pooled(node: Node, kind: detection.RegionPool, x: Tensor, rois: Tensor) -> Any:
    if grid := node.output.quantisation:
        levels = node.inputs[0].as_blob(x)
        return Int8RoIAlign(levels, rois, grid=Grid(*grid[:2]), bins=kind.bins).data
    if kind.function == "roi_align":
        return regions.RoIAlign(x, rois, bins=kind.bins, order="NHWC")
    if kind.function == "roi_pool":
        return regions.RoIPool(x, rois, bins=kind.bins, order="NHWC")[0]
    return sampling.RoIAlignMax(x.transpose(0, 3, 1, 2), rois, bins=kind.bins).transpose(0, 2, 3, 1)
