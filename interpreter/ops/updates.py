"""The optimisers' steps. Most add `lr` times a step, so that a negative `lr` descends."""

from collections.abc import Callable
from typing import Any

import numpy as np

from interpreter.axes import check_alike
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.shapes import phantom
from netdef.tensors import Tensor

Tensors = tuple[Tensor, ...]


def _like(*positions: int) -> Callable[..., Any]:
    """A shape rule that gives the outputs the shapes of the inputs at these positions."""
    return lambda *inputs: [phantom(inputs[i].shape, inputs[0].dtype) for i in positions]


@operator(shape=_like(0, 1))
def MomentumSGD(
    grad: FloatTensor,
    velocity: FloatTensor,
    lr: Tensor,
    *,
    momentum: float = 0.0,
    nesterov: bool = False,
) -> Tensors:
    """The step to subtract, and the new velocity."""
    check_alike((grad, velocity))
    step = grad * lr.item()
    velocity = velocity * momentum
    velocity += step
    if nesterov:
        step += velocity * momentum
    return (step if nesterov else velocity), velocity


@operator(shape=_like(0, 1, 3))
def MomentumSGDUpdate(
    grad: FloatTensor,
    velocity: FloatTensor,
    lr: Tensor,
    param: FloatTensor,
    *,
    momentum: float = 0.0,
    nesterov: bool = False,
) -> Tensors:
    """MomentumSGD's outputs, and the parameter minus that step."""
    check_alike((grad, param))
    step, velocity = MomentumSGD(grad, velocity, lr, momentum=momentum, nesterov=nesterov)
    return step, velocity, param - step


@operator(shape=_like(0, 1, 2))
def RmsProp(
    grad: FloatTensor,
    mean_square: FloatTensor,
    velocity: FloatTensor,
    lr: Tensor,
    *,
    decay: float = 0.9,
    momentum: float = 0.0,
    epsilon: float = 1e-5,
) -> Tensors:
    """The step, the new mean of squared gradients and the new velocity."""
    check_alike((grad, mean_square, velocity))
    mean_square = mean_square + (1 - decay) * (grad * grad - mean_square)
    velocity = velocity * momentum + lr.item() * grad / np.sqrt(mean_square + epsilon)
    return velocity, mean_square, velocity


def floating(history: Tensor, param: Tensor) -> Tensor:
    """Adagrad's history as floats. Scripts fill it with `ConstantFill(value=0)`, which is int64."""
    return history if history.dtype.kind == "f" else history.astype(param.dtype)


def squares(grad: Tensor, history: Tensor) -> Tensor:
    """The squared gradient; or its mean over each row, where the history has one value a row."""
    if history.shape == grad.shape:
        return grad * grad
    if history.shape != grad.shape[:1] + (1,) * (grad.ndim - 1):
        raise ValueError("the optimiser's state should have the shape of the gradient")
    return np.asarray((grad * grad).mean(tuple(range(1, grad.ndim)), keepdims=True))


@operator(shape=_like(0, 1, 1, 0))
def Adagrad(
    param: FloatTensor,
    history: Tensor,
    grad: FloatTensor,
    lr: Tensor,
    *,
    epsilon: float = 1e-5,
    decay: float = 1.0,
    weight_decay: float = 0.0,
) -> Tensors:
    """The new parameter and sum of squared gradients; then each element's rate and step."""
    check_alike((param, grad))
    grad = grad + weight_decay * param if weight_decay else grad
    history = decay * floating(history, param) + squares(grad, history)
    rate = lr.item() / (np.sqrt(history) + epsilon)
    step = rate * grad
    return param + step, history, rate, step


@operator(shape=_like(0, 1, 2, 0))
def Adam(
    param: FloatTensor,
    mean: FloatTensor,
    mean_square: FloatTensor,
    grad: FloatTensor,
    lr: Tensor,
    count: IntTensor,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-5,
) -> Tensors:
    """The new parameter and both moments of the gradient; then the step before `lr`."""
    if not (0 <= beta1 < 1 and 0 <= beta2 <= 1):
        raise ValueError(f"beta1 and beta2 should be from 0 up to 1, but are {beta1:g}, {beta2:g}")
    check_alike((param, mean, grad))
    mean = beta1 * mean + (1 - beta1) * grad
    mean_square = beta2 * mean_square + (1 - beta2) * squares(grad, mean_square)
    t = count.item() + 1
    direction = mean * ((1 - beta2**t) ** 0.5 / (1 - beta1**t)) / (np.sqrt(mean_square) + epsilon)
    return param + lr.item() * direction, mean, mean_square, direction


@operator
def DecayAdagrad(
    param: FloatTensor,
    mean: FloatTensor,
    history: FloatTensor,
    grad: FloatTensor,
    lr: Tensor,
    count: IntTensor,
    *,
    beta1: float = 0.9,
    epsilon: float = 1e-5,
    weight_decay: float = 0.0,
    bias_correction_first: bool = True,
) -> Tensors:
    """Adagrad on the gradient's running mean, with decoupled weight decay."""
    check_alike((param, mean, history, grad))
    mean, history = beta1 * mean + (1 - beta1) * grad, history + grad * grad
    correction = 1 - beta1 ** (count.item() + 1) if bias_correction_first else 1
    direction = mean / correction / (np.sqrt(history) + epsilon) + weight_decay * param
    return param + lr.item() * direction, mean, history


@operator(shape=_like(0, 1, 2))
def Adadelta(
    param: FloatTensor,
    mean_square: FloatTensor,
    mean_square_step: FloatTensor,
    grad: FloatTensor,
    lr: Tensor,
    *,
    epsilon: float = 1e-5,
    decay: float = 0.95,
) -> Tensors:
    """The new parameter, and the running means of the squared gradient and of the squared step."""
    check_alike((param, mean_square, mean_square_step, grad))
    mean_square = decay * mean_square + (1 - decay) * grad * grad
    step = grad * np.sqrt((mean_square_step + epsilon) / (mean_square + epsilon))
    return param + lr.item() * step, mean_square, decay * mean_square_step + (1 - decay) * step**2


@operator
def Wngrad(
    param: FloatTensor, norm: FloatTensor, grad: FloatTensor, lr: Tensor, *, epsilon: float = 1e-5
) -> Tensors:
    """The new parameter and the scalar that divides its rate; then the rate and the step."""
    check_alike((param, grad))
    rate = lr.item() / (norm + epsilon)
    step = grad * rate.item()
    return param + step, norm + np.square(grad).sum() / (norm + epsilon), rate, step


@operator
def Storm(
    param: FloatTensor,
    mean: FloatTensor,
    history: FloatTensor,
    grad: FloatTensor,
    lr: Tensor,
    *,
    momentum: float = 10.0,
    beta: float = 0.1,
) -> Tensors:
    """The new parameter, running gradient, and sum of all squared gradients."""
    check_alike((param, mean, grad))
    history = history + np.square(grad).sum()
    rate = lr.item() * (beta + history.item()) ** (-1 / 3)
    mean = grad + (1 - momentum * rate**2) * (mean - grad)
    return param + rate * mean, mean, history


def _follow_the_leader(
    param: Tensor, state: Tensor, grad: Tensor, alpha: float, beta: float, lambda2: float
) -> Tensors:
    """The new state, its linear term, and the parameter before the L1 penalty shrinks it."""
    check_alike((param, grad))
    history, linear = np.moveaxis(state.reshape(*param.shape, 2), -1, 0)
    grown = history + grad * grad
    linear = linear + grad - (np.sqrt(grown) - np.sqrt(history)) / alpha * param
    leader = -linear / ((beta + np.sqrt(grown)) / alpha + lambda2)
    return np.stack([grown, linear], -1).reshape(state.shape), linear, leader


def _shrunk(leader: Tensor, size: Any, penalty: float) -> Tensor:
    return np.asarray(np.where(size > penalty, leader * (1 - penalty / size), leader.dtype.type(0)))


@operator(shape=_like(0, 1))
def Ftrl(
    param: FloatTensor,
    state: FloatTensor,
    grad: FloatTensor,
    rate: Tensor | None = None,
    *,
    alpha: float = 0.005,
    beta: float = 1.0,
    lambda1: float = 0.001,
    lambda2: float = 0.001,
) -> Tensors:
    """Follow the regularised leader: the new parameter and state. A fourth input is alpha."""
    alpha = alpha if rate is None else rate.item()
    state, linear, leader = _follow_the_leader(param, state, grad, alpha, beta, lambda2)
    return _shrunk(leader, np.abs(linear), lambda1), state


@operator
def GFtrl(
    param: FloatTensor,
    state: FloatTensor,
    grad: FloatTensor,
    rate: Tensor | None = None,
    *,
    alpha: float = 0.005,
    beta: float = 1.0,
    lambda1: float = 0.001,
    lambda2: float = 0.001,
) -> Tensors:
    """Ftrl whose penalty zeroes all the weights of an input together."""
    alpha = alpha if rate is None else rate.item()
    state, linear, leader = _follow_the_leader(param, state, grad, alpha, beta, lambda2)
    return _shrunk(leader, np.linalg.norm(linear, axis=0), lambda1 * len(param) ** 0.5), state


@operator
def YellowFin(
    param: FloatTensor,
    velocity: FloatTensor,
    lr: Tensor,
    momentum: Tensor,
    curvatures: Tensor,
    mean: FloatTensor,
    mean_square: FloatTensor,
    statistics: Tensor,
    grad: FloatTensor,
    count: IntTensor,
    *,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    zero_debias: bool = True,
    nesterov: bool = False,
    curv_win_width: int = 20,
) -> Tensors:
    """Momentum SGD that tunes its rate and momentum. It gives its first eight inputs, updated."""
    check_alike((param, velocity, mean, mean_square, grad))
    t = count.item()
    bias = 1 - beta**t if zero_debias else 1.0

    def smooth(old: Any, new: Any) -> Any:
        return beta * old + (1 - beta) * new

    velocity = momentum.item() * velocity + lr.item() * grad
    param = param - (momentum.item() * velocity + lr.item() * grad if nesterov else velocity)
    mean, square = smooth(mean, grad), max(float(np.square(grad).sum()), epsilon)
    curvatures = curvatures.copy()
    curvatures[(t - 1) % curv_win_width] = np.log(square)
    recent = curvatures[:t]
    means = smooth(statistics[:4], np.array([square**0.5, square, recent.min(), recent.max()]))
    distance = smooth(statistics[4], means[0] / means[1])
    if t > 1:
        low, high = np.exp(means[2:] / bias).clip(epsilon)
        variance = max(means[1] / bias - np.square(mean / bias).sum(), epsilon)
        # The best momentum is the square of the one real root of a cubic.
        p = (distance / bias * low) ** 2 / (2 * variance)
        w = np.cbrt((-np.sqrt(p * p + 4 / 27 * p**3) - p) / 2)
        spread = np.sqrt(high / low)
        best = float(max((w - p / (3 * w) + 1) ** 2, ((spread - 1) / (spread + 1)) ** 2))
        lr, momentum = smooth(lr, (1 - best**0.5) ** 2 / float(low)), smooth(momentum, best)
    moments = mean, smooth(mean_square, grad * grad), np.append(means, distance).astype(mean.dtype)
    return param, velocity, lr, momentum, curvatures, *moments


@operator
def Lars(
    param: FloatTensor,
    grad: FloatTensor,
    weight_decay: Tensor,
    trust: Tensor,
    lr_max: Tensor,
    *,
    offset: float = 0.5,
    lr_min: float = 0.02,
) -> Tensor:
    """A factor for one layer's rate, from the norms of its parameter and gradient."""
    size, factor = np.linalg.norm(param), 1.0
    if size > 0:
        factor = trust.item() / (np.linalg.norm(grad) / size + weight_decay.item() + offset)
    return np.array([max(min(factor, lr_max.item()), lr_min)], param.dtype)


@operator
def ClipTensorByScaling(
    x: FloatTensor, size: Tensor, factor: Tensor | None = None, *, threshold: float
) -> Tensor:
    """Scale x by limit / size if size exceeds the limit: threshold, times any third input."""
    threshold *= 1 if factor is None else factor.item()
    return x * (threshold / size.item()) if size.item() > threshold else x
