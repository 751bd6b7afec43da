"""Pooling, padding and resizing."""

import math
from collections.abc import Sequence

from interpreter.symbolic.sizes import maximum
from interpreter.window import Geometry
from predictor.frontend.ops.layers import check_window, image_of
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32, INT64, NUMBERS, Value

_POOLS = [f"{kind}Pool{rank}" for kind in ("Max", "Average") for rank in ("", "1D", "2D", "3D")]


def _first_axis(e: Emitter) -> int:
    return 1 if e.arguments.get("order") == "NHWC" else 2


def pool_window(e: Emitter, x: Value) -> Geometry:
    g: Geometry = e["window"].on(image := image_of(e, x))
    check_window(g)
    sweeps = zip(image, g.kernel, g.stride, g.before, g.output, strict=True)
    for size, kernel, stride, before, count in sweeps:
        has_pixels = before < kernel and (count - 1) * stride - before < size
        need(has_pixels, "some window holds only padding")
    return g


@translates(*_POOLS)
def _pool(e: Emitter, x: Value) -> Result:
    image, is_max = image_of(e, x), e.operator.startswith("Max")
    if e["window"].global_pooling:
        axes = tuple(range(_first_axis(e), _first_axis(e) + len(image)))
        return e.node(kinds.Reduce("max" if is_max else "mean", axes), x, shape=e.shape)
    g = pool_window(e, x)
    pool = kinds.Pool("max", g) if is_max else kinds.Pool("mean", g, e["count_include_pad"])
    return e.on_channels_last(pool, x)


@translates("LpPool")
def _lp_pool(e: Emitter, x: Value) -> Result:
    need(e["p"] > 0, "p is not positive")
    g, powers = pool_window(e, x), e.unary("power", e.unary("abs", x), e["p"])
    means = e.on_channels_last(kinds.Pool("mean", g, count_padding=True), powers)
    sums = e.binary("mul", means, e.cast(e.sizes(math.prod(g.kernel)), FLOAT32))
    return e.unary("power", sums, 1 / e["p"])


@translates("PadImage")
def _pad(e: Emitter, x: Value) -> Result:
    image, first = image_of(e, x), _first_axis(e)
    g = e["window"].border(image)
    need(min(g.before + g.after) >= 0, "it crops")
    if e["mode"] == "reflect":
        pads = zip(g.before, g.after, image, strict=True)
        need(all(max(head, tail) < size for head, tail, size in pads), "it reflects twice")
    before = (*[0] * first, *g.before, *[0] * (2 - first))
    return e.node(kinds.Pad(before, e["mode"], e["value"]), x, shape=e.shape)


def _positions(e: Emitter, count: int) -> Value:
    return e.cast(e.arange(count), FLOAT32)


def _within(e: Emitter, indices: Value, size: int) -> Value:
    return e.binary("min", indices, e.sizes(size - 1))


def repeated(e: Emitter, x: Value, first: int, scales: Sequence[float]) -> Value:
    """Nearest-neighbour resizing of the axes from `first` on. A later pass fuses the gathers."""
    for axis, scale in enumerate(scales, first):
        sources = e.cast(e.binary("div", _positions(e, e.shape[axis]), scale), INT64)
        shape = (*e.shape[: axis + 1], *x.shape[axis + 1 :])
        x = e.node(kinds.Gather(axis), x, _within(e, sources, x.shape[axis]), shape=shape)
    return x


@translates("ResizeNearest", "ResizeNearest3D", types=NUMBERS)
def _resize_nearest(e: Emitter, x: Value, scales: Value | None = None) -> Result:
    names = [
        name for name in ("temporal_scale", "height_scale", "width_scale") if name in e.arguments
    ]
    given = e.known(scales) if scales else [e[name] for name in names]
    return repeated(e, x, _first_axis(e), given)


@translates("UpsampleNearest", types=NUMBERS)
def _upsample_nearest(e: Emitter, x: Value) -> Result:
    return repeated(e, x, x.rank - 2, [e["scale"]] * 2)


@translates("UpsampleBilinear", "Interp")
def _upsample_bilinear(e: Emitter, x: Value, scales: Value | None = None) -> Result:
    tables = []
    for size, count in zip(x.shape[2:], e.shape[2:], strict=True):
        old, new = (e.cast(e.sizes(span), FLOAT32) for span in (size - 1, maximum(count - 1, 1)))
        positions = e.of_rank(e.binary("mul", _positions(e, count), e.binary("div", old, new)), 2)
        below = e.cast(positions, INT64)
        share = e.binary("sub", positions, e.cast(below, FLOAT32))
        tables.append(e.concat([below, _within(e, e.binary("add", below, 1), size)], 0))
        tables.append(e.concat([e.binary("sub", e.number(1), share), share], 0))
    return e.node(kinds.Resize((2, 3)), x, *tables, shape=e.shape)


@translates("SpaceToBatch")
def _to_batch(e: Emitter, x: Value) -> Result:
    blocks, (_, _, height, width) = e["blocks"], e.shape
    pad = kinds.Pad((0, 0, blocks.rows[0], blocks.columns[0]), "constant")
    x = e.node(pad, x, shape=(*x.shape[:2], height * blocks.size, width * blocks.size))
    cut = e.reshaped(x, (*x.shape[:2], height, blocks.size, width, blocks.size))
    return e.reshaped(e.transposed(cut, (3, 5, 0, 1, 2, 4)), e.shape)


@translates("BatchToSpace", types=NUMBERS)
def _from_batch(e: Emitter, x: Value) -> Result:
    blocks, size = e["blocks"], e["blocks"].size
    cut = e.transposed(e.reshaped(x, (size, size, e.shape[0], *x.shape[1:])), (2, 3, 4, 0, 5, 1))
    padded = e.reshaped(cut, (*e.shape[:2], x.shape[2] * size, x.shape[3] * size))
    return e.node(kinds.Slice((0, 0, blocks.rows[0], blocks.columns[0])), padded, shape=e.shape)


@translates("ChannelShuffle", types=NUMBERS)
def shuffle(e: Emitter, x: Value) -> Result:
    axes = list(range(x.rank))
    last = axes if e["order"] == "NHWC" else [0, *axes[2:], 1]
    image = e.transposed(x, last)
    groups = e.reshaped(image, (*image.shape[:-1], e["group"], image.shape[-1] // e["group"]))
    shuffled = e.reshaped(e.transposed(groups, (*axes[:-1], x.rank, x.rank - 1)), image.shape)
    return e.transposed(shuffled, [last.index(axis) for axis in axes])
