"""Normalisation."""

from collections.abc import Sequence

import numpy as np

from exporter.onnx.importing.arrays import reshape, unsqueeze
from exporter.onnx.importing.graph import Value, call, calls, unary
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from interpreter.axes import axis_index


@imports
def BatchNormalization(
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Value]:
    """Nets that standardise their weights do it in training mode."""
    require(spatial, "spatial=0")
    learnt = []
    if training_mode:
        running, (mean, variance) = (mean, variance), _moments(x, [0, *range(2, x.rank)])
        mean, variance = reshape(mean, [-1]), reshape(variance, [-1])
        pairs = zip(running, (mean, variance), strict=True)
        learnt = [old * momentum + new * (1 - momentum) for old, new in pairs]
    return [unary("SpatialBN", x, scale, bias, mean, variance, epsilon=epsilon, is_test=1), *learnt]


@imports
def InstanceNormalization(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return unary("InstanceNorm", x, scale, bias, epsilon=epsilon)


@imports
def GroupNormalization(
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    opset: int,
) -> Value:
    require(opset >= 21, "its form before opset 21")
    return unary("GroupNorm", x, scale, bias, group=num_groups, epsilon=epsilon, is_test=1)


@imports
def LayerNormalization(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    shape = x.shape and x.shape[axis:]
    is_plain = bias is not None and scale.is_fixed() and shape == scale.shape == bias.shape
    affine = [reshape(scale, [-1]), reshape(bias, [-1])] if bias and is_plain else []
    arguments = {"axis": axis, "epsilon": epsilon, "elementwise_affine": is_plain}
    y, mean, deviation = calls([x.dtype] * 3, "LayerNorm", x, *affine, **arguments)
    if not is_plain:
        y = y * scale + bias if bias else y * scale
    inner = range(x.rank + axis if axis < 0 else axis, x.rank - 1) if axis != -1 else ()
    return [y, unsqueeze(mean, *inner), unsqueeze(unary("Reciprocal", deviation), *inner)]


@imports
def RMSNormalization(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    power = call("ReduceMean", x * x, axes=range(axis_index(axis, x.rank), x.rank), keepdims=1)
    return x / unary("Sqrt", power + epsilon) * scale


@imports
def MeanVarianceNormalization(x: Value, *, axes: Sequence[int] = (0, 2, 3)) -> Value:
    mean, variance = _moments(x, axes)
    return (x - mean) / (unary("Sqrt", variance) + 1e-9)


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    mean = call("ReduceMean", x, axes=axes, keepdims=1)
    centred = x - mean
    return mean, call("ReduceMean", centred * centred, axes=axes, keepdims=1)


@imports
def LpNormalization(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    require(p in (1, 2), f"p={p}")
    norm = call(f"ReduceL{p}", x, axes=[axis_index(axis, x.rank)], keepdims=1)
    return x / unary("Clip", norm, min=np.finfo(np.float32).tiny)


@imports
def LRN(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    require(size % 2 and x.rank == 4, "an even size, or an input that is not an image,")
    return unary("LRN", x, size=size, alpha=alpha, beta=beta, bias=bias)
