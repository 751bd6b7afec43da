"""Reducing groups of rows. A name is [Sparse] + how rows are grouped + [Weighted] + reducer."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from interpreter.gradients import Wiring, combined, gradient, set_rule, switched
from interpreter.ops.distances import DotProduct
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.segments import (
    Reducer,
    lengths_of,
    per_row,
    repeat_rows,
    segment_reduce,
    take_rows,
)
from interpreter.shapes import DependsOnData, phantom
from netdef.tensors import Tensor

Grouping: TypeAlias = Literal["Lengths", "SortedSegment", "SortedSegmentRange", "UnsortedSegment"]

_GROUPS: dict[Grouping, str] = {
    "Lengths": "run of rows of a given length",
    "SortedSegment": "run of rows that share an id",
    "SortedSegmentRange": "run of rows that share an id",
    "UnsortedSegment": "set of rows that share an id",
}
_RESULTS: dict[Reducer, str] = {
    "Sum": "sum",
    "Mean": "mean",
    "Max": "greatest value",
    "LogSumExp": "log of the sum of exponentials",
    "LogMeanExp": "log of the mean of exponentials",
}


def reduce_groups(
    grouping: Grouping, reducer: Reducer, rows: Tensor, segments: Tensor, count: int = -1
) -> Tensor:
    """`segments` holds lengths or one id for each row. Only unsorted ids can take a `count`."""
    if grouping == "Lengths":
        return segment_reduce(reducer, rows, segments)
    if segments.shape != rows.shape[:1]:
        raise ValueError(f"it needs a vector of {len(rows)} segment ids")
    if grouping == "UnsortedSegment":
        lengths = lengths_of(segments, None if count == -1 else count)
        return segment_reduce(reducer, rows[segments.argsort(kind="stable")], lengths)
    if segments[:1].any() or not np.isin(np.diff(segments), (0, 1)).all():
        raise ValueError("the segment ids should rise from 0, without gaps")
    return segment_reduce(reducer, rows, lengths_of(segments))


def _define(grouping: Grouping, reducer: Reducer, *variants: str) -> None:
    """Register the variants of one reduction. Each is a name with {} for grouping and reducer."""

    def plain(data: Tensor, segments: IntTensor, *, num_segments: int = -1) -> Tensor:
        """The {} of each {}."""
        return reduce_groups(grouping, reducer, data, segments, num_segments)

    def weighted(
        data: FloatTensor, weights: FloatTensor, segments: IntTensor, *, num_segments: int = -1
    ) -> Tensor:
        """The weighted {} of each {}."""
        return plain(data * per_row(weights, data), segments, num_segments=num_segments)

    def sparse(
        table: Tensor, indices: IntTensor, segments: IntTensor, *, num_segments: int = -1
    ) -> Tensor:
        """Look rows up, and take the {} of each {}."""
        return plain(take_rows(table, indices), segments, num_segments=num_segments)

    def sparse_weighted(
        table: FloatTensor,
        weights: FloatTensor,
        indices: IntTensor,
        segments: IntTensor,
        *,
        num_segments: int = -1,
    ) -> Tensor:
        """Look rows up, and take the weighted {} of each {}."""
        return weighted(take_rows(table, indices), weights, segments, num_segments=num_segments)

    def shape(data: Tensor, *others: Tensor, num_segments: int) -> Tensor:
        if grouping == "Lengths":
            return phantom((others[-1].size, *data.shape[1:]), data.dtype)
        if grouping == "UnsortedSegment" and num_segments != -1:
            return phantom((num_segments, *data.shape[1:]), data.dtype)
        raise DependsOnData

    functions: dict[str, Callable[..., Any]] = {
        "{}{}": plain,
        "{}Weighted{}": weighted,
        "Sparse{}{}": sparse,
        "Sparse{}Weighted{}": sparse_weighted,
    }
    for variant in variants:
        function = functions[variant]
        function.__doc__ = str(function.__doc__).format(_RESULTS[reducer], _GROUPS[grouping])
        operator(variant.format(grouping, reducer), shape=shape)(function)


# SparseLengths* are in embeddings.py, with their quantised variants.
_define("Lengths", "Sum", "{}{}", "{}Weighted{}")
_define("Lengths", "Mean", "{}{}")
_define("Lengths", "Max", "{}{}")
for _grouping in ("SortedSegment", "UnsortedSegment"):
    _define(_grouping, "Sum", "{}{}", "{}Weighted{}", "Sparse{}{}", "Sparse{}Weighted{}")
    _define(_grouping, "Mean", "{}{}", "Sparse{}{}")
for _reducer in _RESULTS:
    _define("SortedSegmentRange", _reducer, "{}{}")


@gradient("LengthsSum", reads="dy segments")
def LengthsSumGradient(dy: Tensor, lengths: Tensor, *unused: Tensor) -> Tensor:
    return repeat_rows(dy, lengths)


@gradient("LengthsMean", reads="dy segments")
def LengthsMeanGradient(dy: Tensor, lengths: Tensor, *unused: Tensor) -> Tensor:
    return repeat_rows(dy / per_row(lengths.clip(1).astype(dy.dtype), dy), lengths)


@gradient("SortedSegmentSum", "UnsortedSegmentSum")
def SegmentSumGradient(dy: Tensor, segments: Tensor) -> Tensor:
    return take_rows(dy, segments)


@gradient("SortedSegmentMean", "UnsortedSegmentMean")
def SegmentMeanGradient(dy: Tensor, segments: Tensor) -> Tensor:
    return take_rows(dy / per_row(lengths_of(segments, len(dy)).astype(dy.dtype), dy), segments)


@gradient("LengthsMax", kind="LengthsMaxWithMainInputAndForwardOutputGradient")
def LengthsMaxGradient(y: Tensor, dy: Tensor, segments: Tensor, data: Tensor) -> Tensor:
    return np.asarray(repeat_rows(dy, segments) * (data == repeat_rows(y, segments)))


def _define_range_gradient(reducer: Reducer) -> None:
    @gradient(f"SortedSegmentRange{reducer}")
    def backward(data: Tensor, y: Tensor, dy: Tensor, segments: Tensor) -> Tensor:
        shares = (SegmentMeanGradient if "Mean" in reducer else SegmentSumGradient)(dy, segments)
        if reducer == "Max":
            return np.asarray(shares * (data == take_rows(y, segments)))
        return shares * np.exp(data - take_rows(y, segments)) if "Exp" in reducer else shares


def _define_weighted_gradients(grouping: Grouping) -> None:
    """The weights get a gradient only with grad_on_weights."""
    spread = repeat_rows if grouping == "Lengths" else take_rows

    @operator(f"{grouping}WeightedSumGradient")
    def of_rows(weights: Tensor, dy: Tensor, segments: Tensor) -> Tensor:
        """The gradient of a weighted sum's rows."""
        rows = spread(dy, segments)
        return rows * per_row(weights, rows)

    @operator(f"{grouping}WeightsGradient")
    def of_weights(dy: Tensor, segments: Tensor, data: Tensor, *indices: Tensor) -> Tensor:
        """The gradient of a weighted sum's weights."""
        return DotProduct(take_rows(data, *indices) if indices else data, spread(dy, segments))

    for prefix, source, indices in [("", "data", ""), ("Sparse", "table", "indices")]:
        if grouping != "Lengths" or not prefix:
            rows = Wiring(f"{grouping}WeightedSumGradient", "weights dy segments", rows=indices)
            reads = f"dy segments {source} {indices}"
            both = combined(rows, Wiring(f"{grouping}WeightsGradient", reads, gives="weights"))
            set_rule(switched("grad_on_weights", both, rows), f"{prefix}{grouping}WeightedSum")


_define_weighted_gradients("Lengths")
_define_weighted_gradients("SortedSegment")
_define_weighted_gradients("UnsortedSegment")
for _name in ("SortedSegmentSum", "SortedSegmentMean", "UnsortedSegmentSum", "UnsortedSegmentMean"):
    set_rule(Wiring(f"{_name}Gradient", "dy segments", rows="indices"), f"Sparse{_name}")
for _reducer in _RESULTS:
    _define_range_gradient(_reducer)
