"""A net for each way of setting up each of Caffe's layers, and what it should give.

An answer is a function of the inputs and then the weights, written from the layer's definition.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from tests.support.caffe import Net

IMAGE = (2, 4, 7, 6)
CHANNELS = (4,)


class Case(NamedTuple):
    kind: str
    settings: str
    answer: Callable
    weights: tuple = ()
    shapes: tuple = (IMAGE,)
    tops: int = 1
    prepare: Callable = lambda *xs: xs
    """From seeded inputs to those that the layer takes."""

    def __str__(self):
        return f"{self.kind}({self.settings.partition('{')[2].rpartition('}')[0].strip()})"

    def net(self):
        net = Net(*self.shapes)
        tops = [f"top{i}" for i in range(self.tops)]
        net.add(self.kind, self.settings, *self.weights, bottoms=list(net.shapes), tops=tops)
        return net

    def inputs(self):
        return [np.asarray(x, np.float32) for x in self.prepare(*self.net().inputs())]

    def expected(self):
        weights = [w for arrays in self.net().weights.values() for w in arrays]
        answer = self.answer(*self.inputs(), *weights)
        return [np.asarray(y, np.float32) for y in (answer if self.tops > 1 else [answer])]


def planes(values):
    return np.reshape(values, (-1, 1, 1))


def convolved(x, w, b=0, stride=(1, 1), pad=(0, 0), dilation=1):
    x = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in pad)])
    spans = [(n - 1) * dilation + 1 for n in w.shape[2:]]
    seen = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))
    seen = seen[:, :, :: stride[0], :: stride[1], ::dilation, ::dilation]
    groups = x.shape[1] // w.shape[1]
    parts = zip(np.split(seen, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *part) for part in parts], 1) + planes(b)


def deconvolved(x, w, b=0, groups=1):
    """With a stride of 2 and a pad of 1."""
    spread = np.zeros((*x.shape[:2], 2 * x.shape[2] - 1, 2 * x.shape[3] - 1))
    spread[:, :, ::2, ::2] = x
    turned = np.concatenate([part.swapaxes(0, 1) for part in np.split(w, groups)])
    return convolved(spread, turned[:, :, ::-1, ::-1], b, pad=[w.shape[2] - 2] * 2)


def pooled(x, how, kernel, stride, pad=0, rounding=math.ceil):
    """`how` takes a window's pixels, and its area inside the padded image."""
    spans = []
    for size, k, s, p in zip(
        x.shape[2:], *np.broadcast_arrays(kernel, stride, pad, [0, 0])[:3], strict=True
    ):
        starts = [i * s - p for i in range(rounding((size + 2 * p - k) / s) + 1)]
        spans.append([(start, min(start + k, size + p)) for start in starts if start < size])
    cells = [
        how(x[:, :, max(top, 0) : bottom, max(left, 0) : right], (bottom - top) * (right - left))
        for (top, bottom), (left, right) in product(*spans)
    ]
    return np.stack(cells, -1).reshape(*x.shape[:2], *map(len, spans))


def most(pixels, area):
    return pixels.max((2, 3))


def mean(pixels, area):
    return pixels.sum((2, 3)) / area


def pyramid(x, how):
    levels = [((7, 6), 0), ((4, 3), (1, 0)), ((2, 2), 1)]
    return np.hstack([pooled(x, how, k, k, p, math.floor).reshape(2, -1) for k, p in levels])


def places_of_maxima(x):
    flat = x.reshape(*x.shape[:2], 1, 1, -1)
    maxima = pooled(x, most, 2, 2)
    return maxima, (flat == maxima[..., None]).argmax(-1)


def interpolated(x, height, width):
    for axis, new in (2, height), (3, width):
        old = np.arange(x.shape[axis])
        places = np.linspace(0, old[-1], new)
        x = np.apply_along_axis(lambda line, p=places, o=old: np.interp(p, o, line), axis, x)
    return x


def standardised(x, axes, inner=0, outer=0):
    return (x - x.mean(axes, keepdims=True)) / (np.sqrt(x.var(axes, keepdims=True) + inner) + outer)


def across_channels(x):
    squares = np.pad(x**2, [(0, 0), (1, 1), (0, 0), (0, 0)])
    return (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]) / 3


def ranked(x):
    rows = x.reshape(2, 1, -1, 1)
    return np.hstack([np.argsort(-rows, 2)[:, :, :3], -np.sort(-rows, 2)[:, :, :3]])


def lstm(x, goes_on, w, b, recurrent, hidden=0, cell=0, static=0):
    hidden, history = hidden + np.zeros((1, 2, 3)), []
    for row, flag in zip(x, goes_on[..., None], strict=True):
        i, f, o, g = np.split(row @ w.T + b + static + (flag * hidden) @ recurrent.T, 4, -1)
        cell = flag * expit(f) * cell + expit(i) * np.tanh(g)
        history.append(hidden := expit(o) * np.tanh(cell))
    return np.concatenate(history), hidden, cell


def rnn(x, goes_on, w, b, recurrent, output, output_bias):
    hidden, history = np.zeros((2, 3)), []
    for row, flag in zip(x, goes_on[..., None], strict=True):
        history.append(hidden := np.tanh(row @ w.T + b + (flag * hidden) @ recurrent.T))
    return np.tanh(np.stack(history) @ output.T + output_bias)


def positive(x):
    return [np.abs(x) + 0.1]


def with_flags(x, flags, *others):
    return x, flags > -0.5, *others


def convolution(settings, *weights, kind="Convolution", **how):
    text = f"convolution_param {{ num_output: {weights[0][0]} {settings} }}"
    return Case(kind, text, lambda *arrays: convolved(*arrays, **how), weights)


def pooling(how, kernel, stride, pad=0, extra="", rounding=math.ceil):
    settings = f"kernel_size: {kernel} stride: {stride} pad: {pad} {extra}".strip()
    text = f"pooling_param {{ pool: {'MAX' if how is most else 'AVE'} {settings} }}"
    return Case("Pooling", text, lambda x: pooled(x, how, kernel, stride, pad, rounding))


_STATISTICS = CHANNELS, np.array([1.0, 2, 3, 4])
_SEQUENCES = (5, 2, 4), (5, 2)

# Those that OpenCV 4 computes as Caffe does.
COMMON = [
    convolution("kernel_size: 3 pad: 1", (6, 4, 3, 3), (6,), pad=(1, 1)),
    convolution("kernel_size: 3 group: 2 bias_term: false", (6, 2, 3, 3)),
    convolution("kernel_size: 3 dilation: 2 pad: 2", (3, 4, 3, 3), (3,), pad=(2, 2), dilation=2),
    convolution(
        "kernel_h: 1 kernel_w: 3 pad_h: 0 pad_w: 1 stride_h: 2 stride_w: 1",
        *((3, 4, 1, 3), (3,)),
        stride=(2, 1),
        pad=(0, 1),
    ),
    convolution("kernel_size: [3, 2] stride: [1, 2]", (3, 4, 3, 2), (3,), stride=(1, 2)),
    convolution("kernel_size: 3", (4, 1, 3, 3), (4,), kind="ConvolutionDepthwise"),
    Case(
        "Deconvolution",
        "convolution_param { num_output: 3 kernel_size: 4 stride: 2 pad: 1 }",
        deconvolved,
        ((4, 3, 4, 4), (3,)),
    ),
    Case(
        "Deconvolution",
        "convolution_param { num_output: 4 group: 4 kernel_size: 4 stride: 2 pad: 1 bias_term: 0 }",
        lambda x, w: deconvolved(x, w, groups=4),
        ((4, 1, 4, 4),),
    ),
    *(
        pooling(how, *window)
        for how in (most, mean)
        for window in [(2, 2), (3, 2), (3, 1, 1), (3, 2, 1), (2, 2, 1), (3, 3, 1), (5, 3, 2)]
    ),
    pooling(most, 3, 2, 0, "ceil_mode: false", math.floor),
    pooling(mean, 3, 2, 1, "ceil_mode: false", math.floor),
    Case(
        "Pooling",
        "pooling_param { pool: MAX global_pooling: true }",
        lambda x: x.max((2, 3), keepdims=1),
    ),
    Case(
        "InnerProduct",
        "inner_product_param { num_output: 3 }",
        lambda x, w, b: x.reshape(2, -1) @ w.T + b,
        ((3, 168), (3,)),
    ),
    Case(
        "InnerProduct",
        "inner_product_param { num_output: 3 axis: -2 bias_term: false }",
        lambda x, w: x.reshape(2, 4, -1) @ w.T,
        ((3, 42),),
    ),
    Case("ReLU", "", lambda x: x.clip(0)),
    Case("ReLU", "relu_param { negative_slope: 0.1 }", lambda x: np.maximum(x, 0.1 * x)),
    Case("ReLU6", "", lambda x: x.clip(0, 6), prepare=lambda x: [5 * x]),
    Case("PReLU", "", lambda x, a: np.where(x > 0, x, x * planes(a)), (CHANNELS,)),
    Case(
        "PReLU",
        "prelu_param { channel_shared: true }",
        lambda x, a: np.where(x > 0, x, x * a),
        ((1,),),
    ),
    Case("ELU", "elu_param { alpha: 0.5 }", lambda x: np.where(x > 0, x, 0.5 * np.expm1(x))),
    Case("Sigmoid", "", expit),
    Case("TanH", "", np.tanh),
    Case("AbsVal", "", np.abs),
    Case("BNLL", "", lambda x: np.logaddexp(x, 0)),
    Case("Dropout", "", lambda x: x),
    Case("Dropout", "dropout_param { dropout_ratio: 0.25 scale_train: false }", lambda x: x * 0.75),
    Case("Power", "power_param { power: 2 scale: 3 shift: -1 }", lambda x: (3 * x - 1) ** 2),
    Case("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }", lambda x: 2 ** (x / 2 + 1)),
    Case(
        "BatchNorm",
        "batch_norm_param { eps: 0.01 }",
        lambda x, m, v, n: (x - planes(m / n)) / np.sqrt(planes(v / n) + 0.01),
        (*_STATISTICS, np.array([4.0])),
    ),
    Case(
        "Scale",
        "scale_param { bias_term: true }",
        lambda x, w, b: x * planes(w) + planes(b),
        (CHANNELS, CHANNELS),
    ),
    Case(
        "Scale",
        "scale_param { axis: 0 }",
        lambda x, gates: x * gates[..., None, None],
        shapes=(IMAGE, (2, 4)),
    ),
    Case("Eltwise", "", lambda a, b, c: a + b + c, shapes=(IMAGE,) * 3),
    Case("Eltwise", "eltwise_param { coeff: [1, -2] }", lambda a, b: a - 2 * b, (), (IMAGE,) * 2),
    Case("Eltwise", "eltwise_param { operation: PROD }", np.multiply, shapes=(IMAGE,) * 2),
    Case("Eltwise", "eltwise_param { operation: MAX }", np.maximum, shapes=(IMAGE,) * 2),
    Case(
        "LRN",
        "lrn_param { local_size: 3 alpha: 0.5 }",
        lambda x: x * (1 + 0.5 * across_channels(x)) ** -0.75,
    ),
    Case(
        "LRN",
        "lrn_param { local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL }",
        lambda x: x * (1 + 0.5 * pooled(x**2, mean, 3, 1, 1)) ** -0.75,
    ),
    Case("MVN", "", lambda x: standardised(x, (2, 3))),
    Case("MVN", "mvn_param { across_channels: true }", lambda x: standardised(x, (1, 2, 3))),
    Case(
        "MVN",
        "mvn_param { normalize_variance: false }",
        lambda x: x - x.mean((2, 3), keepdims=True),
    ),
    Case(
        "Normalize",
        "norm_param { across_spatial: false channel_shared: false }",
        lambda x, w: x / np.linalg.norm(x, axis=1, keepdims=True) * planes(w),
        (CHANNELS,),
    ),
    Case(
        "Normalize",
        "",
        lambda x, w: w * x / np.sqrt((x**2).sum((1, 2, 3), keepdims=True)),
        ((1,),),
    ),
    Case("Softmax", "", lambda x: softmax(x, 1)),
    Case("Softmax", "softmax_param { axis: -1 }", lambda x: softmax(x, 3)),
    Case("Concat", "", lambda *xs: np.hstack(xs), shapes=(IMAGE, (2, 1, 7, 6))),
    Case("Concat", "concat_param { axis: -1 }", lambda *xs: np.block([*xs]), shapes=(IMAGE,) * 2),
    Case("Slice", "", lambda x: np.split(x, 2, 1), tops=2),
    Case(
        "Slice",
        "slice_param { axis: 2 slice_point: [1, 5] }",
        lambda x: np.split(x, [1, 5], 2),
        tops=3,
    ),
    Case("Split", "", lambda x: [x, x], tops=2),
    Case(
        "Crop",
        "crop_param { offset: 1 }",
        lambda x, _: x[:, :, 1:5, 1:4],
        shapes=(IMAGE, (2, 1, 4, 3)),
    ),
    Case(
        "Crop",
        "crop_param { axis: 1 offset: [2, 0, 3] }",
        lambda x, _: x[:, 2:3, :4, 3:],
        shapes=(IMAGE, (2, 1, 4, 3)),
    ),
    Case("Flatten", "", lambda x: x.reshape(2, -1)),
    Case("Flatten", "flatten_param { axis: 1 end_axis: 2 }", lambda x: x.reshape(2, 28, 6)),
    Case("Reshape", "reshape_param { shape { dim: [0, -1, 3] } }", lambda x: x.reshape(2, -1, 3)),
    Case(
        "Reshape",
        "reshape_param { shape { dim: [2, 2] } axis: 1 num_axes: 1 }",
        lambda x: x.reshape(2, 2, 2, 7, 6),
    ),
    Case("Permute", "permute_param { order: [0, 2, 3, 1] }", lambda x: x.transpose(0, 2, 3, 1)),
    Case("ShuffleChannel", "shuffle_channel_param { group: 2 }", lambda x: x[:, [0, 2, 1, 3]]),
    Case("Interp", "interp_param { height: 9 width: 4 }", lambda x: interpolated(x, 9, 4)),
]

# Those that it lacks, or gets otherwise.
RARE = [
    convolution("kernel_size: 3 group: 4", (8, 1, 3, 3), (8,), kind="DepthwiseConvolution"),
    pooling(most, 3, 2, 0, "round_mode: FLOOR", math.floor),
    Case(
        "Pooling",
        "pooling_param { pool: STOCHASTIC kernel_size: 2 stride: 2 }",
        lambda x: pooled(x**2, mean, 2, 2) / pooled(x, mean, 2, 2),
        prepare=positive,
    ),
    Case("Pooling", "pooling_param { kernel_size: 2 stride: 2 }", places_of_maxima, tops=2),
    Case("SPP", "spp_param { pyramid_height: 3 }", lambda x: pyramid(x, most)),
    Case("SPP", "spp_param { pyramid_height: 3 pool: AVE }", lambda x: pyramid(x, mean)),
    Case(
        "Convolution",
        "convolution_param { num_output: 2 kernel_size: 1 bias_term: false }",
        lambda x, w: np.einsum("ncdhw,oc->nodhw", x, w.reshape(2, 3)),
        ((2, 3, 1, 1, 1),),
        ((1, 3, 2, 3, 4),),
    ),
    Case(
        "Convolution",
        "convolution_param { num_output: 2 kernel_size: 3 }",
        lambda a, b, *weights: [convolved(a, *weights), convolved(b, *weights)],
        ((2, 4, 3, 3), (2,)),
        (IMAGE,) * 2,
        tops=2,
    ),
    Case(
        "Im2col",
        "convolution_param { kernel_size: 2 stride: 2 pad: 1 }",
        lambda x: convolved(x, np.eye(16).reshape(16, 4, 2, 2), stride=(2, 2), pad=(1, 1)),
    ),
    Case(
        "InnerProduct",
        "inner_product_param { num_output: 3 transpose: true bias_term: false }",
        lambda x, w: x.reshape(2, -1) @ w,
        ((168, 3),),
    ),
    Case(
        "Embed",
        "embed_param { input_dim: 5 num_output: 3 }",
        lambda x, w, b: w[x.astype(int)] + b,
        ((5, 3), (3,)),
        ((2, 2),),
        prepare=lambda x: [[[4, 0], [1, 4]]],
    ),
    Case("Axpy", "", lambda a, x, y: a * x + y, shapes=((2, 4, 1, 1), IMAGE, IMAGE)),
    Case("Clip", "clip_param { min: -0.5 max: 1 }", lambda x: x.clip(-0.5, 1)),
    Case("Swish", "swish_param { beta: 2 }", lambda x: x * expit(2 * x)),
    Case("Threshold", "threshold_param { threshold: 0.3 }", lambda x: x > 0.3),
    Case(
        "Log",
        "log_param { base: 10 scale: 2 shift: 1 }",
        lambda x: np.log10(2 * x + 1),
        prepare=positive,
    ),
    Case(
        "BatchNorm",
        "batch_norm_param { use_global_stats: false }",
        lambda x, *_: standardised(x, (0, 2, 3), 1e-5),
        (*_STATISTICS, (1,)),
    ),
    Case("BatchNorm", "", lambda x, *_: x / 1e-5**0.5, (*_STATISTICS, np.zeros(1)), ((2, 4),)),
    Case(
        "BatchNorm",
        "batch_norm_param { scale_bias: true eps: 1 }",
        lambda x, m, v, _, w, b: (x - planes(m)) * planes(w / (v + 1) ** 0.5) + planes(b),
        (*_STATISTICS, np.ones(1), CHANNELS, CHANNELS),
    ),
    Case("Scale", "scale_param { axis: 2 num_axes: -1 }", np.multiply, ((7, 6),)),
    Case("Scale", "scale_param { num_axes: 0 }", np.multiply, (np.float32(3),)),
    Case("Bias", "", lambda x, b: x + planes(b), (CHANNELS,)),
    Case("Bias", "bias_param { axis: -2 }", np.add, shapes=(IMAGE, (7, 6))),
    Case(
        "LRN",
        "lrn_param { local_size: 3 beta: 0.5 k: 2 }",
        lambda x: x / np.sqrt(2 + across_channels(x)),
    ),
    Case("Reduction", "", np.sum),
    Case(
        "Reduction",
        "reduction_param { operation: SUMSQ axis: 2 coeff: 0.5 }",
        lambda x: (x**2).sum((2, 3)) / 2,
    ),
    Case("Reduction", "reduction_param { operation: ASUM axis: -1 }", lambda x: abs(x).sum(3)),
    Case("Reduction", "reduction_param { operation: MEAN axis: 1 }", lambda x: x.mean((1, 2, 3))),
    Case("ArgMax", "", lambda x: ranked(x)[:, :1, :1]),
    Case("ArgMax", "argmax_param { top_k: 3 out_max_val: true }", ranked),
    Case("ArgMax", "argmax_param { axis: 1 }", lambda x: x.argmax(1, keepdims=True)),
    Case("ArgMax", "argmax_param { axis: 1 out_max_val: 1 }", lambda x: x.max(1, keepdims=True)),
    Case("Concat", "concat_param { concat_dim: 0 }", lambda *xs: np.vstack(xs), (), (IMAGE,) * 2),
    Case("Permute", "permute_param { order: 2 }", lambda x: x.transpose(2, 0, 1, 3)),
    Case("Tile", "tile_param { axis: 2 tiles: 2 }", lambda x: np.tile(x, (2, 1))),
    Case(
        "BatchReindex",
        "",
        lambda x, _: x[[1, 1, 0]],
        shapes=(IMAGE, (3,)),
        prepare=lambda x, _: [x, [1, 1, 0]],
    ),
    Case("Filter", "", lambda x, _: x[1:], (), (IMAGE, (2, 1)), 1, lambda x, _: [x, [[0], [2]]]),
    Case("Interp", "interp_param { zoom_factor: 2 }", lambda x: interpolated(x, 13, 11)),
    Case(
        "Interp",
        "interp_param { shrink_factor: 2 pad_beg: -1 }",
        lambda x: interpolated(x[:, :, 1:, 1:], 3, 3),
    ),
    Case("Interp", "", lambda x, _: interpolated(x, 3, 8), shapes=(IMAGE, (2, 1, 3, 8))),
    Case("Upsample", "upsample_param { scale: 2 }", lambda x: x.repeat(2, 2).repeat(2, 3)),
    Case(
        "LSTM",
        "recurrent_param { num_output: 3 }",
        lambda *arrays: lstm(*arrays)[0],
        ((12, 4), (12,), (12, 3)),
        _SEQUENCES,
        prepare=with_flags,
    ),
    Case(
        "LSTM",
        "recurrent_param { num_output: 3 expose_hidden: true }",
        lambda x, flags, z, h, c, w, b, s, r: lstm(x, flags, w, b, r, h, c, z @ s.T),
        ((12, 4), (12,), (12, 6), (12, 3)),
        (*_SEQUENCES, (2, 6), (1, 2, 3), (1, 2, 3)),
        tops=3,
        prepare=with_flags,
    ),
    Case(
        "LSTMUnit",
        "",
        lambda c, gates, flags: lstm(gates, flags, np.eye(12), 0, np.zeros((12, 3)), 0, c)[:0:-1],
        shapes=((1, 2, 3), (1, 2, 12), (1, 2)),
        tops=2,
        prepare=lambda cell, gates, _: [cell, gates, [[0, 1]]],
    ),
    Case(
        "RNN",
        "recurrent_param { num_output: 3 }",
        rnn,
        ((3, 4), (3,), (3, 3), (3, 3), (3,)),
        _SEQUENCES,
        prepare=with_flags,
    ),
]
