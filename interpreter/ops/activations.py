"""Activation functions, softmax and dropout."""

import math

import numpy as np

from interpreter.axes import as_matrix, axis_index, channel_sums, per_channel
from interpreter.executor import Context
from interpreter.gradients import gradient
from interpreter.ops.elementwise import erf
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Order
from interpreter.shapes import like_input, phantom
from netdef.tensors import Tensor

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@operator(shape=like_input, on_cudnn=True)
def Relu(x: FloatTensor) -> Tensor:
    """Replace negative elements with zero."""
    return x.clip(0, np.inf)  # several times faster than np.maximum with a scalar


@gradient(Relu, shape=like_input)
def ReluGradient(y: Tensor, dy: Tensor) -> Tensor:
    return dy * (y > 0)


@operator(shape=like_input)
def ReluN(x: FloatTensor, *, n: float = 6.0) -> Tensor:
    """Keep each element between zero and n."""
    if n <= 0:
        raise ValueError(f"n should be positive, but is {n}")
    return x.clip(0, n)


@gradient(ReluN)
def ReluNGradient(y: Tensor, dy: Tensor, *, n: float = 6.0) -> Tensor:
    return dy * ((y > 0) & (y < n))


@operator(shape=like_input)
def LeakyRelu(x: FloatTensor, *, alpha: float = 0.01) -> Tensor:
    """Scale negative elements by alpha."""
    return np.where(x < 0, x * alpha, x)


@gradient(LeakyRelu)
def LeakyReluGradient(y: Tensor, dy: Tensor, *, alpha: float = 0.01) -> Tensor:
    return np.where(y > 0, dy, dy * alpha)


def _slopes(x: Tensor, slope: Tensor, order: Order) -> Tensor:
    return slope.reshape(()) if slope.size == 1 else per_channel(slope, x, order)


@operator(shape=lambda x, slope, *, order: like_input(x, _slopes(x, slope, order)), layer="scaling")
def PRelu(x: FloatTensor, slope: FloatTensor, *, order: Order = "NCHW") -> Tensor:
    """Scale negative elements by one slope, or by one for each channel."""
    return np.asarray(x.clip(0, np.inf) + x.clip(-np.inf, 0) * _slopes(x, slope, order))


@gradient(PRelu, gives="x slope")
def PReluGradient(
    y: Tensor, dy: Tensor, x: Tensor, slope: Tensor, *, order: Order = "NCHW"
) -> tuple[Tensor, Tensor]:
    below = dy * x.clip(-np.inf, 0)
    dslope = below.sum() if slope.size == 1 else channel_sums(below, order)
    return np.where(x > 0, dy, dy * _slopes(x, slope, order)), np.reshape(dslope, slope.shape)


@operator(shape=like_input)
def ThresholdedRelu(x: FloatTensor, *, alpha: float = 1.0) -> Tensor:
    """Replace elements that are not above alpha with zero."""
    return np.where(x > alpha, x, x.dtype.type(0))


@gradient(ThresholdedRelu)
def ThresholdedReluGradient(y: Tensor, dy: Tensor) -> Tensor:
    return np.asarray(dy * (y != 0))


@operator(shape=like_input)
def Elu(x: FloatTensor, *, alpha: float = 1.0) -> Tensor:
    """alpha * (exp(x) - 1) for negative elements."""
    return np.where(x < 0, np.expm1(x) * alpha, x)


@gradient(Elu)
def EluGradient(y: Tensor, dy: Tensor, *, alpha: float = 1.0) -> Tensor:
    return np.where(y > 0, dy, dy * (y + alpha))


@operator(shape=like_input)
def Selu(x: FloatTensor, *, alpha: float = _SELU_ALPHA, scale: float = _SELU_SCALE) -> Tensor:
    """A scaled Elu."""
    return Elu(x, alpha=alpha) * scale


@gradient(Selu)
def SeluGradient(
    y: Tensor, dy: Tensor, *, alpha: float = _SELU_ALPHA, scale: float = _SELU_SCALE
) -> Tensor:
    return EluGradient(y / scale, dy, alpha=alpha) * scale


@operator(shape=like_input)
def Sigmoid(x: FloatTensor) -> Tensor:
    """1 / (1 + exp(-x))."""
    return np.asarray(np.reciprocal(np.exp(-x) + x.dtype.type(1)))


@gradient(Sigmoid, shape=like_input)
def SigmoidGradient(y: Tensor, dy: Tensor) -> Tensor:
    return np.asarray(dy * y * (1 - y))


@operator(shape=like_input)
def HardSigmoid(x: FloatTensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    """alpha * x + beta, kept between zero and one."""
    return (x * alpha + beta).clip(0, 1)


@gradient(HardSigmoid)
def HardSigmoidGradient(y: Tensor, dy: Tensor, *, alpha: float = 0.2) -> Tensor:
    return dy * alpha * ((y > 0) & (y < 1))


@operator(shape=like_input)
def Swish(x: FloatTensor) -> Tensor:
    """x * sigmoid(x)."""
    return x * Sigmoid(x)


@gradient(Swish)
def SwishGradient(x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    return np.asarray(dy * (y + Sigmoid(x) * (1 - y)))


@operator(shape=like_input)
def Softplus(x: FloatTensor) -> Tensor:
    """log(1 + exp(x))."""
    return np.asarray(np.logaddexp(x, x.dtype.type(0)))


@gradient(Softplus)
def SoftplusGradient(y: Tensor, dy: Tensor) -> Tensor:
    return dy * -np.expm1(-y)


@operator(shape=like_input)
def Softsign(x: FloatTensor) -> Tensor:
    """x / (1 + |x|)."""
    return np.asarray(x / (1 + np.abs(x)))


@gradient(Softsign)
def SoftsignGradient(x: Tensor, dy: Tensor) -> Tensor:
    return np.asarray(dy / np.square(1 + np.abs(x)))


@operator(shape=like_input)
def Mish(x: FloatTensor) -> Tensor:
    """x * tanh(softplus(x))."""
    return x * np.tanh(Softplus(x))


@gradient(Mish)
def MishGradient(x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    gate = np.tanh(Softplus(x))
    return np.asarray(dy * (gate + x * Sigmoid(x) * (1 - gate * gate)))


@operator(shape=like_input)
def Gelu(x: FloatTensor, *, fast_gelu: bool = False) -> Tensor:
    """x times the normal distribution function of x, or its approximation by tanh."""
    if fast_gelu:
        bent = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
        return np.asarray(0.5 * x * (1 + np.tanh(bent)))
    return np.asarray(0.5 * x * (1 + erf(x * math.sqrt(0.5))))


@gradient(Gelu)
def GeluGradient(dy: Tensor, x: Tensor, *, fast_gelu: bool = False) -> Tensor:
    if not fast_gelu:
        density = np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
        return np.asarray(dy * (0.5 * (1 + erf(x * math.sqrt(0.5))) + x * density))
    gain = math.sqrt(2 / math.pi)
    t = np.tanh(gain * (x + 0.044715 * x * x * x))
    return np.asarray(dy * 0.5 * (1 + t + x * (1 - t * t) * gain * (1 + 3 * 0.044715 * x * x)))


def _halves(x: Tensor, dim: int) -> list[Tensor]:
    if x.shape[axis_index(dim, x.ndim)] % 2:
        raise ValueError(f"axis {dim} should have an even size")
    axis, half = axis_index(dim, x.ndim), x.shape[dim] // 2
    return [x[(slice(None),) * axis + (slice(start, start + half),)] for start in (0, half)]


@operator(shape=lambda x, *, dim: like_input(*_halves(x, dim)))
def Glu(x: FloatTensor, *, dim: int = -1) -> Tensor:
    """The first half of an axis, times the sigmoid of the second."""
    values, gates = _halves(x, dim)
    return values * Sigmoid(gates)


@operator(
    shape=lambda x, *, axis: like_input(x, as_matrix(x, axis_index(axis, x.ndim))), on_cudnn=True
)
def Softmax(x: FloatTensor, *, axis: int = 1) -> Tensor:
    """Probabilities from scores, over all the axes from `axis` on."""
    rows = as_matrix(x, axis_index(axis, x.ndim))
    weights = np.exp(rows - rows.max(axis=1, keepdims=True, initial=-np.inf))
    return np.asarray((weights / weights.sum(axis=1, keepdims=True)).reshape(x.shape))


@gradient(Softmax, shape=like_input)
def SoftmaxGradient(y: Tensor, dy: Tensor, *, axis: int = 1) -> Tensor:
    expected = (y * dy).sum(tuple(range(axis_index(axis, y.ndim), y.ndim)), keepdims=True)
    return np.asarray(y * (dy - expected))


def _dropout_shape(x: Tensor, *, ratio: float) -> tuple[Tensor, Tensor]:
    if not 0 <= ratio < 1:
        raise ValueError(f"ratio should be at least 0 and below 1, but is {ratio}")
    return like_input(x), phantom(x.shape, bool)


@operator(shape=_dropout_shape, auxiliary=(1,), effect="random", moves=True, on_cudnn=True)
def Dropout(
    x: FloatTensor, *, context: Context, ratio: float = 0.5, is_test: bool = False
) -> tuple[Tensor, Tensor]:
    """In training, zero a share of the elements and scale up the rest. Also gives the mask."""
    _dropout_shape(x, ratio=ratio)
    if is_test:
        return x, np.broadcast_to(True, x.shape)
    mask = np.asarray(context.random.random(x.shape, np.float32) >= ratio)
    return x * mask * (1 / (1 - ratio)), mask


@gradient(Dropout, kind="DropoutGrad", outputs="y mask")
def DropoutGrad(
    dy: Tensor, mask: Tensor | None = None, *, ratio: float = 0.5, is_test: bool = False
) -> Tensor:
    if is_test:
        return dy
    if mask is None:
        raise ValueError("in training, Dropout needs a second output for its mask")
    return np.asarray(dy * mask * (1 / (1 - ratio)))
