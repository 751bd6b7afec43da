"""Matrix products."""

import numpy as np

from interpreter.axes import as_matrix, split_shape, sum_to
from interpreter.gradients import gradient
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Ints
from interpreter.shapes import like_input, like_operands, phantom
from interpreter.symbolic.sizes import broadcast_shapes
from netdef.limits import check_size
from netdef.tensors import Shape, Tensor


def _product_shape(a: Tensor, b: Tensor) -> Shape:
    """The shape of a @ b, for operands of two axes or more."""
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"it cannot multiply rows of {a.shape[-1]} by columns of {b.shape[-2]}")
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return check_size((*batch, a.shape[-2], b.shape[-1]), a.dtype)


def _layer_shape(x: Tensor, weights: Tensor, b: Tensor, axis: int) -> Shape:
    """The output's shape for weights [inputs, outputs]."""
    rows, (inputs, outputs) = as_matrix(x, axis), weights.shape
    if rows.shape[1] != inputs:
        raise ValueError(
            f"its weights take {inputs} values a row, but the input has {rows.shape[1]}"
        )
    if b.size != outputs:
        raise ValueError(f"its bias should have {outputs} values, but has {b.size}")
    return check_size((*split_shape(x.shape, axis)[0], outputs), x.dtype)


def _layer(x: Tensor, weights: Tensor, b: Tensor, axis: int) -> Tensor:
    shape = _layer_shape(x, weights, b, axis)
    return np.asarray((as_matrix(x, axis) @ weights + b.reshape(-1)).reshape(shape))


def _fc_shape(x: Tensor, w: Tensor, b: Tensor, *, axis: int, axis_w: int) -> Tensor:
    return phantom(_layer_shape(x, as_matrix(w, axis_w).T, b, axis), x.dtype)


@operator(shape=_fc_shape, layer="dense")
def FC(x: FloatTensor, w: FloatTensor, b: FloatTensor, *, axis: int = 1, axis_w: int = 1) -> Tensor:
    """x @ w.T + b, with x flattened from `axis` on."""
    return _layer(x, as_matrix(w, axis_w).T, b, axis)


def _fc_gradient_shape(x: Tensor, w: Tensor, dy: Tensor, *, axis_w: int) -> list[Tensor]:
    return [like_input(w), phantom(as_matrix(w, axis_w).shape[:1], dy.dtype), like_input(x)]


@gradient(FC, gives="w b x", shape=_fc_gradient_shape)
def FCGradient(
    x: Tensor, w: Tensor, dy: Tensor, *, axis: int = 1, axis_w: int = 1
) -> tuple[Tensor, ...]:
    rows, weights = as_matrix(x, axis), as_matrix(w, axis_w)
    dy = dy.reshape(len(rows), len(weights))
    return (dy.T @ rows).reshape(w.shape), dy.sum(0), (dy @ weights).reshape(x.shape)


def _fc_transposed_shape(x: Tensor, w: Tensor, b: Tensor, *, axis: int, axis_w: int) -> Tensor:
    return phantom(_layer_shape(x, as_matrix(w, axis_w), b, axis), x.dtype)


@operator(shape=_fc_transposed_shape, layer="dense")
def FCTransposed(
    x: FloatTensor, w: FloatTensor, b: FloatTensor, *, axis: int = 1, axis_w: int = 1
) -> Tensor:
    """x @ w + b, with x flattened from `axis` on."""
    return _layer(x, as_matrix(w, axis_w), b, axis)


@gradient(FCTransposed, gives="w b x")
def FCTransposedGradient(
    x: Tensor, w: Tensor, dy: Tensor, *, axis: int = 1, axis_w: int = 1
) -> tuple[Tensor, ...]:
    dw, db, dx = FCGradient(x, as_matrix(w, axis_w).T, dy, axis=axis)
    return dw.T.reshape(w.shape), db, dx


def _matrix(x: Tensor, axis: int, transposed: bool) -> Tensor:
    return as_matrix(x, axis).T if transposed else as_matrix(x, axis)


def _mat_mul_shape(
    a: Tensor, b: Tensor, *, axis_a: int, axis_b: int, trans_a: bool, trans_b: bool
) -> Tensor:
    return phantom(
        _product_shape(_matrix(a, axis_a, trans_a), _matrix(b, axis_b, trans_b)), a.dtype
    )


@operator(
    shape=_mat_mul_shape,
    terms=lambda a, b, *, axis_a, trans_a, **_: _matrix(a, axis_a, trans_a).shape[1],
)
def MatMul(
    a: FloatTensor,
    b: FloatTensor,
    *,
    axis_a: int = 1,
    axis_b: int = 1,
    trans_a: bool = False,
    trans_b: bool = False,
) -> Tensor:
    """The product of two tensors, each flattened to a matrix at its axis and maybe transposed."""
    a, b = _matrix(a, axis_a, trans_a), _matrix(b, axis_b, trans_b)
    _product_shape(a, b)
    return a @ b


@gradient(MatMul, gives="a b")
def MatMulGradient(
    dy: Tensor,
    a: Tensor,
    b: Tensor,
    *,
    axis_a: int = 1,
    axis_b: int = 1,
    trans_a: bool = False,
    trans_b: bool = False,
) -> tuple[Tensor, Tensor]:
    matrices = as_matrix(a, axis_a), as_matrix(b, axis_b)
    da, db = BatchMatMulGradient(dy, *matrices, trans_a=trans_a, trans_b=trans_b)
    return da.reshape(a.shape), db.reshape(b.shape)


def _stacks(a: Tensor, b: Tensor, trans_a: bool, trans_b: bool) -> tuple[Tensor, Tensor, Shape]:
    """Both operands as stacks of matrices, and the result's shape without axes added to vectors."""
    if not a.ndim or not b.ndim:
        raise ValueError("its inputs should have at least one axis")
    left = a[None] if a.ndim == 1 else a.swapaxes(-1, -2) if trans_a else a
    right = b[:, None] if b.ndim == 1 else b.swapaxes(-1, -2) if trans_b else b
    *shape, rows, columns = _product_shape(left, right)
    shape += [size for size, x in ((rows, a), (columns, b)) if x.ndim > 1]
    return left, right, tuple(shape) or (1,)


@operator(
    shape=lambda a, b, *, trans_a, trans_b: phantom(_stacks(a, b, trans_a, trans_b)[2], a.dtype),
    terms=lambda a, b, *, trans_a, trans_b: _stacks(a, b, trans_a, trans_b)[0].shape[-1],
)
def BatchMatMul(
    a: FloatTensor, b: FloatTensor, *, trans_a: bool = False, trans_b: bool = False
) -> Tensor:
    """The products of two stacks of matrices, whose leading axes broadcast."""
    left, right, shape = _stacks(a, b, trans_a, trans_b)
    if right.ndim == 2:  # one large product is quicker than many small ones
        left = as_matrix(left, -1)
    return (left @ right).reshape(shape)


@gradient(BatchMatMul, gives="a b", shape=like_operands)
def BatchMatMulGradient(
    dy: Tensor, a: Tensor, b: Tensor, *, trans_a: bool = False, trans_b: bool = False
) -> tuple[Tensor, Tensor]:
    left, right, _ = _stacks(a, b, trans_a, trans_b)
    dy = dy.reshape(_product_shape(left, right))
    da = sum_to(dy @ right.swapaxes(-1, -2), left.shape)
    db = sum_to(left.swapaxes(-1, -2) @ dy, right.shape)
    da, db = da.swapaxes(-1, -2) if trans_a else da, db.swapaxes(-1, -2) if trans_b else db
    return da.reshape(a.shape), db.reshape(b.shape)


@operator(shape=lambda x, bias, cores: phantom((len(x), bias.size), x.dtype))
def TT(
    x: FloatTensor,
    bias: FloatTensor,
    cores: FloatTensor,
    *,
    inp_sizes: Ints,
    out_sizes: Ints,
    tt_ranks: Ints,
) -> Tensor:
    """A fully connected layer whose weights are a tensor train, with the last core stored first."""
    y = x
    layers = zip(inp_sizes, out_sizes, tt_ranks[:-1], tt_ranks[1:], strict=True)
    for inputs, outputs, rank, next_rank in reversed(list(layers)):
        size = inputs * next_rank * rank * outputs
        core, cores = cores[:size].reshape(inputs * next_rank, rank * outputs), cores[size:]
        y = MatMul(y.reshape(-1, len(core)), core).reshape(-1, outputs).T
    return y.reshape(bias.size, len(x)).T + bias
