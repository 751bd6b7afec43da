"""Reading and writing the parts of a tensor that indices or masks select."""

import math

import numpy as np

from interpreter.axes import axis_index, check_alike, check_indices, check_rank
from interpreter.gradients import gradient
from interpreter.ownership import writable
from interpreter.registry import operator
from interpreter.schema import BoolTensor, FloatTensor, IntTensor
from interpreter.segments import add_rows, blank, per_row
from interpreter.shapes import Count, like_input, phantom
from netdef.tensors import Tensor


@operator(shape=like_input)
def Scatter(data: Tensor, indices: IntTensor, updates: Tensor, *, axis: int = 1) -> Tensor:
    """Write each update at its own coordinates, except along `axis`, where its index is used."""
    axis = axis_index(axis, data.ndim)
    check_rank(indices, data.ndim, "the indices")
    check_rank(updates, data.ndim, "the updates")
    check_indices(indices, data.shape[axis])
    places: list[Tensor] = list(np.indices(indices.shape, sparse=True))
    values = updates[tuple(places)]
    places[axis] = indices
    result = data.copy()
    result[tuple(places)] = values
    return result


def as_slices(values: Tensor, indices: Tensor, data: Tensor) -> Tensor:
    """Check `values`, and reshape them to one slice of `data` for each index."""
    check_indices(indices, len(data))
    shape = (indices.size, *data.shape[1:])
    if values.size != math.prod(shape) or values.dtype != data.dtype:
        raise ValueError(f"the slices should be {data.dtype}{list(shape)}")
    return values.reshape(shape)


@operator(shape=like_input, in_place=True)
def ScatterAssign(data: Tensor, indices: IntTensor, slices: Tensor) -> Tensor:
    """Replace the slices of the first axis that the indices name."""
    result = writable(data)
    result[indices.ravel()] = as_slices(slices, indices, data)
    return result


@operator(shape=like_input, in_place=True)
def ScatterWeightedSum(
    data: FloatTensor, weight: Tensor, indices: IntTensor, *slices_and_weights: Tensor
) -> Tensor:
    """Scale the slices that the indices name, and add weighted slices to them."""
    if not slices_and_weights or len(slices_and_weights) % 2:
        raise ValueError("each tensor of slices should be followed by its weight")
    pairs = zip(slices_and_weights[::2], slices_and_weights[1::2], strict=True)
    terms = [as_slices(slices, indices, data) * factor.item() for slices, factor in pairs]
    result = writable(data)
    if weight.item() != 1:
        np.multiply.at(result, indices.ravel(), data.dtype.type(weight.item()))
    for term in terms:
        add_rows(result, indices, term)
    return result


@operator(shape=like_input, in_place=True)
def CopyRowsToTensor(data: Tensor, indices: IntTensor, row: Tensor) -> Tensor:
    """Copy one row to each of the rows that the indices select."""
    check_rank(data, 2)
    return ScatterAssign(data, indices, np.broadcast_to(row, (indices.size, row.size)))


@gradient(CopyRowsToTensor, gives="data row")
def CopyRowsToTensorGradient(dy: Tensor, indices: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
    kept = dy.copy()
    kept[indices] = 0
    return kept, dy[np.unique(indices)].sum(0).reshape(row.shape)


@operator
def RemoveDataBlocks(data: Tensor, indices: Tensor) -> Tensor:
    """Leave out the slices of the first axis that the indices name."""
    check_indices(indices, len(data))
    return np.delete(data, indices, axis=0) if indices.size else data


def _masked_shape(data: Tensor, mask: Tensor, *, count: Count) -> tuple[Tensor, Tensor]:
    check_rank(mask, 1, "the mask")
    kept = count()
    return phantom((kept, *data.shape[1:]), data.dtype), phantom((kept,), np.int64)


@operator(shape=_masked_shape, auxiliary=(1,))
def BooleanMask(data: Tensor, mask: BoolTensor) -> tuple[Tensor, Tensor]:
    """The slices of the first axis where the mask is true, and their indices."""
    check_rank(mask, 1, "the mask")
    kept = per_row(mask, data).ravel().nonzero()[0].astype(np.int64)
    return data[kept], kept


@gradient(BooleanMask)
def BooleanMaskGradient(mask: Tensor, dy: Tensor) -> Tensor:
    dx = np.zeros((len(mask), *dy.shape[1:]), dy.dtype)
    dx[mask] = dy
    return dx


@operator(shape=lambda mask, values, *others: phantom(mask.shape, values.dtype))
def BooleanUnmask(mask: BoolTensor, values: Tensor, *others: Tensor) -> Tensor:
    """Fill each position with the next value of the first mask that is true there."""
    masks, sources = (mask, *others[::2]), (values, *others[1::2])
    check_alike(masks)
    check_rank(mask, 1, "each mask")
    result, missing = blank(mask.shape, values), np.ones_like(mask)
    for claimed, source in zip(masks, sources, strict=True):
        places = claimed & missing
        if source.shape != (places.sum(),) or source.dtype != values.dtype:
            raise ValueError(f"a mask needs {places.sum()} values of {values.dtype}")
        result[places] = source
        missing &= ~claimed
    if missing.any():
        raise ValueError(f"no mask is true at position {missing.argmax()}")
    return result


def find(keys: Tensor, queries: Tensor) -> Tensor:
    """The index of each query's last occurrence among the keys, or -1."""
    if not keys.size:
        return np.full(queries.shape, -1)
    order = keys.argsort(axis=None, kind="stable")
    ordered = keys.ravel()[order]
    nearest = ordered.searchsorted(queries, side="right") - 1
    return np.where(ordered[nearest] == queries, order[nearest], -1)


@operator(shape=lambda keys, queries: like_input(queries))
def Find(keys: IntTensor, queries: IntTensor, *, missing_value: int = -1) -> Tensor:
    """The index of each query's last occurrence among the keys."""
    places = find(keys, queries)
    return np.where(places < 0, missing_value, places).astype(queries.dtype)


@operator(shape=lambda x: phantom(x.shape, np.bool_))
def IsMemberOf(x: Tensor, *, value: Tensor | None = None) -> Tensor:
    """Whether each element is among the values."""
    return np.isin(x, [] if value is None else value)


@operator(shape=lambda x, *, count: (phantom((count(),), x.dtype), phantom(x.shape, np.int32)))
def Unique(x: IntTensor) -> tuple[Tensor, Tensor]:
    """The distinct elements in ascending order, and each element's index among them."""
    check_rank(x, 1)
    distinct, places = np.unique(x, return_inverse=True)
    return distinct, places.astype(np.int32)


@operator
def FindDuplicateElements(x: Tensor) -> Tensor:
    """The indices of the elements that repeat an earlier one."""
    check_rank(x, 1)
    firsts = np.unique(x, return_index=True, equal_nan=False)[1]
    return np.delete(np.arange(len(x), dtype=np.int64), firsts)
