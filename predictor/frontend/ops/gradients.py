"""The gradients that are common in a recurrent step, so that its backward pass has kernels."""

import math

from interpreter.axes import axis_index
from netdef.tensors import Shape
from predictor.frontend.ops.layers import product
from predictor.frontend.ops.reductions import reduced
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir.graph import FLOAT32, Value


def need_alike(x: Value, *others: Value) -> None:
    need(all((y.shape, y.dtype) == (x.shape, x.dtype) for y in others), "its inputs differ")


def through_sigmoid(e: Emitter, y: Value, dy: Value) -> Value:
    return e.binary("mul", e.binary("mul", dy, y), e.binary("sub", e.number(1), y))


def through_tanh(e: Emitter, y: Value, dy: Value) -> Value:
    return e.binary("mul", dy, e.binary("sub", e.number(1), e.binary("mul", y, y)))


def _through_relu(e: Emitter, y: Value, dy: Value) -> Value:
    return e.binary("mul", dy, e.cast(e.binary("less", e.number(0), y), FLOAT32))


def _through_softmax(e: Emitter, y: Value, dy: Value) -> Value:
    axes = range(axis_index(e["axis"], y.rank), y.rank)
    return e.binary("mul", y, e.binary("sub", dy, reduced(e, "sum", e.binary("mul", y, dy), axes)))


_ACTIVATIONS = {
    "SigmoidGradient": through_sigmoid,
    "TanhGradient": through_tanh,
    "ReluGradient": _through_relu,
    "SoftmaxGradient": _through_softmax,
}


@translates(*_ACTIVATIONS)
def _activation(e: Emitter, y: Value, dy: Value) -> Result:
    need_alike(y, dy)
    return _ACTIVATIONS[e.operator](e, y, dy)


@translates("CastGradient")
def _cast(e: Emitter, dy: Value, x: Value) -> Result:
    need(x.dtype == FLOAT32, f"it has no kernel for {x.dtype}")
    return dy


def _summed_to(e: Emitter, x: Value, shape: Shape) -> Value:
    """Undo broadcasting."""
    need(len(shape) <= x.rank, "its inputs differ")
    aligned = (1,) * (x.rank - len(shape)) + shape
    axes = [axis for axis, size in enumerate(aligned) if size != x.shape[axis]]
    need(all(aligned[axis] == 1 for axis in axes), "its inputs differ")
    return e.reshaped(reduced(e, "sum", x, axes), shape)


@translates("AddGradient", "SubGradient", "MulGradient")
def _arithmetic(e: Emitter, dy: Value, a: Value, b: Value) -> Result:
    need(a.dtype == b.dtype == FLOAT32, "its inputs differ")
    aligned, da, db = e.reshaped(b, e["broadcast"].aligned(a.shape, b.shape)), dy, dy
    if e.operator == "SubGradient":
        db = e.unary("negative", dy)
    elif e.operator == "MulGradient":
        da, db = e.binary("mul", dy, aligned), e.binary("mul", dy, a)
    return [_summed_to(e, da, a.shape), e.reshaped(_summed_to(e, db, aligned.shape), b.shape)]


@translates("ElementwiseLinearGradient")
def _linear(e: Emitter, dy: Value, x: Value, scale: Value) -> Result:
    need_alike(dy, x)
    row = x.shape[e["axis"] :]
    need((scale.size, scale.dtype) == (math.prod(row), FLOAT32), "its inputs differ")
    sums = (_summed_to(e, terms, row) for terms in (e.binary("mul", dy, x), dy))
    dx = e.binary("mul", dy, e.reshaped(scale, row))
    return [dx, *(e.reshaped(each, scale.shape) for each in sums)]


@translates("BatchMatMulGradient")
def _batch_mat_mul(e: Emitter, dy: Value, a: Value, b: Value) -> Result:
    def turned(x: Value, wanted: bool = True) -> Value:
        return e.transposed(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2)) if wanted else x

    need(a.rank == b.rank == dy.rank > 1 and a.dtype == b.dtype == FLOAT32, "its inputs differ")
    left, right = turned(a, e["trans_a"]), turned(b, e["trans_b"])
    need(dy.shape[-2:] == (left.shape[-2], right.shape[-1]), "its inputs differ")
    da = _summed_to(e, product(e, dy, turned(right)), left.shape)
    db = _summed_to(e, product(e, turned(left), dy), right.shape)
    return [turned(da, e["trans_a"]), turned(db, e["trans_b"])]
