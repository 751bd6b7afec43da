"""Helpers for quantised values, and which operators take narrow integers without widening."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exporter.onnx.importing.arrays import cast
from exporter.onnx.importing.graph import Value, constant, unary, unfolded
from exporter.onnx.tables import require

_TAKE_ANY_INTEGERS = (
    *("QuantizeLinear", "DequantizeLinear", "MatMulInteger", "ConvInteger"),
    *("QLinearConv", "QLinearMatMul", "Cast", "Shape", "Size", "Resize", "Upsample"),
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"),
    *("Concat", "Split", "Slice", "Gather", "DepthToSpace", "SpaceToDepth"),
)
# Caffe2 has these only for floats. They only select values, so any scale and zero point work.
_ONLY_CHOOSE = ("MaxPool", "Pad", "Resize", "Upsample", "Relu", "Clip")


def quantised(x: Value, scale: Value, zero_point: Value, axis: int = 1) -> Value:
    along = _axis_of(x, scale, axis)
    return unary("QuantizeLinear", x, scale, zero_point, gives=zero_point.dtype, axis=along)


def dequantised(x: Value, scale: Value, zero_point: Value | None = None, axis: int = 1) -> Value:
    """Dequantise x. A constant that may be a layer's weight is not folded, to stay 8 bits wide."""
    make = unfolded if x.array is not None and x.rank > 1 and x.dtype.itemsize == 1 else unary
    grid = scale, zero_of(x, zero_point)
    return make("DequantizeLinear", x, *grid, gives=np.float32, axis=_axis_of(x, scale, axis))


def zero_of(x: Value, zero_point: Value | None) -> Value:
    return zero_point or x.like(0)


def _axis_of(x: Value, scale: Value, axis: int) -> int | None:
    if scale.shape is not None and {*scale.shape} <= {1}:
        return None
    require(scale.shape is None or scale.rank == 1, "a scale for more than one axis")
    return axis + x.rank if axis < 0 and x.shape else axis


def runs_on_a_grid(
    kind: str, inputs: Sequence[Value | None], attributes: Mapping[str, Any]
) -> bool:
    """Whether a node on bytes should run in float, between `as_real` and `as_bytes`."""
    x = inputs[0] if kind in _ONLY_CHOOSE else None
    blends = attributes.get("mode") in ("linear", "bilinear", "cubic")
    return bool(x and _is_bytes(x) and not blends)


def as_real(x: Value) -> Value:
    return dequantised(x, constant(1, np.float32)) if _is_bytes(x) else x


def as_bytes(x: Value, dtype: np.dtype[Any]) -> Value:
    return quantised(x, constant(1, np.float32), constant(0, dtype))


def widened(x: Value, kind: str) -> Value:
    """Cast narrow integers to int32, since Caffe2 does not compute with them."""
    is_narrow = x.dtype.kind in "iu" and x.dtype.itemsize < 4
    return cast(x, np.int32) if is_narrow and kind not in _TAKE_ANY_INTEGERS else x


def _is_bytes(x: Value) -> bool:
    return x.dtype in (np.uint8, np.int8)
