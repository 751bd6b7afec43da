"""Reductions, running totals and rankings along axes."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from interpreter.axes import axis_index
from interpreter.ops.onnx.shapes import items
from interpreter.ops.selection import TopK
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.shapes import like_input, phantom
from netdef.tensors import Shape, Tensor


def _bounds(x: Tensor) -> tuple[Any, Any]:
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return (False, True) if x.dtype == np.bool_ else (-np.inf, np.inf)


def _peak_and_rest(x: Tensor, axes: Shape) -> tuple[Tensor, Tensor]:
    """The maximum and the remainder, which add up to log(sum(exp(x)))."""
    peak = x.max(axes, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, x.dtype.type(0))
    # The largest term is 1. Summed apart from it, the others are not lost to rounding.
    ones = (x >= peak).astype(x.dtype)
    rest = (np.exp(x - peak) - ones).sum(axes, keepdims=True)
    return peak, np.log1p(rest + (ones.sum(axes, keepdims=True) - 1))


_REDUCTIONS: dict[str, Callable[[Tensor, Shape], Any]] = {
    "Sum": lambda x, axes: x.sum(axes),
    "Mean": lambda x, axes: x.sum(axes) / np.prod([x.shape[axis] for axis in axes]),
    "Prod": lambda x, axes: x.prod(axes),
    "Max": lambda x, axes: x.max(axes, initial=_bounds(x)[0]),
    "Min": lambda x, axes: x.min(axes, initial=_bounds(x)[1]),
    "LogSumExp": lambda x, axes: sum(_peak_and_rest(x if x.dtype.kind == "f" else 1.0 * x, axes)),
}


def reduced_axes(rank: int, axes: list[int], noop_with_empty_axes: bool) -> Shape:
    chosen = axes or ([] if noop_with_empty_axes else range(rank))
    return tuple(sorted({axis_index(axis, rank) for axis in chosen}))


def _reduced_shape(
    x: Tensor, axes: Tensor, *, keepdims: bool, noop_with_empty_axes: bool
) -> Tensor:
    gone = reduced_axes(x.ndim, items(axes), noop_with_empty_axes)
    kept = [1 if i in gone else size for i, size in enumerate(x.shape) if keepdims or i not in gone]
    return phantom(kept, x.dtype)


@operator(shape=_reduced_shape, keeps_type="first", caffe2_types=NO_TYPE)
def Reduce(
    x: Tensor,
    axes: IntTensor,
    *,
    function: Literal["Sum", "Mean", "Prod", "Max", "Min", "LogSumExp"],
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    """Reduce along axes that are an input, and may be empty."""
    like = _reduced_shape(x, axes, keepdims=keepdims, noop_with_empty_axes=noop_with_empty_axes)
    y = _REDUCTIONS[function](x, reduced_axes(x.ndim, items(axes), noop_with_empty_axes))
    return np.asarray(y).astype(x.dtype).reshape(like.shape)


@operator(shape=like_input, caffe2_types=NO_TYPE)
def LogSoftmax(x: FloatTensor, *, axis: int = -1) -> Any:
    """The logarithm of the softmax along one axis."""
    peak, rest = _peak_and_rest(x, (axis_index(axis, x.ndim),))
    return x - peak - rest


def running(function: np.ufunc, x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    order = -1 if reverse else 1
    totals = function.accumulate(x.swapaxes(0, axis)[::order], dtype=x.dtype)
    if exclusive:
        totals = np.concatenate([np.full_like(totals[:1], function.identity), totals[:-1]])
    return totals[::order].swapaxes(0, axis)


def _register_running(name: str, function: np.ufunc, meaning: str) -> None:
    def apply(x: Tensor, axis: IntTensor, *, exclusive: bool = False, reverse: bool = False) -> Any:
        return running(function, x, axis_index(axis.item(), x.ndim), exclusive, reverse)

    apply.__doc__ = f"The running {meaning} along an axis."
    operator(name, shape=like_input, keeps_type="first", caffe2_types=NO_TYPE)(apply)


_register_running("CumSum", np.add, "sum")
_register_running("CumProd", np.multiply, "product")
_register_running("LogCumSumExp", np.logaddexp, "logarithm of the sum of exponentials")


def _ranked_shape(x: Tensor, count: Tensor, *, axis: int) -> tuple[Tensor, Tensor]:
    [k], axis = items(count), axis_index(axis, x.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k should be from 0 to {x.shape[axis]}, but is {k}")
    shape = (*x.shape[:axis], k, *x.shape[axis + 1 :])
    return phantom(shape, x.dtype), phantom(shape, np.int64)


@operator(shape=_ranked_shape, caffe2_types=NO_TYPE)
def ExtremeK(
    x: Tensor, count: IntTensor, *, axis: int = -1, largest: bool = True
) -> tuple[Tensor, Tensor]:
    """The k largest or smallest along an axis, and their positions. k may be zero."""
    _, like = _ranked_shape(x, count, axis=axis)
    keys = x if largest else -x if x.dtype.kind == "f" else ~x
    places = TopK(keys, count, axis=axis)[1] if like.size else np.zeros(like.shape, np.int64)
    return np.take_along_axis(x, places, axis), places
