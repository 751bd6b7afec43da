"""Resizing. Past what Caffe2's own operators do, it is a weighted sum of rows, axis by axis."""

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
    where,
)
from exporter.onnx.importing.graph import Value, call, constant, integers, shaped, unary
from exporter.onnx.importing.sizes import elements
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from interpreter.axes import axis_index

# Where in the input the outputs i lie, given the scale and the lengths n before and m after.
_CENTRES: dict[str, Callable[[Value, Value, Value, Value], Value]] = {
    "asymmetric": lambda i, scale, n, m: i / scale,
    "half_pixel": lambda i, scale, n, m: (i + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda i, scale, n, m: where(m > 1, (i + 0.5) / scale - 0.5, i),
    "half_pixel_symmetric": lambda i, scale, n, m: (n - 1) / 2 + (i + 0.5 - m / 2) / scale,
    "tf_half_pixel_for_nn": lambda i, scale, n, m: (i + 0.5) / scale,
    "align_corners": lambda i, scale, n, m: i * (n - 1) / maximum(m - 1, m.like(1)),
}
_ROUNDINGS: dict[str, Callable[[Value], Value]] = {
    "floor": lambda centres: unary("Floor", centres),
    "ceil": lambda centres: unary("Ceil", centres),
    "round_prefer_floor": lambda centres: unary("Ceil", centres - 0.5),
    "round_prefer_ceil": lambda centres: unary("Floor", centres + 0.5),
}
_REPEATS = {("asymmetric", "floor"), ("half_pixel", "round_prefer_floor")}


@imports
def Upsample(x: Value, scales: Value, *, mode: str = "nearest") -> Value:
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
    extrapolation_value: float = 0.0,  # concerns tf_crop_and_resize alone, as does roi
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    opset: int,
) -> Value:
    if opset < 11 and roi:
        require(mode != "nearest" or min(roi.items()) >= 1, "shrinking before opset 11")
        return Upsample(x, roi, mode=mode)
    grid = coordinate_transformation_mode
    require(grid in _CENTRES, f"the transformation {grid!r}")
    require(keep_aspect_ratio_policy == "stretch", "keeping the aspect ratio")
    require(mode == "nearest" or x.dtype.kind == "f", "interpolating integers")
    changes = _changes(x, [axis_index(axis, x.rank) for axis in axes], scales, sizes)
    factors = {axis: s.item() for axis, (s, _) in changes.items() if s.array is not None}
    is_image = x.rank == 4 and x.dtype == np.float32 and {*changes} <= {2, 3}
    is_whole = {*changes} == {axis for axis, scale in factors.items() if scale.is_integer()}
    if is_image and is_whole and mode == "nearest" and (grid, nearest_mode) in _REPEATS:
        height, width = factors.get(2, 1.0), factors.get(3, 1.0)
        return call("ResizeNearest", x, height_scale=height, width_scale=width)
    for axis, (scale, count) in changes.items():
        length, outputs = _length(x, axis), cast(arange(count), np.float32)
        centres = _CENTRES[grid](outputs, scale, length, cast(count, np.float32))
        if mode == "nearest":
            x = _rows(x, axis, _ROUNDINGS[nearest_mode](centres))
            continue
        spread = max(1 / scale.item(), 1) if antialias else 1
        taps = _taps(centres, spread, cubic_coeff_a if mode == "cubic" else None)
        if exclude_outside:
            taps = [(at, w * cast((at >= 0) & (at < length), w.dtype)) for at, w in taps]
        x = _blend(x, axis, taps)
    return x


def _changes(
    x: Value, axes: Sequence[int], scales: Value | None, sizes: Value | None
) -> dict[int, tuple[Value, Value]]:
    """The scale and the new length of each axis that may change."""
    axes = axes or range(x.rank)
    if sizes is None:
        pairs = zip(axes, scales.items() if scales else [], strict=True)
        changed = {axis: constant([scale], np.float32) for axis, scale in pairs if scale != 1}
        return {axis: (s, cast(_length(x, axis) * s, np.int64)) for axis, s in changed.items()}
    changes, known = {}, elements(sizes)
    for i, axis in enumerate(axes):
        wanted = None if known is None else known[i]
        if wanted is None or wanted != x.dims[axis]:
            count = integers([wanted]) if isinstance(wanted, int) else cut(sizes, 0, i, i + 1)
            changes[axis] = cast(count, np.float32) / _length(x, axis), count
    return changes


def _length(x: Value, axis: int) -> Value:
    return cast(size(x, axis), np.float32)


def _taps(centres: Value, spread: float, cubic: float | None) -> list[tuple[Value, Value]]:
    """For each tap, the place that each output reads and its weight."""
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
    """x at those places along an axis, or at its edge for any that lie beyond."""
    inside = minimum(unary("Relu", places), _length(x, axis) - 1)
    return pick(x, axis, shaped(cast(inside, np.int64), (None,)))


def _blend(x: Value, axis: int, taps: list[tuple[Value, Value]]) -> Value:
    total = reduce(Value.__add__, (weights for _, weights in taps))
    terms = [_rows(x, axis, at) * along(cast(w / total, x.dtype), axis, x.rank) for at, w in taps]
    return shaped(reduce(Value.__add__, terms), terms[0].shape)
