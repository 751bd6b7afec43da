"""Convolution and pooling."""

from dataclasses import replace
from typing import Any

import numpy as np

from exporter.onnx.exporting.arrays import channels_first, in_order
from exporter.onnx.exporting.graph import Value, node
from exporter.onnx.exporting.table import exports
from exporter.onnx.types import NeedsShape
from interpreter.schema import Order
from interpreter.window import Adjustment, Geometry, LegacyPad, Window
from netdef.tensors import Shape

_IMAGE = slice(2, None)
LARGE = 1 << 20  # a stand-in image size, for where the size does not affect the result


@exports.named("Conv", "Conv1D", "Conv2D", "Conv3D")
def Conv(x: Value, w: Value, *bias: Value, window: Window, group: int, order: Order) -> Value:
    x, w = channels_first(x, order), channels_first(w, order)
    kernel = w.fixed(_IMAGE) if w.is_fixed(_IMAGE) or not window.kernel else None
    return in_order(slide("Conv", x, window, kernel, w, *bias, group=group), order)


@exports
def ConvRelu(x: Value, w: Value, *bias: Value, window: Window, group: int, order: Order) -> Value:
    return node("Relu", Conv(x, w, *bias, window=window, group=group, order=order))


@exports
def ConvTranspose(
    x: Value, w: Value, *bias: Value, window: Window, adj: Adjustment, group: int, order: Order
) -> Value:
    x, w = channels_first(x, order), channels_first(w, order)
    rank = w.rank - 2
    geometry = window.transposed_on([LARGE] * rank, w.fixed(_IMAGE), adj.sizes)
    # ONNX's output_padding must be below the stride. Whole strides become extra rows of input.
    rows, extra = np.divmod(np.broadcast_to(adj.sizes or 0, rank), geometry.stride)
    if rows.any():
        x = node("Pad", x, [0] * (rank + 4) + rows.tolist())
    attributes = {"group": group, "output_padding": extra.tolist(), **_attributes(geometry)}
    return in_order(node("ConvTranspose", x, w, *bias, **attributes), order)


@exports.named("MaxPool", "MaxPool1D", "MaxPool2D", "MaxPool3D")
def MaxPool(x: Value, *, window: Window, order: Order) -> Value:
    return in_order(_pool("MaxPool", channels_first(x, order), window), order)


@exports.named("AveragePool", "AveragePool1D", "AveragePool2D", "AveragePool3D")
def AveragePool(x: Value, *, window: Window, order: Order, count_include_pad: bool) -> Value:
    x = channels_first(x, order)
    return in_order(
        _pool("AveragePool", x, window, count_include_pad=int(count_include_pad)), order
    )


def _pool(kind: str, x: Value, window: Window, **attributes: Any) -> Value:
    if window.global_pooling:
        return node("Global" + kind, x)
    return slide(kind, x, window, None, **attributes)


def slide(
    kind: str, x: Value, window: Window, kernel: Shape | None, *weights: Value, **attributes: Any
) -> Value:
    attributes |= _placed(x, window, kernel)
    rounds_up = window.legacy_pad is LegacyPad.CAFFE and not x.is_fixed(_IMAGE)
    if attributes.get("count_include_pad") and rounds_up and max(attributes["strides"]) > 1:
        raise NeedsShape("its padding, which counts, depends on the size of the image")
    pads = attributes["pads"] or ()
    if min(pads, default=0) < 0:  # legacy_pad=SAME crops where the stride skips pixels
        x = node("Pad", x, [min(pad, 0) for pad in pads], None, list(range(2, x.rank)))
        attributes["pads"] = [max(pad, 0) for pad in pads]
    if attributes.get("count_include_pad") and len({*pads}) > 1:  # ONNX Runtime 1.23 miscounts
        x = node("Pad", x, attributes.pop("pads"), None, list(range(2, x.rank)))
    return node(kind, x, *weights, **attributes)


def _placed(x: Value, window: Window, kernel: Shape | None) -> dict[str, Any]:
    """ONNX's attributes for a window, with explicit pads wherever those are known."""
    if x.is_fixed(_IMAGE):
        return _attributes(window.on(x.fixed(_IMAGE), kernel))
    image = [LARGE] * (len(kernel) if kernel else x.rank - 2)
    geometry = window.on(image, kernel)
    if window.legacy_pad in (LegacyPad.NONE, LegacyPad.VALID) or {*geometry.stride} == {1}:
        return _attributes(geometry)
    overlaps = all(k >= s for k, s in zip(geometry.kernel, geometry.stride, strict=True))
    if window.legacy_pad is LegacyPad.SAME and overlaps and {*geometry.dilation} == {1}:
        return {**_attributes(geometry), "pads": None, "auto_pad": "SAME_UPPER"}
    if window.legacy_pad is LegacyPad.CAFFE and overlaps and kernel is None:
        # Runtimes disagree about ceil_mode. These pads round up at any size.
        axes = zip(geometry.before, geometry.kernel, geometry.stride, strict=True)
        return _attributes(replace(geometry, after=tuple(min(p + s, k) - 1 for p, k, s in axes)))
    raise NeedsShape("its padding depends on the size of the image")


def _attributes(geometry: Geometry) -> dict[str, Any]:
    return {
        "kernel_shape": geometry.kernel,
        "strides": geometry.stride,
        "pads": geometry.before + geometry.after,
        "dilations": geometry.dilation if max(geometry.dilation) > 1 else None,
    }
