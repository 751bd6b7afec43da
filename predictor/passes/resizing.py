"""Recognises resizing that a net writes as weighted sums of gathered rows."""

from interpreter.symbolic.sizes import same
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32, INT64, Node, Value
from predictor.passes.patterns import Pattern, op, value
from predictor.passes.rewriting import Rewriter, Rules

recognise_blends = Rules("recognise_blends")
join_resizes = Rules("join_resizes")
x = value("x")

_MOST_TAPS = 16


def _tap(name: str) -> Pattern:
    return op("Gather", x, name=name) * value(f"{name}_weights")


def _as_table(w: Rewriter, rows: Node, weights: Value | None) -> tuple[int, Value, Value | None]:
    """A gather's axis, its indices, and any weights. The axis is -1 if it cannot be a tap."""
    assert isinstance(rows.kind, kinds.Gather)
    axis, indices, y = rows.kind.axis, rows.inputs[1], rows.output
    along = [size if i == axis else 1 for i, size in enumerate(y.shape)]
    if rows.kind.wraps or y.dtype != FLOAT32 or (weights and not same(weights.shape, along)):
        return -1, indices, None
    return axis, w.of_rank(w.cast(indices, INT64), 2), weights and w.of_rank(w.flat(weights), 2)


@recognise_blends.on(_tap("first") + _tap("second"))
def _two_taps(
    w: Rewriter, x: Value, first: Node, first_weights: Value, second: Node, second_weights: Value
) -> Value | None:
    axis, *table = _as_table(w, first, first_weights)
    if axis < 0 or not same(first.output.shape, second.output.shape):
        return None
    blend = Node(kinds.Resize((axis,)), [x, *table], first.outputs)
    return _one_more_tap(w, x, blend, second, second_weights)


@recognise_blends.on(op("Resize", x, name="blend") + _tap("rows"))
def _one_more_tap(
    w: Rewriter, x: Value, blend: Node, rows: Node, rows_weights: Value
) -> Value | None:
    (axis, indices, weights), (_, *table) = _as_table(w, rows, rows_weights), blend.inputs
    if not weights or blend.kind != kinds.Resize((axis,)) or table[0].shape[0] >= _MOST_TAPS:
        return None
    if not same(blend.output.shape, rows.output.shape):
        return None
    return w.like(blend, x, w.concat([table[0], indices], 0), w.concat([table[1], weights], 0))


@join_resizes.on(op("Resize Gather", op("Resize Gather", x, name="rows"), name="columns"))
def _both_axes(w: Rewriter, x: Value, rows: Node, columns: Node) -> Value | None:
    def table(node: Node) -> tuple[int, Value | None, Value | None]:
        if not isinstance(node.kind, kinds.Resize):
            return _as_table(w, node, None)
        axis, *others = node.kind.axes
        return -1 if others else axis, *node.operands[1:3]  # type: ignore[return-value]

    (first, *by_rows), (second, *by_columns) = sorted(
        map(table, (rows, columns)), key=lambda t: t[0]
    )
    if first < 0 or second != first + 1:
        return None
    return w.node(
        kinds.Resize((first, second)), x, *by_rows, *by_columns, shape=columns.output.shape
    )
