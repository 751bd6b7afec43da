"""Sums, means, extremes and norms along axes."""

import math
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from interpreter.axes import all_but_channels, axis_index, check_rank, per_channel
from interpreter.gradients import Wiring, gradient, set_rule, switched
from interpreter.registry import NUMBERS, operator
from interpreter.schema import FloatTensor, Ints, IntTensor, Order
from interpreter.segments import presence
from interpreter.shapes import phantom
from netdef.limits import check_size
from netdef.tensors import Tensor

Kind: TypeAlias = Literal["Sum", "Mean", "Min", "Max", "L1", "L2"]
End: TypeAlias = Literal["Front", "Back"]

_RESULTS: dict[Kind, str] = {
    "Sum": "sum",
    "Mean": "mean",
    "Min": "least value",
    "Max": "greatest value",
    "L1": "sum of magnitudes",
    "L2": "Euclidean norm",
}


def reduce(kind: Kind, x: Tensor, axes: Ints, keepdims: bool = False) -> Tensor:
    """Reduce exactly these axes, and keep the type. The mean of no elements is 0."""
    shape = reduced(x, axes, keepdims).shape
    if kind in ("Min", "Max"):
        if not x.size:
            bounds = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
            return np.full(shape, bounds.max if kind == "Min" else bounds.min, x.dtype)
        return np.asarray((x.min if kind == "Min" else x.max)(axes, keepdims=keepdims))
    terms = np.abs(x) if kind == "L1" else np.square(x) if kind == "L2" else x
    total = terms.sum(axes, x.dtype, keepdims=keepdims)
    if kind == "Mean" and x.size:
        total = total / (x.size // total.size)
    return np.asarray(np.sqrt(total) if kind == "L2" else total, x.dtype)


def _spread_back(kind: Kind, x: Tensor, axes: Ints, y: Tensor, dy: Tensor) -> Tensor:
    """The gradient of `reduce`. Each element that equals an extreme gets all of its gradient."""
    shape = reduced(x, axes, keepdims=True).shape
    y, dy = y.reshape(shape), dy.reshape(shape)
    if kind in ("Min", "Max"):
        return np.asarray(dy * (x == y))
    if kind in ("L1", "L2"):
        return dy * (np.sign(x) if kind == "L1" else x / np.where(y == 0, 1, y))
    count = max(math.prod(x.shape[axis] for axis in axes), 1) if kind == "Mean" else 1
    return np.broadcast_to(dy / count, x.shape).copy()


def reduced(x: Tensor, axes: Ints, keepdims: bool = False) -> Tensor:
    """A phantom of what `reduce` returns."""
    dims = [(axis in axes, size) for axis, size in enumerate(x.shape)]
    return phantom([1 if gone else size for gone, size in dims if keepdims or not gone], x.dtype)


def chosen_axes(x: Tensor, axes: Ints) -> Ints:
    """The sorted, non-negative axes. An empty `axes` means all of them."""
    return tuple(sorted({axis_index(axis, x.ndim) for axis in axes}) or range(x.ndim))


def end_axes(x: Tensor, end: End, count: int) -> Ints:
    if not 0 <= count <= x.ndim:
        raise ValueError(f"it cannot reduce {count} axes of {x.ndim}")
    return tuple(range(count) if end == "Front" else range(x.ndim - count, x.ndim))


def _along_axes_shape(x: Tensor, *, axes: Ints, keepdims: bool) -> Tensor:
    return reduced(x, chosen_axes(x, axes), keepdims)


def _define_along_axes(kind: Kind) -> None:
    def along_axes(x: Tensor, *, axes: Ints = (), keepdims: bool = True) -> Tensor:
        return reduce(kind, x, chosen_axes(x, axes), keepdims)

    along_axes.__doc__ = f"The {_RESULTS[kind]} along the axes, or of everything."
    types = NUMBERS if kind in ("Sum", "Max", "Min") else ("float32",)
    operator(f"Reduce{kind}", shape=_along_axes_shape, caffe2_types=types)(along_axes)

    @gradient(along_axes)
    def backward(dy: Tensor, x: Tensor, y: Tensor, *, axes: Ints = ()) -> Tensor:
        return _spread_back(kind, x, chosen_axes(x, axes), y, dy)


def _define_at_end(kind: Kind, end: End) -> None:
    def at_end(x: Tensor, lengths: IntTensor | None = None, *, num_reduce_dim: int = 1) -> Tensor:
        axes = end_axes(x, end, num_reduce_dim)
        if not x.size:  # unlike in ReduceMax, even the maximum of no elements is 0
            return np.zeros(reduced(x, axes).shape, x.dtype)
        if lengths is None:
            return reduce(kind, x, axes)
        if num_reduce_dim != 1:
            raise ValueError("with lengths it reduces one axis only")
        return _reduce_prefixes(kind, np.moveaxis(x, axes[0], -1), lengths.ravel())

    def shape(x: Tensor, lengths: Tensor | None = None, *, num_reduce_dim: int) -> Tensor:
        return reduced(x, end_axes(x, end, num_reduce_dim))

    which = "first" if end == "Front" else "last"
    at_end.__doc__ = f"The {_RESULTS[kind]} along the {which} axes, or as far as each length."
    operator(f"Reduce{end}{kind}", shape=shape)(at_end)

    @gradient(at_end, reads="dy x y lengths" if kind == "Max" else "dy x lengths")
    def backward(dy: Tensor, x: Tensor, *rest: Tensor, num_reduce_dim: int = 1) -> Tensor:
        y, *lengths = rest if kind == "Max" else (dy, *rest)
        if x.ndim == 1 and x.dtype == np.int64:  # older nets give only the input's shape
            x = np.empty(check_size(x.tolist(), dy.dtype), dy.dtype)
        axes = end_axes(x, end, num_reduce_dim)
        if not lengths:
            return _spread_back(kind, x, axes, y, dy)
        counts = lengths[0].reshape(dy.shape)
        counted = np.moveaxis(np.arange(x.shape[axes[0]]) < counts[..., None], -1, axes[0])
        if kind == "Mean":
            return _spread_back("Sum", x, axes, y, dy / counts.astype(x.dtype)) * counted
        return _spread_back(kind, x, axes, y, dy) * counted


def _reduce_prefixes(kind: Kind, x: Tensor, lengths: Tensor) -> Tensor:
    """Reduce each vector along the last axis, as far as its length."""
    count, width = math.prod(x.shape[:-1]), x.shape[-1]
    if len(lengths) != count or ((lengths < 0) | (lengths > width)).any():
        raise ValueError(f"it needs {count} lengths, each from 0 to {width}")
    counted = presence(lengths, width).reshape(x.shape)
    result = reduce("Max" if kind == "Max" else "Sum", _masked(kind, x, counted), (x.ndim - 1,))
    return (result / lengths.reshape(result.shape)).astype(x.dtype) if kind == "Mean" else result


def _masked(kind: Kind, x: Tensor, counted: Tensor) -> Tensor:
    """x with neutral values wherever `counted` is false."""
    return np.where(counted, x, x[..., :1] if kind == "Max" else x.dtype.type(0))


for _kind in _RESULTS:
    _define_along_axes(_kind)
for _kind in ("Sum", "Mean", "Max"):
    _define_at_end(_kind, "Front")
    _define_at_end(_kind, "Back")


def _moments_shape(x: Tensor, *, axes: Ints, keepdims: bool) -> tuple[Tensor, ...]:
    return (_along_axes_shape(x, axes=axes, keepdims=keepdims),) * 2


@operator(shape=_moments_shape)
def Moments(x: FloatTensor, *, axes: Ints = (), keepdims: bool = True) -> tuple[Tensor, Tensor]:
    """The mean and the variance along the axes, or of everything."""
    axes = chosen_axes(x, axes)
    mean = reduce("Mean", x, axes, keepdims=True)
    variance = reduce("Mean", np.square(x - mean), axes, keepdims)
    return mean.reshape(variance.shape), variance


@gradient(Moments, outputs="mean variance")
def MomentsGradient(
    dmean: Tensor, dvariance: Tensor, x: Tensor, mean: Tensor, *, axes: Ints = ()
) -> Tensor:
    axes = chosen_axes(x, axes)
    centred = x - mean.reshape(reduced(x, axes, keepdims=True).shape)
    first, second = (_spread_back("Mean", x, axes, mean, dy) for dy in (dmean, dvariance))
    return np.asarray(first + 2 * centred * second)


def _scalar(x: Tensor) -> Tensor:
    return phantom((), x.dtype)


@operator("SumElements", "SumElementsInt", shape=_scalar)
def SumElements(x: Tensor, *, average: bool = False) -> Tensor:
    """The sum of all elements, or their mean."""
    return reduce("Mean" if average else "Sum", x, tuple(range(x.ndim)))


@gradient("SumElements")
def SumElementsGradient(x: Tensor, dy: Tensor, *, average: bool = False) -> Tensor:
    return np.full_like(x, dy.item() / max(x.size if average else 1, 1))


@operator(shape=_scalar)
def SumSqrElements(x: FloatTensor, *, average: bool = False) -> Tensor:
    """The sum of all elements' squares, or their mean."""
    return SumElements(np.square(x), average=average)


@gradient(SumSqrElements)
def SumSqrElementsGradient(x: Tensor, dy: Tensor, *, average: bool = False) -> Tensor:
    return np.asarray(2 * x * SumElementsGradient(x, dy, average=average))


@operator(shape=lambda x: phantom((1,), x.dtype))
def LpNorm(x: FloatTensor, *, p: Literal[1, 2] = 2, average: bool = False) -> Tensor:
    """The sum or the mean of all magnitudes to the power p. No root is taken."""
    return SumElements(np.abs(x) ** p, average=average).reshape(1)


@gradient(LpNorm)
def LpNormGradient(x: Tensor, dy: Tensor, *, p: Literal[1, 2] = 2, average: bool = False) -> Tensor:
    return (np.sign(x) if p == 1 else 2 * x) * SumElementsGradient(x, dy, average=average)


@operator(shape=lambda x: reduced(x, (2,)))
def RowwiseMax(x: FloatTensor) -> Tensor:
    """The greatest value in each row of a batch of matrices."""
    check_rank(x, 3)
    return reduce("Max", x, (2,))


@operator(shape=lambda x: reduced(x, (1,)))
def ColwiseMax(x: FloatTensor) -> Tensor:
    """The greatest value in each column of a batch of matrices."""
    check_rank(x, 3)
    return reduce("Max", x, (1,))


@gradient(RowwiseMax)
def RowwiseMaxGradient(x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    return np.asarray(dy[:, :, None] * (x == y[:, :, None]))


@gradient(ColwiseMax)
def ColwiseMaxGradient(x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    return np.asarray(dy[:, None] * (x == y[:, None]))


@operator(shape=lambda x: phantom(x.shape[:1], x.dtype))
def ReduceTailSum(x: Tensor) -> Tensor:
    """The sum along every axis but the first."""
    return reduce("Sum", x, end_axes(x, "Back", x.ndim - 1))


@operator(shape=lambda x, weights, *, num_reduce_dim: reduced(x, tuple(range(num_reduce_dim))))
def ReduceFrontWeightedSum(
    x: FloatTensor, weights: FloatTensor, *, num_reduce_dim: int = 1
) -> Tensor:
    """The sum along the first axes, with a weight for each position in them."""
    return np.tensordot(weights.reshape(x.shape[:num_reduce_dim]), x, num_reduce_dim)


@operator
def ReduceFrontWeightedSumGradient(dy: Tensor, x: Tensor, weights: Tensor) -> list[Tensor]:
    """The gradients of its input and of its weights."""
    dx = np.multiply.outer(weights, dy).reshape(x.shape)
    return [dx, np.tensordot(x, dy, dy.ndim).reshape(weights.shape)]


_OF_X = Wiring("ReduceFrontWeightedSumGradient", "dy x weights")
_OF_BOTH = replace(_OF_X, gives="x weights")
set_rule(switched("grad_on_weights", _OF_BOTH, _OF_X), ReduceFrontWeightedSum)


@operator(shape=lambda x, like: phantom(like.shape, x.dtype))
def SumReduceLike(
    x: Tensor, like: Tensor, *, axis: int = -1, axis_str: str = "", order: Order = "NCHW"
) -> Tensor:
    """Sum x down to the shape of a tensor that would broadcast against it from `axis` on."""
    if axis_str:
        axis = order.index(axis_str)
    elif axis == -1:
        axis = x.ndim - like.ndim
    axis = min(max(axis, -1), x.ndim + 1)  # bounds the tuples below; further out is invalid too
    aligned = (1,) * axis + like.shape + (1,) * (x.ndim - axis - like.ndim)
    if like.size == 1:
        aligned = (1,) * x.ndim
    if len(aligned) != x.ndim or np.broadcast_shapes(aligned, x.shape) != x.shape:
        raise ValueError("its second input should broadcast to the shape of its first")
    axes = tuple(axis for axis, size in enumerate(aligned) if size == 1)
    return reduce("Sum", x, axes).reshape(like.shape)


def _two_per_channel(x: Tensor, *, order: Order) -> tuple[Tensor, ...]:
    return (reduced(x, all_but_channels(x, order)),) * 2


@operator(shape=_two_per_channel)
def ChannelStats(x: FloatTensor, *, order: Order = "NCHW") -> tuple[Tensor, Tensor]:
    """The sum of each channel, and the sum of its squares."""
    axes = all_but_channels(x, order)
    return reduce("Sum", x, axes), reduce("Sum", np.square(x), axes)


@operator(shape=_two_per_channel)
def BatchMoments(x: FloatTensor, *, order: Order = "NCHW") -> tuple[Tensor, Tensor]:
    """The mean of each channel, and the mean of its squares."""
    axes = all_but_channels(x, order)
    return reduce("Mean", x, axes), reduce("Mean", np.square(x), axes)


@gradient(BatchMoments, outputs="mean square")
def BatchMomentsGradient(
    dmean: Tensor, dsquare: Tensor, x: Tensor, *, order: Order = "NCHW"
) -> Tensor:
    slopes = per_channel(dmean, x, order) + 2 * x * per_channel(dsquare, x, order)
    return np.asarray(slopes / (x.size // dmean.size))


@operator(shape=lambda x, *others: _two_per_channel(x, order="NCHW"))
def ChannelBackpropStats(
    x: FloatTensor, mean: FloatTensor, inverse_std: FloatTensor, gradient: FloatTensor
) -> tuple[Tensor, Tensor]:
    """The gradients of a batch normalisation's scale and bias."""
    axes = all_but_channels(x, "NCHW")
    normalized = (x - per_channel(mean, x, "NCHW")) * per_channel(inverse_std, x, "NCHW")
    return reduce("Sum", gradient * normalized, axes), reduce("Sum", gradient, axes)
