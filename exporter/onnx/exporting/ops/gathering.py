"""Picking by index, and embedding bags."""

import numpy as np

from exporter.onnx.exporting.arrays import (
    Size,
    arange,
    cast,
    clip,
    concat,
    cut,
    expand,
    full,
    product,
    reshape,
    reshape_like,
    size,
    sizes,
    take,
    unsqueeze,
    vector,
)
from exporter.onnx.exporting.graph import Value, node
from exporter.onnx.exporting.table import exports
from interpreter.axes import axis_index


@exports.named("Gather", "BatchGather")
def Gather(
    data: Value,
    indices: Value,
    *,
    axis: int = 1,
    match_outer: bool,
    wrap_indices: bool | None = True,
) -> Value:
    """ONNX always lets a negative index count from the end."""
    if not match_outer:
        return _take(data, indices, axis)
    places = unsqueeze(cast(indices, np.int64), indices.rank)
    return node("GatherND", data, places, batch_dims=axis_index(axis, data.rank))


@exports
def OneHot(indices: Value, width: Value) -> Value:
    places = arange(reshape(cast(width, np.int64), [1]))
    return cast(node("Equal", reshape(cast(indices, np.int64), [-1, 1]), places), np.float32)


@exports
def BatchPermutation(x: Value, indices: Value) -> Value:
    return _take(x, indices)


@exports
def BooleanMask(data: Value, mask: Value) -> tuple[Value, Value]:
    kept = take(node("NonZero", mask), 0)
    return _take(data, kept), kept


@exports
def LengthsToSegmentIds(lengths: Value) -> Value:
    return cast(
        _owners(lengths, reshape(node("ReduceSum", cast(lengths, np.int64)), [1])), np.int32
    )


@exports
def LengthsSum(rows: Value, lengths: Value) -> Value:
    return _sums(rows, _owners(lengths, size(rows, 0)), size(lengths, 0))


@exports
def SparseToDense(
    indices: Value, rows: Value, like: Value | None = None, *, output_first_dim: int
) -> Value:
    owners = reshape(cast(indices, np.int64), [-1])
    height = size(like, 0) if like else output_first_dim
    if not like and output_first_dim <= 0:
        height = node("ReduceMax", concat([owners + 1, vector([0])], 0))
    return _sums(rows, owners, height)


@exports
def LengthsMean(rows: Value, lengths: Value) -> Value:
    return LengthsSum(rows, lengths) / _per_row(clip(cast(lengths, rows.dtype), 1, None), rows)


@exports
def LengthsWeightedSum(rows: Value, weights: Value, lengths: Value) -> Value:
    return LengthsSum(rows * _per_row(weights, rows), lengths)


@exports
def SparseLengthsSum(table: Value, indices: Value, lengths: Value) -> Value:
    return LengthsSum(_look_up(table, indices), lengths)


@exports
def SparseLengthsMean(table: Value, indices: Value, lengths: Value) -> Value:
    return LengthsMean(_look_up(table, indices), lengths)


@exports
def SparseLengthsWeightedSum(table: Value, weights: Value, indices: Value, lengths: Value) -> Value:
    return LengthsWeightedSum(_look_up(table, indices), weights, lengths)


def _take(data: Value, indices: Value, axis: int = 0) -> Value:
    if data.dtype != object:
        return take(data, indices, axis)
    # ONNX Runtime's Gather copies only the first string of each slice, so gather single elements.
    places = reshape_like(arange(product(sizes(data))), data)
    return take(reshape(data, [-1]), take(places, indices, axis))


def _look_up(table: Value, indices: Value) -> Value:
    return cast(take(table, indices), np.promote_types(table.dtype, np.float32))


def _sums(rows: Value, owners: Value, count: Size) -> Value:
    """A segment sum: add each row to the one of `count` results that `owners` names."""
    zeros = full([count, *sizes(rows)[1:]], 0, rows.dtype)
    places = expand(_per_row(owners, rows), sizes(rows))
    return node("ScatterElements", zeros, places, rows, reduction="add")


def _per_row(values: Value, rows: Value) -> Value:
    return unsqueeze(values, *range(1, rows.rank))


def _owners(lengths: Value, total: Size) -> Value:
    """The segment of each of `total` rows, which is how many segments have ended before it."""
    ends = node("CumSum", cast(lengths, np.int64), 0)
    marks = full([total + 1], 0, np.int64)
    marks = node("ScatterElements", marks, ends, full(sizes(ends), 1, np.int64), reduction="add")
    return cut(node("CumSum", marks, 0), 0, 0, -1)
