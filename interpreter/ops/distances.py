"""Distances and similarities between the rows of two tensors."""

from functools import partial

import numpy as np

from interpreter.axes import as_matrix, check_alike, check_rank
from interpreter.gradients import gradient, through_copies
from interpreter.registry import operator
from interpreter.schema import FloatTensor
from interpreter.segments import per_row
from interpreter.shapes import phantom
from netdef.tensors import Tensor

SMALLEST_SQUARED_NORM = 1e-12


def paired_rows(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Both as matrices, with one row for each entry of the first axis."""
    check_alike((x, y))
    return as_matrix(np.atleast_1d(x), 1), as_matrix(np.atleast_1d(y), 1)


def _dot(x: Tensor, y: Tensor) -> Tensor:
    products: Tensor = np.einsum("ij,ij->i", x, y)
    return products


def _by_row(factors: Tensor, x: Tensor) -> Tensor:
    return (x * per_row(factors, np.atleast_1d(x))).reshape(x.shape)


def _one_per_row(x: Tensor, y: Tensor) -> Tensor:
    return phantom(x.shape[:1] or (1,), x.dtype)


@operator(shape=_one_per_row)
def DotProduct(x: FloatTensor, y: FloatTensor) -> Tensor:
    """The dot product of each pair of rows."""
    return _dot(*paired_rows(x, y))


@gradient(DotProduct, gives="x y", outputs="z")
def DotProductGradient(x: Tensor, y: Tensor, dz: Tensor) -> tuple[Tensor, Tensor]:
    return _by_row(dz, y), _by_row(dz, x)


@operator(shape=_one_per_row)
def SquaredL2Distance(x: FloatTensor, y: FloatTensor) -> Tensor:
    """Half the squared Euclidean distance between each pair of rows."""
    difference = np.subtract(*paired_rows(x, y))
    return _dot(difference, difference) / 2


@gradient(SquaredL2Distance, gives="x y", outputs="z")
def SquaredL2DistanceGradient(x: Tensor, y: Tensor, dz: Tensor) -> tuple[Tensor, Tensor]:
    dx = _by_row(dz, x - y)
    return dx, -dx


@operator(shape=_one_per_row)
def L1Distance(x: FloatTensor, y: FloatTensor) -> Tensor:
    """The sum of the absolute differences between each pair of rows."""
    return np.asarray(np.abs(np.subtract(*paired_rows(x, y))).sum(1))


@gradient(L1Distance, gives="x y", outputs="z")
def L1DistanceGradient(x: Tensor, y: Tensor, dz: Tensor) -> tuple[Tensor, Tensor]:
    dx = _by_row(dz, np.sign(x - y))
    return dx, -dx


@operator(shape=_one_per_row)
def CosineSimilarity(x: FloatTensor, y: FloatTensor) -> Tensor:
    """The cosine of the angle between each pair of rows."""
    x, y = paired_rows(x, y)
    x_norm, y_norm = (np.sqrt(_dot(v, v).clip(SMALLEST_SQUARED_NORM)) for v in (x, y))
    return np.asarray(_dot(x, y) / (x_norm * y_norm))


@gradient(CosineSimilarity, gives="x y", outputs="z")
def CosineSimilarityGradient(x: Tensor, y: Tensor, dz: Tensor) -> tuple[Tensor, Tensor]:
    cosine = CosineSimilarity(x, y)
    xx, yy = (DotProduct(v, v).clip(SMALLEST_SQUARED_NORM) for v in (x, y))
    dx, dy = DotProductGradient(x, y, dz / np.sqrt(xx * yy))
    return dx - _by_row(dz * cosine / xx, x), dy - _by_row(dz * cosine / yy, y)


@operator(shape=_one_per_row)
def DotProductWithPadding(
    x: FloatTensor, y: FloatTensor, *, pad_value: float = 0.0, replicate: bool = False
) -> Tensor:
    """The dot product of each pair of rows, with the shorter one padded or repeated."""
    check_rank(y, x.ndim, "its second input")
    short, long = sorted((as_matrix(np.atleast_1d(v), 1) for v in (x, y)), key=np.shape)
    missing = long.shape[1] - short.shape[1]
    if len(short) != len(long):
        raise ValueError("its inputs should have the same number of rows")
    if not replicate:
        return _dot(np.pad(short, [(0, 0), (0, missing)], constant_values=pad_value), long)
    if missing and (not short.shape[1] or missing % short.shape[1]):
        raise ValueError("the longer rows should be a whole multiple of the shorter ones")
    return _dot(np.pad(short, [(0, 0), (0, missing)], "wrap"), long)


@gradient(DotProductWithPadding, gives="x y", outputs="z")
def DotProductWithPaddingGradient(
    x: Tensor, y: Tensor, dz: Tensor, *, pad_value: float = 0.0, replicate: bool = False
) -> tuple[Tensor, Tensor]:
    if x.size > y.size:
        dy, dx = DotProductWithPaddingGradient(y, x, dz, pad_value=pad_value, replicate=replicate)
        return dx, dy
    short, long = (as_matrix(np.atleast_1d(v), 1) for v in (x, y))
    widths = [(0, 0), (0, long.shape[1] - short.shape[1])]
    pad = partial(np.pad, pad_width=widths, mode="wrap" if replicate else "constant")
    padded = pad(short) if replicate else np.pad(short, widths, constant_values=pad_value)
    dx = through_copies(pad, short.shape, _by_row(dz, long))
    return dx.reshape(x.shape), _by_row(dz, padded).reshape(y.shape)
