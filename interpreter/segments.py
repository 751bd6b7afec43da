"""Ragged data: rows laid end to end, with a vector that gives each segment's length."""

import math
from typing import Literal, TypeAlias

import numpy as np

from interpreter.axes import check_indices, check_rank
from netdef.limits import check_size
from netdef.tensors import Tensor

Reducer: TypeAlias = Literal["Sum", "Mean", "Max", "LogSumExp", "LogMeanExp"]

_COMBINE: dict[Reducer, np.ufunc] = {
    "Sum": np.add,
    "Mean": np.add,
    "Max": np.maximum,
    "LogSumExp": np.logaddexp,
    "LogMeanExp": np.logaddexp,
}


def segment_reduce(reducer: Reducer, rows: Tensor, lengths: Tensor) -> Tensor:
    """One row for each segment. An empty segment gives zeros."""
    check_lengths(lengths, len(rows))
    result = np.zeros(check_size(lengths.shape + rows.shape[1:], rows.dtype), rows.dtype)
    [filled] = lengths.nonzero()
    sizes = lengths.take(filled)
    reduced = _COMBINE[reducer].reduceat(rows, starts_of(sizes), dtype=rows.dtype)
    if reducer == "Mean":
        reduced = reduced / per_row(sizes.astype(rows.dtype), reduced)
    elif reducer == "LogMeanExp":
        reduced = reduced - per_row(np.log(sizes), reduced)
    result[filled] = reduced
    return result


def per_row(values: Tensor, rows: Tensor) -> Tensor:
    """One value for each row, shaped to broadcast against the rows."""
    if values.size != len(rows):
        raise ValueError(f"there are {len(rows)} rows, but values for {values.size}")
    return values.reshape((len(rows),) + (1,) * (rows.ndim - 1))


def take_rows(table: Tensor, indices: Tensor) -> Tensor:
    """The rows of `table` that `indices` name."""
    check_indices(indices, len(table))
    check_size(indices.shape + table.shape[1:], table.dtype)
    # take is quicker, but copies the whole of a table that is strided or unaligned.
    direct = table.flags.c_contiguous and table.flags.aligned
    return table.take(indices, axis=0) if direct else np.asarray(table[indices])


def add_rows(table: Tensor, indices: Tensor, rows: Tensor) -> None:
    """Add rows to a C-contiguous table at checked indices. Repeated indices accumulate."""
    width = math.prod(table.shape[1:])
    starts = indices.reshape(-1, 1).astype(np.intp) * width
    # numpy's `at` is ten times quicker with single elements than with rows.
    np.add.at(table.reshape(-1), (starts + np.arange(width)).ravel(), rows.ravel())


def check_lengths(lengths: Tensor, rows: int | None = None) -> int:
    """The lengths' sum, which should be `rows` if that is given."""
    check_rank(lengths, 1, "the lengths")
    if lengths.size and lengths.item(lengths.argmin()) < 0:
        raise ValueError(f"the length {lengths.min()} is negative")
    total = int(np.add.reduce(lengths, dtype=np.float64))  # in float64, so it cannot overflow
    if rows is not None and total != rows:
        raise ValueError(f"the lengths add up to {total}, but there are {rows} rows")
    return total


def starts_of(lengths: Tensor) -> Tensor:
    """Where each segment starts."""
    starts: Tensor = np.add.accumulate(lengths, dtype=np.int64) - lengths
    return starts


def repeat_rows(rows: Tensor, counts: Tensor) -> Tensor:
    """Each row, as many times as its count says."""
    if counts.size != len(rows):
        raise ValueError(f"there are {len(rows)} rows, but {counts.size} lengths")
    check_size((check_lengths(counts), *rows.shape[1:]), rows.dtype)
    return rows.repeat(counts, axis=0)


def segment_ids(lengths: Tensor) -> Tensor:
    """The segment of each row."""
    return repeat_rows(np.arange(lengths.size), lengths)


def positions(lengths: Tensor) -> Tensor:
    """The position of each row within its segment."""
    starts = repeat_rows(starts_of(lengths), lengths)
    return np.arange(len(starts)) - starts


def spans(starts: Tensor, lengths: Tensor) -> Tensor:
    """The indices of all the (start, length) ranges, concatenated."""
    indices: Tensor = repeat_rows(starts, lengths) + positions(lengths)
    return indices


def lengths_of(ids: Tensor, count: int | None = None) -> Tensor:
    """How many rows each segment has. Without a `count`, the highest id is the last segment's."""
    check_rank(ids, 1, "the segment ids")
    if count is None:
        count = int(ids.max()) + 1 if ids.size else 0
    check_indices(ids, count, "segment id")
    check_size((count,), np.int64)
    return np.bincount(ids, minlength=count)


def split_rows(rows: Tensor, lengths: Tensor) -> list[Tensor]:
    """A list with one tensor for each segment."""
    check_lengths(lengths, len(rows))
    return np.split(rows, lengths.cumsum())[:-1]


def blank(shape: tuple[int, ...], like: Tensor, value: float = 0) -> Tensor:
    """Padding of the same type as `like`: `value`, or empty strings."""
    filler = b"" if like.dtype == object else np.asarray(value).astype(like.dtype)
    return np.full(check_size(shape, like.dtype), filler, like.dtype)


def pack(rows: Tensor, lengths: Tensor, width: int, value: float = 0) -> tuple[Tensor, Tensor]:
    """The segments as [segments, width, ...], cut or padded, and a mask of the real rows."""
    check_lengths(lengths, len(rows))
    packed = blank((len(lengths), width, *rows.shape[1:]), rows, value)
    present = presence(lengths, width)
    packed[present] = rows[positions(lengths) < width]
    return packed, present


def unpack(packed: Tensor, lengths: Tensor) -> Tensor:
    """The inverse of `pack`."""
    check_lengths(lengths)
    if packed.ndim < 2 or len(packed) != len(lengths) or longest(lengths) > packed.shape[1]:
        raise ValueError(f"it cannot hold {len(lengths)} segments of up to {longest(lengths)} rows")
    rows: Tensor = packed[presence(lengths, packed.shape[1])]
    return rows


def presence(lengths: Tensor, width: int) -> Tensor:
    """A [segments, width] mask that is true within each segment's length."""
    check_size((len(lengths) + 8, width), np.bool_)  # + 8 for the int64 range below
    return np.arange(width) < lengths[:, None]


def longest(lengths: Tensor) -> int:
    return int(lengths.max(initial=0))
