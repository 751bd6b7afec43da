"""Products of matrices."""

import re
from functools import reduce

import numpy as np

from exporter.onnx.importing.arrays import cast, concat, reshape, size, swap_with_last, transpose
from exporter.onnx.importing.graph import Value, call, integers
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
    broadcast: int = 1,  # later opsets always broadcast
    transA: int = 0,
    transB: int = 0,
) -> Value:
    if transA and a.rank > 1:
        a = swap_with_last(a, -2, a.rank)
    b = b if alpha == 1 else b * alpha
    if transB:
        y = (
            _layer(a, b)
            if b.is_weight and b.is_fixed() and b.dtype.kind == "f"
            else MatMul(a, transpose(b, 1, 0))
        )
    else:
        y = MatMul(a, b)
    return Add(y, c if beta == 1 else c * beta) if c and beta else y


@imports
def MatMul(a: Value, b: Value) -> Value:
    if (b.array is not None or b.codes) and b.rank == 2 and b.dtype.kind == "f":
        return _layer(a, transpose(b, 1, 0))
    if a.dtype.kind != "f":
        return cast(MatMul(cast(a, np.float64), cast(b, np.float64)), a.dtype)
    y = call("BatchMatMul", a, b, broadcast=1)
    return reshape(y, []) if a.shape and b.shape and a.rank == b.rank == 1 else y


def _layer(x: Value, weight: Value) -> Value:
    no_bias = weight.like(np.zeros(weight.fixed()[0]))
    return call("FC", x, weight, no_bias, axis=1 if x.shape and x.rank == 2 else -1)


@imports
def Det(x: Value) -> Value:
    return call("Det", x)


@imports
def Einsum(*xs: Value, equation: str) -> Value:
    """A contraction of two tensors, as in attention, becomes a matrix product."""
    found = re.fullmatch(r"(\w*),(\w*)->(\w*)", equation.replace(" ", ""))
    left, right, result = found.groups() if found else ("", "", "")
    is_product = all((left + right + result).count(letter) > 1 for letter in left + right)
    is_plain = all(len({*letters}) == len(letters) for letters in (left, right, result))
    if not (found and is_product and is_plain and result and all(x.shape for x in xs)):
        return call("Einsum", *xs, equation=equation)
    a, b = xs
    batch = [letter for letter in result if letter in left and letter in right]
    rows, columns = ([i for i in result if i not in other] for other in (right, left))
    summed = [letter for letter in left if letter not in result]
    a = transpose(a, *map(left.index, batch + rows + summed))
    b = transpose(b, *map(right.index, batch + summed + columns))
    y = MatMul(_as_stack(a, len(batch), len(rows)), _as_stack(b, len(batch), len(summed)))
    sizes = [size(a, axis) for axis in range(len(batch), len(batch + rows))]
    sizes += [size(b, axis) for axis in range(len(batch + summed), b.rank)]
    y = reshape(y, concat([integers([0] * len(batch)), *sizes], 0))
    return transpose(y, *map((batch + rows + columns).index, result))


def _as_stack(x: Value, batch: int, rows: int) -> Value:
    """x as matrices: its first `batch` axes stay, and the next `rows` become one."""
    height = reduce(Value.__mul__, (size(x, batch + i) for i in range(rows)), integers([1]))
    return reshape(x, concat([integers([0] * batch), height, integers([-1])], 0))
