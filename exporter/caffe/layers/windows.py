"""Convolution, pooling and resizing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from exporter.caffe.builder import Blob, Builder, require, translates
from exporter.caffe.caffe_pb2 import ConvolutionParameter, PoolingParameter
from exporter.caffe.layers.shapes import cropped, cut
from interpreter.window import LegacyPad
from netdef.limits import check_size

_TINY = float(np.finfo(np.float32).tiny)


def _window(p: ConvolutionParameter | PoolingParameter, x: Blob) -> dict[str, Any]:
    """The layer's kernel, strides, pads and dilations, as Caffe2's arguments."""
    rank = x.rank - 2
    require(rank > 0, "its bottom should be a batch of images")

    def sizes(name: str, given: int | Sequence[int], default: int) -> list[int]:
        parts = [f"{name}_h", f"{name}_w"]
        if name != "dilation" and any(p.HasField(part) for part in parts):  # type: ignore[arg-type]
            given = [getattr(p, part) or default for part in parts]
        found = [given] if isinstance(given, int) else list(given) or [default]
        require(len(found) in (1, rank), f"its {name} has {len(found)} sizes for {rank} axes")
        return found * (rank // len(found))

    dilations = sizes("dilation", getattr(p, "dilation", 1), 1)
    return {
        "kernels": sizes("kernel", p.kernel_size, 0),
        "strides": sizes("stride", p.stride, 1),
        "pads": sizes("pad", p.pad, 0) * 2,
        "dilations": None if {*dilations} == {1} else dilations,
    }


def _convolved(b: Builder, kind: str, xs: Sequence[Blob], group: int) -> list[Blob]:
    """Each bottom gives a top, with the same weights."""
    p = b.layer.convolution_param
    require(p.axis in (1, 1 - xs[0].rank), "its channels should be on axis 1")
    window, channels = _window(p, xs[0]), xs[0].shape[1]
    require(p.num_output and group, "num_output and group should be positive")
    divides = not (p.num_output % group or (channels or 0) % group)
    require(divides, f"group: {group} should divide num_output and its bottom's channels")
    if kind == "Conv":
        leading = [p.num_output, channels and channels // group]
    else:
        leading = [channels, p.num_output // group]
    weights = b.weights(w=[*leading, *window["kernels"]], b=[p.num_output] if p.bias_term else None)
    return [b.op(kind, x, *weights, **window, group=group if group > 1 else None) for x in xs]


@translates("Convolution", "DepthwiseConvolution")
def _convolution(b: Builder, x: Blob, *others: Blob) -> list[Blob]:
    return _convolved(b, "Conv", [x, *others], b.layer.convolution_param.group)


@translates("ConvolutionDepthwise")
def _depthwise(b: Builder, x: Blob) -> list[Blob]:
    p = b.layer.convolution_param
    return _convolved(b, "Conv", [x], p.group if p.group > 1 else x.shape[1] or p.num_output)


@translates("Deconvolution")
def _deconvolution(b: Builder, x: Blob, *others: Blob) -> list[Blob]:
    return _convolved(b, "ConvTranspose", [x, *others], b.layer.convolution_param.group)


@translates("Im2col")
def _im2col(b: Builder, x: Blob) -> Blob:
    """A Conv whose filters each pick one pixel, since Caffe2's Im2Col has fewer window options."""
    p = b.layer.convolution_param
    window, channels = _window(p, x), x.shape[1] or 0
    require(p.axis == 1 and channels, "its bottom needs a declared shape, with channels on axis 1")
    taps = math.prod(window["kernels"])
    shape = check_size([channels * taps, 1, *window["kernels"]])
    filters = b.constant("w", np.tile(np.eye(taps, dtype=np.float32), (channels, 1)).reshape(shape))
    return b.op("Conv", x, filters, **window, group=channels)


@translates("Pooling")
def _pooling(b: Builder, x: Blob) -> list[Blob]:
    p = b.layer.pooling_param
    window: dict[str, Any] = {"global_pooling": 1} if p.global_pooling else _window(p, x)
    rounds_up = p.round_mode == p.CEIL and p.ceil_mode and not p.torch_pooling
    if rounds_up and not p.global_pooling and {*window["strides"]} != {1}:
        window["legacy_pad"] = int(LegacyPad.CAFFE)
    if p.pool == p.MAX:
        y = b.op("MaxPool", x, **window)
        return [y, b.op("MaxPoolMask", x, **window)] if len(b.layer.top) > 1 else [y]
    if p.pool == p.AVE:
        return [_average(b, x, window)]
    # Stochastic pooling in the test phase is an average, with each value as its own weight.
    total = b.scaled(b.op("AveragePool", x, **window), 1, _TINY)
    return [b.op("Div", b.op("AveragePool", b.op("Sqr", x), **window), total)]


def _average(b: Builder, x: Blob, window: dict[str, Any]) -> Blob:
    """Caffe's average counts explicit padding, but not the extra padding from rounding up."""
    pads = window.get("pads", ())
    if not any(pads):
        return b.op("AveragePool", x, **window)
    if "legacy_pad" not in window:
        return b.op("AveragePool", x, **window, count_include_pad=1)
    y = b.op("AveragePool", b.op("PadImage", x, pads=pads), **{**window, "pads": None})
    sweeps = zip(window["kernels"], window["strides"], pads, strict=False)
    # Caffe drops a last window that holds only padding. The MaxPool only supplies the size.
    axes = [axis for axis, (kernel, stride, pad) in enumerate(sweeps, 2) if kernel < stride + pad]
    return cropped(b, y, b.op("MaxPool", x, **window), axes, [0] * len(axes))


@translates("SPP")
def _spp(b: Builder, x: Blob) -> Blob:
    p = b.layer.spp_param
    require(0 < p.pyramid_height < 16, f"pyramid_height should be 1 to 15, not {p.pyramid_height}")
    require(p.pool != PoolingParameter.STOCHASTIC, "its pool should be MAX or AVE")
    mode = "max" if p.pool == PoolingParameter.MAX else "mean"
    levels = [b.op("GridPool", x, bins=2**level, mode=mode) for level in range(p.pyramid_height)]
    if len(levels) == 1:
        return levels[0]
    return b.concat([b.op("Flatten", level, rank=2) for level in levels], 1)


@translates("Interp")
def _interp(b: Builder, x: Blob, *like: Blob) -> Blob:
    p = b.layer.interp_param
    require(max(p.pad_beg, p.pad_end) <= 0, "pad_beg and pad_end can only crop")
    for axis in (2, 3) if p.pad_beg or p.pad_end else ():
        x = cut(b, x, axis, -p.pad_beg, p.pad_end - 1)
    factors = {"zoom": p.zoom_factor, "shrink": p.shrink_factor}
    # Given both a size and factors, the fork uses the size unless exactly one factor is set.
    if p.height and p.width and p.HasField("zoom_factor") == p.HasField("shrink_factor"):
        return b.op("Interp", x, *like, size=[p.height, p.width])
    return b.op("Interp", x, *like, **factors)


@translates("Upsample")
def _upsample(b: Builder, x: Blob, mask: Blob | None = None) -> Blob:
    """With one bottom it repeats pixels. With two it is SegNet's, which undoes a Pooling."""
    p = b.layer.upsample_param
    scales = [p.scale_h or p.scale, p.scale_w or p.scale]
    trims = [p.pad_out_h, p.pad_out_w]
    size = [p.upsample_h, p.upsample_w] if p.upsample_h or p.upsample_w else None
    if mask is None:
        require(not size and not any(trims), "without a mask, it takes only a scale")
        require(p.HasField("scale") or (p.scale_h and p.scale_w), "it needs a scale")
        return b.op("ResizeNearest", x, height_scale=float(scales[0]), width_scale=float(scales[1]))
    require(mask.made_by == "MaxPoolMask", "its second bottom should be a Pooling's second top")
    return b.op("MaxUnpool", x, mask, size=size, scales=scales, trims=trims)
