"""What detectors do with boxes and regions, in ONNX's operators and in Caffe2's own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exporter.onnx.importing.arrays import cast, concat, reshape
from exporter.onnx.importing.graph import Value, call, calls, constant, integers, shaped
from exporter.onnx.importing.table import imports, unchecked
from exporter.onnx.tables import require
from exporter.onnx.types import Unsupported
from interpreter.ops.reshaping import IDENTITIES
from interpreter.registry import operators
from interpreter.shapes import like_input

# The type and the rank of each output.
_F, _I = np.float32, np.int32
_CAFFE2_OUTPUTS: dict[str, list[tuple[type, int]]] = {
    "BBoxTransform": [(_F, 2), (_F, 1)],
    "BoxWithNMSLimit": [(_F, 1), (_F, 2), (_F, 1), (_F, 1), (_I, 1), (_I, 1)],
    "CollectRpnProposals": [(_F, 2)],
    "GenerateProposals": [(_F, 2), (_F, 1)],
    "HeatmapMaxKeypoint": [(_F, 3)],
    "RoIAlign": [(_F, 4)],
    "RoIAlignRotated": [(_F, 4)],
}
_KEEP_RANK = ("BatchPermutation", "ResizeNearest")


@imports
def NonMaxSuppression(
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    overlap: Value | None = None,
    *least_score: Value,
    center_point_box: int = 0,
) -> Value:
    settings = most or integers(0), overlap or constant(0, np.float32), *least_score
    y = call(
        "NonMaxSuppression",
        boxes,
        scores,
        *settings,
        gives=np.int64,
        center_point_box=center_point_box,
    )
    return shaped(y, (None, 3))


@imports
def RoiAlign(
    x: Value,
    boxes: Value,
    images: Value,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Value:
    require(mode in ("avg", "max"), f"the mode {mode!r}")
    return call(
        "RoIAlign" if mode == "avg" else "RoIAlignMax",
        x,
        concat([reshape(cast(images, boxes.dtype), [-1, 1]), boxes], 1),
        pooled_h=output_height,
        pooled_w=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
        aligned=opset >= 16 and coordinate_transformation_mode == "half_pixel",
    )


@imports
def MaxRoiPool(
    x: Value, rois: Value, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Value:
    height, width = pooled_shape
    return call(
        "RoIPool", x, rois, pooled_h=height, pooled_w=width, spatial_scale=spatial_scale, is_test=1
    )


@imports.named("org.pytorch._caffe2.*")
@unchecked
def _of_caffe2(*inputs: Value, op_type: str, outputs: int, **attributes: Any) -> list[Value]:
    """One of Caffe2's own operators, which PyTorch exported in a custom domain."""
    operator = operators().get(op_type)
    if not operator or operator.effect or not inputs:
        raise Unsupported("netbrew does not import this operator")
    x, kinds = inputs[0], _CAFFE2_OUTPUTS.get(op_type)
    if op_type.endswith("DistributeFpnProposals"):
        kinds = [*[(_F, 2)] * (outputs - 1), (_I, 1)]
    if kinds:
        results = calls([dtype for dtype, _ in kinds[:outputs]], op_type, *inputs, **attributes)
        return [shaped(y, (None,) * rank) for y, (_, rank) in zip(results, kinds, strict=False)]
    results = calls([x.dtype] * outputs, op_type, *inputs, **attributes)
    if op_type in IDENTITIES or operator.shape is like_input:
        shaped(results[0], x.shape)
    elif op_type in _KEEP_RANK:
        shaped(results[0], x.shape and (None,) * x.rank)
    return results
