"""Ragged data: converting lengths to other forms, and selecting from segments."""

import numpy as np

from interpreter.axes import as_matrix, axis_index, check_rank
from interpreter.executor import Context
from interpreter.gradients import Wiring, gradient, set_rule
from interpreter.registry import operator
from interpreter.schema import BoolTensor, FloatTensor, Ints, IntTensor, Order
from interpreter.segments import (
    blank,
    check_lengths,
    lengths_of,
    pack,
    positions,
    repeat_rows,
    segment_ids,
    segment_reduce,
    spans,
    starts_of,
    take_rows,
)
from interpreter.shapes import known, like_input, phantom
from netdef.limits import check_size
from netdef.tensors import Tensor


def _offsets_shape(lengths: Tensor, *, include_last_offset: bool) -> Tensor:
    return phantom((lengths.size + include_last_offset,), lengths.dtype)


@operator(shape=_offsets_shape)
def LengthsToOffsets(lengths: IntTensor, *, include_last_offset: bool = False) -> Tensor:
    """Where each segment starts and, if asked, where the last one ends."""
    check_rank(lengths, 1)
    offsets = np.append(0, lengths.cumsum()).astype(lengths.dtype)
    return offsets if include_last_offset else offsets[:-1]


@operator(shape=lambda lengths: phantom((lengths.size, 2), np.int32))
def LengthsToRanges(lengths: IntTensor) -> Tensor:
    """The start and the length of each segment."""
    check_rank(lengths, 1)
    return np.stack([starts_of(lengths), lengths], axis=1).astype(np.int32)


@operator
def LengthsToSegmentIds(lengths: IntTensor) -> Tensor:
    """The segment of each row."""
    return segment_ids(lengths).astype(np.int32)


@operator
def LengthsRangeFill(lengths: IntTensor) -> Tensor:
    """The position of each row within its segment."""
    return positions(lengths).astype(np.int32)


@operator
def LengthsToWeights(lengths: IntTensor, *, power: float = 0.5) -> Tensor:
    """For each row, one over a power of its segment's length."""
    return repeat_rows(lengths.astype(np.float32) ** -power, lengths)


@operator(shape=lambda lengths: phantom((2,), np.int32))
def LengthsToShape(lengths: IntTensor) -> Tensor:
    """The shape [segments, length], for segments that all have one length."""
    check_rank(lengths, 1)
    if len(np.unique(lengths)) != 1:
        raise ValueError("it needs one length or more, all the same")
    return np.array([len(lengths), lengths[0]], np.int32)


@operator
def SegmentIdsToLengths(ids: IntTensor, like: Tensor | None = None) -> Tensor:
    """Count the rows of each segment. A second input has one row for each segment."""
    if ids.ndim == 2 and 1 in ids.shape:
        ids = ids.ravel()
    lengths = lengths_of(ids, None if like is None else len(like))
    if (np.diff(ids) < 0).any():
        raise ValueError("the segment ids should be sorted")
    return lengths.astype(np.int32)


@operator
def SegmentIdsToRanges(ids: IntTensor, like: Tensor | None = None) -> Tensor:
    """The start and the length of each segment. A second input has one row for each segment."""
    ranges = LengthsToRanges(SegmentIdsToLengths(ids, like))
    ranges[ids.max(initial=-1) + 1 :] = 0
    return ranges


def _split_lengths_shape(lengths: Tensor, parts: Tensor | None = None, *, n_split: int) -> Tensor:
    count = n_split if parts is None else known(parts).item()
    if count < 1:
        raise ValueError(f"n_split should be 1 or more, but is {count}")
    return phantom((lengths.size * count,), np.int32)


@operator(shape=_split_lengths_shape)
def LengthsSplit(lengths: IntTensor, parts: IntTensor | None = None, *, n_split: int = 0) -> Tensor:
    """Divide each length into nearly equal parts, the larger ones first."""
    check_lengths(lengths)
    count = _split_lengths_shape(lengths, parts, n_split=n_split).size // max(lengths.size, 1)
    share, rest = np.divmod(lengths[:, None], count)
    return np.asarray(share + (np.arange(count) < rest), np.int32).ravel()


@operator(shape=like_input)
def BooleanMaskLengths(lengths: IntTensor, mask: BoolTensor) -> Tensor:
    """The lengths of the segments once the rows where the mask is false are gone."""
    check_rank(mask, 1, "the mask")
    return segment_reduce("Sum", mask.astype(lengths.dtype), lengths)


@operator
def LengthsTile(data: Tensor, lengths: IntTensor) -> Tensor:
    """Repeat each row as many times as its length says."""
    return repeat_rows(data, lengths)


set_rule(Wiring("LengthsSum", "dy lengths"), LengthsTile)


@operator
def LengthsGather(data: Tensor, lengths: IntTensor, indices: IntTensor) -> Tensor:
    """The rows of the segments that the indices name."""
    check_lengths(lengths, len(data))
    sizes = take_rows(lengths, indices)
    return take_rows(data, spans(starts_of(lengths)[indices], sizes))


def _check_ranges(data: Tensor, ranges: Tensor) -> None:
    check_rank(data, 1, "the data")
    if ranges.ndim != 3 or ranges.shape[2] != 2:
        raise ValueError("the ranges should have the shape [batch, ranges, 2]")


@operator
def GatherRanges(data: Tensor, ranges: IntTensor) -> tuple[Tensor, Tensor]:
    """The elements in each example's (start, length) ranges, and how many each example has."""
    _check_ranges(data, ranges)
    starts, lengths = ranges[..., 0], ranges[..., 1]
    return take_rows(data, spans(starts.ravel(), lengths.ravel())), lengths.sum(1, np.int32)


def _dense_ranges_shape(data: Tensor, ranges: Tensor, *keys: Tensor, lengths: Ints) -> list[Tensor]:
    return [phantom((len(ranges), length), data.dtype) for length in lengths]


@operator(shape=_dense_ranges_shape)
def GatherRangesToDense(
    data: Tensor,
    ranges: IntTensor,
    keys: IntTensor | None = None,
    *,
    lengths: Ints,
    min_observation: int = 10_000,
    max_mismatched_ratio: float = 0.01,
    max_empty_ratio: float = 1.0,
) -> list[Tensor]:
    """A matrix for each feature's ranges, sorted by key. A range of another length gives zeros."""
    _check_ranges(data, ranges)
    if ranges.shape[1] != len(lengths):
        raise ValueError(f"there are {ranges.shape[1]} features, but {len(lengths)} lengths")
    outputs, observed = [], max(len(ranges), min_observation)
    for (starts, sizes), length in zip(ranges.transpose(1, 2, 0), lengths, strict=True):
        fits, empty = sizes == length, sizes == 0
        if (~fits & ~empty).sum() > observed * max_mismatched_ratio:
            raise ValueError(f"too many of a feature's ranges do not have its length, {length}")
        if empty.sum() > observed * max_empty_ratio:
            raise ValueError("too many of a feature's ranges are empty")
        output = blank((len(ranges), length), data)
        places = spans(starts[fits], sizes[fits]).reshape(-1, length)
        if keys is not None:
            places = np.take_along_axis(places, take_rows(keys, places).argsort(kind="stable"), 1)
        output[fits] = take_rows(data, places)
        outputs.append(output)
    return outputs


@operator
def SplitByLengths(
    x: Tensor,
    lengths: IntTensor,
    *,
    context: Context,
    axis: int | None = None,
    order: Order = "NCHW",
    use_scaling_lengths: bool = False,
) -> list[Tensor]:
    """Split along an axis, so that each output gets an equal number of the segments."""
    axis = axis_index(order.index("C") if axis is None else axis, x.ndim)
    if use_scaling_lengths and check_lengths(lengths):
        lengths = lengths * (x.shape[axis] // check_lengths(lengths))
    check_lengths(lengths, x.shape[axis])
    if lengths.size % context.outputs:
        raise ValueError(f"{lengths.size} segments do not divide among {context.outputs} outputs")
    sizes = lengths.reshape(context.outputs, lengths.size // context.outputs).sum(1)
    return np.split(x, sizes.cumsum()[:-1], axis)


set_rule(Wiring("Concat", "dys"), SplitByLengths)


def _top_shape(x: Tensor, lengths: Tensor, *, k: int) -> tuple[Tensor, Tensor]:
    return phantom((lengths.size, k), x.dtype), phantom((lengths.size, k), np.int32)


@operator(shape=_top_shape)
def LengthsTopK(x: FloatTensor, lengths: IntTensor, *, k: int) -> tuple[Tensor, Tensor]:
    """The k greatest values of each segment and their indices in it, padded with 0 and -1."""
    x = x.ravel()
    check_lengths(lengths, len(x))
    order = np.lexsort((-x, segment_ids(lengths)))
    places = positions(lengths)[order].astype(np.int32)
    return pack(x[order], lengths, k)[0], pack(places, lengths, k, -1)[0]


@gradient(LengthsTopK, outputs="y places")
def LengthsTopKGradient(lengths: Tensor, places: Tensor, dy: Tensor) -> Tensor:
    dx, real = np.zeros(check_size((check_lengths(lengths),), dy.dtype), dy.dtype), places >= 0
    dx[(starts_of(lengths)[:, None] + places)[real]] = dy[real]
    return dx


@operator
def FlexibleTopK(x: FloatTensor, k: IntTensor) -> tuple[Tensor, Tensor]:
    """The greatest values along the last axis and their indices, with a k for each vector."""
    rows, counts = as_matrix(x, -1), k.ravel()
    if len(counts) != len(rows) or ((counts < 1) | (counts > rows.shape[1])).any():
        raise ValueError(f"it needs {len(rows)} values of k, each from 1 to {rows.shape[1]}")
    vectors = segment_ids(counts)
    places = (-rows).argsort(kind="stable")[vectors, positions(counts)]
    return rows[vectors, places], places.astype(np.int64)


@gradient(FlexibleTopK, outputs="y places")
def FlexibleTopKGradient(x: Tensor, k: Tensor, dy: Tensor, places: Tensor) -> Tensor:
    dx = np.zeros_like(as_matrix(x, -1))
    dx[segment_ids(k.ravel()), places] = dy
    return dx.reshape(x.shape)
