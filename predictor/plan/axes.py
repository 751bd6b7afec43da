"""Steps that work along axes: reductions, normalisation, gathering and resizing."""

import math
from collections.abc import Sequence

from interpreter.symbolic.sizes import surely
from predictor.ir import kinds
from predictor.ir.graph import BOOL, FLOAT32, INT32, INT64, INTEGERS
from predictor.plan import elementwise
from predictor.plan.builder import Builder
from predictor.plan.steps import Parameters, named
from predictor.plan.views import View, require
from predictor.plan.windows import as_image, image_parameters

_FEW_CHANNELS = 8


def _around(b: Builder, x: View, axes: Sequence[int]) -> View:
    """x as [outer, length, inner], with `axes` merged into the middle and a unit last stride."""
    outer = [axis for axis in range(axes[-1]) if axis not in axes]
    inner = range(axes[-1] + 1, len(x.shape))
    shape = [math.prod(x.shape[axis] for axis in group) for group in (outer, axes, inner)]
    x = elementwise.reshape(b, x.transposed(*outer, *axes, *inner), shape)
    is_adjacent = surely(x.strides[1] == 1) if surely(shape[2] == 1) else x.has_adjacent_channels
    return x if is_adjacent else elementwise.compact(b, x)


def _lines(y: View, x: View) -> Parameters:
    """An nb_lines, from views as [outer, length, inner]. y is dense."""
    require(y.shape[::2] == x.shape[::2] and y.is_dense and x.has_adjacent_channels, "an axis")
    sizes = (*x.shape, y.shape[1], *x.strides[:2])
    return {**named("outer length inner count outer_step step", sizes), "type": x.dtype.name}


def reduce(b: Builder, x: View, kind: kinds.Reduce) -> None:
    x = _around(b, x, kind.axes)
    y = b.dense_result().reshaped(x.shape[0], 1, x.shape[2])
    require(y.dtype == x.dtype and x.dtype in (FLOAT32, *INTEGERS), "a reduction's types")
    operation = {"sum": "add", "mean": "mean"}.get(kind.function, kind.function)
    kernel = "reduce" if x.dtype == FLOAT32 else "reduce_integers"
    parameters = {**_lines(y, x), "operation": operation}
    b.emit(
        kernel,
        parameters,
        [y, x],
        b.parts(x.size // 8),
        may_be_empty=[x] if operation == "add" else [],
    )


def rank(b: Builder, x: View, kind: kinds.ArgReduce | kinds.TopK) -> None:
    *values, places = (b.dense_result(output) for output in b.node.outputs)
    count, x = places.shape[kind.axis], _around(b, x, [kind.axis])
    places, *values = (view.reshaped(x.shape[0], count, x.shape[2]) for view in (places, *values))
    types = places.dtype == INT64 and all(view.dtype == x.dtype for view in values)
    require(
        types and x.dtype in (FLOAT32, *INTEGERS) and count <= x.shape[1], "a ranking's operands"
    )
    if isinstance(kind, kinds.TopK):
        b.emit("top_k", _lines(places, x), [places, x, *values], b.parts(x.size * 4))
    else:
        parameters = {**_lines(places, x), "operation": kind.function}
        b.emit("arg_reduce", parameters, [places, x], b.parts(x.size))


def cum_sum(b: Builder, x: View, kind: kinds.CumSum) -> None:
    x = _around(b, x, [kind.axis])
    y = b.dense_result().reshaped(*x.shape)
    require(y.dtype == x.dtype and x.dtype in (FLOAT32, INT32, INT64), "a running sum's types")
    parameters = {"lines": _lines(y, x), "exclusive": kind.exclusive, "reverse": kind.reverse}
    b.emit("cum_sum", parameters, [y, x], b.parts(y.size))


def softmax(b: Builder, x: View, axis: int) -> None:
    x = _around(b, x, [axis])
    y = b.dense_result().reshaped(*x.shape)
    require(y.dtype == x.dtype == FLOAT32, "an operand is not float32")
    b.emit("softmax", _lines(y, x), [y, x], b.parts(y.size))


def gather(b: Builder, x: View, indices: View, kind: kinds.Gather) -> None:
    x, indices = _around(b, x, [kind.axis]), elementwise.with_adjacent_channels(b, indices)
    y = b.dense_result().reshaped(x.shape[0], *indices.shape, x.shape[2])
    require(y.dtype == x.dtype and indices.dtype in (INT32, INT64), "Gather's types")
    parameters = {"lines": _lines(y, x), "index_type": indices.dtype.name, "wraps": kind.wraps}
    b.emit("gather", parameters, [y, x, indices], b.parts(y.size // 4), may_be_empty=[x])


def scatter(b: Builder, kind: kinds.Scatter, x: View, indices: View, rows: View) -> None:
    y = elementwise.copy(b, b.dense_result(), x)
    indices, rows = (elementwise.with_adjacent_channels(b, view) for view in (indices, rows))
    fits = rows.shape == (*indices.shape, y.shape[1]) and rows.dtype == y.dtype
    combines = not kind.function or y.dtype in (FLOAT32, INT64)
    require(fits and combines and indices.dtype == INT64, "Scatter's operands")
    lines = named(
        "length inner count step type operation",
        (*y.shape, indices.size, rows.strides[0], y.dtype.name, kind.function or "add"),
    )
    parameters = {"lines": lines, "combines": bool(kind.function)}
    b.emit("scatter", parameters, [y, rows, indices], 1, may_be_empty=[rows, indices])


def non_zero(b: Builder, mask: View) -> None:
    count, places = (b.dense_result(output) for output in b.node.outputs)
    require(mask.dtype == BOOL and places.shape == mask.shape, "NonZero's operands")
    parameters = {"length": mask.size, "step": mask.strides[0]}
    b.emit("non_zero", parameters, [count, places, mask], 1, may_be_empty=[places, mask])


def bags(b: Builder, mean: bool, table: View, *vectors: View) -> None:
    table, indices, lengths, *weights = (
        elementwise.with_adjacent_channels(b, view) for view in (table, *vectors)
    )
    y = b.dense_result()
    floats = all(view.dtype == FLOAT32 for view in (y, table, *weights))
    integers = {indices.dtype, lengths.dtype} <= {INT32, INT64}
    fit = y.shape == (*lengths.shape, table.shape[1]) and all(
        w.shape == indices.shape for w in weights
    )
    require(floats and integers and fit, "the operands of some bags")
    parameters = {
        **named(
            "bags rows width row_step count",
            (y.shape[0], *table.shape, table.strides[0], *indices.shape),
        ),
        "index_type": indices.dtype.name,
        "length_type": lengths.dtype.name,
        "mean": mean,
    }
    parts = b.parts(indices.size * (table.shape[1] // 4 + 20))
    b.emit(
        "bags",
        parameters,
        [y, table, indices, lengths, *weights],
        parts,
        may_be_empty=[table, indices, *weights],
    )


def resize(b: Builder, x: View, axes: Sequence[int], *tables: View | None) -> None:
    shape, first, after = b.node.output.shape, axes[0], axes[-1] + 1
    outer, inner = math.prod(shape[:first]), math.prod(shape[after:])
    y = b.result() if after == len(shape) - 1 else b.dense_result()
    y = as_image(y.reshaped(outer, *shape[first:after], inner))
    x = as_image(elementwise.reshape(b, x, (outer, *x.shape[first:after], inner)))
    rows, columns = tables[:-2], tables[-2:]
    if not (rows and surely(inner < _FEW_CHANNELS) and y.is_dense):
        _resize(b, y, x, rows, columns)
        return
    # With few channels, resize the width first, so that the vertical pass has long rows for
    # vectors.
    wider = b.temporary((*x.shape[:2], *y.shape[2:]))
    _resize(b, wider, x, (), columns)
    y, wider = (as_image(v.reshaped(*v.shape[:2], v.shape[2] * inner)) for v in (y, wider))
    _resize(b, y, wider, (), rows)


def _resize(
    b: Builder, y: View, x: View, rows: Sequence[View | None], columns: Sequence[View | None]
) -> None:
    x = elementwise.with_adjacent_channels(b, x)
    require(y.dtype == x.dtype == FLOAT32 and y.shape[::3] == x.shape[::3], "Resize's images")
    require(rows or y.shape[1] == x.shape[1], "Resize changes the height with no table")
    taps: list[int] = []
    operands: list[View | None] = [y, x]
    tables = rows or (None, None), columns
    for count, (indices, weights) in zip(y.shape[1:3], tables, strict=True):
        taps.append(indices.shape[0] if indices else 0)
        require(weights or taps[-1] <= 1, "several taps have no weights")
        for table, dtype in (indices, INT64), (weights, FLOAT32):
            wanted = (taps[-1], count), dtype
            require(not table or (table.shape, table.dtype) == wanted, "Resize's tables")
            operands.append(table and elementwise.dense(b, table))
    parameters = {
        "y": image_parameters(y),
        "x": image_parameters(x),
        **named("row_taps column_taps", tuple(taps)),
    }
    parts = b.parts(y.size // 2)
    scratch = b.temporary([parts, *x.shape[2:]]) if rows else None
    b.emit("resize", parameters, [*operands, scratch], parts)
