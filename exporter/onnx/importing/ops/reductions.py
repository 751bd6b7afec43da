"""Reductions and rankings along axes."""

from functools import partial

import numpy as np

from exporter.onnx.importing.arrays import cast, flip, reshape, resized, size, squeeze
from exporter.onnx.importing.graph import Value, call, calls, integers, shaped, unary
from exporter.onnx.importing.ops.arithmetic import Abs
from exporter.onnx.importing.table import imports
from exporter.onnx.types import Dims
from interpreter.axes import axis_index
from interpreter.ops.onnx.reductions import reduced_axes
from netdef.arguments import arguments_of

# Each reduction as (function applied before, basic reduction, function applied after).
_REDUCTIONS = {
    **{name: (None, name, None) for name in ("Sum", "Mean", "Max", "Min", "Prod", "LogSumExp")},
    "L1": (Abs, "Sum", None),
    "L2": (lambda x: x * x, "Sum", "Sqrt"),
    "SumSquare": (lambda x: x * x, "Sum", None),
    "LogSum": (None, "Sum", "Log"),
}


def _reduce(
    kind: str,
    x: Value,
    axes: Value | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    before, function, after = _REDUCTIONS[kind]
    axes = integers([]) if axes is None or axes.size(0) == 0 else axes
    y = _over(function, before(x) if before else x, axes, keepdims, noop_with_empty_axes)
    return unary(after, y if y.dtype.kind == "f" else cast(y, np.float64)) if after else y


def _over(function: str, x: Value, axes: Value, keep: int, noop: int = 0) -> Value:
    shape: Dims | None = None
    if axes.array is not None and x.shape is not None:
        chosen = reduced_axes(x.rank, axes.items(), bool(noop))
        shape = tuple(
            1 if i in chosen else n for i, n in enumerate(x.shape) if keep or i not in chosen
        )
        if not chosen:
            return x
        if function == "Mean" and x.rank == 4 and chosen == (2, 3) and x.dtype == np.float32:
            pooled = call("AveragePool", x, global_pooling=1)  # PyTorch's global pooling
            return squeeze(pooled, *([] if keep else chosen))
        # Caffe2's ReduceMax and ReduceMin give zero for an empty axis, unlike ONNX's.
        has_elements = all(isinstance(n := x.shape[i], int) and n for i in chosen)
        is_plain = function in ("Sum", "Mean") or (function in ("Max", "Min") and has_elements)
        if is_plain and x.dtype != np.bool_:
            return shaped(call("Reduce" + function, x, axes=chosen, keepdims=keep), shape)
    elif x.shape is not None and (keep or axes.is_fixed()):
        shape = (None,) * (x.rank if keep else x.rank - axes.fixed()[0])
    y = call("Reduce", x, axes, function=function, keepdims=keep, noop_with_empty_axes=noop)
    return shaped(y, shape)


@imports
def Log(x: Value) -> Value:
    """Log(ReduceSum(Exp(x))) is fused into LogSumExp, which is numerically stable."""
    total = x.made_by("ReduceSum")
    if total and (terms := total.inputs[0].made_by("Exp")):
        how = arguments_of(total.op)
        return _over("LogSumExp", terms.inputs[0], integers(how["axes"]), how["keepdims"])
    return unary("Log", x)


def _place_of(
    kind: str, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Value:
    axis = axis_index(axis, x.rank) if axis < 0 else axis
    if not select_last_index:
        return call(kind, x, gives=np.int64, axis=axis, keepdims=keepdims)
    last = reshape(size(x, axis), []) - 1
    return last - _place_of(kind, flip(x, axis), axis=axis, keepdims=keepdims)


def _running(kind: str, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    return unary(kind, x, axis, exclusive=exclusive, reverse=reverse)


for name in _REDUCTIONS:
    imports.named(f"Reduce{name}")(partial(_reduce, name))
for name in ("ArgMax", "ArgMin"):
    imports.named(name)(partial(_place_of, name))
for name in ("CumSum", "CumProd"):
    imports.named(name)(partial(_running, name))


@imports
def LogCumSumExp(x: Value, *, axis: int = -1) -> Value:
    return _running("LogCumSumExp", x, integers(axis))


@imports
def TopK(x: Value, k: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Value]:
    results = calls([x.dtype, np.int64], "ExtremeK", x, k, axis=axis, largest=largest)
    return [resized(y, x, axis_index(axis, x.rank)) for y in results] if x.shape else results
