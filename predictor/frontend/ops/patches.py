"""Windowed operators that the pooling kernels cannot do, computed from im2col patches."""

import math

from interpreter.symbolic.sizes import maximum
from interpreter.window import Geometry
from predictor.frontend.ops.images import pool_window
from predictor.frontend.ops.layers import check_window
from predictor.frontend.ops.reductions import reduced
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32, INT64, Value

_MOST_TAPS = 256  # each is a copy of the result's size


def _patches(e: Emitter, x: Value, g: Geometry, fill: float, beyond: float) -> Value:
    """Patches as [batch, channels, taps, ...]. `beyond` fills what lies past the padding."""
    check_window(g)
    need(math.prod(g.kernel) <= _MOST_TAPS, "its window is too large")
    need(all(count > 0 for count in g.output), "its window is larger than its image")
    padded = [size + a + b for size, a, b in zip(x.shape[2:], g.before, g.after, strict=True)]
    x = e.node(kinds.Pad((0, 0, *g.before), "constant", fill), x, shape=(*x.shape[:2], *padded))
    axes = list(zip(g.kernel, g.stride, g.dilation, g.output, strict=True))
    reached = map(maximum, padded, [(k - 1) * d + (n - 1) * s + 1 for k, s, d, n in axes])
    x = e.node(kinds.Pad((0,) * x.rank, "constant", beyond), x, shape=(*x.shape[:2], *reached))
    for axis, (kernel, stride, dilation, count) in enumerate(axes, 2):
        taps = e.binary("mul", e.places_along((kernel, count), 0), dilation)
        x = e.gathered(x, axis, e.binary("add", taps, e.binary("mul", e.arange(count), stride)))
    pairs = [size for pair in zip(g.kernel, g.output, strict=True) for size in pair]
    x = e.reshaped(x, (*x.shape[:2], *pairs))
    x = e.transposed(x, (0, 1, *range(2, x.rank, 2), *range(3, x.rank, 2)))
    return e.reshaped(x, (*x.shape[:2], math.prod(g.kernel), *g.output))


def _sliding(e: Emitter, x: Value) -> Geometry:
    need(x.rank > 2, "its input is not an image")
    return Geometry(*zip(*e["sliding"].over(x.shape[2:], e["kernel_shape"]), strict=True))


@translates("SumPool")
def _sum_pool(e: Emitter, x: Value) -> Result:
    g, counts_pads = _sliding(e, x), e["count_include_pad"]
    y = reduced(e, "sum", _patches(e, x, g, 0, 0), [2])
    if e["average"]:
        ones = e.expanded(e.number(1), (1, 1, *x.shape[2:]))
        counted = _patches(e, ones, g, counts_pads, counts_pads and max(g.dilation) > 1)
        y = e.binary("div", y, reduced(e, "sum", counted, [2]))
    return e.reshaped(y, e.shape)


def _maxima(e: Emitter, x: Value, g: Geometry) -> tuple[Value, list[Value]]:
    """The largest element under each window, and its coordinate along each axis of the image."""
    patches = _patches(e, x, g, -math.inf, -math.inf)
    maxima, coordinates = reduced(e, "max", patches, [2]), list[Value]()
    tap = e.node(kinds.ArgReduce("max", 2), patches, shape=maxima.shape, dtype=INT64)
    tap = e.reshaped(tap, e.shape)
    for axis in reversed(range(len(g.kernel))):
        first = e.binary("mul", e.places_along(g.output, axis), g.stride[axis])
        offset = e.binary("mul", e.binary("mod", tap, g.kernel[axis]), g.dilation[axis])
        coordinates.insert(
            0, e.binary("add", offset, e.binary("sub", first, e.sizes(g.before[axis])))
        )
        tap = e.binary("div", tap, g.kernel[axis])
    return e.reshaped(maxima, e.shape), coordinates


@translates("MaxPoolWithIndices")
def _max_pool(e: Emitter, x: Value) -> Result:
    maxima, coordinates = _maxima(e, x, _sliding(e, x))
    place = e.reshaped(e.arange(math.prod(x.shape[:2])), (*x.shape[:2], *[1] * (x.rank - 2)))
    axes = list(zip(x.shape[2:], coordinates, strict=True))
    for size, coordinate in axes[:: -1 if e["storage_order"] else 1]:
        inside = e.binary("max", coordinate, 0)  # padding ties with a window of -inf
        place = e.binary("add", e.binary("mul", place, e.sizes(size)), inside)
    return [maxima, place]


@translates("MaxPoolMask")
def _max_pool_mask(e: Emitter, x: Value) -> Result:
    need(x.rank == 4, "its input is not an image")
    _, (rows, columns) = _maxima(e, x, pool_window(e, x))
    return e.cast(e.binary("add", e.binary("mul", rows, e.sizes(x.shape[3])), columns), FLOAT32)


@translates("Im2Col")
def _columns(e: Emitter, x: Value) -> Result:
    need(e["order"] == "NCHW", "its channels are last")
    return e.reshaped(_patches(e, x, e["window"].on(x.shape[2:]), 0, 0), e.shape)
