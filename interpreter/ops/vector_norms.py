"""Dividing by a norm: that of a vector, or of the neighbouring channels."""

import numpy as np

from interpreter.axes import axis_index, check_rank
from interpreter.gradients import gradient
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Order
from interpreter.shapes import like_input
from interpreter.window import channels_first, in_order
from netdef.tensors import Tensor


@operator(shape=like_input)
def Normalize(x: FloatTensor, *, axis: int = -1) -> Tensor:
    """Scale each vector along an axis to a Euclidean norm of one."""
    norm = np.sqrt(np.square(x).sum(axis_index(axis, x.ndim), keepdims=True))
    return np.asarray(x / norm.clip(1e-12))


@gradient(Normalize)
def NormalizeGradient(x: Tensor, dy: Tensor, *, axis: int = -1) -> Tensor:
    norm = np.linalg.norm(x, axis=axis, keepdims=True).clip(1e-12)
    return np.asarray((dy - x * (x * dy).sum(axis, keepdims=True) / norm**2) / norm)


@operator(shape=like_input)
def NormalizeL1(x: FloatTensor, *, axis: int = -1) -> Tensor:
    """Scale each vector along an axis so that its magnitudes add up to one."""
    norm = np.abs(x).sum(axis_index(axis, x.ndim), keepdims=True)
    return np.where(norm == 0, x, x / norm)


def _lrn_shape(x: Tensor, *, size: int) -> tuple[Tensor, Tensor]:
    check_rank(x, 4)
    if size < 1 or size % 2 == 0:
        raise ValueError(f"size should be odd and positive, but is {size}")
    return like_input(x), like_input(x)


@operator(shape=_lrn_shape, auxiliary=(1,))
def LRN(
    x: FloatTensor,
    *,
    size: int,
    alpha: float = 0.0,
    beta: float = 0.0,
    bias: float = 1.0,
    order: Order = "NCHW",
) -> tuple[Tensor, Tensor]:
    """x / (bias + alpha * the mean square of `size` channels around it) ** beta, and that base."""
    _lrn_shape(x, size=size)
    base = in_order(neighbour_sum(np.square(channels_first(x, order)), size), order)
    base = base * (alpha / size) + bias
    return x * base**-beta, base


@gradient(LRN)
def LRNGradient(
    x: Tensor,
    y: Tensor,
    dy: Tensor,
    *,
    size: int,
    alpha: float = 0.0,
    beta: float = 0.0,
    bias: float = 1.0,
    order: Order = "NCHW",
) -> Tensor:
    _, base = LRN(x, size=size, alpha=alpha, beta=beta, bias=bias, order=order)
    around = in_order(neighbour_sum(channels_first(dy * y / base, order), size), order)
    return dy * base**-beta - (2 * alpha * beta / size) * x * around


def neighbour_sum(x: Tensor, size: int) -> Tensor:
    """For each channel of [N, C, ...], the sum of the `size` channels centred on it."""
    total = x.copy(order="K")
    for shift in range(1, min(size // 2 + 1, x.shape[1])):
        total[:, shift:] += x[:, :-shift]
        total[:, :-shift] += x[:, shift:]
    return total
