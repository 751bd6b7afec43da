"""Padding, resizing and rearranging images, and the style nets' pre- and postprocessing."""

import numpy as np

from exporter.onnx.exporting.arrays import (
    arange,
    cast,
    channels_first,
    clip,
    concat,
    cut,
    in_order,
    per_channel,
    reshape,
    reshape_like,
    sizes,
    take,
    transpose,
)
from exporter.onnx.exporting.graph import Value, as_value, constant, node
from exporter.onnx.exporting.ops.convolution import LARGE
from exporter.onnx.exporting.table import Context, exports
from interpreter.schema import Order
from interpreter.window import Window
from netdef.dataflow import STYLIZER_NOISE
from netdef.limits import check_size


@exports
def ChannelShuffle(x: Value, *, group: int, order: Order) -> Value:
    x = channels_first(x, order)
    batch, channels, *image = sizes(x)
    grouped = reshape(x, [batch, group, channels // group, *image])
    return in_order(reshape_like(transpose(grouped, 0, 2, 1, *range(3, grouped.rank)), x), order)


@exports
def PadImage(x: Value, *, window: Window, mode: str, value: float, order: Order) -> Value:
    border = window.border((LARGE, LARGE))
    pads = [0, 0, *border.before, 0, 0, *border.after]
    filler = x.like(value) if value and mode == "constant" else None
    y = channels_first(x, order)
    if max(pads) > 0:
        y = node("Pad", y, [max(pad, 0) for pad in pads], filler, mode=mode)
    if min(pads) < 0:  # crop after padding, so that reflection sees the cropped pixels
        y = node("Pad", y, [min(pad, 0) for pad in pads])
    return in_order(y, order)


@exports
def ResizeNearest(
    x: Value, scales: Value | None = None, *, height_scale: float, width_scale: float, order: Order
) -> Value:
    how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    y = _resize(channels_first(x, order), scales or as_value([height_scale, width_scale]), **how)
    return in_order(y, order)


@exports
def UpsampleBilinear(
    x: Value, scales: Value | None = None, *, height_scale: float, width_scale: float
) -> Value:
    how = {"coordinate_transformation_mode": "align_corners", "mode": "linear"}
    return _resize(x, scales or as_value([height_scale, width_scale]), **how)


def _resize(x: Value, scales: Value, **how: str) -> Value:
    y = node("Resize", x, None, concat([scales.like([1, 1]), scales], 0), **how)
    y.shape = (*x.dims[:2], y.size(2), y.size(3))
    return y


@exports
def PackedInt8BGRANHWCToNCHWCStylizerPreprocess(
    pixels: Value, mean: Value, *, context: Context, noise_std: float, noise_size: int
) -> Value:
    """Caffe2 draws the noise once for each workspace. Here it is drawn once for the file."""
    noise = context.blobs.get(STYLIZER_NOISE)
    if not isinstance(noise, Value):
        drawn = np.random.default_rng(0).normal(0, noise_std, check_size([noise_size], np.float64))
        noise = constant(drawn, np.float32, "noise")
    _, height, width, _ = sizes(pixels)
    noise = reshape(noise, [-1])
    cycled = take(noise, node("Mod", arange(height * width * 3), noise.fixed()[0]))
    colours = cast(cut(pixels, 3, 0, 3), mean.dtype) - reshape(mean, [3])
    return channels_first(colours + reshape(cycled, [height, width, 3]), "NHWC")


@exports
def BRGNCHWCToPackedInt8BGRAStylizerDeprocess(planes: Value, mean: Value) -> Value:
    colours = in_order(clip(planes + per_channel(mean, planes), 0, 255), "NHWC")
    return cast(node("Pad", colours, [0, 1], colours.like(255), [3]), np.uint8)
