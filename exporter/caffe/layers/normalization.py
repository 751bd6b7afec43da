"""Normalisation, and other layers that sum or rank along axes."""

from collections.abc import Sequence

import numpy as np

from exporter.caffe.builder import Blob, Builder, require, translates
from interpreter.axes import axis_index
from netdef.proto import TensorProto


@translates("BatchNorm")
def _batch_norm(b: Builder, x: Blob) -> Blob:
    """Its blobs are mean and variance sums and their divisor. NVIDIA's fork adds scale and bias."""
    p, channels = b.layer.batch_norm_param, [x.shape[axis_index(1, x.rank)]]
    affine = channels if p.scale_bias else None
    mean, variance, count, *learned = b.weights(
        mean=channels, var=channels, count=[1], scale=affine, bias=affine
    )
    if not p.use_global_stats:
        y = _standardised(b, x, [0, *range(2, x.rank)], p.eps, 0)
        return b.along("Add", b.along("Mul", y, learned[0], 1), learned[1], 1) if learned else y
    if count.is_stored and count.value is not None:
        with np.errstate(all="ignore"):
            share = np.where(count.value, 1 / count.value, 0)
            mean.value, variance.value = mean.value * share, variance.value * share
    learned = learned or [b.filled("scale", mean.shape, 1), b.filled("bias", mean.shape, 0)]
    return b.op("SpatialBN", x, *learned, mean, variance, is_test=1, epsilon=p.eps)


@translates("MVN")
def _mvn(b: Builder, x: Blob) -> Blob:
    p = b.layer.mvn_param
    axes = range(1 if p.across_channels else 2, x.rank)
    require(axes, "its bottom has too few axes")
    return _standardised(b, x, axes, 0, p.eps) if p.normalize_variance else _centred(b, x, axes)


def _centred(b: Builder, x: Blob, axes: Sequence[int]) -> Blob:
    return b.op("Sub", x, b.op("ReduceMean", x, axes=axes))


def _standardised(b: Builder, x: Blob, axes: Sequence[int], inner: float, outer: float) -> Blob:
    """`(x - mean) / (sqrt(variance + inner) + outer)` along the axes."""
    centred = _centred(b, x, axes)
    variance = b.op("ReduceMean", b.op("Sqr", centred), axes=axes)
    return b.op("Div", centred, b.scaled(b.op("Sqrt", b.scaled(variance, 1, inner)), 1, outer))


@translates("Normalize")
def _normalize(b: Builder, x: Blob) -> Blob:
    p, channels = b.layer.norm_param, x.shape[axis_index(1, x.rank)]
    [scale] = b.weights(w=[1 if p.channel_shared else channels])
    squares = b.op("ReduceSum", b.op("Sqr", x), axes=range(1, x.rank if p.across_spatial else 2))
    return b.along("Mul", b.op("Div", x, b.op("Sqrt", b.scaled(squares, 1, p.eps))), scale, 1)


@translates("LRN")
def _lrn(b: Builder, x: Blob) -> Blob:
    p = b.layer.lrn_param
    size = p.local_size
    require(size % 2, f"local_size should be odd, but is {size}")
    if p.norm_region == p.ACROSS_CHANNELS:
        return b.op("LRN", x, size=size, alpha=p.alpha, beta=p.beta, bias=p.k)
    # Within a channel, Caffe adds 1 whatever k is.
    mean = b.op("AveragePool", b.op("Sqr", x), kernel=size, pad=size // 2, count_include_pad=1)
    return b.op("Mul", x, b.op("Pow", b.scaled(mean, p.alpha, 1), exponent=-p.beta))


@translates("Softmax")
def _softmax(b: Builder, x: Blob) -> Blob:
    """Caffe2's Softmax covers every axis from `axis` on, so the axis is moved last first."""
    axis, last = axis_index(b.layer.softmax_param.axis, x.rank), x.rank - 1
    if axis == last:
        return b.op("Softmax", x, axis=axis)
    there = [*range(axis), *range(axis + 1, x.rank), axis]
    y = b.op("Softmax", b.op("Transpose", x, axes=there), axis=last)
    return b.op("Transpose", y, axes=np.argsort(there))


@translates("Reduction")
def _reduction(b: Builder, x: Blob) -> Blob:
    p = b.layer.reduction_param
    axis = axis_index(p.axis, x.rank)
    if p.operation in (p.ASUM, p.SUMSQ):
        x = b.op("Abs" if p.operation == p.ASUM else "Sqr", x)
    kind = "ReduceMean" if p.operation == p.MEAN else "ReduceSum"
    return b.scaled(b.op(kind, x, axes=range(axis, x.rank), keepdims=0, rank=axis), p.coeff)


@translates("ArgMax")
def _arg_max(b: Builder, x: Blob) -> Blob:
    """Without an axis, the shape is [batch, 1, top_k, 1...], with any values after the indices."""
    p, has_axis = b.layer.argmax_param, b.layer.argmax_param.HasField("axis")
    axis = axis_index(p.axis, x.rank) if has_axis else 2
    rows = x if has_axis else b.reshaped(x, [0, 1, -1, *[1] * (x.rank - 3)])
    count = rows.shape[axis]
    require(0 < p.top_k <= (count or p.top_k), f"top_k is {p.top_k}, but there are {count} values")
    if p.top_k == 1 and not p.out_max_val:
        return b.op("Cast", b.op("ArgMax", rows, axis=axis), to=TensorProto.FLOAT)
    values, places = b.ops(2, "TopK", rows, k=p.top_k, axis=axis)
    places = b.op("Cast", places, to=TensorProto.FLOAT)
    if not p.out_max_val:
        return places
    return values if has_axis else b.concat([places, values], 1)
