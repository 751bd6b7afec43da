"""Decoders for connectionist temporal classification. Inputs are [steps, batch, labels]."""

import heapq
from collections import defaultdict
from typing import TypeAlias

import numpy as np

from interpreter.axes import check_rank
from interpreter.ops.cells import within_lengths
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from netdef.limits import check_size
from netdef.tensors import Tensor

BLANK = 0
Prefix: TypeAlias = tuple[int, ...]
Chances: TypeAlias = defaultdict[Prefix, float]


@operator
def CTCGreedyDecoder(
    scores: FloatTensor, lengths: IntTensor | None = None, *, merge_repeated: bool = True
) -> tuple[Tensor, Tensor]:
    """Take each step's best label and drop the blanks: the lengths, and the labels end to end."""
    check_rank(scores, 3)
    labels = scores.argmax(axis=2).T
    kept = (labels != BLANK) & within_lengths(scores, lengths).T
    if merge_repeated:
        kept[:, 1:] &= labels[:, 1:] != labels[:, :-1]
    return kept.sum(axis=1, dtype=np.int32), labels[kept].astype(np.int32)


@operator
def CTCBeamSearchDecoder(
    probabilities: FloatTensor,
    lengths: IntTensor | None = None,
    *,
    beam_width: int = 10,
    num_candidates: int = 1,
    prune_threshold: float = 0.001,
) -> tuple[Tensor, Tensor, Tensor]:
    """Search for the likeliest labellings: their lengths, labels end to end, and probabilities."""
    check_rank(probabilities, 3)
    within = within_lengths(probabilities, lengths)
    shape = check_size((probabilities.shape[1], num_candidates))
    sizes, chances = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    labels: list[int] = []
    for item in range(len(sizes)):
        found = _search(probabilities[within[:, item], item], beam_width, prune_threshold)
        for rank, prefix in enumerate(_likeliest(found, num_candidates)):
            sizes[item, rank], chances[item, rank] = len(prefix), found[prefix]
            labels += prefix
    return sizes.ravel(), np.array(labels, np.int32), chances.ravel()


def _search(steps: Tensor, width: int, threshold: float) -> dict[Prefix, float]:
    """Prefix beam search (Hannun et al., 2014): the probability of each labelling reached."""
    blank: Chances = defaultdict(float, {(): 1.0})  # probability over paths that end in a blank
    label: Chances = defaultdict(float)  # probability over paths that end in a label
    total: dict[Prefix, float] = {}
    beam: set[Prefix] = {()}
    for step in steps:
        likely = np.flatnonzero(step > threshold).tolist() or list(range(len(step)))
        blank, label = _extend(beam, blank, label, step.tolist(), likely)
        total = {prefix: blank[prefix] + label[prefix] for prefix in {*blank, *label}}
        beam = set(_likeliest(total, width))
    return total


def _extend(
    beam: set[Prefix], blank: Chances, label: Chances, step: list[float], likely: list[int]
) -> tuple[Chances, Chances]:
    new_blank: Chances = defaultdict(float)
    new_label: Chances = defaultdict(float)
    for prefix in beam:
        either = blank[prefix] + label[prefix]
        for symbol in likely:
            chance, longer = step[symbol], (*prefix, symbol)
            if symbol == BLANK:
                new_blank[prefix] += chance * either
                continue
            if prefix and symbol == prefix[-1]:  # a repeat is new only after a blank
                new_label[longer] += chance * blank[prefix]
                new_label[prefix] += chance * label[prefix]
            else:
                new_label[longer] += chance * either
            if longer not in beam:  # add back its probability from when it left the beam
                new_blank[longer] += step[BLANK] * (blank[longer] + label[longer])
                new_label[longer] += chance * label[longer]
    return new_blank, new_label


def _likeliest(chances: dict[Prefix, float], count: int) -> list[Prefix]:
    return heapq.nsmallest(count, chances, key=lambda prefix: (-chances[prefix], prefix))
