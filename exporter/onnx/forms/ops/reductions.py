"""Reductions, rankings and attention."""

import math
from functools import reduce

import numpy as np

from exporter.onnx.forms.table import forms
from exporter.onnx.importing.arrays import (
    arange,
    as_number,
    cast,
    cut,
    pick,
    size,
    squeeze,
    swap_with_last,
    unsqueeze,
    where,
)
from exporter.onnx.importing.graph import Value, call, calls, shaped, unary
from exporter.onnx.tables import require
from interpreter.axes import axis_index
from interpreter.ops.onnx.reductions import reduced_axes
from interpreter.schema import Ints

_MOST_FACTORS = 64


def _over(function: str, x: Value, axes: Ints) -> Value:
    """Reduce along the axes, keeping them with a size of one."""
    require(function == "Sum" or 0 not in x.dims, "a reduction of an empty tensor")
    y = cast(call("Reduce" + function, as_number(x), axes=axes, keepdims=1), x.dtype)
    return shaped(y, tuple(1 if i in axes else size for i, size in enumerate(x.dims)))


def _peak_and_rest(x: Value, axes: Ints) -> tuple[Value, Value]:
    """LogSumExp as two terms, the maximum and the rest, as the reference computes it."""
    peak = unary("Clip", _over("Max", x, axes))  # finite, so that infinities do not cancel
    ones = shaped(cast(x >= peak, x.dtype), x.shape)
    rest = _over("Sum", shaped(unary("Exp", x - peak) - ones, x.shape), axes)
    return peak, unary("Log1p", rest + (_over("Sum", ones, axes) - 1))


def _product(x: Value, axes: Ints) -> Value:
    """A product, unrolled into Mul operators. Real ones are short: they multiply sizes."""
    for axis in axes:
        [count] = x.fixed(slice(axis, axis + 1))
        require(0 < count <= _MOST_FACTORS, f"a product of {count} factors")
        x = reduce(Value.__mul__, (cut(x, axis, i, i + 1) for i in range(count)))
    return x


@forms
def Reduce(
    x: Value, axes: Value, *, function: str, keepdims: bool, noop_with_empty_axes: bool
) -> Value:
    if not (chosen := reduced_axes(x.rank, axes.items(), noop_with_empty_axes)):
        return x
    if function == "LogSumExp":
        y = reduce(Value.__add__, _peak_and_rest(x, chosen))
    else:
        y = _product(x, chosen) if function == "Prod" else _over(function, x, chosen)
    return y if keepdims else squeeze(y, *chosen)


@forms
def LogSoftmax(x: Value, *, axis: int) -> Value:
    peak, rest = _peak_and_rest(x, (axis_index(axis, x.rank),))
    return x - peak - rest


@forms
def CumSum(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    """A sum under a triangular mask."""
    index = axis_index(axis.item(), x.rank)
    places = arange(size(x, index)) * (-1 if reverse else 1)
    counted = places + int(exclusive) <= unsqueeze(places, 1)
    terms = where(counted, unsqueeze(swap_with_last(x, index, x.rank), x.rank - 1), x.like(0))
    return swap_with_last(call("ReduceSum", terms, axes=[x.rank], keepdims=0), index, x.rank)


@forms
def ExtremeK(x: Value, k: Value, *, axis: int, largest: bool) -> list[Value]:
    signed, counts = x if largest else unary("Negative", x), [k] if k.array is None else []
    count = None if counts else k.item()
    values, places = calls([x.dtype, np.int64], "TopK", signed, *counts, k=count, axis=axis)
    return [values if largest else unary("Negative", values), places]


@forms
def Attention(
    q: Value, k: Value, v: Value, mask: Value | None = None, *, scale: float | None, is_causal: bool
) -> Value:
    q, k, v = (shaped(x, x.shape or (None,) * 4) for x in (q, k, v))
    if q.dims[1] is None or q.dims[1] != k.dims[1]:
        heads = shaped(arange(size(q, 1)) / (size(q, 1) / size(k, 1)), (None,))
        k, v = pick(k, 1, heads), pick(v, 1, heads)
    scores = call("BatchMatMul", q, k, trans_b=1)
    if scale is None and (width := q.size(3)):
        scale = 1 / math.sqrt(width)
    scores = scores / unary("Sqrt", cast(size(q, 3), q.dtype)) if scale is None else scores * scale
    hidden = q.like(-np.inf)
    if mask:
        require(not k.size(2) or mask.size(-1) in (None, k.size(2)), "a short mask")
        scores = scores + (where(mask, q.like(0), hidden) if mask.dtype == np.bool_ else mask)
    if is_causal:
        scores = scores + where(
            arange(size(k, 2)) <= unsqueeze(arange(size(q, 2)), 1), q.like(0), hidden
        )
    weights = call("Softmax", scores, axis=3)
    return call("BatchMatMul", call("ReplaceNaN", weights) if mask else weights, v)
