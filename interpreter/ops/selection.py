"""Picking elements by rank or by index."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from interpreter.axes import axis_index, check_alike, check_indices, check_rank
from interpreter.gradients import Backward, Wiring, gradient, set_rule, through_copies
from interpreter.registry import ANY_TYPE, NUMBERS, operator
from interpreter.schema import BoolTensor, FloatTensor, IntTensor
from interpreter.shapes import known, like_input, phantom
from interpreter.symbolic.sizes import maximum
from netdef.arguments import arguments_of
from netdef.proto import OperatorDef
from netdef.tensors import Shape, Tensor


def _position_shape(x: Tensor, *, axis: int, keepdims: bool) -> Tensor:
    axis = axis_index(axis, x.ndim)
    return phantom((*x.shape[:axis], *[1] * keepdims, *x.shape[axis + 1 :]), np.int64)


def _position(find: Callable[..., Any], x: Tensor, axis: int, keepdims: bool) -> Tensor:
    """Apply argmax or argmin. Along an empty axis the result is 0."""
    shape = _position_shape(x, axis=axis, keepdims=keepdims).shape
    return np.asarray(find(x, axis, keepdims=keepdims) if x.size else np.zeros(shape), np.int64)


@operator(shape=_position_shape, caffe2_types=NUMBERS)
def ArgMax(x: Tensor, *, axis: int = -1, keepdims: bool = True) -> Tensor:
    """The position of the first largest element along an axis."""
    return _position(np.argmax, x, axis, keepdims)


@operator(shape=_position_shape, caffe2_types=NUMBERS)
def ArgMin(x: Tensor, *, axis: int = -1, keepdims: bool = True) -> Tensor:
    """The position of the first smallest element along an axis."""
    return _position(np.argmin, x, axis, keepdims)


def _top_shape(
    x: Tensor, count: Tensor | None = None, *, k: int, axis: int
) -> tuple[Tensor, Tensor, Tensor]:
    k, axis = k if count is None else known(count).item(), axis_index(axis, x.ndim)
    if k < 1:
        raise ValueError(f"k should be at least 1, but is {k}")
    indices = phantom((*x.shape[:axis], k, *x.shape[axis + 1 :]), np.int64)
    return phantom(indices.shape, x.dtype), indices, phantom((indices.size,), np.int64)


@operator(shape=_top_shape)
def TopK(
    x: Tensor, count: IntTensor | None = None, *, k: int = -1, axis: int = -1
) -> tuple[Tensor, Tensor, Tensor]:
    """The k largest along an axis, their positions along it, and their positions in all of x.

    Ties go to the earlier element. Where there are fewer than k, the rest are 0 at position -1.
    """
    k = _top_shape(x, count, k=k, axis=axis)[0].shape[axis]
    # Sorting the reversed axis, unlike sorting -x, also holds for unsigned integers.
    order = x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)
    indices = order.take(range(min(k, x.shape[axis])), axis).astype(np.int64)
    flat = np.take_along_axis(np.arange(x.size, dtype=np.int64).reshape(x.shape), indices, axis)
    missing = [(0, 0)] * x.ndim
    missing[axis] = (0, k - indices.shape[axis])
    return (
        np.pad(np.take_along_axis(x, indices, axis), missing),
        np.pad(indices, missing, constant_values=-1),
        np.pad(flat, missing, constant_values=-1).reshape(-1),
    )


@gradient(TopK, outputs="y indices")
def TopKGradient(dy: Tensor, indices: Tensor, x: Tensor, *, axis: int = -1) -> Tensor:
    dx, real = np.zeros_like(x), range(min(dy.shape[axis], x.shape[axis]))
    np.put_along_axis(dx, indices.take(real, axis), dy.take(real, axis), axis)
    return dx


def ignores_indices(size: int, picked: Shape) -> bool:
    """Whether Gather returns x as it is: for an empty axis, unless the indices have shape [0]."""
    return bool(maximum(size - 1, -picked[0] if len(picked) == 1 else -1) < 0)


def _gathered_shape(x: Tensor, indices: Tensor, *, axis: int, match_outer: bool) -> Tensor:
    axis = axis_index(axis, x.ndim)
    if match_outer and indices.shape[:axis] != x.shape[:axis]:
        raise ValueError(
            f"with match_outer, the indices' shape should start {list(x.shape[:axis])}"
        )
    picked = indices.shape[axis:] if match_outer else indices.shape
    if ignores_indices(x.shape[axis], picked):
        return phantom(x.shape, x.dtype)
    return phantom((*x.shape[:axis], *picked, *x.shape[axis + 1 :]), x.dtype)


@operator(shape=_gathered_shape, layer="lookup", moves=True, caffe2_types=ANY_TYPE)
def Gather(
    x: Tensor,
    indices: IntTensor,
    *,
    axis: int = 0,
    match_outer: bool = False,
    wrap_indices: bool | None = None,
) -> Tensor:
    """Slices of x by index. Along axis 0, negative indices count from the end.

    With match_outer, each position before `axis` has indices of its own.
    """
    shape = _gathered_shape(x, indices, axis=axis, match_outer=match_outer).shape
    axis, size = axis_index(axis, x.ndim), x.shape[axis]
    if not size:
        return x
    wraps = axis == 0 if wrap_indices is None else wrap_indices
    check_indices(indices, size, least=-size if wraps else 0)
    if not match_outer:
        return np.asarray(x.take(indices, axis), x.dtype)
    outer = np.indices(indices.shape, sparse=True)[:axis]
    return np.asarray(x[(*outer, indices)], x.dtype).reshape(shape)


@operator(
    shape=lambda x, indices, *, match_outer: _gathered_shape(
        x, indices, axis=1, match_outer=match_outer
    ),
    moves=True,
)
def BatchGather(x: Tensor, indices: IntTensor, *, match_outer: bool = False) -> Tensor:
    """Gather along axis 1, with the same indices for the whole batch or each row's own."""
    return Gather(x, indices, axis=1, match_outer=match_outer)


@gradient(BatchGather)
def BatchGatherGradient(
    x: Tensor, indices: Tensor, dy: Tensor, *, axis: int = 1, match_outer: bool = False
) -> Tensor:
    pick = partial(Gather, indices=indices, axis=axis, match_outer=match_outer, wrap_indices=True)
    return through_copies(pick, x.shape, dy)


def _gather_rule(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
    """Gathering rows gives a sparse gradient, unless dense_gradient is set."""
    arguments = arguments_of(op)
    axis = arguments.get("axis", 0)
    if axis == 0 and not arguments.get("dense_gradient"):
        return Wiring("Copy", rows="indices")(op, dys, dxs)
    dense = Wiring("BatchGatherGradient", "x indices dy", arguments=lambda op: {"axis": axis})
    return dense(op, dys, dxs)


set_rule(_gather_rule, Gather)


@operator(shape=lambda condition, x, y: like_input(x), caffe2_types=ANY_TYPE)
def Where(
    condition: BoolTensor, x: Tensor, y: Tensor, *, broadcast_on_rows: bool = False
) -> Tensor:
    """x where the condition is true, and y elsewhere."""
    check_alike((x, y))
    needed = x.shape[:1] if broadcast_on_rows else x.shape
    if condition.shape != needed:
        raise ValueError(f"the condition should have the shape {list(needed)}")
    return np.where(condition.reshape(needed + (1,) * (x.ndim - len(needed))), x, y)


@operator(shape=lambda condition, x, y: like_input(x))
def Conditional(condition: BoolTensor, x: Tensor, y: Tensor) -> Tensor:
    """The rows of x where the condition is true, and those of y elsewhere."""
    return Where(condition, x, y, broadcast_on_rows=True)


@gradient(Where, gives="x y")
def WhereGradient(condition: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    chosen = condition.reshape(condition.shape + (1,) * (dy.ndim - condition.ndim))
    return dy * chosen, dy * ~chosen


@operator(shape=lambda scores, labels: phantom(()))
def Accuracy(scores: FloatTensor, labels: IntTensor, *, top_k: int = 1) -> Tensor:
    """The fraction of rows whose label is among the top_k scores. Ties go to the earlier class."""
    check_rank(scores, 2, "its scores")
    if labels.size != len(scores):
        raise ValueError(f"it needs {len(scores)} labels, one for each row")
    check_indices(labels, scores.shape[1], "label")
    labels = labels.reshape(-1, 1)
    own = np.take_along_axis(scores, labels, axis=1)
    ahead = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < labels))
    right = (ahead.sum(axis=1) < top_k) & ~np.isnan(own[:, 0])
    return np.asarray(right.sum() / np.float32(len(right)), np.float32)
