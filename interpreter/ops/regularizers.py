"""What training does to parameters between updates: clipping, shrinking and counting rows."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from interpreter.axes import as_matrix
from interpreter.ops.distances import CosineSimilarity, DotProduct
from interpreter.ownership import writable
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.segments import take_rows
from interpreter.shapes import like_input
from netdef.tensors import Tensor


def _on_rows(table: Tensor, indices: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply `change` to each row once for each time that it occurs in `indices`."""
    table = writable(table)
    rows = as_matrix(table, 1)
    named, times = np.unique(indices, return_counts=True)
    for done in range(times.max(initial=0)):
        rows[named[times > done]] = change(take_rows(rows, named[times > done]))
    return table


@operator(shape=like_input, in_place=True)
def EnsureClipped(
    table: FloatTensor,
    indices: IntTensor | None = None,
    gradient: Tensor | None = None,
    *,
    min: float = -np.inf,
    max: float = np.inf,
) -> Tensor:
    """Clip all elements, or those of the indexed rows, between min and max."""
    if indices is None:
        return table.clip(min, max)
    return _on_rows(table, np.unique(indices), lambda rows: rows.clip(min, max))


@operator("SparseNormalize", "Float16SparseNormalize", shape=like_input, in_place=True)
def SparseNormalize(
    table: FloatTensor,
    indices: IntTensor,
    gradient: Tensor | None = None,
    *,
    use_max_norm: bool = True,
    norm: float = 1.0,
) -> Tensor:
    """Scale the indexed rows to a Euclidean norm; with use_max_norm, only those above it."""

    def normalize(rows: Tensor) -> Tensor:
        norms = np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
        return np.where(use_max_norm & (norms <= norm), rows, rows * (norm / (norms + 1e-12)))

    return _on_rows(table, np.unique(indices), normalize)


@operator(shape=like_input, in_place=True)
def SparseLpRegularizer(
    table: FloatTensor,
    indices: IntTensor,
    gradient: Tensor | None = None,
    *,
    p: Literal[1, 2] = 2,
    reg_lambda: float = 1e-5,
) -> Tensor:
    """Shrink the indexed rows towards zero: by an amount if p is 1, and by a fraction if p is 2."""
    if p == 1:
        return _on_rows(table, indices, lambda rows: rows - rows.clip(-reg_lambda, reg_lambda))
    return _on_rows(table, indices, lambda rows: rows * (1 - reg_lambda))


@operator(shape=like_input)
def WeightScale(
    weights: FloatTensor,
    iteration: IntTensor,
    *,
    scale: float = 1.0,
    stepsize: int = 2**63 - 1,
    upper_bound_iter: int = 2**63 - 1,
) -> Tensor:
    """Scale the weights at every stepsize-th iteration below upper_bound_iter."""
    count = iteration.item() + 1
    return weights * scale if count % stepsize == 0 and count < upper_bound_iter else weights


@operator(shape=lambda seen, counts, *others: (like_input(seen), like_input(counts)), in_place=True)
def RowWiseCounter(
    last_seen: IntTensor,
    counts: FloatTensor,
    indices: IntTensor,
    iteration: IntTensor,
    *,
    counter_halflife: int = -1,
) -> tuple[Tensor, Tensor]:
    """The last iteration that indexed each row, and its use count, decayed by a half-life."""
    if counter_halflife <= 0:
        return last_seen, counts
    named, times = np.unique(indices, return_counts=True)
    elapsed = (iteration.item() - take_rows(last_seen.ravel(), named)).clip(0)
    last_seen, counts = writable(last_seen), writable(counts)
    last_seen.flat[named] += elapsed
    counts.flat[named] = counts.flat[named] * 0.5 ** (elapsed / counter_halflife) + times
    return last_seen, counts


@operator(shape=like_input)
def LearningRateAdaption(
    rate: FloatTensor,
    gradient: FloatTensor,
    last_step: FloatTensor,
    *,
    lr_alpha: float = 0.01,
    normalized_lr_adaption: bool = True,
) -> Tensor:
    """One step of gradient descent on the learning rate itself."""
    pair = gradient.reshape(1, -1), last_step.reshape(1, -1)
    if normalized_lr_adaption:
        return rate * (1 - lr_alpha * CosineSimilarity(*pair).reshape(rate.shape))
    return rate - lr_alpha * DotProduct(*pair).reshape(rate.shape)
