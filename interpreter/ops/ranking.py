"""Losses on pairs and on orderings, and measures of a model's quality."""

import numpy as np

from interpreter.axes import check_indices, check_rank
from interpreter.executor import Context
from interpreter.gradients import gradient
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.segments import lengths_of, repeat_rows, split_rows
from interpreter.shapes import like_input, phantom
from netdef.limits import check_size
from netdef.tensors import Tensor


@operator(shape=like_input)
def CosineEmbeddingCriterion(
    similarity: FloatTensor, labels: IntTensor, *, margin: float = 0.0
) -> Tensor:
    """1 - similarity where the label is 1, and elsewhere how far it is above the margin."""
    alike = labels.reshape(similarity.shape) == 1
    return np.where(alike, 1 - similarity, (similarity - margin).clip(0))


@gradient(CosineEmbeddingCriterion)
def CosineEmbeddingCriterionGradient(
    similarity: Tensor, labels: Tensor, dy: Tensor, *, margin: float = 0.0
) -> Tensor:
    return np.where(labels.reshape(dy.shape) == 1, -dy, dy * (similarity >= margin))


@operator(shape=like_input)
def MarginRankingCriterion(
    x: FloatTensor, y: FloatTensor, labels: IntTensor, *, margin: float = 1.0
) -> Tensor:
    """max(0, margin - label * (x - y)), for labels of 1 and -1."""
    signs = labels.astype(x.dtype).reshape(x.shape)
    return np.asarray((margin - signs * (x - y.reshape(x.shape))).clip(0))


@gradient(MarginRankingCriterion, gives="x y", outputs="loss")
def MarginRankingCriterionGradient(
    x: Tensor, y: Tensor, labels: Tensor, dloss: Tensor, *, margin: float = 1.0
) -> tuple[Tensor, Tensor]:
    active = MarginRankingCriterion(x, y, labels, margin=margin) > 0
    dx = -dloss * active * labels.astype(x.dtype).reshape(x.shape)
    return dx, -dx.reshape(y.shape)


@operator(shape=like_input)
def BernoulliJSD(p: FloatTensor, q: FloatTensor) -> Tensor:
    """The Jensen-Shannon divergence between Bernoulli distributions, element by element."""
    from scipy.special import entr

    def entropy(probability: Tensor) -> Tensor:
        probability = probability.clip(0, 1)
        return np.asarray(entr(probability) + entr(1 - probability), p.dtype)

    q = q.reshape(p.shape)
    return np.asarray(entropy((p + q) / 2) - (entropy(p) + entropy(q)) / 2)


@gradient(BernoulliJSD)
def BernoulliJSDGradient(dy: Tensor, p: Tensor, q: Tensor) -> Tensor:
    def logit(probability: Tensor) -> Tensor:
        return np.asarray(np.log(probability.clip(1e-20)) - np.log((1 - probability).clip(1e-20)))

    return np.asarray(dy * (logit(p) - logit((p + q.reshape(p.shape)) / 2)) / 2)


def _differences(values: Tensor) -> Tensor:
    check_size((len(values), len(values)), values.dtype)
    return np.subtract.outer(values, values)


def _sessions(scores: Tensor, labels: Tensor, lengths: Tensor) -> list[tuple[Tensor, Tensor]]:
    sessions = (split_rows(values.reshape(len(scores)), lengths) for values in (scores, labels))
    return list(zip(*sessions, strict=True))


@operator
def PairWiseLoss(
    scores: FloatTensor, labels: FloatTensor, lengths: IntTensor | None = None
) -> Tensor:
    """For each segment, the mean logistic loss of its pairs of items whose labels differ."""
    if not len(scores):
        return scores.ravel()
    lengths = np.array([len(scores)]) if lengths is None else lengths
    losses = []
    for score, label in _sessions(scores, labels, lengths):
        margins = _differences(score)[_differences(label) >= np.finfo(label.dtype).eps]
        losses.append(np.logaddexp(0, -margins).sum() / max(margins.size, 1))
    return np.array(losses, scores.dtype)


@gradient(PairWiseLoss)
def PairWiseLossGradient(
    scores: Tensor, labels: Tensor, dy: Tensor, lengths: Tensor | None = None
) -> Tensor:
    lengths = np.array([len(scores)]) if lengths is None else lengths
    slopes = [np.empty(0, scores.dtype)]
    for (score, label), dloss in zip(_sessions(scores, labels, lengths), dy.flat, strict=False):
        above = _differences(label) >= np.finfo(label.dtype).eps
        pulls = above / (1 + np.exp(_differences(score))) * dloss / max(int(above.sum()), 1)
        slopes.append(pulls.sum(0) - pulls.sum(1))
    return np.concatenate(slopes, dtype=scores.dtype).reshape(scores.shape)


def _discounts(scores: Tensor) -> Tensor:
    """1 / log2(1 + rank), where the highest score has rank 1."""
    return np.asarray(1 / np.log2(2 + (-scores).argsort(kind="stable").argsort()))


@operator(
    shape=lambda y, r, lengths: (phantom(lengths.shape, y.dtype), phantom((y.size,), y.dtype))
)
def LambdaRankNdcg(
    scores: FloatTensor,
    relevance: FloatTensor,
    lengths: IntTensor,
    *,
    use_ndcg_as_loss: bool = False,
    use_idcg_normalization: bool = True,
    use_exp_gain: bool = True,
) -> tuple[Tensor, Tensor]:
    """The LambdaRank loss of each segment, and its gradient for each score."""
    losses, gradients = [], [np.empty(0)]
    for score, label in _sessions(scores, relevance, lengths):
        gain = label if use_ndcg_as_loss and not use_exp_gain else np.exp2(label)
        ideal, discount = gain @ _discounts(label), _discounts(score)
        weight = np.abs(_differences(discount) * _differences(gain))
        sign = np.sign(_differences(label))
        margin = sign * _differences(score)
        if use_ndcg_as_loss:
            loss = ideal - gain @ discount
        else:
            loss = (weight * np.logaddexp(0, -margin).clip(max=100)).sum()
        scale = max(ideal, 1e-5) if use_idcg_normalization else 1
        losses.append(loss / scale)
        gradients.append(-(weight * sign / (1 + np.exp(margin))).sum(1) / scale)
    return np.array(losses, scores.dtype), np.concatenate(gradients).astype(scores.dtype)


@gradient(LambdaRankNdcg, outputs="loss slopes")
def LambdaRankNdcgGradient(
    scores: Tensor, lengths: Tensor, slopes: Tensor, dloss: Tensor
) -> Tensor:
    return np.asarray(slopes * repeat_rows(dloss, lengths)).reshape(scores.shape)


@operator(shape=lambda probabilities: phantom((), probabilities.dtype))
def Perplexity(probabilities: FloatTensor) -> Tensor:
    """One over the geometric mean of the probabilities."""
    check_rank(probabilities, 1)
    return np.asarray(
        np.exp(-np.log(probabilities).sum() / max(len(probabilities), 1)), probabilities.dtype
    )


@operator(shape=lambda x, labels: (phantom(x.shape[1:]), phantom(x.shape[1:], np.int32)))
def MultiClassAccuracy(scores: FloatTensor, labels: IntTensor) -> tuple[Tensor, Tensor]:
    """For each class, the fraction of its rows that are predicted correctly, and their count."""
    check_rank(scores, 2, "its scores")
    labels, classes = labels.reshape(len(scores)), scores.shape[1]
    check_indices(labels, classes, "label")
    amounts = lengths_of(labels, classes)
    right = lengths_of(labels[scores.argmax(1) == labels], classes)
    return (right / amounts.clip(1)).astype(np.float32), amounts.astype(np.int32)


@operator(shape=lambda scores, labels: phantom(scores.shape[1:]), effect="state")
def APMeter(
    scores: FloatTensor, labels: IntTensor, *, context: Context, buffer_size: int = 1000
) -> Tensor:
    """The average precision of each class, over the last rows that this operator has seen."""
    check_rank(scores, 2, "its scores")
    if labels.shape != scores.shape or buffer_size < 1:
        raise ValueError("it needs a label for each score, and a positive buffer_size")
    seen = np.stack([scores, labels], axis=-1)
    seen = np.concatenate([context.memory.get("seen", seen[:0]), seen])[-buffer_size:]
    context.memory["seen"] = seen
    order = (-seen[..., 0]).argsort(axis=0, kind="stable")
    hits = np.take_along_axis(seen[..., 1], order, axis=0) == 1
    precision = hits.cumsum(0) / np.arange(1, len(hits) + 1)[:, None]
    return np.asarray((precision * hits).sum(0) / hits.sum(0).clip(1), np.float32)
