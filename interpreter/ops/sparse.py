"""Between ids and dense tensors: one-hot encodings, and scattering or gathering sparse rows."""

from functools import partial

import numpy as np

from interpreter.axes import as_matrix, check_indices, check_rank
from interpreter.gradients import Wiring, gradient, no_gradient, set_rule, through_copies
from interpreter.ops.elementwise import round_away
from interpreter.ops.gathering import as_slices, find
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Ints, IntTensor
from interpreter.segments import (
    add_rows,
    blank,
    check_lengths,
    lengths_of,
    segment_ids,
    split_rows,
    take_rows,
)
from interpreter.shapes import known, phantom
from netdef.limits import check_size
from netdef.tensors import Tensor


def _places(lengths: Tensor, indices: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The row and the column of each entry of a sparse matrix."""
    check_rank(indices, 1, "the indices")
    check_lengths(lengths, len(indices))
    check_indices(indices, width)
    return segment_ids(lengths), indices


@operator(shape=lambda lengths, indices, width: phantom((lengths.size, known(width).item())))
def SegmentOneHot(lengths: IntTensor, indices: IntTensor, width: IntTensor) -> Tensor:
    """A row for each segment, with ones at its indices."""
    result = np.zeros(check_size((lengths.size, width.item())), np.float32)
    result[_places(lengths, indices, width.item())] = 1
    return result


@operator(shape=lambda indices, width: phantom((indices.size, known(width).item())))
def OneHot(indices: IntTensor, width: IntTensor) -> Tensor:
    """A row for each index, with a one at that index."""
    return SegmentOneHot(np.ones(indices.size, np.int64), indices, width)


@operator(shape=lambda x, lengths, values: phantom((len(x), values.size), x.dtype))
def BatchOneHot(x: Tensor, lengths: IntTensor, values: Tensor) -> Tensor:
    """Compare each column with each of its own segment of values."""
    check_rank(x, 2)
    check_lengths(lengths, values.size)
    check_size((len(x), values.size), x.dtype)
    if lengths.size != x.shape[1]:
        raise ValueError(f"it needs {x.shape[1]} lengths, one for each column")
    return np.asarray(x.repeat(lengths, axis=1) == values.ravel(), x.dtype)


def _dense_shape(
    indices: Tensor, values: Tensor, like: Tensor | None = None, *, output_first_dim: int
) -> Tensor:
    if output_first_dim > 0 or like is not None:
        rows = output_first_dim if like is None else len(like)
    else:
        rows = int(known(indices).max()) + 1 if indices.size else 0
    return phantom((rows, *values.shape[1:]), values.dtype)


@operator(shape=_dense_shape, caffe2_types=("int32", "int64"))
def SparseToDense(
    indices: IntTensor, values: Tensor, like: Tensor | None = None, *, output_first_dim: int = 0
) -> Tensor:
    """Add each row of values to the row that its index names. A third input gives the height."""
    shape = _dense_shape(indices, values, like, output_first_dim=output_first_dim).shape
    result = np.zeros(shape, values.dtype)
    add_rows(result, indices, as_slices(values, indices, result))
    return result


set_rule(Wiring("Gather", "dy indices", gives="values"), SparseToDense)


def _masked_shape(
    ids: Tensor, values: Tensor, default: Tensor, lengths: Tensor | None = None, *, mask: Tensor
) -> tuple[Tensor, Tensor]:
    if values.shape != ids.shape + default.shape or values.dtype != default.dtype:
        raise ValueError("each id needs a value of the default's shape and type")
    places = mask.shape if lengths is None else (lengths.size, mask.size)
    return phantom(places + default.shape, values.dtype), phantom(places, np.bool_)


@operator(shape=_masked_shape)
def SparseToDenseMask(
    ids: IntTensor,
    values: Tensor,
    default: Tensor,
    lengths: IntTensor | None = None,
    *,
    mask: Tensor,
) -> tuple[Tensor, Tensor]:
    """For each id in `mask`, its value or else the default, and whether it had one."""
    dense, present = map(np.array, _masked_shape(ids, values, default, lengths, mask=mask))
    if not mask.size or mask.min() < 0 or len(np.unique(mask)) < len(mask):
        raise ValueError("mask should hold distinct ids, none negative")
    columns = find(mask, ids)
    wanted = columns >= 0
    places: tuple[Tensor, ...] = (columns[wanted],)
    if lengths is not None:
        check_lengths(lengths, len(ids))
        places = (segment_ids(lengths)[wanted], *places)
    dense[...] = default
    dense[places], present[places] = values[wanted], True
    return dense, present


@gradient(SparseToDenseMask, gives="values")
def SparseToDenseMaskGradient(
    ids: Tensor, dy: Tensor, lengths: Tensor | None = None, *, mask: Tensor
) -> Tensor:
    item = dy.shape[1 if lengths is None else 2 :]

    def spread(values: Tensor) -> Tensor:
        return SparseToDenseMask(ids, values, np.zeros(item, values.dtype), lengths, mask=mask)[0]

    return through_copies(spread, ids.shape + item, dy)


def _batch_dense_shape(
    lengths: Tensor,
    indices: Tensor,
    values: Tensor,
    like: Tensor | None = None,
    *,
    dense_last_dim: int,
) -> Tensor:
    width = dense_last_dim if like is None else like.shape[1]
    if width < 0 or dense_last_dim not in (-1, width):
        raise ValueError("it needs one width, from dense_last_dim or from a fourth input")
    return phantom((lengths.size, width), values.dtype)


@operator(shape=_batch_dense_shape)
def BatchSparseToDense(
    lengths: IntTensor,
    indices: IntTensor,
    values: Tensor,
    like: Tensor | None = None,
    *,
    dense_last_dim: int = -1,
    default_value: float = 0.0,
) -> Tensor:
    """A matrix from each row's column indices and values."""
    shape = _batch_dense_shape(lengths, indices, values, like, dense_last_dim=dense_last_dim).shape
    result = blank(shape, values, default_value)
    result[_places(lengths, indices, shape[1])] = values.reshape(indices.shape)
    return result


@operator(shape=lambda lengths, indices, dense: phantom(indices.shape, dense.dtype))
def BatchDenseToSparse(lengths: IntTensor, indices: IntTensor, dense: Tensor) -> Tensor:
    """The values of a matrix at each row's column indices."""
    check_rank(dense, 2, "the matrix")
    if lengths.size != len(dense):
        raise ValueError(f"it needs {len(dense)} lengths, one for each row")
    return np.asarray(dense[_places(lengths, indices, dense.shape[1])])


set_rule(Wiring("BatchDenseToSparse", "lengths indices dy", gives="values"), BatchSparseToDense)


@gradient(BatchDenseToSparse, gives="dense")
def BatchDenseToSparseGradient(
    lengths: Tensor, indices: Tensor, dense: Tensor, dy: Tensor
) -> Tensor:
    return through_copies(partial(BatchDenseToSparse, lengths, indices), dense.shape, dy)


@operator
def DenseVectorToIdList(x: FloatTensor) -> tuple[Tensor, Tensor]:
    """How many elements of each row do not round to zero, and their columns."""
    check_rank(x, 2)
    rows, columns = round_away(x).nonzero()
    return lengths_of(rows, len(x)).astype(np.int32), columns.astype(np.int32)


@operator
def MergeIdLists(lengths: IntTensor, ids: IntTensor, *others: IntTensor) -> tuple[Tensor, Tensor]:
    """The distinct ids of each example, from several pairs of lengths and ids."""
    pairs = []
    for counts, values in zip((lengths, *others[::2]), (ids, *others[1::2]), strict=True):
        check_lengths(counts, len(values))
        if len(counts) != len(lengths):
            raise ValueError("its lists should all have the same number of examples")
        pairs.append(np.stack([segment_ids(counts), values], axis=1))
    examples, merged = np.unique(np.concatenate(pairs), axis=0).T
    return lengths_of(examples, len(lengths)).astype(np.int32), merged.astype(ids.dtype)


@operator(shape=lambda x: phantom(x.shape[:1], np.int64))
def NGramFromCategorical(
    x: FloatTensor, *, col_ids: Ints, categorical_limits: Tensor, vals: Tensor
) -> Tensor:
    """One id for each combination of categories in the chosen columns."""
    columns = round_away(take_rows(as_matrix(x, 1).T, np.array(col_ids, np.int64)))
    ids, base = np.zeros(len(x), np.int64), 1
    for column, categories in zip(columns, split_rows(vals, categorical_limits), strict=True):
        ids += find(categories, column).clip(0) * base
        base *= len(categories)
    return ids


@operator(shape=lambda ids: phantom(ids.shape, ids.dtype))
def IndexHash(ids: IntTensor, *, modulo: int, seed: int = 0) -> Tensor:
    """A hash of each id's bytes, from 0 up to modulo."""
    if not 0 < modulo <= np.iinfo(ids.dtype).max:
        raise ValueError(f"modulo should be positive and fit in {ids.dtype}, but is {modulo}")
    hashed = np.full(ids.size, seed, np.int64) * 0xDEADBEEF
    for byte in range(ids.itemsize):
        hashed = hashed * 65537 + (ids.ravel() >> 8 * byte).astype(np.int8)
    return np.asarray((hashed.astype(ids.dtype) % modulo).reshape(ids.shape))


set_rule(no_gradient, OneHot)
