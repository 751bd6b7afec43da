"""Losses: cross entropies of probabilities and of scores."""

import math

import numpy as np

from interpreter.axes import as_matrix, check_alike, check_indices, check_rank
from interpreter.gradients import gradient
from interpreter.ops.activations import Sigmoid, Softplus
from interpreter.ops.reductions import SumElements, SumElementsGradient
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.segments import per_row
from interpreter.shapes import like_input, phantom
from netdef.tensors import Tensor

_LEAST_PROBABILITY = 1e-20  # keeps a logarithm finite
_IGNORED = -1  # the label of a pixel that does not count


@operator(shape=lambda x: phantom((), x.dtype))
def AveragedLoss(x: FloatTensor) -> Tensor:
    """The mean of all elements."""
    return SumElements(x, average=True)


@gradient(AveragedLoss)
def AveragedLossGradient(x: Tensor, dy: Tensor) -> Tensor:
    return SumElementsGradient(x, dy, average=True)


def _rows(x: Tensor) -> Tensor:
    """One row for each example. A vector is one example."""
    return as_matrix(x, 1 if x.ndim > 1 else 0)


def _one_per_row(p: Tensor, labels: Tensor) -> Tensor:
    return phantom(_rows(p).shape[:1], p.dtype)


def _labelled(rows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """An index that picks each row's element at its label."""
    if labels.size != len(rows) or labels.dtype.kind not in "iu":
        raise ValueError(f"it needs {len(rows)} labels that are integers, one for each row")
    check_indices(labels, rows.shape[1], "label")
    return np.arange(len(rows)), labels.ravel()


@operator(shape=_one_per_row)
def LabelCrossEntropy(p: FloatTensor, labels: IntTensor) -> Tensor:
    """-log of the probability that each row gives to its label."""
    rows = _rows(p)
    return np.asarray(-np.log(rows[_labelled(rows, labels)].clip(_LEAST_PROBABILITY)))


@gradient(LabelCrossEntropy)
def LabelCrossEntropyGradient(p: Tensor, labels: Tensor, dy: Tensor) -> Tensor:
    rows = _rows(p)
    dp, at = np.zeros_like(rows), _labelled(rows, labels)
    dp[at] = -dy / rows[at].clip(_LEAST_PROBABILITY)
    return dp.reshape(p.shape)


@operator(shape=_one_per_row)
def CrossEntropy(p: FloatTensor, targets: FloatTensor) -> Tensor:
    """-sum(target * log(p)) for each row."""
    check_alike((_rows(p), _rows(targets)))
    return np.asarray(-(_rows(targets) * np.log(_rows(p).clip(_LEAST_PROBABILITY))).sum(1))


@gradient(CrossEntropy)
def CrossEntropyGradient(p: Tensor, targets: Tensor, dy: Tensor) -> Tensor:
    dp = -dy[:, None] * _rows(targets) / _rows(p).clip(_LEAST_PROBABILITY)
    return np.reshape(dp, p.shape)


def _weighted_targets(
    rows: Tensor, labels: Tensor, weights: Tensor | None, soft: bool, by_batch_size: bool
) -> Tensor:
    """Each row's target probabilities, times the row's weight in the loss."""
    if soft:
        if labels.size != rows.size:
            raise ValueError("with label_prob, it needs one probability for each score")
        targets = labels.reshape(rows.shape).astype(rows.dtype)
    else:
        targets = np.zeros_like(rows)
        targets[_labelled(rows, labels)] = 1
    shares = per_row(np.ones(len(rows), rows.dtype) if weights is None else weights, rows)
    total = len(rows) if by_batch_size else float(shares.sum())
    return np.asarray(targets * (shares / total if total else shares * 0))


def _softmax_loss_shape(x: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
    return like_input(x), phantom((), x.dtype)


@operator(shape=_softmax_loss_shape)
def SoftmaxWithLoss(
    x: FloatTensor,
    labels: Tensor,
    weights: FloatTensor | None = None,
    *,
    axis: int = 1,
    scale: float = 1.0,
    label_prob: bool = False,
    average_by_batch_size: bool = False,
) -> tuple[Tensor, Tensor]:
    """Softmax, and the weighted mean of its cross entropy with labels or with probabilities."""
    rows = as_matrix(x, axis)
    targets = _weighted_targets(rows, labels, weights, label_prob, average_by_batch_size)
    shifted = rows - rows.max(1, keepdims=True, initial=-np.inf)
    log_p = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    loss = -scale * (targets * log_p).sum(where=targets != 0)
    return np.exp(log_p).reshape(x.shape), np.asarray(loss, x.dtype)


_OF_THE_LOSS = {"reads": "x labels weights p dloss", "outputs": "p loss"}


@gradient(SoftmaxWithLoss, **_OF_THE_LOSS)
def SoftmaxWithLossGradient(
    x: Tensor,
    labels: Tensor,
    *weights_p_dloss: Tensor,
    axis: int = 1,
    scale: float = 1.0,
    label_prob: bool = False,
    average_by_batch_size: bool = False,
) -> Tensor:
    *given, p, dloss = weights_p_dloss
    weights = given[0] if given else None
    rows = as_matrix(p, axis)
    targets = _weighted_targets(rows, labels, weights, label_prob, average_by_batch_size)
    dx = (rows * targets.sum(1, keepdims=True) - targets) * (scale * dloss.item())
    return np.reshape(dx, x.shape)


def _pixel_labels(x: Tensor, labels: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
    """Labels and weights in which an ignored pixel has the weight zero."""
    check_rank(x, 4)
    counted = (labels != _IGNORED).astype(x.dtype)
    return np.where(counted, labels, 0), counted if weights is None else counted * weights


@operator(shape=_softmax_loss_shape)
def SpatialSoftmaxWithLoss(
    x: FloatTensor, labels: IntTensor, weights: FloatTensor | None = None, *, scale: float = 1.0
) -> tuple[Tensor, Tensor]:
    """SoftmaxWithLoss over the channels at each pixel. Pixels labelled -1 do not count."""
    targets = _pixel_labels(x, labels, weights)
    p, loss = SoftmaxWithLoss(np.moveaxis(x, 1, -1), *targets, axis=3, scale=scale)
    return np.moveaxis(p, -1, 1), loss


@gradient(SpatialSoftmaxWithLoss, **_OF_THE_LOSS)
def SpatialSoftmaxWithLossGradient(
    x: Tensor, labels: Tensor, *weights_p_dloss: Tensor, scale: float = 1.0
) -> Tensor:
    *given, p, dloss = weights_p_dloss
    weights = given[0] if given else None
    p, targets = np.moveaxis(p, 1, -1), _pixel_labels(x, labels, weights)
    return np.moveaxis(SoftmaxWithLossGradient(p, *targets, p, dloss, axis=3, scale=scale), -1, 1)


def _logistic_terms(targets: Tensor, log_D_trick: bool, unjoined: bool) -> tuple[Tensor, Tensor]:
    """Every form of the logistic loss is a * softplus(x) - b * x. These are a and b."""
    if log_D_trick and unjoined:
        raise ValueError("log_D_trick and unjoined_lr_loss do not go together")
    if log_D_trick:
        return 2 * targets - 1, 2 * targets - 1
    return (1 - targets if unjoined else np.ones_like(targets)), targets


def _mean_of_last_axis(x: Tensor) -> Tensor:
    return np.asarray(np.atleast_1d(x).mean(-1))


def _spread_over_last_axis(dy: Tensor, x: Tensor) -> Tensor:
    return np.asarray(dy[..., None] / math.prod(x.shape[-1:]))


@operator(shape=lambda x, targets: phantom(x.shape[:-1], x.dtype))
def SigmoidCrossEntropyWithLogits(
    x: FloatTensor,
    targets: FloatTensor,
    *,
    log_D_trick: bool = False,
    unjoined_lr_loss: bool = False,
) -> Tensor:
    """The binary cross entropy of sigmoid(x) with the targets, averaged over the last axis."""
    check_alike((x, targets))
    a, b = _logistic_terms(targets, log_D_trick, unjoined_lr_loss)
    return _mean_of_last_axis(a * Softplus(x) - b * x)


@gradient(SigmoidCrossEntropyWithLogits)
def SigmoidCrossEntropyWithLogitsGradient(
    dy: Tensor,
    x: Tensor,
    targets: Tensor,
    *,
    log_D_trick: bool = False,
    unjoined_lr_loss: bool = False,
) -> Tensor:
    a, b = _logistic_terms(targets, log_D_trick, unjoined_lr_loss)
    return np.reshape((a * Sigmoid(x) - b) * _spread_over_last_axis(dy, x), x.shape)


@operator(shape=lambda x, targets, weights: phantom(x.shape[:-1], x.dtype))
def WeightedSigmoidCrossEntropyWithLogits(
    x: FloatTensor, targets: FloatTensor, weights: FloatTensor
) -> Tensor:
    """SigmoidCrossEntropyWithLogits, with a weight for each element."""
    check_alike((x, targets, weights))
    return _mean_of_last_axis((Softplus(x) - targets * x) * weights)


@gradient(WeightedSigmoidCrossEntropyWithLogits)
def WeightedSigmoidCrossEntropyWithLogitsGradient(
    dy: Tensor, x: Tensor, targets: Tensor, weights: Tensor
) -> Tensor:
    return np.asarray(SigmoidCrossEntropyWithLogitsGradient(dy, x, targets) * weights)
