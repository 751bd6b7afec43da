"""What PyTorch's early exporter wrote and Caffe2 ran, though ONNX does not allow it."""

import numpy as np

from exporter.onnx.importing.graph import Value, integers

# The opset in which each of these operators changed only by accepting more types.
_MORE_TYPES = {"Equal": 11, "Greater": 9, "Less": 9, "Max": 12, "Min": 12, "Pow": 12}
_NUMPY_BROADCASTING = 7


def typing_opset(kind: str, opset: int) -> int:
    """The opset by whose rules a node is checked."""
    return opset if opset < _NUMPY_BROADCASTING else max(opset, _MORE_TYPES.get(kind, 0))


def standard_inputs(kind: str, inputs: list[Value | None]) -> list[Value | None]:
    """Rewrite -1 in Expand's shape to 1. PyTorch used both to keep an axis."""
    shape = inputs[-1] if kind == "Expand" and inputs else None
    if shape is None or shape.array is None or -1 not in shape.array:
        return inputs
    return [*inputs[:-1], integers(np.where(shape.array == -1, 1, shape.array))]
