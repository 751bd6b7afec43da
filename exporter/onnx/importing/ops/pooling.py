"""Pooling. Windows that Caffe2's operators cannot express use netbrew's ONNX-style ones."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from exporter.onnx.importing.arrays import cast, expand, reshape, shape_of
from exporter.onnx.importing.graph import Value, call, calls, integers, shaped, unary
from exporter.onnx.importing.ops.convolution import window_for
from exporter.onnx.importing.ops.images import Pad
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from exporter.onnx.types import Unsupported

Sizes = Sequence[int]


@imports
def MaxPool(x: Value, *, outputs: int, **attributes: Any) -> list[Value]:
    """ONNX's rules have checked the attributes' names."""
    if outputs == 1:
        with suppress(Unsupported):
            real = x if x.dtype.kind == "f" else cast(x, np.float32)
            return [call("MaxPool", real, **_caffe2_window(x, **attributes))]
    return calls([x.dtype, np.dtype(np.int64)][:outputs], "MaxPoolWithIndices", x, **attributes)


@imports
def AveragePool(x: Value, *, count_include_pad: int = 0, **attributes: Any) -> Value:
    with suppress(Unsupported):
        window = _caffe2_window(x, **attributes)
        given = _caffe2_window(x, **{**attributes, "ceil_mode": 0})
        if window == given or not count_include_pad:
            return call("AveragePool", x, count_include_pad=count_include_pad, **window)
        # The given pads count towards the mean, and those that ceil_mode adds do not.
        extra = [all - own for all, own in zip(window["pads"], given["pads"], strict=True)]
        x = Pad(x, integers(given["pads"]), None, integers(range(2, 2 + len(extra) // 2)))
        return call("AveragePool", x, **{**window, "pads": extra})
    return call("SumPool", x, average=1, count_include_pad=count_include_pad, **attributes)


@imports
def LpPool(x: Value, *, p: float = 2, **attributes: Any) -> Value:
    powers = unary("Pow", unary("Abs", x), exponent=float(p))
    return unary("Pow", call("SumPool", powers, **attributes), exponent=1 / p)


@imports
def GlobalLpPool(x: Value, *, p: float = 2) -> Value:
    powers = unary("Pow", unary("Abs", x), exponent=float(p))
    return unary(
        "Pow", call("ReduceSum", powers, axes=range(2, x.rank), keepdims=1), exponent=1 / p
    )


@imports
def MaxUnpool(
    x: Value,
    places: Value,
    shape: Value | None = None,
    *,
    kernel_shape: Sizes,
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    rank = len(kernel_shape)
    if shape is None:
        steps = integers([1, 1, *(strides or [1] * rank)])
        borders = np.reshape(pads or [0] * 2 * rank, (2, rank)).sum(0)
        shape = (shape_of(x) - 1) * steps + integers([1, 1, *(kernel_shape - borders)])
    zeros = reshape(expand(x.like(0), shape), [-1])
    y = call("ScatterElements", zeros, reshape(places, [-1]), reshape(x, [-1]))
    return shaped(reshape(y, shape), (None,) * (2 + rank))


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


def _caffe2_window(
    x: Value,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    storage_order: int = 0,  # concerns the indices alone
    strides: Sizes = (),
) -> dict[str, Any]:
    require(max(dilations, default=1) == 1, "pooling with dilation")
    window = window_for(x, kernel_shape, strides, (), pads, auto_pad)
    del window["dilations"]
    if ceil_mode and not auto_pad.startswith("SAME"):
        window["pads"] = _rounded_up(window["pads"], kernel_shape, window["strides"])
    return window


def _rounded_up(pads: Sizes, kernel: Sizes, strides: Sizes) -> list[int]:
    """Pads that emulate ceil_mode at any size. No window starts in the added padding."""
    rank = len(kernel)
    axes = zip(pads[rank:], kernel, strides, strict=True)
    return [*pads[:rank], *(max(min(pad + s, k) - 1, pad) for pad, k, s in axes)]
