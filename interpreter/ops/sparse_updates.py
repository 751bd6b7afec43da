"""The optimisers' steps for sparse gradients: the dense step, on the rows that the indices name."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from interpreter.ops import updates
from interpreter.ops.gathering import as_slices
from interpreter.ops.updates import Tensors
from interpreter.ownership import writable
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.segments import per_row, positions, take_rows
from netdef.tensors import Tensor


def _update_rows(
    step: Callable[..., Sequence[Tensor]],
    tables: Tensors,
    indices: Tensor,
    grad: Tensor,
    *more: Tensor,
) -> Tensors:
    """Apply `step(*rows, grad, *more)` to the indexed rows of the tables.

    Returns the tables, then the last of `step`'s extra results for each index. Each of `more` has
    one value per index. A row that is indexed twice is updated twice, in order.
    """
    grad, indices = as_slices(grad, indices, tables[0]), indices.ravel()
    if any(table.shape[:1] != tables[0].shape[:1] for table in tables):
        raise ValueError("the optimiser's state should have as many rows as the parameter")
    tables = tuple(map(writable, tables))
    # A one-dimensional state holds one value for each row of the parameter.
    views = [per_row(table, tables[0]) if table.ndim == 1 else table for table in tables]
    turns, last = np.empty_like(indices), np.zeros_like(grad)
    turns[indices.argsort(kind="stable")] = positions(np.unique(indices, return_counts=True)[1])
    order = turns.argsort(kind="stable")
    for chosen in np.split(order, np.bincount(turns).cumsum())[:-1]:
        rows = indices[chosen]
        results = step(*(view[rows] for view in views), *(x[chosen] for x in (grad, *more)))
        for view, result in zip(views, results, strict=False):
            view[rows] = result
        if len(results) > len(views):
            last[chosen] = results[-1]
    return (*tables, last)


@operator(in_place=True)
def SparseMomentumSGDUpdate(
    grad: FloatTensor,
    velocity: FloatTensor,
    lr: Tensor,
    param: FloatTensor,
    indices: IntTensor,
    *,
    momentum: float = 0.0,
    nesterov: bool = False,
) -> Tensors:
    """MomentumSGDUpdate on some rows."""

    def step(param: Tensor, velocity: Tensor, grad: Tensor) -> Tensors:
        return updates.MomentumSGDUpdate(
            grad, velocity, lr, param, momentum=momentum, nesterov=nesterov
        )[::-1]

    param, velocity, steps = _update_rows(step, (param, velocity), indices, grad)
    return steps.reshape(grad.shape), velocity, param


@operator("SparseAdagrad", "RowWiseSparseAdagrad", in_place=True)
def SparseAdagrad(
    param: FloatTensor,
    history: Tensor,
    indices: IntTensor,
    grad: FloatTensor,
    lr: Tensor,
    counts: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    weight_decay: float = 0.0,
    counter_halflife: int = -1,
    decay: float = 1.0,
) -> Tensors:
    """Adagrad on some rows. Row-wise, the history has one value a row; rare rows decay more."""
    if decay != 1:
        raise ValueError(f"decay should be 1 for a sparse gradient, but is {decay:g}")
    decays = np.full(indices.size, weight_decay, param.dtype)
    if counts is not None and counter_halflife > 0:
        counts = take_rows(counts.ravel(), indices.ravel())
        decays[counts > 0] *= counter_halflife / counts[counts > 0]

    def step(param: Tensor, history: Tensor, grad: Tensor, decays: Tensor) -> Tensors:
        grad = grad + per_row(decays, param) * param if weight_decay else grad
        return updates.Adagrad(param, history, grad, lr, epsilon=epsilon)[:2]

    return _update_rows(step, (param, updates.floating(history, param)), indices, grad, decays)[:2]


@operator("SparseAdam", "RowWiseSparseAdam", in_place=True)
def SparseAdam(
    param: FloatTensor,
    mean: FloatTensor,
    mean_square: FloatTensor,
    indices: IntTensor,
    grad: FloatTensor,
    lr: Tensor,
    count: IntTensor,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-5,
    enableRAdam: bool = False,
) -> Tensors:
    """Adam on some rows. Row-wise, the second moment has one value a row."""
    adam = partial(updates.Adam, lr=lr, count=count, beta1=beta1, beta2=beta2, epsilon=epsilon)

    def rectified(param: Tensor, *others: Tensor) -> Tensors:
        _, mean, mean_square, direction = adam(param, *others)
        t = count.item() + 1
        factor = _rectification(beta2, t)
        direction = direction * factor if factor else mean / (1 - beta1**t)
        return param + lr.item() * direction, mean, mean_square, direction

    step = rectified if enableRAdam else adam
    *tables, directions = _update_rows(step, (param, mean, mean_square), indices, grad)
    return *tables, directions.reshape(grad.shape)


def _rectification(beta2: float, t: int) -> float:
    """RAdam's rectification factor, or zero while the second moment has too few samples."""
    most = 2 / (1 - beta2) - 1
    now = most - 2 * t * beta2**t / (1 - beta2**t)
    if now < 5:
        return 0.0
    return math.sqrt((now - 4) * (now - 2) * most / ((most - 4) * (most - 2) * now))


@operator(in_place=True)
def SmartDecaySparseAdam(
    param: FloatTensor,
    mean: FloatTensor,
    mean_square: FloatTensor,
    last_seen: IntTensor,
    indices: IntTensor,
    grad: FloatTensor,
    lr: Tensor,
    count: IntTensor,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-5,
) -> Tensors:
    """Adam on some rows, which first catch up on the steps that they missed, with zero gradient."""
    now = count.item() + 1

    def step(
        param: Tensor, mean: Tensor, mean_square: Tensor, seen: Tensor, grad: Tensor
    ) -> Tensors:
        steps = (now - seen).astype(param.dtype)
        missed = np.where(steps > 1, mean * (beta1 - beta1**steps) / (1 - beta1), 0)
        mean = beta1**steps * mean + (1 - beta1) * grad
        mean_square = beta2**steps * mean_square + (1 - beta2) * grad * grad
        param = param + lr.item() * (missed + mean) / (np.sqrt(mean_square) + epsilon)
        return param, mean, mean_square, np.full_like(seen, now)

    return _update_rows(step, (param, mean, mean_square, last_seen), indices, grad)[:4]


@operator(in_place=True)
def SparseAdadelta(
    param: FloatTensor,
    mean_square: FloatTensor,
    mean_square_step: FloatTensor,
    indices: IntTensor,
    grad: FloatTensor,
    lr: Tensor,
    *,
    epsilon: float = 1e-5,
    decay: float = 0.95,
) -> Tensors:
    """Adadelta on some rows."""

    step = partial(updates.Adadelta, lr=lr, epsilon=epsilon, decay=decay)
    return _update_rows(step, (param, mean_square, mean_square_step), indices, grad)[:3]


@operator(in_place=True)
def SparseFtrl(
    param: FloatTensor,
    state: FloatTensor,
    indices: IntTensor,
    grad: FloatTensor,
    rate: Tensor | None = None,
    *,
    alpha: float = 0.005,
    beta: float = 1.0,
    lambda1: float = 0.001,
    lambda2: float = 0.001,
) -> Tensors:
    """Ftrl on some rows."""

    step = partial(
        updates.Ftrl, rate=rate, alpha=alpha, beta=beta, lambda1=lambda1, lambda2=lambda2
    )
    return _update_rows(step, (param, state), indices, grad)[:2]


@operator(in_place=True)
def SparseWngrad(
    param: FloatTensor,
    norm: FloatTensor,
    indices: IntTensor,
    grad: FloatTensor,
    lr: Tensor,
    *,
    epsilon: float = 1e-5,
) -> Tensors:
    """Wngrad on some rows."""

    def step(param: Tensor, grad: Tensor) -> Tensors:
        return updates.Wngrad(param, norm, grad, lr, epsilon=epsilon)[:1]

    return _update_rows(step, (param,), indices, grad)[0], norm + np.square(grad).sum() / norm


@operator(in_place=True)
def SparseStorm(
    param: FloatTensor,
    mean: FloatTensor,
    history: FloatTensor,
    grad: FloatTensor,
    indices: IntTensor,
    lr: Tensor,
    *,
    momentum: float = 10.0,
    beta: float = 0.1,
) -> Tensors:
    """Storm on some rows."""
    history = history + np.square(grad).sum()

    def step(param: Tensor, mean: Tensor, grad: Tensor) -> Tensors:
        others = history - np.square(grad).sum()
        return updates.Storm(param, mean, others, grad, lr, momentum=momentum, beta=beta)[:2]

    return (*_update_rows(step, (param, mean), indices, grad)[:2], history)
