"""Resizing. Past what Caffe2's own operators do, it is a weighted sum of rows, axis by axis."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from exporter.onnx.importing.arrays import along, pick
from exporter.onnx.importing.graph import NeedsValues, Value, call, integers
from exporter.onnx.importing.sizes import elements
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from interpreter.axes import axis_index
from netdef.limits import check_size
from netdef.tensors import Tensor

# Where in the input the outputs i lie, given the scale and the lengths n before and m after.
_CENTRES: dict[str, Callable[[Tensor, float, int, int], Tensor]] = {
    "asymmetric": lambda i, scale, n, m: i / scale,
    "half_pixel": lambda i, scale, n, m: (i + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda i, scale, n, m: (i + 0.5) / scale - 0.5 if m > 1 else i * 0,
    "half_pixel_symmetric": lambda i, scale, n, m: (n - 1) / 2 + (i + 0.5 - m / 2) / scale,
    "tf_half_pixel_for_nn": lambda i, scale, n, m: (i + 0.5) / scale,
    "align_corners": lambda i, scale, n, m: i * (n - 1) / max(m - 1, 1),
}
_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda centres: np.ceil(centres - 0.5),
    "round_prefer_ceil": lambda centres: np.floor(centres + 0.5),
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
    factors = {axis: scale for axis, (scale, _) in changes.items()}
    is_image = x.rank == 4 and x.dtype == np.float32 and {*changes} <= {2, 3}
    is_whole = all(scale.is_integer() for scale in factors.values())
    if is_image and is_whole and mode == "nearest" and (grid, nearest_mode) in _REPEATS:
        height, width = factors.get(2, 1.0), factors.get(3, 1.0)
        return call("ResizeNearest", x, height_scale=height, width_scale=width)
    for axis, (scale, wanted) in changes.items():
        [length] = x.fixed(slice(axis, axis + 1))
        [count] = check_size([wanted or length * scale], np.float64)
        centres = _CENTRES[grid](np.arange(count), scale, length, count)
        if mode == "nearest":
            x = pick(x, axis, integers(_ROUNDINGS[nearest_mode](centres).clip(0, length - 1)))
        else:
            width = max(1 / scale, 1) if antialias else 1
            places, weights = _taps(centres, width, cubic_coeff_a if mode == "cubic" else None)
            if exclude_outside:
                weights = weights * ((places >= 0) & (places < length))
            x = _blend(x, axis, places.clip(0, length - 1), weights / weights.sum(0))
    return x


def _changes(
    x: Value, axes: Sequence[int], scales: Value | None, sizes: Value | None
) -> dict[int, tuple[float, int | None]]:
    """The scale of each axis that changes, and its new length if that is given."""
    axes = axes or range(x.rank)
    if sizes is None:
        pairs = zip(axes, scales.items() if scales else [], strict=True)
        return {axis: (scale, None) for axis, scale in pairs if scale != 1}
    changes: dict[int, tuple[float, int | None]] = {}
    known = elements(sizes)
    for axis, wanted in zip(axes, [None] * len(axes) if known is None else known, strict=True):
        if wanted is None or wanted != x.dims[axis]:
            if not isinstance(wanted, int):
                raise NeedsValues(sizes)
            changes[axis] = wanted / x.fixed(slice(axis, axis + 1))[0], wanted
    return changes


def _taps(centres: Tensor, width: float, cubic: float | None) -> tuple[Tensor, Tensor]:
    """The places that each output reads, and their weights: a row of each per tap."""
    reach = int(np.ceil(width * (1 if cubic is None else 2)))
    places = np.floor(centres) + np.arange(1 - reach, reach + 1)[:, None]
    d = np.abs(places - centres) / width
    if cubic is None:
        return places, np.maximum(1 - d, 0)
    near, far = ((cubic + 2) * d - cubic - 3) * d * d + 1, cubic * (((d - 5) * d + 8) * d - 4)
    return places, np.select([d <= 1, d < 2], [near, far])


def _blend(x: Value, axis: int, places: Tensor, weights: Tensor) -> Value:
    terms = (
        pick(x, axis, integers(row)) * along(x.like(weight), axis, x.rank)
        for row, weight in zip(places, weights, strict=True)
    )
    return reduce(Value.__add__, terms)
