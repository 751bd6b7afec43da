"""Branches and loops. A value that outlives a branch or an iteration is copied into a variable."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from interpreter.symbolic.scope import LARGEST
from interpreter.symbolic.sizes import Size, maximum, minimum
from netdef.limits import limits
from predictor.ir import kinds
from predictor.ir.graph import INT64, Graph, Measure, Value
from predictor.plan import elementwise
from predictor.plan.builder import Builder, whole_buffer
from predictor.plan.steps import Assign, Block, Branch, Read, Repeat
from predictor.plan.views import Buffer, View

LowerGraph: TypeAlias = Callable[[Builder, Graph, Sequence[View]], list[View]]


def read_sizes(b: Builder, x: View, symbols: Sequence[Size], are_sizes: bool = True) -> None:
    wide = x if x.dtype == INT64 else elementwise.cast(b, b.temporary(x.shape, INT64), x)
    vector = elementwise.reshape(b, wide, (len(symbols),))
    vector.check()
    for index, symbol in enumerate(symbols):
        b.add(Read(symbol, vector.sliced(0, index, 1)))
    b.admit(symbols, are_sizes)


def _truth(b: Builder, condition: Value) -> int:
    """A size that is above zero if the condition holds."""
    if condition.constant is not None:
        return int(bool(condition.constant.item()))
    symbol = b.scope.symbol(1, low=-LARGEST)
    read_sizes(b, b.view(condition), [symbol], are_sizes=False)
    return maximum(symbol, -symbol)


def _assign(b: Builder, measures: Sequence[Measure], views: Sequence[View]) -> None:
    sizes = tuple(views[position].shape[axis] for _, position, axis in measures)
    b.add(Assign(tuple(measure.symbol for measure in measures), sizes))


def _resized(variable: Buffer, shape: Sequence[int]) -> View:
    return whole_buffer("variable", Value(tuple(shape), variable.dtype), variable)


def _variables(b: Builder) -> list[Buffer]:
    """A variable buffer for each of the node's outputs."""
    return [b.bind(value, whole_buffer("variable", value)).buffer for value in b.node.outputs]


def branch(b: Builder, kind: kinds.If, lower: LowerGraph) -> None:
    node, variables = b.node, _variables(b)
    condition, inputs = _truth(b, node.inputs[0]), list(map(b.view, node.inputs[1:]))
    blocks = [Block(guards=graph.guards) for graph in kind.regions]
    for graph, block in zip(kind.regions, blocks, strict=True):
        with b.inside(block):
            results, b.node = lower(b, graph, inputs), node
            for variable, result in zip(variables, results, strict=True):
                elementwise.copy(b, _resized(variable, result.shape), result)
            _assign(b, node.measures, results)
    b.add(Branch(condition, *blocks))
    b.admit([measure.symbol for measure in node.measures])


def loop(b: Builder, kind: kinds.Loop, lower: LowerGraph) -> None:
    node, body, turn, count = b.node, kind.body, kind.turn, kind.carried
    inputs, variables = list(map(b.view, node.inputs[1:])), _variables(b)
    carriers, stacks = variables[:count], variables[count:]
    for variable, first in zip(carriers, inputs, strict=False):
        elementwise.copy(b, _resized(variable, first.shape), first)
    _assign(b, body.measures, inputs)
    goes_on = b.scope.symbol(1)
    b.add(Assign((turn, goes_on), (0, _truth(b, node.inputs[0]))))

    with b.inside(block := Block(guards=body.guards)):
        b.admit([turn, *(measure.symbol for measure in body.measures)])
        own = [_resized(each, x.shape) for each, x in zip(carriers, body.inputs, strict=False)]
        b.loops += 1
        (_, *results), b.node = lower(b, body, [*own, *inputs[count:]]), node
        b.loops -= 1
        again = _truth(b, body.outputs[0])
        for stack, row in zip(stacks, results[count:], strict=True):
            rows = _resized(stack, (turn + 1, *row.shape))
            elementwise.copy(b, rows.sliced(0, turn, 1), row)
        # A result that is a view of a carried variable is copied before that is overwritten.
        results = [
            elementwise.compact(b, y) if y.buffer.same_as in carriers and not y.is_same(x) else y
            for x, y in zip(own, results, strict=False)
        ]
        for variable, result in zip(carriers, results, strict=True):
            elementwise.copy(b, _resized(variable, result.shape), result)
        _assign(b, body.measures, results)
        b.add(Assign((turn, goes_on), (turn + 1, again)))
    condition = goes_on if kind.trips is None else minimum(goes_on, kind.trips - turn)
    b.add(Repeat(condition, block, limits.iterations))

    last = {(position, axis): symbol for symbol, position, axis in body.measures}
    symbols = tuple(measure.symbol for measure in node.measures)
    b.add(Assign(symbols, tuple(last.get(measure[1:], turn) for measure in node.measures)))
    b.admit(symbols)
