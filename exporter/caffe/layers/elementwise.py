"""Activations, and arithmetic on blobs."""

import math
from functools import partial, reduce

from exporter.caffe.builder import TRANSLATIONS, Blob, Builder, require, translates
from interpreter.axes import axis_index
from netdef.proto import TensorProto


def _plain(kind: str, b: Builder, x: Blob) -> Blob:
    return b.op(kind, x)


_PLAIN = {"AbsVal": "Abs", "BNLL": "Softplus", "Sigmoid": "Sigmoid", "TanH": "Tanh"}
TRANSLATIONS.update((layer, partial(_plain, kind)) for layer, kind in _PLAIN.items())


@translates("ReLU")
def _relu(b: Builder, x: Blob) -> Blob:
    slope = b.layer.relu_param.negative_slope
    return b.op("LeakyRelu", x, alpha=slope) if slope else b.op("Relu", x)


@translates("ReLU6")
def _relu6(b: Builder, x: Blob) -> Blob:
    slope = b.layer.relu_param.negative_slope or b.layer.relu6_param.negative_slope
    require(not slope, "forks disagree on what negative_slope does here")
    return b.op("Clip", x, min=0.0, max=6.0)


@translates("PReLU")
def _prelu(b: Builder, x: Blob) -> Blob:
    count = 1 if b.layer.prelu_param.channel_shared else x.shape[axis_index(1, x.rank)]
    return b.op("PRelu", x, *b.weights(Slope=[count]))


@translates("ELU")
def _elu(b: Builder, x: Blob) -> Blob:
    return b.op("Elu", x, alpha=b.layer.elu_param.alpha)


@translates("Clip")
def _clip(b: Builder, x: Blob) -> Blob:
    return b.op("Clip", x, min=b.layer.clip_param.min, max=b.layer.clip_param.max)


@translates("Swish")
def _swish(b: Builder, x: Blob) -> Blob:
    return b.op("Mul", x, b.op("Sigmoid", b.scaled(x, b.layer.swish_param.beta)))


@translates("Threshold")
def _threshold(b: Builder, x: Blob) -> Blob:
    above = b.op("GT", x, b.constant("threshold", b.layer.threshold_param.threshold))
    return b.op("Cast", above, to=TensorProto.FLOAT)


@translates("Power")
def _power(b: Builder, x: Blob) -> Blob:
    p = b.layer.power_param
    base = b.scaled(x, p.scale, p.shift)
    return base if p.power == 1 else b.op("Pow", base, exponent=p.power)


@translates("Exp")
def _exp(b: Builder, x: Blob) -> Blob:
    p = b.layer.exp_param
    return b.op("Exp", b.scaled(x, p.scale * _log_of(p.base), p.shift * _log_of(p.base)))


@translates("Log")
def _log(b: Builder, x: Blob) -> Blob:
    p = b.layer.log_param
    return b.scaled(b.op("Log", b.scaled(x, p.scale, p.shift)), 1 / _log_of(p.base))


def _log_of(base: float) -> float:
    require(base == -1 or 1 != base > 0, f"base should be positive and not 1, or -1; got {base}")
    return 1 if base == -1 else math.log(base)


@translates("Dropout")
def _dropout(b: Builder, x: Blob) -> Blob:
    p = b.layer.dropout_param
    if not p.scale_train:
        return b.scaled(x, 1 - p.dropout_ratio)
    return b.op("Dropout", x, ratio=p.dropout_ratio, is_test=1)


@translates("Eltwise")
def _eltwise(b: Builder, first: Blob, *others: Blob) -> Blob:
    p, xs = b.layer.eltwise_param, [first, *others]
    if p.operation == p.PROD:
        require(not p.coeff, "only a SUM takes coeff")
        return reduce(partial(b.op, "Mul"), xs)
    if p.operation == p.MAX:
        return b.op("Max", *xs)
    require(len(p.coeff) in (0, len(xs)), f"it has {len(p.coeff)} coeff for {len(xs)} bottoms")
    return b.op("Sum", *map(b.scaled, xs, p.coeff or [1] * len(xs)))


@translates("Scale")
def _scale(b: Builder, x: Blob, scale: Blob | None = None) -> Blob:
    p = b.layer.scale_param
    axis = axis_index(p.axis, x.rank) if scale is None or scale.rank else 0
    shape = scale.shape if scale else _facing(x, axis, p.num_axes)
    bias = shape if p.bias_term else None
    learned = b.weights(w=None if scale else shape, b=bias) if p.bias_term or not scale else []
    y = b.along("Mul", x, scale or learned[0], axis)
    return b.along("Add", y, learned[-1], axis) if p.bias_term else y


@translates("Bias")
def _bias(b: Builder, x: Blob, bias: Blob | None = None) -> Blob:
    p = b.layer.bias_param
    axis = axis_index(p.axis, x.rank) if bias is None or bias.rank else 0
    return b.along("Add", x, bias or b.weights(b=_facing(x, axis, p.num_axes))[0], axis)


def _facing(x: Blob, axis: int, count: int) -> list[int | None]:
    require(-1 <= count <= x.rank - axis, f"there are no {count} axes from axis {axis} on")
    return list(x.shape[axis:] if count == -1 else x.shape[axis : axis + count])


@translates("Axpy")
def _axpy(b: Builder, scale: Blob, x: Blob, y: Blob) -> Blob:
    return b.op("Sum", b.along("Mul", x, scale, 0), y)
