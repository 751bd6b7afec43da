"""Padding, resizing and rearranging images."""

import math
from collections.abc import Sequence

import numpy as np

from exporter.onnx.importing.arrays import (
    cast,
    concat,
    reshape,
    size,
    transpose,
)
from exporter.onnx.importing.graph import Value, call, integers, shaped
from exporter.onnx.importing.table import imports
from interpreter.ops.onnx.slicing import borders


@imports
def Pad(
    x: Value,
    pads: Value | None = None,
    value: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
    paddings: Sequence[int] = (),  # opset 1's name for pads
) -> Value:
    pads, value = pads or integers(paddings), cast(value, x.dtype) if value else x.like(0)
    settings = pads, value, *filter(None, [axes])
    if x.shape is None or any(each.array is None for each in (pads, axes or pads)):
        return shaped(call("Pad", x, *settings, mode=mode), x.shape and (None,) * x.rank)
    amounts = borders(x.rank, pads.items(), axes.items() if axes else None)
    if not any(map(any, amounts)):
        return x
    is_image = x.rank == 4 and x.dtype == np.float32 and amounts[:2] == [(0, 0)] * 2
    if is_image and mode != "wrap" and value.array is not None and _fits(x, amounts, mode):
        (top, bottom), (left, right) = amounts[2:]
        y = call(
            "PadImage", x, pads=[top, left, bottom, right], mode=mode, value=float(value.item())
        )
    else:
        y = call("Pad", x, *settings, mode=mode)
    return shaped(
        y, tuple(None if any(ends) else n for n, ends in zip(x.shape, amounts, strict=True))
    )


def _fits(x: Value, amounts: list[tuple[int, int]], mode: str) -> bool:
    """Whether PadImage can do it: it does not crop, or reflect more than once."""
    room = {axis: x.size(axis) if mode == "reflect" else None for axis in (2, 3)}
    return all(0 <= n < (room[axis] or math.inf) for axis in room for n in amounts[axis])


@imports
def Col2Im(
    x: Value,
    image: Value,
    block: Value,
    *,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    return call("Fold", x, image, block, dilations=dilations, pads=pads, strides=strides)


@imports
def DepthToSpace(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    block, (_, channels, height, width) = integers([blocksize]), _sizes(x)
    channels = channels / blocksize**2
    parts = [block, block, channels] if mode == "DCR" else [channels, block, block]
    axes = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    blocks = transpose(_batch_of(x, *parts, height, width), *axes)
    return _batch_of(blocks, channels, height * block, width * block)


@imports
def SpaceToDepth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    block, (_, channels, height, width) = integers([blocksize]), _sizes(x)
    blocks = _batch_of(x, channels, height / block, block, width / block, block)
    axes = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return _batch_of(
        transpose(blocks, *axes), channels * blocksize**2, height / block, width / block
    )


def _sizes(x: Value) -> list[Value]:
    return [size(x, axis) for axis in range(x.rank)]


def _batch_of(x: Value, *sizes: Value) -> Value:
    return reshape(x, concat([integers([0]), *sizes], 0))


@imports
def ImageDecoder(encoded: Value, *, pixel_format: str = "RGB") -> Value:
    return call("ImageDecoder", cast(encoded, np.uint8), pixel_format=pixel_format)
