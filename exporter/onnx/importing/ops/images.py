"""Padding, resizing and rearranging images."""

import math
from collections.abc import Mapping

import numpy as np

from exporter.onnx.importing.arrays import (
    concat,
    cut,
    expand,
    pick,
    reshape,
    resized,
    size,
    transpose,
)
from exporter.onnx.importing.graph import Value, call, integers
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from interpreter.axes import axis_index
from netdef.limits import check_size


@imports
def Pad(
    x: Value,
    pads: Value,
    value: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    places = [axis_index(axis, x.rank) for axis in axes.items()] if axes else range(x.rank)
    before, after = pads.known().reshape(2, -1).tolist()
    return pad(x, dict(zip(places, zip(before, after, strict=True), strict=True)), mode, value)


def pad(
    x: Value,
    pads: Mapping[int, tuple[int, int]],
    mode: str = "constant",
    value: Value | None = None,
) -> Value:
    """`pads` has the amounts before and after each axis. A negative one crops."""
    pads = {axis: amounts for axis, amounts in pads.items() if any(amounts)}
    value = value or x.like(0)
    is_image = x.rank == 4 and x.dtype == np.float32 and {*pads} <= {2, 3}
    if pads and is_image and mode != "wrap" and value.array is not None and _fits(x, pads, mode):
        (top, bottom), (left, right) = pads.get(2, (0, 0)), pads.get(3, (0, 0))
        sides = [top, left, bottom, right]
        return call("PadImage", x, pads=sides, mode=mode, value=float(value.item()))
    for axis, (before, after) in pads.items():
        crop, amounts = (max(-before, 0), min(after, 0) - 1), (max(before, 0), max(after, 0))
        if mode == "constant":  # a crop may then reach into the border
            x = cut(_pad_axis(x, axis, amounts, mode, value), axis, *crop)
        else:
            x = _pad_axis(cut(x, axis, *crop), axis, amounts, mode, value)
    return x


def _fits(x: Value, pads: Mapping[int, tuple[int, int]], mode: str) -> bool:
    """PadImage does not crop, nor reflect more than once."""
    room = {axis: x.size(axis) if mode == "reflect" else None for axis in pads}
    return all(0 <= n < (room[axis] or math.inf) for axis in pads for n in pads[axis])


def _pad_axis(x: Value, axis: int, amounts: tuple[int, int], mode: str, value: Value) -> Value:
    def border(amount: int) -> list[Value]:
        shape = concat([integers([amount]) if i == axis else size(x, i) for i in range(x.rank)], 0)
        return [expand(reshape(value, [1]), shape)] if amount else []

    length = x.size(axis)
    if mode == "constant":
        joined = concat([*border(amounts[0]), x, *border(amounts[1])], axis)
        return resized(joined, x, axis, length and length + sum(amounts))
    require(mode in ("edge", "reflect", "wrap"), f"the mode {mode!r}")
    [length] = x.fixed(slice(axis, axis + 1))
    check_size([length + sum(amounts)])
    return pick(x, axis, integers(np.pad(np.arange(length), amounts, mode)))  # type: ignore[call-overload]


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
