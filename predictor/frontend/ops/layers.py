"""Convolutions, matrix products and normalisation."""

import math

from interpreter.axes import split_shape
from interpreter.symbolic.sizes import broadcast_shapes, fixed, surely
from interpreter.window import Geometry
from netdef.tensors import Shape
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import Value

_WIDEST_PAD = 256  # wider ones are left to the reference, which checks the padded image's size
_WIDEST_LONE_PAD = 1 << 16  # if only one axis is padded, as for a signal with long dilations
_WIDEST_WINDOW = 1 << 20  # C multiplies these by an image's sizes, which must not overflow
_MOST_PHASES = 1024


def image_of(e: Emitter, x: Value) -> Shape:
    return x.shape[1:-1] if e.arguments.get("order") == "NHWC" else x.shape[2:]


def check_window(g: Geometry) -> None:
    need(len(g.kernel) <= 3, "its window has over three axes")
    padded = sum(not surely(a + b == 0) for a, b in zip(g.before, g.after, strict=True))
    widest, pads = _WIDEST_PAD if padded > 1 else _WIDEST_LONE_PAD, g.before + g.after
    need(all(0 <= pad <= widest for pad in pads), f"its padding is negative, or above {widest}")
    need(max(g.kernel + g.stride + g.dilation) <= _WIDEST_WINDOW, "its window is too large")


def _filters(e: Emitter, w: Value) -> Value:
    return e.transposed(w, (0, w.rank - 1, *range(1, w.rank - 1))) if e["order"] == "NHWC" else w


@translates("Conv", "Conv1D", "Conv2D", "Conv3D", "ConvRelu")
def _conv(e: Emitter, x: Value, w: Value, bias: Value | None = None) -> Result:
    w = _filters(e, w)
    check_window(geometry := e["window"].on(image_of(e, x), w.shape[2:]))
    y = e.on_channels_last(kinds.Conv(geometry, e["group"]), x, w, None, bias)
    return e.unary("clamp", y, 0.0, math.inf) if e.operator == "ConvRelu" else y


@translates("ConvTranspose")
def _conv_transpose(e: Emitter, x: Value, w: Value, bias: Value | None = None) -> Result:
    w = _filters(e, w)
    g = e["window"].transposed_on(image_of(e, x), w.shape[2:], e["adj"].sizes)
    check_window(g)
    need(len(g.kernel) == 2, f"it has no kernel for a window of {len(g.kernel)} axes")
    need(is_dense_transposed(g), "its stride leaves gaps")
    return e.on_channels_last(kinds.ConvTranspose(g, e["group"]), x, w, None, bias)


def is_dense_transposed(g: Geometry) -> bool:
    """Whether a transposed convolution has few stride phases, each with at least one filter tap."""
    axes = zip(g.kernel, g.stride, g.dilation, strict=True)
    has_taps = all(k >= s and math.gcd(s, d) == 1 for k, s, d in axes)
    return has_taps and math.prod(g.stride) <= _MOST_PHASES


def _matrix(e: Emitter, x: Value, axis: int, transposed: bool = False) -> Value:
    matrix = e.reshaped(x, tuple(map(math.prod, split_shape(x.shape, axis))))
    return e.transposed(matrix, (1, 0)) if transposed else matrix


def _rows(e: Emitter, x: Value, axis: int) -> Value:
    """x with its axes from `axis` on merged into one."""
    leading, rest = split_shape(x.shape, axis)
    return e.reshaped(x, (*leading, math.prod(rest)))


def _dense(e: Emitter, x: Value, weight: Value, bias: Value | None = None) -> Value:
    return e.node(kinds.Dense(), x, weight, None, bias, shape=(*x.shape[:-1], weight.shape[0]))


@translates("FC", "FCTransposed")
def _fully_connected(e: Emitter, x: Value, w: Value, bias: Value) -> Result:
    weight = _matrix(e, w, e["axis_w"], e.operator == "FCTransposed")
    return _dense(e, _rows(e, x, e["axis"]), weight, e.flat(bias))


@translates("MatMul")
def _mat_mul(e: Emitter, a: Value, b: Value) -> Result:
    left = _matrix(e, a, e["axis_a"], e["trans_a"])
    return product(e, left, _matrix(e, b, e["axis_b"], e["trans_b"]))


@translates("BatchMatMul")
def _batch_mat_mul(e: Emitter, a: Value, b: Value) -> Result:
    def stack(x: Value, transposed: bool, of_vector: Shape) -> Value:
        if x.rank == 1:
            return e.reshaped(x, of_vector)
        return e.transposed(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2)) if transposed else x

    left, right = stack(a, e["trans_a"], (1, *a.shape)), stack(b, e["trans_b"], (*b.shape, 1))
    return e.reshaped(product(e, left, right), e.shape)


def product(e: Emitter, a: Value, b: Value) -> Value:
    if b.constant is not None and b.rank == 2:
        return _dense(e, a, e.transposed(b, (1, 0)))
    rank = max(a.rank, b.rank)
    a, b = e.of_rank(a, rank), e.of_rank(b, rank)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return e.node(kinds.MatMul(), a, b, shape=(*batch, a.shape[-2], b.shape[-1]))


@translates("Softmax")
def _softmax(e: Emitter, x: Value) -> Result:
    rows = _rows(e, x, e["axis"])
    return e.reshaped(e.node(kinds.Softmax(rows.rank - 1), rows), x.shape)


@translates("LayerNorm", "RMSNorm")
def _layer_norm(e: Emitter, x: Value, *affine: Value) -> Result:
    centred = e.operator == "LayerNorm"
    scale, bias = map(e.flat, affine) if not centred or e["elementwise_affine"] else (None, None)
    norm = kinds.LayerNorm(e["epsilon" if centred else "eps"], centred)
    return e.reshaped(e.node(norm, _rows(e, x, e["axis"]), scale, bias), x.shape)


@translates("GroupNorm", "InstanceNorm")
def _group_norm(e: Emitter, x: Value, scale: Value, bias: Value) -> Result:
    norm = kinds.GroupNorm(e.arguments.get("group", scale.size), e["epsilon"])
    return e.on_channels_last(norm, x, e.flat(scale), e.flat(bias))


@translates("LRN")
def _lrn(e: Emitter, x: Value) -> Result:
    fixed(x.shape[e["order"].index("C")])
    return e.on_channels_last(kinds.LRN(e["size"], e["alpha"], e["beta"], e["bias"]), x)
