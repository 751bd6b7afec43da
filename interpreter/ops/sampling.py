"""Drawing indices, and dropping ids at random."""

import math

import numpy as np

from interpreter.executor import Context
from interpreter.gradients import no_gradient, set_rule
from interpreter.ops.fills import Extent
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.segments import check_lengths, repeat_rows
from netdef.limits import check_size
from netdef.proto import TensorProto
from netdef.tensors import Tensor, dtype_of


@operator(effect="random")
def WeightedSample(
    weights: FloatTensor, values: FloatTensor | None = None, *, context: Context
) -> tuple[Tensor, Tensor]:
    """For each row, a column drawn in proportion to its weights, and the value at that column."""
    values = weights if values is None else values
    if weights.ndim != 2 or values.shape != weights.shape:
        raise ValueError("the weights should be a matrix, and any values should have its shape")
    if not weights.size:
        return np.empty(0, np.int32), np.empty(0, values.dtype)
    totals = weights.cumsum(axis=1, dtype=np.float64)
    draws = (1 - context.random.random((len(weights), 1))) * totals[:, -1:]
    columns = (totals >= draws).argmax(axis=1, keepdims=True)
    return columns.astype(np.int32), np.take_along_axis(values, columns, axis=1)


@operator(effect="random")
def WeightedMultiSampling(
    totals: FloatTensor, like: Tensor | None = None, *, num_samples: int = 0, context: Context
) -> Tensor:
    """Indices drawn by cumulative weights: `num_samples`, or one for each element of `like`."""
    if like is not None and num_samples:
        raise ValueError("give num_samples or a second input, not both")
    if not totals.size:
        return np.empty(0, np.int32)
    shape = check_size((num_samples,) if like is None else like.shape, np.float64)
    draws = (1 - context.random.random(shape)) * totals.flat[-1]
    return np.asarray(np.searchsorted(totals.ravel(), draws), np.int32)


@operator(effect="random")
def UniqueUniformFill(
    like: Tensor | None = None,
    avoided: IntTensor | None = None,
    *,
    extent: Extent,
    min: int,
    max: int,
    dtype: int = TensorProto.INT32,
    context: Context,
) -> Tensor:
    """Distinct random integers from min to max, both included, except those in the second input."""
    shape = extent.of(like, dtype_of(dtype))
    count, taken = math.prod(shape), np.unique([] if avoided is None else avoided)
    taken = taken[(min <= taken) & (taken <= max)]
    if count + len(taken) > max - min + 1:
        raise ValueError(f"from {min} to {max} there are not {count} integers to draw")
    drawn = min + context.random.choice(max - min + 1, count + len(taken), replace=False)
    return np.asarray(drawn[~np.isin(drawn, taken)][:count], dtype_of(dtype)).reshape(shape)


def _dropped(count: int, ratio: float, context: Context) -> Tensor:
    if not 0 <= ratio <= 1:
        raise ValueError(f"ratio should be from 0 to 1, but is {ratio}")
    return context.random.random(count) < ratio


@operator(effect="random")
def SparseDropoutWithReplacement(
    ids: IntTensor,
    lengths: IntTensor,
    *,
    ratio: float = 0.0,
    replacement_value: int = 0,
    context: Context,
) -> tuple[Tensor, Tensor]:
    """Replace a fraction `ratio` of the lists with a single id. Gives the new ids and lengths."""
    check_lengths(lengths, len(ids))
    dropped = _dropped(len(lengths), ratio, context)
    sizes = np.where(dropped, 1, lengths).astype(lengths.dtype)
    result = np.full(sizes.sum(), replacement_value, ids.dtype)
    result[repeat_rows(~dropped, sizes)] = ids[repeat_rows(~dropped, lengths)]
    return result, sizes


@operator(effect="random")
def SparseItemwiseDropoutWithReplacement(
    ids: IntTensor,
    lengths: IntTensor,
    *,
    ratio: float = 0.0,
    replacement_value: int = 0,
    context: Context,
) -> tuple[Tensor, Tensor]:
    """Replace a fraction `ratio` of the ids with one id. Gives the new ids, and the lengths."""
    check_lengths(lengths, len(ids))
    dropped = _dropped(len(ids), ratio, context)
    return np.where(dropped, ids.dtype.type(replacement_value), ids), lengths


set_rule(no_gradient, WeightedSample, WeightedMultiSampling, UniqueUniformFill)
set_rule(no_gradient, SparseDropoutWithReplacement, SparseItemwiseDropoutWithReplacement)
