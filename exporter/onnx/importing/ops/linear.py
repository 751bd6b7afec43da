"""Products of matrices."""

import numpy as np

from exporter.onnx.importing.arrays import reshape, swap_with_last, transpose
from exporter.onnx.importing.graph import Value, call
from exporter.onnx.importing.ops.arithmetic import Add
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
    if transA and a.rank > 1:
        a = swap_with_last(a, -2, a.rank)
    b = transpose(b, 1, 0) if transB else b
    y = MatMul(a, b if alpha == 1 else b * alpha)
    return Add(y, c if beta == 1 else c * beta) if c and beta else y


@imports
def MatMul(a: Value, b: Value) -> Value:
    if b.array is not None and b.rank == 2:
        no_bias = b.like(np.zeros(b.fixed()[1]))
        return call("FC", a, transpose(b, 1, 0), no_bias, axis=1 if a.shape and a.rank == 2 else -1)
    y = call("BatchMatMul", a, b, broadcast=1)
    return reshape(y, []) if a.shape and b.shape and a.rank == b.rank == 1 else y
