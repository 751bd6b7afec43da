"""Reading and writing the elements that indices name. A negative index counts from the end."""

import math
from typing import Literal, TypeAlias

import numpy as np

from interpreter.axes import axis_index, check_indices, check_rank
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import IntTensor
from interpreter.shapes import Count, like_input, phantom
from interpreter.symbolic.sizes import fixed
from netdef.tensors import Tensor

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]
Places: TypeAlias = tuple[Tensor, ...]

_COMBINE = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _checked(indices: Tensor, size: int) -> Tensor:
    check_indices(indices, size, least=-size)
    return indices


def _taken_shape(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = axis_index(axis, x.ndim)
    return phantom((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype)


@operator(shape=_taken_shape, moves=True, caffe2_types=NO_TYPE)
def Take(x: Tensor, indices: IntTensor, *, axis: int = 0) -> Tensor:
    """Gather, without its special case for an empty axis."""
    _taken_shape(x, indices, axis=axis)
    return np.asarray(x.take(_checked(indices, x.shape[axis]), axis), x.dtype)


def _elements_shape(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    check_rank(indices, x.ndim, "the indices")
    others = (i for i in range(x.ndim) if i != axis_index(axis, x.ndim))
    if any(indices.shape[i] > x.shape[i] for i in others):
        raise ValueError(f"the indices may be larger than the data only along axis {axis}")
    return phantom(indices.shape, x.dtype)


def _along(x: Tensor, indices: Tensor, axis: int) -> Places:
    places: list[Tensor] = list(
        np.indices(_elements_shape(x, indices, axis=axis).shape, sparse=True)
    )
    places[axis] = _checked(indices, x.shape[axis])
    return tuple(places)


@operator(shape=_elements_shape, moves=True, caffe2_types=NO_TYPE)
def GatherElements(x: Tensor, indices: IntTensor, *, axis: int = 0) -> Tensor:
    """Read x at each index's own coordinates, except along `axis`, where the index is used."""
    return x[_along(x, indices, axis)]


def _slices_shape(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if not 0 <= batch_dims < indices.ndim or batch_dims + indices.shape[-1] > x.ndim:
        raise ValueError("its indices name more axes than the data has")
    if indices.shape[:batch_dims] != x.shape[:batch_dims]:
        raise ValueError(f"the indices' shape should start {list(x.shape[:batch_dims])}")
    return phantom(
        (*indices.shape[:-1], *x.shape[batch_dims + fixed(indices.shape[-1]) :]), x.dtype
    )


def _named(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Places:
    _slices_shape(x, indices, batch_dims=batch_dims)
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims] if batch_dims else ()
    axes = range(indices.shape[-1])
    return (*batch, *(_checked(indices[..., i], x.shape[batch_dims + i]) for i in axes))


@operator(shape=_slices_shape, moves=True, caffe2_types=NO_TYPE)
def GatherND(x: Tensor, indices: IntTensor, *, batch_dims: int = 0) -> Tensor:
    """The slices whose leading coordinates are along the indices' last axis."""
    return np.asarray(x[_named(x, indices, batch_dims)], x.dtype)


def _scattered(x: Tensor, places: Places, updates: Tensor, reduction: Reduction) -> Tensor:
    if reduction == "mean":
        wide = np.float64 if x.dtype.kind == "f" else np.int64
        sums = _scattered(x.astype(wide), places, updates.astype(wide), "add")
        counts = _scattered(np.ones(x.shape, wide), places, np.ones(updates.shape, wide), "add")
        return (sums / counts if x.dtype.kind == "f" else sums // counts).astype(x.dtype)
    y = x.copy()
    if reduction == "none":
        y[places] = updates
    else:
        _COMBINE[reduction].at(y, places, updates)
    return y


@operator(shape=like_input, caffe2_types=NO_TYPE)
def ScatterElements(
    x: Tensor, indices: IntTensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    """Write, or combine, updates at the positions that GatherElements would read."""
    if updates.shape != indices.shape:
        raise ValueError("its updates should have the shape of its indices")
    return _scattered(x, _along(x, indices, axis), updates, reduction)


@operator(shape=like_input, caffe2_types=NO_TYPE)
def ScatterND(
    x: Tensor, indices: IntTensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    """Write, or combine, updates at the positions that GatherND would read."""
    if updates.shape != (needed := _slices_shape(x, indices).shape):
        raise ValueError(f"its updates should have the shape {list(needed)}")
    return _scattered(x, _named(x, indices), updates, reduction)


@operator(shape=lambda x, *, count: phantom((x.ndim, count()), np.int64), caffe2_types=NO_TYPE)
def NonZero(x: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, with a row for each axis."""
    return np.array(np.atleast_1d(x).nonzero(), np.int64)[: x.ndim]


def _unique_shape(x: Tensor, *, axis: int | None, count: Count) -> tuple[Tensor, ...]:
    shape = [math.prod(x.shape)] if axis is None else list(x.shape)
    axis = axis_index(axis or 0, len(shape))
    total, shape[axis] = shape[axis], count()
    vectors = (phantom((size,), np.int64) for size in (shape[axis], total, shape[axis]))
    return phantom(shape, x.dtype), *vectors


@operator(shape=_unique_shape, caffe2_types=NO_TYPE)
def UniqueSlices(x: Tensor, *, axis: int | None = None, sorted: bool = True) -> tuple[Tensor, ...]:
    """The distinct slices, their first indices, the inverse indices, and their counts."""
    distinct, firsts, which, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(firsts)) if sorted else firsts.argsort()
    vectors = firsts[order], order.argsort()[which.ravel()], counts[order]
    return distinct.take(order, axis or 0), *(vector.astype(np.int64) for vector in vectors)
