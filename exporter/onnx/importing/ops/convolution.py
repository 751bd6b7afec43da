"""Convolution."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exporter.onnx.importing.arrays import concat, maximum, size, squeeze, unsqueeze
from exporter.onnx.importing.graph import Value, beyond_caffe2, binary, call, constant, integers
from exporter.onnx.importing.ops.images import Pad
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from exporter.onnx.types import NeedsShape
from interpreter.window import LegacyPad
from netdef.limits import check_size
from netdef.tensors import Tensor

Sizes = Sequence[int]
_IMAGE = slice(2, None)


@imports
def Conv(
    x: Value,
    weight: Value,
    *bias: Value,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    kernel = kernel_shape or weight.fixed(_IMAGE)
    try:
        window = window_for(x, kernel, strides, dilations, pads, auto_pad)
    except NeedsShape:
        x = _padded_to_same(x, kernel, strides, dilations or [1] * len(kernel), auto_pad)
        window = window_for(x, kernel, strides, dilations, (), "VALID")
    return call("Conv", x, weight, *bias, group=group, **window)


def _padded_to_same(
    x: Value, kernel: Sizes, strides: Sizes, dilations: Sizes, auto_pad: str
) -> Value:
    """Apply SAME padding explicitly, with amounts that are computed at run time."""
    axes = range(2, 2 + len(kernel))
    rest = binary("Remainder", concat([size(x, axis) for axis in axes], 0) - 1, integers(strides))
    total = maximum((integers(kernel) - 1) * integers(dilations) - rest, integers(0))
    before = (total + int(auto_pad == "SAME_LOWER")) / 2
    return Pad(x, concat([before, total - before], 0), None, integers(axes))


@imports
def ConvTranspose(
    x: Value,
    weight: Value,
    *bias: Value,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    output_padding: Sizes = (),
    output_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    rank = weight.rank - 2
    if weight.array is not None:
        weight, dilations = _dilated(weight.array, dilations) or weight, ()
    dilations = dilations or [1] * rank
    kernel, strides = weight.fixed(_IMAGE), strides or [1] * rank
    adj, pads = list(output_padding or [0] * rank), list(pads or [0] * 2 * rank)
    for axis in range(rank) if output_shape or auto_pad.startswith("SAME") else ():
        excess = (kernel[axis] - 1) * dilations[axis] + 1 + adj[axis] - strides[axis]
        if output_shape:
            excess += x.fixed(_IMAGE)[axis] * strides[axis] - output_shape[axis - rank]
        adj[axis] += max(-excess, 0)
        pads[axis::rank] = _halves(max(excess, 0), larger_last=auto_pad == "SAME_UPPER")
    if rank == 1:  # Caffe2's needs 2-D images, so add an axis of height 1
        x, weight = unsqueeze(x, 2), unsqueeze(weight, 2)
        kernel, strides, adj = (1, *kernel), [1, *strides], [0, *adj]
        pads, dilations = [0, pads[0], 0, pads[1]], [1, *dilations]
    window: dict[str, Any] = {"kernels": kernel, "strides": strides, "pads": pads, "adjs": adj}
    window["dilations"] = dilations if max(dilations) > 1 else None
    y = call("ConvTranspose", x, weight, *bias, group=group, **window)
    y = beyond_caffe2(y) if rank > 2 or window["dilations"] else y
    return squeeze(y, 2) if rank == 1 else y


def window_for(
    x: Value, kernel: Sizes, strides: Sizes, dilations: Sizes, pads: Sizes, auto_pad: str
) -> dict[str, Any]:
    """Caffe2's arguments for a window."""
    rank = len(kernel)
    require(rank <= 3, "a window of more than three dimensions")
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    window: dict[str, Any] = {"kernels": kernel, "strides": strides, "dilations": dilations}
    if not auto_pad.startswith("SAME"):
        return {**window, "pads": list(pads or [0] * 2 * rank)}
    if auto_pad == "SAME_UPPER" and not x.is_fixed(_IMAGE) and max(strides) > 1 == max(dilations):
        return {**window, "legacy_pad": LegacyPad.SAME}
    image = x.fixed(_IMAGE) if max(strides) > 1 else [1] * rank
    pads = [0] * 2 * rank
    for axis, (length, k, s, d) in enumerate(zip(image, kernel, strides, dilations, strict=True)):
        needed = max((k - 1) * d - (length - 1) % s, 0)
        pads[axis::rank] = _halves(needed, larger_last=auto_pad == "SAME_UPPER")
    return {**window, "pads": pads}


def _halves(total: int, larger_last: bool) -> list[int]:
    return sorted([total // 2, total - total // 2], reverse=not larger_last)


def _dilated(taps: Tensor, dilations: Sizes) -> Value | None:
    """A filter with zeros inserted for its dilation, which Caffe2's ConvTranspose lacks."""
    if max(dilations, default=1) == 1:
        return None
    spans = [(k - 1) * d + 1 for k, d in zip(taps.shape[2:], dilations, strict=True)]
    spread = np.zeros(check_size([*taps.shape[:2], *spans]), taps.dtype)
    spread[tuple(slice(None, None, d) for d in (1, 1, *dilations))] = taps
    return constant(spread)
