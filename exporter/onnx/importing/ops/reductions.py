"""Reductions and rankings along axes."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from exporter.onnx.importing.arrays import (
    arange,
    cast,
    cut,
    pick,
    reshape,
    size,
    squeeze,
    swap_with_last,
    unsqueeze,
    where,
)
from exporter.onnx.importing.graph import Value, call, calls, shaped, unary
from exporter.onnx.importing.ops.arithmetic import Abs
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import require
from interpreter.axes import axis_index
from netdef.arguments import arguments_of

_MOST_FACTORS = 64


def _over(kind: str, x: Value, axes: list[int], keep: int) -> Value:
    if not axes:
        return x
    require(kind == "Sum" or 0 not in x.dims, "a reduction of an empty tensor")
    if kind == "Mean" and x.rank == 4 and axes == [2, 3]:  # as PyTorch spells global pooling
        return squeeze(call("AveragePool", x, global_pooling=1), *([] if keep else axes))
    numbers = cast(x, np.int32) if x.dtype == np.bool_ else x
    return cast(call("Reduce" + kind, numbers, axes=axes, keepdims=keep), x.dtype)


def log_sum_exp(x: Value, axes: list[int], keep: int) -> Value:
    peak = unary("Clip", _over("Max", x, axes, 1))  # finite, so that infinities do not cancel
    shifted = shaped(x - peak, x.shape)
    # The largest term is 1. Summed apart from it, the others are not lost to rounding.
    ones = cast(shifted >= 0, x.dtype)
    count, rest = (_over("Sum", terms, axes, 1) for terms in (ones, unary("Exp", shifted) - ones))
    total = unary("Log1p", rest + (count - 1)) + peak
    return total if keep else squeeze(total, *axes)


@imports
def Log(x: Value) -> Value:
    """The logarithm of a sum of exponentials is worked out as one, which keeps its precision."""
    total = x.made_by("ReduceSum")
    if total and (terms := total.inputs[0].made_by("Exp")) and terms.inputs[0].shape:
        how = arguments_of(total.op)
        return log_sum_exp(terms.inputs[0], [*map(int, how["axes"])], how["keepdims"])
    return unary("Log", x)


def _product(x: Value, axes: list[int], keep: int) -> Value:
    """Caffe2 has no such reduction, but those that are met are short: they multiply sizes."""
    for axis in axes:
        [count] = x.fixed(slice(axis, axis + 1))
        require(0 < count <= _MOST_FACTORS, f"a product of {count} factors")
        x = reduce(Value.__mul__, (cut(x, axis, i, i + 1) for i in range(count)))
    return x if keep else squeeze(x, *axes)


_REDUCTIONS: dict[str, Callable[[Value, list[int], int], Value]] = {
    "ReduceSum": partial(_over, "Sum"),
    "ReduceMean": partial(_over, "Mean"),
    "ReduceMax": partial(_over, "Max"),
    "ReduceMin": partial(_over, "Min"),
    "ReduceL1": lambda x, *how: _over("Sum", Abs(x), *how),
    "ReduceL2": lambda x, *how: unary("Sqrt", _over("Sum", x * x, *how)),
    "ReduceSumSquare": lambda x, *how: _over("Sum", x * x, *how),
    "ReduceLogSum": lambda x, *how: unary("Log", _over("Sum", x, *how)),
    "ReduceLogSumExp": log_sum_exp,
    "ReduceProd": _product,
}


def _reduce(
    reduction: Callable[[Value, list[int], int], Value],
    x: Value,
    axes: Value | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    given = [] if axes is None or axes.size(0) == 0 else axes.items()
    chosen = given or ([] if noop_with_empty_axes else range(x.rank))
    return reduction(x, sorted({axis_index(axis, x.rank) for axis in chosen}), keepdims)


def _place_of(
    kind: str, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Value:
    axis = axis_index(axis, x.rank)
    if not select_last_index:
        return call(kind, x, gives=np.int64, axis=axis, keepdims=keepdims)
    last = reshape(size(x, axis), []) - 1
    backwards = pick(x, axis, last - arange(size(x, axis)))
    return last - _place_of(kind, backwards, axis=axis, keepdims=keepdims)


for name, function in _REDUCTIONS.items():
    imports.named(name)(partial(_reduce, function))
for name in ("ArgMax", "ArgMin"):
    imports.named(name)(partial(_place_of, name))


@imports
def TopK(x: Value, k: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Value]:
    signed = x if largest else unary("Negative", x)
    values, places = calls([x.dtype, np.int64], "TopK", signed, k=k.item(), axis=axis)
    return [values if largest else unary("Negative", values), places]


@imports
def CumSum(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    """Caffe2 has no running sum, so each element sums those that a triangle picks."""
    index = axis_index(axis.item(), x.rank)
    places = arange(size(x, index)) * (-1 if reverse else 1)
    counted = places + exclusive <= unsqueeze(places, 1)
    terms = where(counted, unsqueeze(swap_with_last(x, index, x.rank), x.rank - 1), x.like(0))
    return swap_with_last(call("ReduceSum", terms, axes=[x.rank], keepdims=0), index, x.rank)
