"""Merges chains of transpositions and reshapes, such as those that cut an image into patches."""

from interpreter.symbolic.sizes import surely
from predictor.frontend.translation import MOST_AXES
from predictor.ir import kinds
from predictor.ir.graph import Node, Value
from predictor.passes.patterns import op, value
from predictor.passes.rewriting import Rewriter, Rules
from predictor.passes.simplification import join_reshapes

join_moves = rules = Rules("join_moves")
x = value("x")

_reshaped = op("Reshape", op("Transpose", x, name="first"))

rules.on(op("Reshape", op("Reshape", x)), shares=True)(join_reshapes)


@rules.on(op("Transpose", _reshaped, name="second"))
def _both(w: Rewriter, x: Value, first: Node, second: Node) -> Value | None:
    """Merge two transpositions across a reshape, by splitting x's axes into common factors."""
    assert isinstance(first.kind, kinds.Transpose) and isinstance(second.kind, kinds.Transpose)
    waiting = [(axis, x.shape[axis]) for axis in first.kind.axes if not surely(x.shape[axis] == 1)]
    pieces: list[tuple[int, int]] = []  # for each piece, its axis of x and its size
    groups: list[range] = []
    for size in second.inputs[0].shape:
        start = len(pieces)
        while not surely(size == 1):
            if not waiting or not surely(size > 0) or not surely(waiting[0][1] > 0):
                return None
            axis, own = waiting.pop(0)
            if not surely(size % own == 0):
                if not surely(own % size == 0):
                    return None
                waiting.insert(0, (axis, own // size))
                own = size
            pieces.append((axis, own))
            size //= own
        groups.append(range(start, len(pieces)))
    if waiting or len(pieces) > MOST_AXES:
        return None
    stored = sorted(range(len(pieces)), key=lambda piece: pieces[piece][0])
    axes = [stored.index(piece) for axis in second.kind.axes for piece in groups[axis]]
    cut = w.reshaped(x, [pieces[piece][1] for piece in stored])
    return w.reshaped(w.transposed(cut, axes), second.output.shape)
