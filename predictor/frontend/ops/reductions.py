"""Sums, extremes and rankings along axes."""

from collections.abc import Sequence
from typing import Any

from interpreter.axes import axis_index
from interpreter.ops.distances import SMALLEST_SQUARED_NORM
from interpreter.symbolic.sizes import is_symbolic
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32, INT32, INT64, Value

_TYPES = (FLOAT32, INT32, INT64)
_KINDS = ("Sum", "Mean", "Min", "Max", "L1", "L2")
_AT_AN_END = [f"Reduce{end}{kind}" for end in ("Front", "Back") for kind in ("Sum", "Mean", "Max")]


def reduced(e: Emitter, kind: Any, x: Value, axes: Sequence[int]) -> Value:
    """Reduce along the axes, keeping them with a size of one."""
    need(x.dtype == FLOAT32 or kind in ("sum", "min", "max"), f"it has no kernel for {x.dtype}")
    if kind == "l1":
        return reduced(e, "sum", e.unary("abs", x), axes)
    if kind == "l2":
        return e.unary("sqrt", reduced(e, "sum", e.unary("square", x), axes))
    sizes = [x.shape[axis] for axis in axes]
    need((kind == "sum" and is_symbolic(sizes)) or all(sizes), "an input is empty")
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return e.node(kinds.Reduce(kind, tuple(axes)), x, shape=shape) if axes else x


def _axes(e: Emitter, x: Value) -> Sequence[int]:
    return sorted({axis_index(axis, x.rank) for axis in e["axes"]}) or range(x.rank)


@translates(*(f"Reduce{kind}" for kind in _KINDS), types=_TYPES, takes_empty=True)
def _along_axes(e: Emitter, x: Value) -> Result:
    kind = e.operator.removeprefix("Reduce").lower()
    return e.reshaped(reduced(e, kind, x, _axes(e, x)), e.shape)


@translates(*_AT_AN_END, types=_TYPES)
def _at_an_end(e: Emitter, x: Value, lengths: Value | None = None) -> Result:
    need(not lengths, "it is given lengths")
    count, name = e["num_reduce_dim"], e.operator.removeprefix("Reduce")
    axes = range(count) if name.startswith("Front") else range(x.rank - count, x.rank)
    kind = name.removeprefix("Front").removeprefix("Back").lower()
    return e.reshaped(reduced(e, kind, x, axes), e.shape)


@translates("SumElements", "SumElementsInt", types=_TYPES)
def _of_all(e: Emitter, x: Value) -> Result:
    return e.reshaped(reduced(e, "mean" if e["average"] else "sum", x, range(x.rank)), ())


@translates("Moments")
def _moments(e: Emitter, x: Value) -> Result:
    mean = reduced(e, "mean", x, _axes(e, x))
    variance = reduced(e, "mean", e.unary("square", e.binary("sub", x, mean)), _axes(e, x))
    return [e.reshaped(mean, e.shape), e.reshaped(variance, e.shape)]


@translates("Normalize")
def _normalize(e: Emitter, x: Value) -> Result:
    need(-x.rank <= e["axis"] < x.rank, "it has no such axis")
    norm = reduced(e, "l2", x, [e["axis"] % x.rank])
    return e.binary("div", x, e.binary("max", norm, 1e-12))


@translates("ArgMax", "ArgMin", types=_TYPES)
def _position(e: Emitter, x: Value) -> Result:
    axis = axis_index(e["axis"], x.rank)
    need(x.shape[axis], "an input is empty")
    kind = kinds.ArgReduce("max" if e.operator == "ArgMax" else "min", axis)
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return e.reshaped(e.node(kind, x, shape=shape, dtype=INT64), e.shape)


@translates("TopK", types=_TYPES)
def _top_k(e: Emitter, x: Value, count: Value | None = None) -> Result:
    axis = axis_index(e["axis"], x.rank)
    need(e.shape[axis] <= x.shape[axis], "k is more than there are")
    return e.several(kinds.TopK(axis), [x], [(e.shape, x.dtype), (e.shape, INT64)])


@translates("DotProduct", "SquaredL2Distance", "L1Distance", "CosineSimilarity")
def _of_two_rows(e: Emitter, x: Value, y: Value) -> Result:
    need(x.rank and (x.shape, x.dtype) == (y.shape, y.dtype), "its inputs do not match")

    def dot(a: Value, b: Value) -> Value:
        return reduced(e, "sum", e.binary("mul", a, b), range(1, x.rank))

    if e.operator == "DotProduct":
        return e.flat(dot(x, y))
    if e.operator == "CosineSimilarity":
        norms = (e.unary("sqrt", e.binary("max", dot(v, v), SMALLEST_SQUARED_NORM)) for v in (x, y))
        return e.flat(e.binary("div", dot(x, y), e.binary("mul", *norms)))
    difference = e.binary("sub", x, y)
    if e.operator == "L1Distance":
        return e.flat(reduced(e, "l1", difference, range(1, x.rank)))
    return e.flat(e.binary("mul", dot(difference, difference), 0.5))
