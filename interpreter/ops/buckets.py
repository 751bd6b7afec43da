"""Where values fall among boundaries: buckets, percentiles and histograms."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from interpreter.axes import check_rank
from interpreter.executor import Context
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.segments import split_rows, take_rows
from interpreter.shapes import like_input, phantom
from netdef.limits import check_size
from netdef.tensors import Tensor


def _sorted(boundaries: Tensor) -> Tensor:
    if (np.diff(boundaries) < 0).any():
        raise ValueError("the boundaries should be sorted")
    return boundaries


def _columns(x: Tensor, lengths: Tensor, table: Tensor) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Each column's index and values, with its own segment of the table."""
    check_rank(x, 2)
    if lengths.size != x.shape[1]:
        raise ValueError(f"it needs {x.shape[1]} lengths, one for each column")
    return zip(range(lengths.size), x.T, split_rows(table, lengths), strict=True)


@operator(shape=lambda x: phantom(x.shape, np.int32))
def Bucketize(x: FloatTensor, *, boundaries: Tensor) -> Tensor:
    """How many of the boundaries lie below each element."""
    return np.where(np.isnan(x), 0, _sorted(boundaries).searchsorted(x)).astype(np.int32)


@operator(shape=lambda x, indices, *others: phantom((len(x), indices.size), np.int32))
def BatchBucketize(
    x: FloatTensor, indices: IntTensor, boundaries: FloatTensor, lengths: IntTensor
) -> Tensor:
    """Bucketize the chosen columns, each by its own segment of the boundaries."""
    chosen = take_rows(x.T, indices).T
    result = np.empty(chosen.shape, np.int32)
    for column, values, edges in _columns(chosen, lengths, boundaries):
        result[:, column] = _sorted(edges).searchsorted(values)
    return result


def _one_hot_shape(x: Tensor, lengths: Tensor, boundaries: Tensor) -> Tensor:
    return phantom((len(x), lengths.size + boundaries.size), x.dtype)


@operator(shape=_one_hot_shape)
def BatchBucketOneHot(x: FloatTensor, lengths: IntTensor, boundaries: FloatTensor) -> Tensor:
    """One-hot buckets for each column. A value on repeated boundaries takes the middle bucket."""
    result, start = np.zeros(_one_hot_shape(x, lengths, boundaries).shape, x.dtype), 0
    for _, values, edges in _columns(x, lengths, boundaries):
        buckets = (edges.searchsorted(values) + edges.searchsorted(values, "right")) // 2
        result[np.arange(len(x)), start + buckets] = 1
        start += len(edges) + 1
    return result


def _percentiles(x: Tensor, samples: Tensor, at: Tensor, below: Tensor, above: Tensor) -> Tensor:
    """Interpolate between sorted samples, whose percentiles may differ on either side."""
    right = samples.searchsorted(x).clip(max=len(samples) - 1)
    share = (x - samples[right - 1]) / (samples[right] - samples[right - 1])
    between = (1 - share) * above[right - 1] + share * below[right]
    cases = [x < samples[0], x > samples[-1], x == samples[right]]
    return np.select(cases, [0, 1, at[right]], between)


@operator(shape=like_input)
def Percentile(x: FloatTensor, table: FloatTensor, lengths: IntTensor) -> Tensor:
    """The percentile of each value, from its column's segment of (value, percentile) pairs."""
    result = np.empty_like(x)
    for column, values, pairs in _columns(x, lengths, table):
        samples, ranks = pairs[np.lexsort(pairs.T[::-1])].T
        result[:, column] = _percentiles(values, samples, ranks, ranks, ranks)
    return result


@operator(shape=like_input)
def BisectPercentile(
    x: FloatTensor,
    *,
    percentile_raw: Tensor,
    percentile_mapping: Tensor,
    percentile_lower: Tensor,
    percentile_upper: Tensor,
    lengths: Tensor,
) -> Tensor:
    """The percentile of each value, from its column's sorted samples and their percentiles."""
    table = np.stack([percentile_raw, percentile_mapping, percentile_lower, percentile_upper], 1)
    result = np.empty_like(x)
    for column, values, rows in _columns(x, lengths, table):
        result[:, column] = _percentiles(values, *rows.T)
    return result


def _pooled(xs: tuple[Tensor, ...], magnitudes: bool = False) -> Tensor:
    values = np.concatenate([x.ravel() for x in xs])
    return np.abs(values) if magnitudes else values


def _count(values: Tensor, edges: Tensor) -> Tensor:
    """Count the values below the first edge, between each pair of edges, and from the last on."""
    bins = edges.searchsorted(values, "right")
    return np.bincount(bins, minlength=len(edges) + 1).astype(np.int64)


@operator(shape=lambda *xs, bin_edges: phantom((bin_edges.size - 1,), np.int64))
def Histogram(*xs: FloatTensor, bin_edges: Tensor) -> Tensor:
    """How many elements of all the inputs fall in each bin."""
    if bin_edges.size < 2:
        raise ValueError("it needs two bin_edges or more")
    return _count(_pooled(xs), _sorted(bin_edges))[1:-1]


@operator(
    shape=lambda x, *, num_buckets: [phantom((num_buckets + 2,), np.int64)] * 2, effect="state"
)
def AccumulateHistogram(
    x: FloatTensor,
    *,
    context: Context,
    lower_bound: float = 0.0,
    upper_bound: float = 1.0,
    num_buckets: int = 1,
) -> tuple[Tensor, Tensor]:
    """Counts in equal buckets, plus underflow and overflow: for this run, and for all runs."""
    if num_buckets < 1 or lower_bound >= upper_bound:
        raise ValueError("it needs a bucket or more, and lower_bound below upper_bound")
    check_size((num_buckets + 2,), np.int64)
    counts = _count(
        x.ravel(), np.linspace(lower_bound, upper_bound, num_buckets + 1, dtype=x.dtype)
    )
    context.memory["total"] = context.memory.get("total", 0) + counts
    return counts, context.memory["total"].copy()


def _self_binned_shape(*xs: Tensor, num_bins: int) -> tuple[Tensor, Tensor]:
    if num_bins < 1:
        raise ValueError(f"num_bins should be 1 or more, but is {num_bins}")
    return phantom((num_bins + 1,), xs[0].dtype), phantom((num_bins + 1,), np.int64)


@operator(shape=_self_binned_shape)
def SelfBinningHistogram(
    *xs: FloatTensor,
    num_bins: int,
    bin_spacing: Literal["linear", "logarithmic"] = "linear",
    logspace_start: float = 1e-24,
    abs: bool = False,
) -> tuple[Tensor, Tensor]:
    """Bin edges that span the elements of all the inputs, and the count in each bin."""
    edges, counts = map(np.array, _self_binned_shape(*xs, num_bins=num_bins))
    values = _pooled(xs, abs)
    if not values.size:
        return edges, counts
    if bin_spacing == "logarithmic":
        values = values.clip(float(np.float32(logspace_start)))
    low, high, kind = values.min(), values.max(), values.dtype.type
    end = low + (high - low) * kind(1.0001)  # so that the greatest value is inside the last bin
    shares = np.arange(num_bins + 1, dtype=kind) / num_bins
    if bin_spacing == "linear":
        edges = low + shares * (end - low)
    else:  # math's functions round as C's do
        growth = kind(math.log(end) - math.log(low)) * shares
        edges = (float(low) * np.array(list(map(math.exp, growth)))).astype(kind)
    if edges[-1] <= high:
        edges[-1], counts[0] = end, values.size
        return edges, counts
    return edges, _count(values, edges)[1:]


@operator(shape=lambda *xs: phantom((1,), xs[0].dtype))
def Quantile(*xs: FloatTensor, quantile: float, abs: bool = True, tol: float = 1e-3) -> Tensor:
    """A quantile of the elements of all the inputs, found by bisection."""
    values = np.sort(_pooled(xs, abs))
    if not (values.size and 0 <= quantile <= 1 and tol > 0):
        raise ValueError("it needs an element or more, a quantile from 0 to 1 and a positive tol")
    wanted = math.ceil(np.float32(values.size) * np.float32(quantile))
    low, high = values[:1], values[-1:]
    if values.searchsorted(low, "right") >= wanted:
        return low
    while wanted < values.size and high - low > tol * (np.abs(high) + np.abs(low)):
        middle = low + (high - low) / 2
        count = values.searchsorted(middle, "right")
        if count == wanted or not low < middle < high:
            return np.asarray(middle)
        low, high = (low, middle) if count > wanted else (middle, high)
    return high
