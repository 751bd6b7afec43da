"""Rules that put equivalent nodes in one canonical form, so that later patterns stay simple."""

from interpreter.symbolic.sizes import same
from predictor.ir import kinds
from predictor.ir.functions import BINARY
from predictor.ir.graph import FLOAT32, Node, Value
from predictor.ir.writer import permuted
from predictor.passes.patterns import op, scalar, value
from predictor.passes.rewriting import Rewriter, Rules

simplify = Rules("simplify")
x = value("x")


@simplify.on(op("Reshape", op("Reshape", x)), shares=True)
def join_reshapes(w: Rewriter, x: Value) -> Value:
    return w.reshaped(x, w.root.output.shape)


@simplify.on(op("Transpose", op("Transpose", x, name="first"), name="second"), shares=True)
def _transposes(w: Rewriter, x: Value, first: Node, second: Node) -> Value:
    assert isinstance(first.kind, kinds.Transpose) and isinstance(second.kind, kinds.Transpose)
    return w.transposed(x, permuted(first.kind.axes, second.kind.axes))


@simplify.on(op("Reshape Slice Expand", x))
def _nothing_moved(w: Rewriter, x: Value) -> Value | None:
    return x if same(x.shape, w.root.output.shape) else None


_expanded, a, b = op("Expand", x, name="expansion"), value("a"), value("b")
_binary = " ".join(BINARY)


@simplify.on(
    op(_binary, _expanded, a) | op(_binary, a, _expanded) | op("Where", _expanded)
    | op("Where", a, _expanded) | op("Where", a, b, _expanded),
    shares=True,
)  # fmt: skip
def _broadcast_twice(w: Rewriter, x: Value, expansion: Node, **_: Value) -> Value:
    """Drop an Expand before an operation that broadcasts anyway."""
    return w.like(w.root, *(x if each is expansion.output else each for each in w.root.operands))


@simplify.on(x * x)
def _square(w: Rewriter, x: Value) -> Value | None:
    return w.unary("square", x) if x.dtype == FLOAT32 else None


@simplify.on(op("max min", x, value("bound")))
def _clamp(w: Rewriter, x: Value, bound: Value) -> Value | None:
    number, endless = scalar(bound), float("inf")
    if number is None or number != number:
        return None
    return w.unary(
        "clamp", x, *((number, endless) if w.root.kind.name == "max" else (-endless, number))
    )


@simplify.on(op("clamp", op("clamp", x, name="first"), name="second"))
def _clamps(w: Rewriter, x: Value, first: Node, second: Node) -> Value:
    assert isinstance(first.kind, kinds.Unary) and isinstance(second.kind, kinds.Unary)
    _, low, high = second.kind.function
    return w.unary("clamp", x, *(min(max(end, low), high) for end in first.kind.function[1:]))
