"""Resizing. What Caffe2's operators cannot do becomes a weighted sum of rows, axis by axis."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from exporter.onnx.importing.arrays import (
    along,
    arange,
    cast,
    cut,
    maximum,
    minimum,
    pick,
    size,
    take,
    where,
)
from exporter.onnx.importing.graph import Value, call, constant, integers, shaped, unary
from exporter.onnx.importing.sizes import elements
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from interpreter.axes import axis_index

Changes = dict[int, tuple[Value, Value]]
"""The scale and the new length of each axis that may change."""

# The input coordinate of output index i, given the scale, the old length n and the new length m.
_CENTRES: dict[str, Callable[[Value, Value, Value, Value], Value]] = {
    "asymmetric": lambda i, scale, n, m: i / scale,
    "half_pixel": lambda i, scale, n, m: (i + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda i, scale, n, m: where(m > 1, (i + 0.5) / scale - 0.5, i),
    "half_pixel_symmetric": lambda i, scale, n, m: (n - 1) / 2 + (i + 0.5 - m / 2) / scale,
    "tf_half_pixel_for_nn": lambda i, scale, n, m: (i + 0.5) / scale,
    "align_corners": lambda i, scale, n, m: i * (n - 1) / maximum(m - 1, m.like(1)),
}
_ROUNDINGS: dict[str, Callable[[Value, Value], Value]] = {
    "older": lambda at, scale: where(scale < 1, unary("Ceil", at), unary("Floor", at)),
    "floor": lambda centres, _: unary("Floor", centres),
    "ceil": lambda centres, _: unary("Ceil", centres),
    "round_prefer_floor": lambda centres, _: unary("Ceil", centres - 0.5),
    "round_prefer_ceil": lambda centres, _: unary("Floor", centres + 0.5),
}
_CROP = "tf_crop_and_resize"
_REPEATS = {("asymmetric", "older"), ("asymmetric", "floor"), ("half_pixel", "round_prefer_floor")}


@imports
def Upsample(
    x: Value,
    scales: Value | None = None,
    *,
    height_scale: float = 1.0,  # it and width_scale are from before opset 7
    mode: str = "nearest",
    width_scale: float = 1.0,
) -> Value:
    scales, mode = (
        scales or constant([1, 1, height_scale, width_scale], np.float32),
        mode.removeprefix("bi"),
    )
    older = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return Resize(x, None, scales, mode=mode, opset=11, **older)  # type: ignore[arg-type]


@imports
def Resize(
    x: Value,
    roi: Value | None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    opset: int,
) -> Value:
    if opset < 11 and roi:
        roi, scales, coordinate_transformation_mode, nearest_mode = None, roi, "asymmetric", "older"
    grid = coordinate_transformation_mode
    require(grid in _CENTRES or (grid == _CROP and roi), f"the transformation {grid!r}")
    require(mode in ("nearest", "linear", "cubic"), f"the mode {mode!r}")
    x = x if mode == "nearest" or x.dtype.kind == "f" else cast(x, np.float32)
    axes = [axis_index(axis, x.rank) for axis in axes] or range(x.rank)
    if sizes and sizes.size(0) != 0:
        changes = _to_sizes(x, axes, sizes, keep_aspect_ratio_policy, grid == _CROP)
    else:
        changes = _by_scales(x, axes, scales or constant([]), grid == _CROP)
    factors = {axis: s.item() for axis, (s, _) in changes.items() if s.array is not None}
    is_image = x.rank == 4 and x.dtype == np.float32 and {*changes} <= {2, 3}
    is_whole = {*changes} == {axis for axis, scale in factors.items() if scale.is_integer()}
    if is_image and is_whole and mode == "nearest" and (grid, nearest_mode) in _REPEATS:
        height, width = factors.get(2, 1.0), factors.get(3, 1.0)
        return call("ResizeNearest", x, height_scale=height, width_scale=width)
    for axis, (scale, count) in changes.items():
        length, outputs = _length(x, axis), cast(arange(count), np.float32)
        if roi and grid == _CROP:
            ends = (take(roi, 0, axes.index(axis) + i * len(axes)) for i in (0, 1))
            centres = _in_crop(outputs, length, cast(count, np.float32), *ends)
        else:
            centres = _CENTRES[grid](outputs, scale, length, cast(count, np.float32))
        if mode == "nearest":
            x = _rows(x, axis, _ROUNDINGS[nearest_mode](centres, scale))
        else:
            spread = max(1 / scale.item(), 1) if antialias else 1
            taps = _taps(centres, spread, cubic_coeff_a if mode == "cubic" else None)
            if exclude_outside:
                taps = [(at, w * cast((at >= 0) & (at < length), w.dtype)) for at, w in taps]
            x = _blend(x, axis, taps)
        if grid == _CROP:
            is_inside = along((centres >= 0) & (centres <= length - 1), axis, x.rank)
            x = where(is_inside, x, x.like(extrapolation_value))
    return x


def _in_crop(i: Value, n: Value, m: Value, start: Value, end: Value) -> Value:
    start, end = cast(start, np.float32), cast(end, np.float32)
    spaced = start * (n - 1) + i * (end - start) * (n - 1) / maximum(m - 1, m.like(1))
    return where(m > 1, spaced, (start + end) * (n - 1) / 2)


def _by_scales(x: Value, axes: Sequence[int], scales: Value, all_change: bool) -> Changes:
    if scales.size(0) not in (None, len(axes)):
        raise ValueError(f"it needs {len(axes)} scales or sizes")
    changes = {}
    for i, axis in enumerate(axes):
        scale = cut(shaped(scales, (len(axes),)), 0, i, i + 1)
        if all_change or scale.array is None or scale.item() != 1:
            changes[axis] = scale, cast(_length(x, axis) * scale, np.int64)
    return changes


def _to_sizes(
    x: Value, axes: Sequence[int], sizes: Value, policy: str, all_change: bool
) -> Changes:
    changes, known = {}, elements(sizes)
    for i, axis in enumerate(axes):
        wanted = None if known is None else known[i]
        if wanted is None or wanted != x.dims[axis] or all_change or policy != "stretch":
            count = integers([wanted]) if isinstance(wanted, int) else cut(sizes, 0, i, i + 1)
            changes[axis] = cast(count, np.float32) / _length(x, axis), count
        else:
            x.size(axis)  # records that skipping the axis relies on its declared size
    if policy == "stretch":
        return changes
    require(policy in ("not_larger", "not_smaller"), f"the policy {policy!r}")
    scale = reduce(minimum if policy == "not_larger" else maximum, (s for s, _ in changes.values()))
    return {axis: (scale, cast(_length(x, axis) * scale + 0.5, np.int64)) for axis in axes}


def _length(x: Value, axis: int) -> Value:
    return cast(size(x, axis), np.float32)


def _taps(centres: Value, spread: float, cubic: float | None) -> list[tuple[Value, Value]]:
    """For each tap of the filter: the index that each output reads, and its weight."""
    reach, taps = math.ceil(spread * (1 if cubic is None else 2)), []
    for offset in range(1 - reach, reach + 1):
        places = unary("Floor", centres) + offset
        d = unary("Abs", places - centres) / spread
        if cubic is None:
            taps.append((places, unary("Relu", 1 - d)))
        else:
            d = unary("Clip", d, max=2.0)  # where the outer curve reaches 0
            inner = ((cubic + 2) * d - cubic - 3) * d * d + 1
            taps.append((places, where(d <= 1, inner, cubic * (((d - 5) * d + 8) * d - 4))))
    return taps


def _rows(x: Value, axis: int, places: Value) -> Value:
    """Gather along an axis, with the indices clamped to its edges."""
    inside = minimum(unary("Relu", places), _length(x, axis) - 1)
    return pick(x, axis, shaped(cast(inside, np.int64), (None,)))


def _blend(x: Value, axis: int, taps: list[tuple[Value, Value]]) -> Value:
    total = reduce(Value.__add__, (weights for _, weights in taps))
    terms = [_rows(x, axis, at) * along(cast(w / total, x.dtype), axis, x.rank) for at, w in taps]
    return shaped(reduce(Value.__add__, terms), terms[0].shape)
