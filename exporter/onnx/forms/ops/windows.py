"""Pooling with dilation."""

import numpy as np

from exporter.onnx.forms.ops.slicing import Pad
from exporter.onnx.forms.table import forms
from exporter.onnx.importing.arrays import arange, pick, size
from exporter.onnx.importing.graph import Value, integers, unary
from exporter.onnx.tables import require
from interpreter.ops.onnx.windows import Sliding
from interpreter.schema import Ints

_LARGE = 1 << 20  # a stand-in image size, for where the size does not affect the result


@forms
def MaxPoolWithIndices(x: Value, *, kernel_shape: Ints, sliding: Sliding) -> list[Value]:
    """The maximum of strided slices, one axis at a time. The indices are not produced."""
    require(not sliding.ceil_mode, "rounding up")
    is_fixed = sliding.auto_pad.startswith("SAME") and max(sliding.strides, default=1) > 1
    image = x.fixed(slice(2, None)) if is_fixed else (_LARGE,) * len(kernel_shape)
    for axis, (kernel, stride, dilation, *pads, _) in enumerate(
        sliding.over(image, kernel_shape), 2
    ):
        x = Pad(x, integers(pads), x.like(-np.inf), integers([axis]), mode="constant")
        span = (kernel - 1) * dilation
        starts = arange(size(x, axis) - span, stride)
        x = unary(
            "Max", *(pick(x, axis, starts + offset) for offset in range(0, span + 1, dilation))
        )
    return [x]
