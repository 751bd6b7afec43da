"""Scaling rows, columns or whole tensors, and transforming dense features."""

import numpy as np

from interpreter.axes import as_matrix, axis_index, check_rank
from interpreter.gradients import Wiring, combined, gradient, set_rule
from interpreter.registry import operator
from interpreter.schema import FloatTensor
from interpreter.segments import per_row
from interpreter.shapes import like_input, phantom
from netdef.tensors import Tensor


def _per_column(rows: Tensor, *vectors: Tensor) -> list[Tensor]:
    if any(vector.size != rows.shape[1] for vector in vectors):
        raise ValueError(f"its other inputs should have {rows.shape[1]} values each")
    return [vector.ravel() for vector in vectors]


@operator(shape=like_input, layer="scaling")
def ElementwiseLinear(
    x: FloatTensor, scale: FloatTensor, bias: FloatTensor, *, axis: int = 1
) -> Tensor:
    """x * scale + bias, with one scale and bias for each element of the axes from `axis` on."""
    rows = as_matrix(x, axis_index(axis, x.ndim))
    scale, bias = _per_column(rows, scale, bias)
    return np.asarray((rows * scale + bias).reshape(x.shape))


@gradient(
    ElementwiseLinear,
    gives="x scale bias",
    shape=lambda dy, x, scale: list(map(like_input, (x, scale, scale))),
)
def ElementwiseLinearGradient(
    dy: Tensor, x: Tensor, scale: Tensor, *, axis: int = 1
) -> tuple[Tensor, ...]:
    dy, rows = as_matrix(dy, axis), as_matrix(x, axis)
    dscale, dbias = (terms.sum(0).reshape(scale.shape) for terms in (dy * rows, dy))
    return (dy * scale.ravel()).reshape(x.shape), dscale, dbias


@operator(shape=like_input)
def RowMul(x: FloatTensor, factors: FloatTensor) -> Tensor:
    """Multiply each row by its own factor."""
    return x * per_row(factors, x)


set_rule(
    combined(Wiring("RowMul", "dy factors"), Wiring("DotProduct", "dy x", gives="factors")), RowMul
)


@operator(shape=like_input)
def SquareRootDivide(x: FloatTensor, scales: Tensor) -> Tensor:
    """Divide each row by the square root of its scale, unless that is zero."""
    if (scales < 0).any():
        raise ValueError(f"the scale {scales.min()} is negative")
    return x / per_row(np.sqrt(np.where(scales == 0, 1, scales)).astype(x.dtype), x)


set_rule(Wiring("SquareRootDivide", "dy scales"), SquareRootDivide)


@operator(shape=lambda *xs: [like_input(x) for x in xs])
def ScaleBlobs(*xs: FloatTensor, scale: float = 1.0) -> list[Tensor]:
    """Multiply several tensors by a constant."""
    return [x * scale for x in xs]


@operator(shape=like_input)
def BatchBoxCox(x: FloatTensor, powers: FloatTensor, shifts: FloatTensor) -> Tensor:
    """The Box-Cox transform of each column: ((x + shift) ** power - 1) / power, or a logarithm."""
    rows = as_matrix(x, 1)
    powers, shifts = _per_column(rows, powers, shifts)
    logarithm = np.log((rows + shifts).clip(1e-6))
    return np.asarray(
        np.where(powers == 0, logarithm, np.expm1(logarithm * powers) / powers).reshape(x.shape)
    )


@operator(shape=like_input)
def StumpFunc(
    x: FloatTensor, *, threshold: float = 0.0, low_value: float = 0.0, high_value: float = 0.0
) -> Tensor:
    """One value for elements up to a threshold, and another for those above it."""
    return np.where(x <= threshold, low_value, high_value).astype(x.dtype)


@operator(shape=lambda x: phantom((*x.shape, 2), x.dtype))
def MakeTwoClass(x: FloatTensor) -> Tensor:
    """1 - x and x, along a new last axis."""
    return np.stack([1 - x, x], axis=-1)


@gradient(MakeTwoClass)
def MakeTwoClassGradient(dy: Tensor) -> Tensor:
    return np.asarray(dy[..., 1] - dy[..., 0])


@operator(shape=like_input)
def PiecewiseLinearTransform(
    x: FloatTensor,
    *pieces: FloatTensor,
    bounds: Tensor | None = None,
    slopes: Tensor | None = None,
    intercepts: Tensor | None = None,
    binary: bool = False,
) -> Tensor:
    """A piecewise linear function of each column. If binary, column 0 of two is 1 - column 1."""
    given = [values for values in (bounds, slopes, intercepts, *pieces) if values is not None]
    if len(given) != 3:
        raise ValueError("it needs bounds, slopes and intercepts, as arguments or as inputs")
    if binary and x.shape[1:] == (2,):
        return MakeTwoClass(_piecewise(x[:, 1:], *given)[:, 0])
    return _piecewise(x[:, None] if binary and x.ndim == 1 else x, *given).reshape(x.shape)


def _piecewise(x: Tensor, bounds: Tensor, slopes: Tensor, intercepts: Tensor) -> Tensor:
    check_rank(x, 2)
    columns = x.shape[1]
    if not 0 < slopes.size == intercepts.size == bounds.size - columns or bounds.size % columns:
        raise ValueError(f"each of {columns} columns needs n slopes, n intercepts and n + 1 bounds")
    y = np.empty_like(x)
    tables = (values.reshape(columns, -1) for values in (bounds, slopes, intercepts))
    for column, (edges, slope, intercept) in enumerate(zip(*tables, strict=True)):
        if (np.diff(edges) < 0).any():
            raise ValueError("each column's bounds should be sorted")
        values = x[:, column].clip(edges[0], edges[-1])
        piece = np.where(values == edges[-1], -1, edges[1:-1].searchsorted(values))
        y[:, column] = slope[piece] * values + intercept[piece]
    return y
