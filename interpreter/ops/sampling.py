"""Drawing indices by weight."""

import numpy as np

from interpreter.executor import Context
from interpreter.gradients import no_gradient, set_rule
from interpreter.registry import operator
from interpreter.schema import FloatTensor
from netdef.limits import check_size
from netdef.tensors import Tensor


@operator(effect="random")
def WeightedSample(
    weights: FloatTensor, values: FloatTensor | None = None, *, context: Context
) -> tuple[Tensor, Tensor]:
    """A column drawn for each row in proportion to its weights, and any values that are there."""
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


set_rule(no_gradient, WeightedSample, WeightedMultiSampling)
