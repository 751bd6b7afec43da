"""Decoding a conditional random field's best sequence of tags."""

import numpy as np

from interpreter.axes import check_indices, check_rank
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.shapes import like_input, phantom
from netdef.tensors import Tensor


@operator(shape=lambda scores, transitions: phantom(scores.shape[:1], np.int32))
def ViterbiPath(scores: FloatTensor, transitions: FloatTensor) -> Tensor:
    """The highest-scoring tag sequence, given scores [steps, tags] and transitions [from, to]."""
    check_rank(scores, 2, "its scores")
    if transitions.shape != scores.shape[1:] * 2:
        raise ValueError(f"the transitions should have the shape {list(scores.shape[1:] * 2)}")
    if not len(scores):
        return np.empty(0, np.int32)
    best, origins = scores[0], []
    for step in scores[1:]:
        candidates = best[:, None] + transitions
        origins.append(candidates.argmax(0))
        best = candidates.max(0) + step
    path = [best.argmax()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return np.array(path[::-1], np.int32)


@operator(shape=like_input)
def SwapBestPath(scores: FloatTensor, path: IntTensor) -> Tensor:
    """Swap each step's highest score with that of its tag on the path."""
    check_rank(scores, 2, "its scores")
    check_indices(path, scores.shape[1], "tag")
    steps, path, highest = np.arange(len(scores)), path.reshape(len(scores)), scores.argmax(1)
    result = scores.copy()
    result[steps, path], result[steps, highest] = scores[steps, highest], scores[steps, path]
    return result
