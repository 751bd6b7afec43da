"""The losses of Detectron's heads. Each is a scalar, multiplied by the argument `scale`."""

from dataclasses import dataclass

import numpy as np

from interpreter.axes import check_rank
from interpreter.gradients import gradient
from interpreter.ops.detection.heads import GroupSpatialSoftmax, by_anchor
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.shapes import phantom
from netdef.tensors import Tensor

_IGNORED = -1


def _one_number(x: Tensor, *others: Tensor) -> Tensor:
    return phantom((), x.dtype)


def _like(x: Tensor, *others: Tensor) -> list[Tensor]:
    if any(other.size != x.size for other in others):
        raise ValueError("its inputs should all have as many elements as the first")
    return [other.reshape(x.shape) for other in others]


def _at_least_one(count: Tensor) -> float:
    return max(float(count.flat[0]), 1.0)


@dataclass(frozen=True)
class SmoothL1:
    """Quadratic within `beta` of zero, and linear past that."""

    beta: float
    scale: float

    @staticmethod
    def from_arguments(*, beta: float = 1.0, scale: float = 1.0) -> "SmoothL1":
        if beta <= 0:
            raise ValueError(f"beta should be positive, but is {beta}")
        return SmoothL1(beta, scale)

    def value(self, errors: Tensor) -> Tensor:
        size = np.abs(errors)
        return self.scale * np.where(
            size < self.beta, size**2 / self.beta / 2, size - self.beta / 2
        )

    def slope(self, errors: Tensor) -> Tensor:
        return np.asarray(self.scale * np.clip(errors / self.beta, -1, 1))


@operator(shape=_one_number)
def SmoothL1Loss(
    x: FloatTensor, target: FloatTensor, inner: FloatTensor, outer: FloatTensor, *, huber: SmoothL1
) -> Tensor:
    """The sum of outer * SmoothL1(inner * (x - target)), divided by the batch size."""
    target, inner, outer = _like(x, target, inner, outer)
    return np.asarray((outer * huber.value(inner * (x - target))).sum() / max(len(x), 1), x.dtype)


@gradient(SmoothL1Loss)
def SmoothL1LossGradient(
    x: Tensor, target: Tensor, inner: Tensor, outer: Tensor, dy: Tensor, *, huber: SmoothL1
) -> Tensor:
    target, inner, outer = _like(x, target, inner, outer)
    return np.asarray(huber.slope(inner * (x - target)) * inner * outer * (dy / max(len(x), 1)))


def _selected(x: Tensor, target: Tensor, places: Tensor) -> Tensor:
    """The flat indices in x of each box's four numbers. A place is [image, first channel, y, x]."""
    check_rank(x, 4)
    if places.size != target.size or target.size % 4:
        raise ValueError("the targets and their places should both be rows of four")
    image, channel, row, column = places.reshape(-1, 4, 1).astype(np.intp).transpose(1, 0, 2)
    return np.ravel_multi_index((image, channel + np.arange(4), row, column), x.shape).ravel()


@operator(shape=_one_number)
def SelectSmoothL1Loss(
    x: FloatTensor, target: FloatTensor, places: FloatTensor, count: FloatTensor, *, huber: SmoothL1
) -> Tensor:
    """RetinaNet's box loss: SmoothL1 at the given locations of a map, divided by `count`."""
    where, target = _last_of_each(_selected(x, target, places), target)
    return np.asarray(huber.value(x.ravel()[where] - target).sum() / _at_least_one(count), x.dtype)


@gradient(SelectSmoothL1Loss)
def SelectSmoothL1LossGradient(
    x: Tensor, target: Tensor, places: Tensor, count: Tensor, dy: Tensor, *, huber: SmoothL1
) -> Tensor:
    where, target = _last_of_each(_selected(x, target, places), target)
    dx = np.zeros(x.size, x.dtype)
    dx[where] = huber.slope(x.ravel()[where] - target) * (dy / _at_least_one(count))
    return dx.reshape(x.shape)


def _last_of_each(where: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Keep only the last target of an index that is given twice, as Detectron does."""
    distinct, last = np.unique(where[::-1], return_index=True)
    return distinct, target.ravel()[::-1][last]


def _label_weights(x: Tensor, labels: Tensor, scale: float, normalize: bool) -> Tensor:
    counted = labels != _IGNORED
    return np.asarray(counted * (scale / max(counted.sum(), 1) if normalize else scale), x.dtype)


@operator(shape=_one_number)
def SigmoidCrossEntropyLoss(
    x: FloatTensor, labels: IntTensor, *, scale: float = 1.0, normalize: bool = True
) -> Tensor:
    """The mean, or the sum, of the logits' cross-entropies. A label of -1 does not count."""
    [labels] = _like(x, labels.astype(x.dtype))
    losses = np.logaddexp(0, x) - x * labels
    return np.asarray((losses * _label_weights(x, labels, scale, normalize)).sum())


@gradient(SigmoidCrossEntropyLoss)
def SigmoidCrossEntropyLossGradient(
    x: Tensor, labels: Tensor, dy: Tensor, *, scale: float = 1.0, normalize: bool = True
) -> Tensor:
    [labels] = _like(x, labels.astype(x.dtype))
    return np.asarray(
        (1 / (1 + np.exp(-x)) - labels) * _label_weights(x, labels, scale, normalize) * dy
    )


@dataclass(frozen=True)
class Focal:
    """-(1 - p)^gamma log p, where p is the probability of the right answer."""

    gamma: float
    alpha: float
    scale: float

    @staticmethod
    def from_arguments(*, gamma: float = 1.0, alpha: float = 0.25, scale: float = 1.0) -> "Focal":
        return Focal(gamma, alpha, scale)

    def weights(self, labels: Tensor, foreground: Tensor, count: Tensor) -> Tensor:
        shares = np.where(foreground, self.alpha, 1 - self.alpha) * (labels != _IGNORED)
        return np.asarray(shares * (self.scale / _at_least_one(count)), count.dtype)

    def value(self, log_p: Tensor) -> Tensor:
        return np.asarray(-((-np.expm1(log_p)) ** self.gamma) * log_p)

    def slope(self, log_p: Tensor) -> Tensor:
        """The derivative with respect to log p."""
        rest = -np.expm1(log_p)
        ratio = np.where(rest > 0, log_p / rest, -1)
        return np.asarray(rest**self.gamma * (self.gamma * np.exp(log_p) * ratio - 1))


def _anchors_labels(grouped: Tensor, labels: Tensor) -> Tensor:
    """The labels, shaped to broadcast against `by_anchor`'s result."""
    [labels] = _like(grouped[:, :, :1], labels)
    return labels


def _sigmoid_terms(x: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """The labels, whether each logit is of its anchor's class, and its log p."""
    logits = by_anchor(x, classes)
    labels = _anchors_labels(logits, labels)
    hit = labels == np.arange(1, classes + 1).reshape(-1, 1, 1)
    return labels, hit, -np.logaddexp(0, np.where(hit, -logits, logits))


@operator(shape=_one_number)
def SigmoidFocalLoss(
    x: FloatTensor, labels: IntTensor, count: FloatTensor, *, focal: Focal, num_classes: int = 80
) -> Tensor:
    """RetinaNet's class loss, divided by `count`. Label -1 is ignored, and 0 is the background."""
    labels, hit, log_p = _sigmoid_terms(x, labels, num_classes)
    return np.asarray((focal.value(log_p) * focal.weights(labels, hit, count)).sum())


@gradient(SigmoidFocalLoss)
def SigmoidFocalLossGradient(
    x: Tensor, labels: Tensor, count: Tensor, dy: Tensor, *, focal: Focal, num_classes: int = 80
) -> Tensor:
    labels, hit, log_p = _sigmoid_terms(x, labels, num_classes)
    dx = focal.slope(log_p) * np.expm1(log_p) * focal.weights(labels, hit, count) * dy
    return np.asarray(np.where(hit, -dx, dx)).reshape(x.shape)


def _softmax_terms(p: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The labels, and the log of the probability of each."""
    labels = _anchors_labels(p, labels)
    if labels.size and not _IGNORED <= labels.min() <= labels.max() < p.shape[2]:
        raise ValueError(f"its labels should be from -1 to {p.shape[2] - 1}")
    return labels, np.log(np.maximum(np.take_along_axis(p, labels, 2), np.finfo(p.dtype).tiny))


@operator(shape=lambda x, *_: (_one_number(x), phantom((x.size,), x.dtype)), auxiliary=(1,))
def SoftmaxFocalLoss(
    x: FloatTensor, labels: IntTensor, count: FloatTensor, *, focal: Focal, num_classes: int = 81
) -> tuple[Tensor, Tensor]:
    """The focal loss of each anchor's softmax, divided by `count`; then the flat probabilities."""
    p = by_anchor(GroupSpatialSoftmax(x, num_classes=num_classes), num_classes)
    labels, log_p = _softmax_terms(p, labels)
    return (focal.value(log_p) * focal.weights(labels, labels > 0, count)).sum(), p.ravel()


@gradient(SoftmaxFocalLoss, outputs="y p")
def SoftmaxFocalLossGradient(
    x: Tensor,
    labels: Tensor,
    count: Tensor,
    p: Tensor,
    dy: Tensor,
    *,
    focal: Focal,
    num_classes: int = 81,
) -> Tensor:
    p = by_anchor(p.reshape(x.shape), num_classes)
    labels, log_p = _softmax_terms(p, labels)
    hit = labels == np.arange(num_classes).reshape(-1, 1, 1)
    dlog_p = focal.slope(log_p) * focal.weights(labels, labels > 0, count) * dy
    return np.asarray(dlog_p * (hit - p)).reshape(x.shape)
