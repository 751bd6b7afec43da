"""Activations."""

import math
from collections.abc import Callable

import numpy as np

from exporter.onnx.importing.arrays import (
    along,
    arange,
    cast,
    reshape,
    shape_of,
    size,
    swap_with_last,
    where,
)
from exporter.onnx.importing.graph import Value, binary, call, shaped, unary
from exporter.onnx.importing.ops.arithmetic import Clip
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from interpreter.axes import axis_index
from netdef.tensors import code_of


@imports
def Relu(x: Value) -> Value:
    return unary("Relu", x) if x.dtype == np.float32 else Clip(x, x.like(0))


@imports
def Sigmoid(x: Value) -> Value:
    return unary("Sigmoid", x)


@imports
def Softplus(x: Value) -> Value:
    return unary("Softplus", x)


@imports
def Softsign(x: Value) -> Value:
    return unary("Softsign", x)


@imports
def Mish(x: Value) -> Value:
    return unary("Mish", x)


@imports
def Swish(x: Value, *, alpha: float = 1.0) -> Value:
    return unary("Swish", x) if alpha == 1 else x * Sigmoid(x * alpha)


@imports
def LeakyRelu(x: Value, *, alpha: float = 0.01) -> Value:
    return unary("LeakyRelu", x, alpha=alpha)


@imports
def ThresholdedRelu(x: Value, *, alpha: float = 1.0) -> Value:
    return unary("ThresholdedRelu", x, alpha=alpha)


@imports
def Elu(x: Value, *, alpha: float = 1.0) -> Value:
    return unary("Elu", x, alpha=alpha)


@imports
def Celu(x: Value, *, alpha: float = 1.0) -> Value:
    if alpha < 0:
        return where(x > 0, x, unary("Expm1", x / alpha) * alpha)
    return Elu(x / alpha) * alpha


@imports
def Selu(x: Value, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Value:
    return Elu(x, alpha=alpha) * gamma


@imports
def HardSigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return unary("HardSigmoid", x, alpha=alpha, beta=beta)


@imports
def HardSwish(x: Value) -> Value:
    return x * HardSigmoid(x, alpha=1 / 6)


@imports
def Gelu(x: Value, *, approximate: str = "none") -> Value:
    return unary("Gelu", x, fast_gelu=approximate == "tanh")


@imports
def Shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    return where(x < -lambd, x + bias, where(x > lambd, x - bias, x.like(0)))


@imports
def PRelu(x: Value, slope: Value, *, opset: int) -> Value:
    if opset < 7 and slope.rank == 1 < x.rank:  # one for each channel, as in Caffe2
        slope = along(slope, 1, x.rank)
    if x.shape and x.rank > 1 and slope.is_fixed():
        batch, channels, *rest = (1,) * (x.rank - slope.rank) + slope.fixed()
        if math.prod([batch, *rest]) == 1:
            return unary("PRelu", x, reshape(slope, [channels]))
    return where(x < 0, x * slope, x)


@imports
def Softmax(x: Value, *, axis: int | None = None, opset: int) -> Value:
    """Before opset 13 it works, as Caffe2's does, over all the axes from `axis` on."""
    if opset < 13:
        return unary("Softmax", x, axis=1 if axis is None else axis)
    if axis is None or axis == -1:
        return unary("Softmax", x, axis=-1)
    return swap_with_last(unary("Softmax", swap_with_last(x, axis, x.rank), axis=-1), axis, x.rank)


def _along_one_axis(
    function: Callable[[Value, int], Value], x: Value, axis: int | None, opset: int
) -> Value:
    """Apply `function` along an axis. Before opset 13, the axes from `axis` on count as one."""
    axis = (1 if opset < 13 else -1) if axis is None else axis
    if opset >= 13 or axis_index(axis, x.rank) == x.rank - 1:
        return function(x, axis)
    rows = shaped(call("Flatten", x, axis=axis_index(axis, x.rank)), (None, None))
    return shaped(reshape(function(rows, 1), shape_of(x)), x.shape)


@imports
def LogSoftmax(x: Value, *, axis: int | None = None, opset: int) -> Value:
    return _along_one_axis(lambda x, axis: unary("LogSoftmax", x, axis=axis), x, axis, opset)


@imports
def Hardmax(x: Value, *, axis: int | None = None, opset: int) -> Value:
    def marked(x: Value, axis: int) -> Value:
        best = call("ArgMax", x, gives=np.int64, axis=axis_index(axis, x.rank), keepdims=1)
        return cast(binary("EQ", best, along(arange(size(x, axis)), axis, x.rank)), x.dtype)

    return _along_one_axis(marked, x, axis, opset)


@imports
def Dropout(
    x: Value,
    ratio: Value | None = None,
    training: Value | None = None,
    *,
    is_test: int = 0,
    seed: int = 0,
) -> list[Value]:
    """Before opset 7 the default was training. As in ONNX Runtime, that is ignored."""
    require(not (training and training.item()) or (ratio and ratio.item() == 0), "training")
    return [x, unary("ConstantFill", x, gives=np.bool_, value=1, dtype=code_of(np.bool_))]
