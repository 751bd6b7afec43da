"""Normalisation."""

from collections.abc import Sequence

import numpy as np

from exporter.onnx.importing.arrays import (
    concat,
    expand,
    reshape,
    shape_of,
    size,
    squeeze,
    unsqueeze,
)
from exporter.onnx.importing.graph import Value, call, calls, integers, unary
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
    is_test: int = 0,  # ignored, as in ONNX Runtime: only training_mode trains
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Value]:
    """Training mode is supported, since nets with weight standardisation use it at inference."""
    if not spatial and x.rank > 2 and scale.rank > 1:  # statistics for each element
        return [(x - mean) * (scale / unary("Sqrt", variance + epsilon)) + bias]
    if x.shape and x.rank == 1:
        columns = BatchNormalization(
            unsqueeze(x, 1),
            scale,
            bias,
            mean,
            variance,
            epsilon=epsilon,
            momentum=momentum,
            training_mode=training_mode,
        )
        return [squeeze(columns[0], 1), *columns[1:]]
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
    if opset < 21:  # scale and bias were per group, not per channel
        shape = concat([integers([1]), size(x, 1) / num_groups], 0)
        scale, bias = (reshape(expand(unsqueeze(each, 1), shape), [-1]) for each in (scale, bias))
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
def MeanVarianceNormalization(
    x: Value,
    *,
    across_channels: int = 0,
    axes: Sequence[int] = (0, 2, 3),
    epsilon: float = 1e-9,
    normalize_variance: int = 1,
    opset: int,
) -> Value:
    """`across_channels` and `normalize_variance` are from before opset 9."""
    axes = (0, 1, 2, 3) if across_channels and opset < 9 else axes
    mean, variance = _moments(x, [axis_index(axis, x.rank) for axis in axes])
    return (x - mean) / (unary("Sqrt", variance) + epsilon) if normalize_variance else x - mean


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
    if size % 2 and x.rank == 4:
        return unary("LRN", x, size=size, alpha=alpha, beta=beta, bias=bias)
    window = {"kernel_shape": [size, 1], "pads": [(size - 1) // 2, 0, size // 2, 0]}
    sums = call("SumPool", unsqueeze(reshape(x * x, [0, 0, -1]), 1), **window)
    return x / unary("Pow", reshape(sums, shape_of(x)) * (alpha / size) + bias, exponent=beta)
