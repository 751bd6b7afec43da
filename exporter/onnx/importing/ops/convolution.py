"""Convolution and pooling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exporter.onnx.importing.arrays import arange, pick, resized, size, squeeze, unsqueeze
from exporter.onnx.importing.graph import Value, call, constant, unary
from exporter.onnx.importing.ops.images import pad
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from interpreter.window import LegacyPad
from netdef.limits import check_size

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
    window = _window(x, kernel_shape or weight.fixed(_IMAGE), strides, dilations, pads, auto_pad)
    return call("Conv", x, weight, *bias, group=group, **window)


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
    require(rank in (1, 2), "a transposed convolution in three dimensions")
    weight = _dilated(weight, dilations)
    kernel, strides = weight.fixed(_IMAGE), strides or [1] * rank
    adj, pads = list(output_padding or [0] * rank), list(pads or [0] * 2 * rank)
    for axis in range(rank) if output_shape or auto_pad.startswith("SAME") else ():
        excess = kernel[axis] + adj[axis] - strides[axis]
        if output_shape:
            excess += x.fixed(_IMAGE)[axis] * strides[axis] - output_shape[axis - rank]
        adj[axis] += max(-excess, 0)
        pads[axis::rank] = _halves(max(excess, 0), larger_last=auto_pad == "SAME_UPPER")
    if rank == 1:  # Caffe2's takes images alone, so this is one of a single row
        x, weight = unsqueeze(x, 2), unsqueeze(weight, 2)
        kernel, strides, adj = (1, *kernel), [1, *strides], [0, *adj]
        pads = [0, pads[0], 0, pads[1]]
    window: dict[str, Any] = {"kernels": kernel, "strides": strides, "pads": pads, "adjs": adj}
    y = call("ConvTranspose", x, weight, *bias, group=group, **window)
    return squeeze(y, 2) if rank == 1 else y


@imports
def MaxPool(
    x: Value,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    storage_order: int = 0,  # concerns the indices, which are refused
    strides: Sizes = (),
) -> Value:
    if max(dilations, default=1) > 1 and not ceil_mode:
        return _sparse_maximum(x, **_window(x, kernel_shape, strides, dilations, pads, auto_pad))
    window = _pool_window(x, kernel_shape, strides, dilations, pads, auto_pad)
    return call("MaxPool", x, **(_rounded_up(x, window) if ceil_mode else window))


def _sparse_maximum(
    x: Value, kernels: Sizes, strides: Sizes, dilations: Sizes, pads: Sizes
) -> Value:
    """Caffe2's pooling has no dilation, so this is the largest of some slices, axis by axis."""
    rank = len(kernels)
    for i, (kernel, stride, dilation) in enumerate(zip(kernels, strides, dilations, strict=True)):
        axis, span = i + 2, (kernel - 1) * dilation
        if pads[i] or pads[rank + i]:
            x = resized(pad(x, {axis: (pads[i], pads[rank + i])}, value=x.like(-np.inf)), x, axis)
        starts = arange(size(x, axis) - span, stride)
        taps = [pick(x, axis, starts + offset) for offset in range(0, span + 1, dilation)]
        x = unary("Max", *taps)
    return x


@imports
def AveragePool(
    x: Value,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    window = _pool_window(x, kernel_shape, strides, dilations, pads, auto_pad)
    if not ceil_mode:
        return call("AveragePool", x, count_include_pad=count_include_pad, **window)
    if count_include_pad and any(window.get("pads", ())):
        # These pads count towards the mean, and those that rounding up adds do not.
        rank, given = len(kernel_shape), window["pads"]
        extra = [all - own for all, own in zip(_ceiling_pads(x, window), given, strict=True)]
        x = pad(x, dict(enumerate(zip(given[:rank], given[rank:], strict=True), 2)))
        return call("AveragePool", x, **{**window, "pads": extra})
    return call("AveragePool", x, **_rounded_up(x, window))


@imports
def GlobalMaxPool(x: Value) -> Value:
    return _global("Max", x)


@imports
def GlobalAveragePool(x: Value) -> Value:
    return _global("Mean", x)


def _global(kind: str, x: Value) -> Value:
    if x.shape is None or x.rank == 4:
        return call("MaxPool" if kind == "Max" else "AveragePool", x, global_pooling=1)
    return call("Reduce" + kind, x, axes=range(2, x.rank), keepdims=1)


def _window(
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


def _pool_window(
    x: Value, kernel: Sizes, strides: Sizes, dilations: Sizes, pads: Sizes, auto_pad: str
) -> dict[str, Any]:
    require(max(dilations, default=1) == 1, "pooling with dilation")
    window = _window(x, kernel, strides, (), pads, auto_pad)
    del window["dilations"]
    return window


def _rounded_up(x: Value, window: dict[str, Any]) -> dict[str, Any]:
    """The window with a last, partial step."""
    if "pads" not in window:
        return window
    rank, pads = len(window["kernels"]), window["pads"]
    overlaps = all(k >= s for k, s in zip(window["kernels"], window["strides"], strict=True))
    if not x.is_fixed(_IMAGE) and overlaps and pads[:rank] == pads[rank:]:
        return {**window, "legacy_pad": LegacyPad.CAFFE}
    return {**window, "pads": _ceiling_pads(x, window)}


def _ceiling_pads(x: Value, window: dict[str, Any]) -> list[int]:
    rank, pads = len(window["kernels"]), list(window["pads"])
    for axis, length in enumerate(x.fixed(_IMAGE)):
        kernel, stride = window["kernels"][axis], window["strides"][axis]
        before, after = pads[axis::rank]
        last = -((kernel - length - before - after) // stride) * stride
        if last < length + before:  # a window may not start in the padding
            pads[rank + axis] = max(last + kernel - length - before, after)
    return pads


def _halves(total: int, larger_last: bool) -> list[int]:
    return sorted([total // 2, total - total // 2], reverse=not larger_last)


def _dilated(weight: Value, dilations: Sizes) -> Value:
    """A filter with its gaps written out, since Caffe2's ConvTranspose has no dilation."""
    if max(dilations, default=1) == 1:
        return weight
    taps = weight.known()
    spans = [(k - 1) * d + 1 for k, d in zip(taps.shape[2:], dilations, strict=True)]
    spread = np.zeros(check_size([*taps.shape[:2], *spans]), taps.dtype)
    spread[tuple(slice(None, None, d) for d in (1, 1, *dilations))] = taps
    return constant(spread)
