"""Convolution, pooling, matrix products and normalisation."""

import math
from typing import Any

import numpy as np

from interpreter.axes import as_matrix, split_shape
from interpreter.window import Geometry, channels_first
from netdef.tensors import Shape, Tensor
from predictor.graph import kinds
from predictor.graph.emitter import Emitter, constant
from predictor.graph.ir import Value
from predictor.graph.kinds import RELU
from predictor.graph.layout import TO_NCHW, TO_NHWC
from predictor.graph.sharing import shared
from predictor.graph.translations.table import Result, translates

_WIDEST_PAD = 256  # wider ones are left to the reference, which checks the padded image's size
_LONGEST_SUM = 4096  # a longer one, term by term in float32, would lose digits


@translates("Conv", "Conv2D", "ConvRelu")
def _conv(e: Emitter, x: Value, w: Tensor, bias: Tensor | None = None) -> Result:
    weight = shared(channels_first, w, e["order"])
    geometry = e["window"].on(_image(e, x), weight.shape[2:])
    if not _is_usual(geometry):
        return None
    y = e.on_channels_last(kinds.Conv(weight, geometry, e["group"], bias=bias), x)
    return e.node(RELU, y) if e.step.op.type == "ConvRelu" else y


@translates("ConvTranspose")
def _conv_transpose(e: Emitter, x: Value, w: Tensor, bias: Tensor | None = None) -> Result:
    weight = shared(channels_first, w, e["order"])
    geometry = e["window"].transposed_on(_image(e, x), weight.shape[2:], e["adj"].sizes)
    if not _is_usual(geometry):
        return None
    return e.on_channels_last(kinds.ConvTranspose(weight, geometry, e["group"], bias=bias), x)


@translates("MaxPool", "MaxPool2D", "AveragePool", "AveragePool2D")
def _pool(e: Emitter, x: Value) -> Result:
    image = _image(e, x)
    g = e["window"].on(image)
    for size, kernel, stride, before, count in zip(
        image, g.kernel, g.stride, g.before, g.output, strict=True
    ):
        if before >= kernel or (count - 1) * stride - before >= size:
            return None  # some window holds only padding
    if not _is_usual(g):
        return None
    if e.step.op.type.startswith("Max"):
        return e.on_channels_last(kinds.MaxPool(g), x)
    return e.on_channels_last(kinds.AveragePool(g, e["count_include_pad"]), x)


@translates("PadImage")
def _pad(e: Emitter, x: Value) -> Result:
    image = _image(e, x)
    g = e["window"].border(image)
    too_wide = e["mode"] == "reflect" and max(g.before + g.after) >= min(image)
    if too_wide or not _is_usual(g):
        return None
    return e.on_channels_last(kinds.Pad(g.before, g.after, e["mode"], e["value"]), x)


@translates("FC", "FCTransposed")
def _dense(e: Emitter, x: Value, w: Tensor, bias: Tensor) -> Result:
    weight = shared(as_matrix, w, e["axis_w"])
    if e.step.op.type == "FCTransposed":
        weight = shared(np.transpose, weight)
    rows = _as_matrix(e, x)
    dense = kinds.Dense(weight, shared(np.ravel, bias))
    return e.reshaped(e.node(dense, rows, shape=(rows.shape[0], len(weight))), e.shape)


@translates("BatchMatMul", data=None)
def _batch_mat_mul(e: Emitter, a: Value, b: Value) -> Result:
    rank = len(a.shape)
    if rank < 2 or len(b.shape) != rank or a.shape[:-2] != b.shape[:-2]:
        return None
    flipped = (*range(rank - 2), rank - 1, rank - 2)
    left = e.transposed(a, flipped) if e["trans_a"] else a
    return e.node(kinds.MatMul(), left, e.transposed(b, flipped) if e["trans_b"] else b)


@translates("Softmax")
def _softmax(e: Emitter, x: Value) -> Result:
    rows = _as_matrix(e, x)
    return e.reshaped(e.node(kinds.Softmax(), rows, shape=rows.shape), x.shape)


@translates("AffineChannel")
def _affine(e: Emitter, x: Value, scale: Tensor, bias: Tensor) -> Result:
    return e.on_channels_last(kinds.Affine(shared(np.ravel, scale), shared(np.ravel, bias)), x)


@translates("SpatialBN")
def _batch_norm(
    e: Emitter, x: Value, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, *_: Tensor
) -> Result:
    if not e["is_test"]:
        return None
    gain = shared(_gain, scale, variance, e["epsilon"])
    return e.on_channels_last(kinds.Affine(gain, shared(_offset, gain, bias, mean)), x)


def _gain(scale: Tensor, variance: Tensor, epsilon: float) -> Any:
    return scale.ravel() * (1 / np.sqrt(variance.ravel() + epsilon))


def _offset(gain: Tensor, bias: Tensor, mean: Tensor) -> Any:
    return bias.ravel() - mean.ravel() * gain


@translates("InstanceNorm")
def _instance_norm(e: Emitter, x: Value, scale: Tensor, bias: Tensor) -> Result:
    norm = kinds.InstanceNorm(shared(np.ravel, scale), shared(np.ravel, bias), e["epsilon"])
    return e.on_channels_last(norm, x) if len(x.shape) == 4 else None


@translates("LayerNorm")
def _layer_norm(e: Emitter, x: Value, *affine: Tensor) -> Result:
    rows = _as_matrix(e, x)
    y = e.node(kinds.Standardise(e["epsilon"]), rows, shape=rows.shape)
    if e["elementwise_affine"]:
        scale, bias = (shared(np.ravel, values) for values in affine)
        y = e.node(kinds.Affine(scale, bias), y, shape=rows.shape)
    return e.reshaped(y, x.shape)


@translates("ReduceMean")
def _mean(e: Emitter, x: Value) -> Result:
    """Along the last axis, it is a dense layer with one output."""
    rank, length = len(x.shape), math.prod(x.shape[-1:])
    if tuple(e["axes"]) not in [(-1,), (rank - 1,)] or length > _LONGEST_SUM:
        return None
    rows = e.reshaped(x, (x.size // length, length))
    dense = kinds.Dense(shared(np.full, (1, length), 1 / length, np.float32))
    return e.reshaped(e.node(dense, rows, shape=(rows.shape[0], 1)), e.shape)


@translates("ResizeNearest")
def _resize(e: Emitter, x: Value, *scales: Tensor) -> Result:
    """By whole factors, it is a product with ones that broadcasts each pixel."""
    tall, wide = scales[0].tolist() if scales else (e["height_scale"], e["width_scale"])
    if len(x.shape) != 4 or tall % 1 or wide % 1:
        return None
    image = e.transposed(x, TO_NHWC) if e["order"] == "NCHW" else x
    (n, h, w, c), tall, wide = image.shape, int(tall), int(wide)
    ones = constant(shared(np.ones, (1, 1, tall, 1, wide, 1), np.float32))
    pixels = e.reshaped(image, (n, h, 1, w, 1, c))
    y = e.node(kinds.Binary("mul"), pixels, ones, shape=(n, h, tall, w, wide, c))
    y = e.reshaped(y, (n, h * tall, w * wide, c))
    return e.transposed(y, TO_NCHW) if e["order"] == "NCHW" else y


@translates("LRN")
def _lrn(e: Emitter, x: Value) -> Result:
    return e.on_channels_last(kinds.LRN(e["size"], e["alpha"], e["beta"], e["bias"]), x)


def _image(e: Emitter, x: Value) -> Shape:
    return x.shape[2:] if e["order"] == "NCHW" else x.shape[1:-1]


def _is_usual(geometry: Geometry) -> bool:
    pads = geometry.before + geometry.after
    return len(geometry.kernel) == 2 and 0 <= min(pads) <= max(pads) <= _WIDEST_PAD


def _as_matrix(e: Emitter, x: Value) -> Value:
    return e.reshaped(x, tuple(map(math.prod, split_shape(x.shape, e["axis"]))))
