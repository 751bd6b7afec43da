"""Sequences of unequal length: packing them into one tensor, padding and masking them."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from interpreter.axes import axis_index, check_rank
from interpreter.executor import Context
from interpreter.gradients import Wiring, gradient, set_rule, through_copies
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.segments import (
    blank,
    check_lengths,
    longest,
    pack,
    positions,
    spans,
    starts_of,
    unpack,
)
from interpreter.shapes import known, like_input, phantom
from netdef.tensors import Tensor


def _packed_shape(lengths: Tensor, data: Tensor, *, max_length: int) -> tuple[Tensor, Tensor]:
    places = (lengths.size, longest(known(lengths)) if max_length == -1 else max_length)
    return phantom(places + data.shape[1:], data.dtype), phantom(places, np.bool_)


@operator(shape=_packed_shape)
def PackSegments(
    lengths: IntTensor, data: Tensor, *, max_length: int = -1, pad_minf: bool = False
) -> tuple[Tensor, Tensor]:
    """Pad or cut segments to one length, as [segments, length, ...], and mark the real rows."""
    width = longest(lengths) if max_length == -1 else max_length
    return pack(data, lengths, width, -np.inf if pad_minf and data.dtype.kind == "f" else 0)


@operator
def UnpackSegments(lengths: IntTensor, packed: Tensor, *, max_length: int = -1) -> Tensor:
    """Lay the real rows of [segments, length, ...] end to end."""
    if max_length != -1 and packed.shape[1:2] != (max_length,):
        raise ValueError(f"the second axis should have the size max_length, {max_length}")
    return unpack(packed, lengths if max_length == -1 else lengths.clip(max=max_length))


@gradient(PackSegments, gives="data")
def PackSegmentsGradient(lengths: Tensor, data: Tensor, dy: Tensor) -> Tensor:
    return through_copies(lambda rows: pack(rows, lengths, dy.shape[1])[0], data.shape, dy)


@gradient(UnpackSegments, gives="packed")
def UnpackSegmentsGradient(lengths: Tensor, packed: Tensor, dy: Tensor) -> Tensor:
    return pack(dy, lengths.clip(max=packed.shape[1]), packed.shape[1])[0]


@operator
def PackRNNSequence(values: Tensor, lengths: IntTensor) -> Tensor:
    """Pad sequences with zeros to one length, as [steps, sequences, ...]."""
    return pack(values, lengths, longest(lengths))[0].swapaxes(0, 1)


@operator
def UnpackRNNSequence(packed: Tensor, lengths: IntTensor) -> Tensor:
    """Lay the real rows of [steps, sequences, ...] end to end."""
    return unpack(packed.swapaxes(0, 1), lengths)


set_rule(Wiring("UnpackRNNSequence", "dy lengths"), PackRNNSequence)


@gradient(UnpackRNNSequence)
def UnpackRNNSequenceGradient(dy: Tensor, lengths: Tensor, packed: Tensor) -> Tensor:
    return pack(dy, lengths, len(packed))[0].swapaxes(0, 1)


@operator(shape=like_input)
def ReversePackedSegs(packed: Tensor, lengths: IntTensor) -> Tensor:
    """Reverse each sequence of [steps, sequences, features], and leave its padding."""
    check_rank(packed, 3)
    check_lengths(lengths)
    if len(lengths) != packed.shape[1] or longest(lengths) > len(packed):
        raise ValueError(f"it needs {packed.shape[1]} lengths, each up to {len(packed)}")
    steps = np.arange(len(packed))[:, None]
    sources = np.where(steps < lengths, lengths - 1 - steps, steps)
    return np.take_along_axis(packed, sources[..., None], axis=0)


set_rule(Wiring("ReversePackedSegs", "dy lengths"), ReversePackedSegs)


def _padded_shape(data: Tensor, lengths: Tensor, *, target_length: int) -> Tensor:
    return phantom((lengths.size * target_length, *data.shape[1:]), data.dtype)


@operator(shape=_padded_shape)
def LengthsPad(
    data: Tensor, lengths: IntTensor, *, target_length: int, padding_value: float = -1.0
) -> Tensor:
    """Pad the end of each segment, up to one length."""
    if longest(lengths) > target_length:
        raise ValueError(f"a segment has {longest(lengths)} rows, more than {target_length}")
    packed, present = pack(data, lengths, target_length, padding_value)
    return packed.reshape(present.size, *data.shape[1:])


@operator
def PadEmptySamples(lengths: IntTensor, *features: Tensor) -> list[Tensor]:
    """Give each empty segment one row of zeros."""
    grown = lengths.clip(1)
    places, outputs = spans(starts_of(grown), lengths), [grown]
    for rows in features:
        check_lengths(lengths, len(rows))
        outputs.append(blank((grown.sum(), *rows.shape[1:]), rows))
        outputs[-1][places] = rows
    return outputs


@dataclass(frozen=True)
class Padding:
    """How many rows of padding go before each segment, and how many after."""

    start: int
    end: int

    @staticmethod
    def from_arguments(*, padding_width: int = 1, end_padding_width: int = -1) -> "Padding":
        if padding_width < 0:
            raise ValueError(f"padding_width should not be negative, but is {padding_width}")
        return Padding(padding_width, padding_width if end_padding_width < 0 else end_padding_width)

    @property
    def width(self) -> int:
        return self.start + self.end

    def places(self, padded_lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Which rows are padding before a segment, and which after."""
        if (padded_lengths < self.width).any():
            raise ValueError(f"a segment is shorter than its {self.width} rows of padding")
        place = positions(padded_lengths)
        return place < self.start, place >= (padded_lengths - self.end).repeat(padded_lengths)


def _given_or_whole(lengths: Tensor | None, data: Tensor) -> Tensor:
    lengths = np.array([len(data)], np.int32) if lengths is None else lengths
    check_lengths(lengths, len(data))
    return lengths


def _resized(data: Tensor, lengths: Tensor | None, rows_each: int) -> tuple[Tensor, Tensor]:
    lengths = phantom((1,), np.int32) if lengths is None else like_input(lengths)
    return phantom((len(data) + lengths.size * rows_each, *data.shape[1:]), data.dtype), lengths


def _with_padding_shape(
    data: Tensor, lengths: Tensor | None = None, *rows: Tensor, padding: Padding
) -> tuple[Tensor, Tensor]:
    return _resized(data, lengths, padding.width)


def _without_padding_shape(
    data: Tensor, lengths: Tensor | None = None, *, padding: Padding
) -> tuple[Tensor, Tensor]:
    return _resized(data, lengths, -padding.width)


@operator(shape=_with_padding_shape)
def AddPadding(
    data: Tensor,
    lengths: IntTensor | None = None,
    start_row: Tensor | None = None,
    end_row: Tensor | None = None,
    *,
    padding: Padding,
) -> tuple[Tensor, Tensor]:
    """Put zeros, or the given rows, before and after each segment."""
    padded = blank(_resized(data, lengths, padding.width)[0].shape, data)
    grown = _given_or_whole(lengths, data) + padding.width
    before, after = padding.places(grown)
    padded[~(before | after)] = data
    if start_row is not None:
        padded[before] = start_row.reshape(data.shape[1:])
        padded[after] = (start_row if end_row is None else end_row).reshape(data.shape[1:])
    return padded, grown


@operator(shape=_without_padding_shape)
def RemovePadding(
    data: Tensor, lengths: IntTensor | None = None, *, padding: Padding
) -> tuple[Tensor, Tensor]:
    """Take the padding off both ends of each segment."""
    lengths = _given_or_whole(lengths, data)
    before, after = padding.places(lengths)
    return data[~(before | after)], lengths - padding.width


def _padding_sums_shape(data: Tensor, *lengths: Tensor, padding: Padding) -> list[Tensor]:
    """With no padding, Caffe2 gives one int64 zero whatever the data are."""
    return [phantom(data.shape[1:], data.dtype) if padding.width else phantom((), np.int64)] * 2


@operator(shape=_padding_sums_shape)
def GatherPadding(
    data: Tensor, lengths: IntTensor | None = None, *, padding: Padding, context: Context
) -> list[Tensor]:
    """The sums of the start padding and of the end padding; with one output, their total."""
    if not padding.width:
        return list(map(np.array, _padding_sums_shape(data, padding=padding)))
    before, after = padding.places(_given_or_whole(lengths, data))
    parts = (before, after) if context.outputs > 1 else (before | after,)
    return [data[part].sum(0, data.dtype) for part in parts]


@gradient(AddPadding, gives="data start_row end_row")
def AddPaddingGradient(
    dy: Tensor, lengths: Tensor | None = None, *, padding: Padding, context: Context
) -> list[Tensor]:
    grown = None if lengths is None else lengths + padding.width
    before, after = padding.places(_given_or_whole(grown, dy))
    parts = (before, after) if context.outputs > 2 else (before | after,)
    return [dy[~(before | after)], *(dy[part].sum(0) for part in parts)]


@gradient(RemovePadding)
def RemovePaddingGradient(dy: Tensor, lengths: Tensor | None = None, *, padding: Padding) -> Tensor:
    inner = None if lengths is None else lengths - padding.width
    return AddPadding(dy, inner, padding=padding)[0]


_TRIANGLES = {
    "upper": np.greater,
    "lower": np.less,
    "upperdiag": np.greater_equal,
    "lowerdiag": np.less_equal,
}


@operator(shape=like_input)
def SequenceMask(
    x: FloatTensor,
    marks: IntTensor | None = None,
    *,
    mode: Literal["sequence", "window", "upper", "lower", "upperdiag", "lowerdiag"],
    axis: int = 1,
    batch: int | None = None,
    repeat_from_axis: int | None = None,
    radius: int = 10,
    fill_val: float = -math.inf,
    grad: bool = False,
) -> Tensor:
    """Fill the elements past each row's length, outside its window, or in a triangle."""
    first_row = 0 if batch is None else axis_index(batch, x.ndim) + 1
    first_column = axis_index(axis, x.ndim)
    repeated = x.ndim if repeat_from_axis is None else axis_index(repeat_from_axis, x.ndim)
    if not first_row <= first_column <= repeated:
        raise ValueError("batch, axis and repeat_from_axis should come in that order")
    row_shape, column_shape = x.shape[first_row:first_column], x.shape[first_column:repeated]
    row, column = np.arange(math.prod(row_shape))[:, None], np.arange(math.prod(column_shape))
    if mode in _TRIANGLES:
        hidden = _TRIANGLES[mode](column, row)
    elif marks is None or marks.size < len(row):
        raise ValueError(f"in this mode it needs a second input, with {len(row)} elements")
    elif mode == "sequence":
        hidden = column >= marks.ravel()[row]
    else:
        hidden = abs(column - marks.ravel()[row]) > radius
    hidden = hidden.reshape(row_shape + column_shape + (1,) * (x.ndim - repeated))
    return np.where(hidden, x.dtype.type(0 if grad else fill_val), x)


set_rule(Wiring("SequenceMask", "dy marks", arguments=lambda op: {"grad": True}), SequenceMask)
