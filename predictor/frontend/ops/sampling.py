"""GridSample as an embedding bag: each result is a weighted sum of the pixels around a point."""

import math
from functools import partial, reduce
from itertools import product

from interpreter.ops.onnx.sampling import CUBIC
from interpreter.symbolic.sizes import maximum
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32, INT32, INT64, Value


@translates("GridSample")
def _grid_sample(e: Emitter, x: Value, grid: Value) -> Result:
    need(grid.dtype == FLOAT32, f"it has no kernel for {grid.dtype}")
    (batch, channels, *image), points = x.shape, math.prod(grid.shape[1:-1])
    need(image, "its input is not an image")
    grid = e.reshaped(grid, (batch, points, len(image)))
    columns = (e.sliced(grid, 2, axis, 1) for axis in reversed(range(len(image))))
    indices, weights = [], []
    for corner in product(*map(partial(_taps, e), columns, image)):
        place = e.places_along(grid.shape, 0)
        for size, (pixel, _) in zip(image, corner, strict=True):
            place = e.binary("add", e.binary("mul", place, e.sizes(size)), pixel)
        indices.append(place)
        weights.append(reduce(partial(e.binary, "mul"), (weight for _, weight in corner)))
    pixels = e.transposed(x, (0, *range(2, x.rank), 1))
    y = e.node(
        kinds.Bags(mean=False),
        e.reshaped(pixels, (batch * math.prod(image), channels)),
        e.flat(e.concat(indices, 2)),
        e.expanded(e.number(len(indices), INT32), (batch * points,)),
        e.flat(e.concat(weights, 2)),
        shape=(batch * points, channels),
    )
    y = e.reshaped(y, (batch, *e.shape[2:], channels))
    return e.transposed(y, (0, x.rank - 1, *range(1, x.rank - 1)))


def _taps(e: Emitter, at: Value, size: int) -> list[tuple[Value, Value]]:
    """Along one axis: the pixels around each point, and their weights."""
    if not e["in_pixels"]:
        at, extent = e.binary("add", at, 1), _real(e, size - e["align_corners"])
        at = e.binary("mul", e.binary("mul", at, extent), 0.5)
        at = at if e["align_corners"] else e.binary("sub", at, 0.5)
    at = at if e["mode"] == "cubic" else _folded_in(e, at, size)
    steps = {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}[e["mode"]]
    first, taps = e.unary("round" if e["mode"] == "nearest" else "floor", at), []
    for pixel in (e.binary("add", first, step) if step else first for step in steps):
        weight = _weight(e, e.unary("abs", e.binary("sub", at, pixel)))
        pixel = _folded_in(e, pixel, size)
        nearest = e.unary("replace_nan", _clamped(e, pixel, size), 0.0)
        weight = e.where(e.binary("equal", pixel, nearest), weight, e.number(0))
        taps.append((e.cast(nearest, INT64), weight))
    return taps


def _weight(e: Emitter, distance: Value) -> Value:
    def polynomial(first: float, *others: float) -> Value:
        y = e.number(first)
        for coefficient in others:
            y = e.broadcasting(kinds.Affine(), distance, y, e.number(coefficient))
        return y

    if e["mode"] != "cubic":
        return polynomial(-1, 1) if e["mode"] == "linear" else polynomial(1)
    near, far = polynomial(CUBIC + 2, -CUBIC - 3, 0, 1), polynomial(1, -5, 8, -4)
    return e.where(e.binary("less_equal", distance, 1), near, e.binary("mul", far, CUBIC))


def _real(e: Emitter, size: int) -> Value:
    return e.cast(e.sizes(size), FLOAT32)


def _clamped(e: Emitter, places: Value, size: int) -> Value:
    return e.binary("min", e.binary("max", places, 0), _real(e, size - 1))


def _folded_in(e: Emitter, places: Value, size: int) -> Value:
    if e["padding_mode"] == "reflection":
        low, span = (0.0, size - 1) if e["align_corners"] else (-0.5, size)
        away = e.unary("abs", e.binary("sub", places, low))
        away = e.binary("fmod", away, _real(e, maximum(2 * span, 1)))
        back = e.unary("abs", e.binary("sub", away, _real(e, span)))
        places = e.binary("sub", e.binary("add", _real(e, span), low), back)
    return places if e["padding_mode"] == "zeros" else _clamped(e, places, size)
