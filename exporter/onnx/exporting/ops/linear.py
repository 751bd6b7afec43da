"""Products of matrices."""

from exporter.onnx.exporting.arrays import as_matrix, product, reshape, sizes, transpose
from exporter.onnx.exporting.graph import Value, node
from exporter.onnx.exporting.table import exports


@exports
def FC(x: Value, w: Value, b: Value, *, axis: int, axis_w: int) -> Value:
    return _layer(x, as_matrix(w, axis_w), b, axis, transposed=True)


@exports
def FCTransposed(x: Value, w: Value, b: Value, *, axis: int, axis_w: int) -> Value:
    return _layer(x, as_matrix(w, axis_w), b, axis, transposed=False)


def _layer(x: Value, w: Value, b: Value, axis: int, transposed: bool) -> Value:
    b = b if b.rank == 1 else reshape(b, [-1])
    if axis == 1 or (leading := axis + x.rank if axis < 0 else axis) == 1:
        return node("Gemm", as_matrix(x, 1), w, b, transB=int(transposed))
    if leading != x.rank - 1:
        x = reshape(x, [*sizes(x)[:leading], product(sizes(x)[leading:])])
    return node("MatMul", x, transpose(w, 1, 0) if transposed else w) + b


@exports
def MatMul(a: Value, b: Value, *, axis_a: int, axis_b: int, trans_a: bool, trans_b: bool) -> Value:
    return BatchMatMul(as_matrix(a, axis_a), as_matrix(b, axis_b), trans_a=trans_a, trans_b=trans_b)


@exports
def BatchMatMul(a: Value, b: Value, *, trans_a: bool, trans_b: bool) -> Value:
    y = node("MatMul", _swapped(a) if trans_a else a, _swapped(b) if trans_b else b)
    return reshape(y, [1]) if y.shape == () else y


def _swapped(x: Value) -> Value:
    return transpose(x, *range(x.rank - 2), x.rank - 1, x.rank - 2) if x.rank > 1 else x
