"""Normalisation."""

from exporter.onnx.exporting.arrays import (
    cast,
    channels_first,
    clip,
    full,
    in_order,
    per_channel,
    product,
    reduced,
    reshape,
    reshape_like,
    size,
    sizes,
    squeeze,
    unsqueeze,
    vector,
)
from exporter.onnx.exporting.graph import Value, node
from exporter.onnx.exporting.table import exports
from exporter.onnx.types import Unsupported
from interpreter.axes import axis_index
from interpreter.schema import Order


@exports
def AffineChannel(x: Value, scale: Value, bias: Value, *, order: Order) -> Value:
    return x * per_channel(scale, x, order) + per_channel(bias, x, order)


@exports
def NormalizePlanarYUV(x: Value, mean: Value, std: Value) -> Value:
    return (x - per_channel(mean, x)) / per_channel(std, x)


@exports
def SpatialBN(
    x: Value, *parameters: Value, is_test: bool, epsilon: float, momentum: float, order: Order
) -> list[Value]:
    if len(parameters) > 4:
        raise Unsupported("it learns from the totals of several batches")
    x, (scale, bias, mean, variance) = channels_first(x, order), map(_flat, parameters)
    statistics = []
    if not is_test:
        others = (0, *range(2, x.rank))
        own_mean, own_variance = _moments(x, *others)
        count = cast(vector([product([size(x, axis) for axis in others])]), x.dtype)
        unbiased = own_variance * (count / clip(count - 1, 1, None))
        statistics = [
            node("Where", count > 0, learnt, of_empty_batch)
            for learnt, of_empty_batch in [
                (mean * momentum + own_mean * (1 - momentum), mean),
                (variance * momentum + unbiased * (1 - momentum), variance),
                (own_mean, x.like(0)),
                (_inverse_deviation(own_variance, epsilon), x.like(0)),
            ]
        ]
        mean, variance = own_mean, own_variance
    y = node("BatchNormalization", x, scale, bias, mean, variance, epsilon=epsilon)
    return [in_order(y, order), *statistics]


@exports
def InstanceNorm(
    x: Value, scale: Value, bias: Value, *, epsilon: float, order: Order
) -> list[Value]:
    x = channels_first(x, order)
    y = node("InstanceNormalization", x, _flat(scale), _flat(bias), epsilon=epsilon)
    mean, variance = _moments(x, *range(2, x.rank))
    return [in_order(y, order), mean, _inverse_deviation(variance, epsilon)]


@exports
def GroupNorm(
    x: Value, scale: Value, bias: Value, *, group: int, epsilon: float, order: Order
) -> list[Value]:
    """Written with InstanceNorm, as PyTorch does, since fewer runtimes have GroupNormalization."""
    x = channels_first(x, order)
    groups = reshape(x, [size(x, 0), group, product(sizes(x)[1:]) // group])
    plain = x.like([1] * group), x.like([0] * group)
    y, *statistics = InstanceNorm(groups, *plain, epsilon=epsilon, order="NCHW")
    y = AffineChannel(reshape_like(y, x), scale, bias, order="NCHW")
    return [in_order(y, order), *statistics]


@exports
def LayerNorm(
    x: Value, *affine: Value, axis: int, epsilon: float, elementwise_affine: bool
) -> list[Value]:
    axis = axis_index(axis, x.rank)
    outer, inner = sizes(x)[:axis], sizes(x)[axis:]
    scaling = (
        [reshape(v, inner) for v in affine] if elementwise_affine else [full(inner, 1, x.dtype)]
    )
    y = node("LayerNormalization", x, *scaling, axis=axis, epsilon=epsilon)
    mean, variance = (reshape(v, [*outer, 1]) for v in _moments(x, *range(axis, x.rank)))
    return [y, mean, node("Sqrt", variance + epsilon)]


@exports
def LRN(
    x: Value, *, size: int, alpha: float, beta: float, bias: float, order: Order
) -> list[Value]:
    x = channels_first(x, order)
    squares = unsqueeze(node("Pad", x * x, [size // 2] * 2, None, [1]), 1)
    base = squeeze(node("AveragePool", squares, kernel_shape=[size, 1, 1]), 1) * alpha + bias
    y = node("LRN", x, size=size, alpha=alpha, beta=beta, bias=bias)
    return [in_order(y, order), in_order(base, order)]


@exports
def Normalize(x: Value, *, axis: int) -> Value:
    return x / clip(reduced("L2", x, axis, keep=True), 1e-12, None)


@exports
def ElementwiseLinear(x: Value, scale: Value, bias: Value, *, axis: int) -> Value:
    return x * reshape(scale, sizes(x)[axis:]) + reshape(bias, sizes(x)[axis:])


def _flat(values: Value) -> Value:
    return values if values.rank == 1 else reshape(values, [-1])


def _moments(x: Value, *axes: int) -> tuple[Value, Value]:
    centred = x - reduced("Mean", x, *axes, keep=True)
    return reduced("Mean", x, *axes), reduced("Mean", centred * centred, *axes)


def _inverse_deviation(variance: Value, epsilon: float) -> Value:
    return node("Reciprocal", node("Sqrt", variance + epsilon))
