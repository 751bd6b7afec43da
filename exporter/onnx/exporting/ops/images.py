"""Padding, resizing and rearranging images, and the two ends of the style nets."""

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
from exporter.onnx.exporting.graph import Value, constant, node
from exporter.onnx.exporting.table import Context, exports
from exporter.onnx.tables import require
from interpreter.schema import Order
from interpreter.window import LegacyPad, Window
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
    require(window.legacy_pad is LegacyPad.NONE, "legacy_pad")
    geometry = window.on((1, 1), (1, 1))
    pads = [0, 0, *geometry.before, 0, 0, *geometry.after]
    filler = x.like(value) if value and mode == "constant" else None
    y = node("Pad", channels_first(x, order), pads, filler, mode=mode)
    return in_order(y, order) if any(pads) else x


@exports
def ResizeNearest(
    x: Value, scales: Value | None = None, *, height_scale: float, width_scale: float, order: Order
) -> Value:
    given = (
        [height_scale, width_scale] if not scales or scales.array is None else scales.array.tolist()
    )
    factors = constant([1, 1, *given], np.float32)
    if scales and scales.array is None:
        factors = concat([scales.like([1, 1]), scales], 0)
    x = channels_first(x, order)
    grid = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    y = node("Resize", x, None, factors, mode="nearest", **grid)
    y.shape = (*x.dims[:2], y.size(2), y.size(3))
    return in_order(y, order)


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
