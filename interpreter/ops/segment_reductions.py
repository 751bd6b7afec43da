"""Reducing groups of rows. A name is [Sparse] + how rows are grouped + [Weighted] + reducer."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from interpreter.gradients import gradient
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


# SparseLengths* are in embeddings.py, with their quantised kin.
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
