"""Products of matrices."""

import numpy as np

from exporter.onnx.importing.arrays import reshape, transpose
from exporter.onnx.importing.graph import Value, call, constant
from exporter.onnx.importing.table import imports


@imports
def Gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    c = c * beta if c and beta != 1 else c
    if b.array is None:
        y = call("MatMul", a, b, trans_a=transA, trans_b=transB)
        y = y if alpha == 1 else y * alpha
        return y + c if c else y
    x = transpose(a, 1, 0) if transA else a
    weight = b if transB else transpose(b, 1, 0)
    weight = weight if alpha == 1 else weight * alpha
    if c and c.shape in (weight.dims[:1], (1, weight.dims[0])):
        return call("FC", x, weight, c if c.rank == 1 else reshape(c, [-1]))
    return _project(x, weight) + c if c else _project(x, weight)


@imports
def MatMul(a: Value, b: Value) -> Value:
    if b.array is not None and b.rank == 2:
        return _project(a, transpose(b, 1, 0))
    if a.shape is not None and b.shape is not None and a.rank == b.rank == 1:
        return reshape(call("BatchMatMul", a, b, broadcast=1), [])
    return call("BatchMatMul", a, b, broadcast=1)


def _project(x: Value, weight: Value) -> Value:
    """The last axis of x, through a layer that has no bias."""
    return call("FC", x, weight, constant(np.zeros(weight.fixed()[0], weight.dtype)), axis=-1)
