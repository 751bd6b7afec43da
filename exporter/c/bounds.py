"""The most bytes that each buffer of a plan can need.

A bound follows from the plan's guards, so it holds in every run that reaches the buffer. Where the
guards are too weak, more are added.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from exporter.c.refusals import layer_of
from interpreter.symbolic.scope import OPERATIONS, Scope
from interpreter.symbolic.sizes import Size
from netdef.errors import InputError
from predictor.ir import kinds
from predictor.ir.graph import Graph, Node
from predictor.plan.steps import Block, Branch, KernelPlan, Repeat, views_of
from predictor.plan.views import Buffer

LARGEST_BLOCK = 2**32 - 1
"""The most bytes in one block of memory, so that 32 bits can address it."""
_MOST_TRIED = 1 << 16


def bound_sizes(graph: Graph, plan: KernelPlan, max_size: int | None) -> None:
    """Give a bound to each size that depends on the data: its own, or else `max_size`."""
    _limit(graph, {})
    _tighten(plan)
    loose: set[int] = set()
    for buffer, nbytes in _needs(plan.scope, plan.body):
        if nbytes > LARGEST_BLOCK and isinstance(buffer.size, Size):
            loose |= buffer.size.symbols
    for node in graph.all_nodes():
        if max_size is None and any(symbol.newest in loose for symbol in _sources(node)):
            raise InputError(
                f"a size after {layer_of(node.steps[0].op)} depends on the data, and has no limit "
                "that memory could be sized for: give one, like --max-size 1000"
            )
    _limit(graph, dict.fromkeys(loose, max_size) if max_size else {})


def most_bytes(plan: KernelPlan) -> dict[Buffer, int]:
    found: dict[Buffer, int] = {}
    for buffer, nbytes in _needs(plan.scope, plan.body):
        own = buffer.same_as or buffer
        found[own] = max(found.get(own, 0), int(min(nbytes, 2**62)))
    return found


def axis_range(scope: Scope, size: int) -> range:
    with scope.region([]):
        low, high = scope.range_of(size)
    return range(int(max(low, 0)), int(min(high, LARGEST_BLOCK + 1)) + 1)


def _needs(scope: Scope, block: Block) -> Iterator[tuple[Buffer, float]]:
    with scope.region(block.guards):
        for step in block.steps:
            for view in views_of(step):
                yield view.buffer, scope.range_of(view.buffer.nbytes)[1]
            for inner in step if isinstance(step, Branch | Repeat) else ():
                if isinstance(inner, Block):
                    yield from _needs(scope, inner)


def _tighten(plan: KernelPlan) -> None:
    """Find the exact range of each size that depends on one input axis, by trying every value.

    Adding up the bounds of the terms gives far too much after a few strides.
    """
    scope = plan.scope
    ranges = {symbol.newest: axis_range(scope, symbol) for symbol, _, _ in plan.measures}
    columns: dict[int, Any] = {
        number: np.array(sizes, object)
        for number, sizes in ranges.items()
        if len(sizes) <= _MOST_TRIED
    }

    def column(size: int) -> Any:
        for number in sorted(_atoms_in(size).difference(columns)):
            operation, operands, *_ = scope.atoms[number]
            columns[number] = np.frompyfunc(OPERATIONS[operation], 2, 1)(*map(column, operands))
        return scope.evaluate(size, columns)

    atoms = {n for buffer, _ in _needs(scope, plan.body) for n in _atoms_in(buffer.size)}
    for size in *map(scope.variable, sorted(atoms)), *(n for y in plan.outputs for n in y.shape):
        if isinstance(size, Size) and len(size.symbols) == 1 and size.newest in columns:
            values = column(size)
            scope.guard(size - values.min())
            scope.guard(values.max() - size)


def _atoms_in(size: int) -> set[int]:
    return {n for monomial, _ in size.terms for n in monomial} if isinstance(size, Size) else set()


def _sources(node: Node) -> list[Size]:
    """The symbols that this node reads from the data, rather than from other symbols."""
    match kind := node.kind:
        case kinds.ReadSizes(symbols):
            return list(symbols)
        case kinds.Loop(body):
            carried = [measure.symbol for measure in body.measures]
            return [*carried, kind.turn] if kind.trips is None else carried
        case kinds.If():
            return []
    return [measure.symbol for measure in node.measures]


def _is_older(size: int, symbol: Size) -> bool:
    return not isinstance(size, Size) or size.newest < symbol.newest


def _limit(graph: Graph, limits: dict[int, int]) -> None:
    """Guard the symbols that have these limits, and pass each region's bounds to its outputs."""
    scope = graph.scope

    def top(size: int) -> float:
        return scope.range_of(size)[1]

    def at_most(symbol: Size, bound: float) -> None:
        if bound < top(symbol):
            scope.guard(int(bound) - symbol)

    def limited(symbol: Size, spare: int = 0) -> None:
        for guard in list(scope.guards):  # such as that a count is not above an axis's size
            if guard.newest == symbol.newest and _is_older(rest := guard + symbol, symbol):
                at_most(symbol, top(rest))
        if symbol.newest in limits:
            at_most(symbol, limits[symbol.newest] - spare)
            scope.guard(symbol + limits[symbol.newest])

    for node in graph.nodes:
        tops: dict[tuple[int, int], float] = {}
        match kind := node.kind:
            case kinds.If():
                for region in kind.regions:
                    with scope.region(region.guards):
                        _limit(region, limits)
                        for _, position, axis in node.measures:
                            size = top(region.outputs[position].shape[axis])
                            tops[position, axis] = max(tops.get((position, axis), 0), size)
            case kinds.Loop(body, _, turn, trips):
                with scope.region(body.guards):
                    limited(turn, 1) if trips is None else at_most(turn, top(trips) - 1)
                    for symbol, _, _ in body.measures:
                        limited(symbol)
                    _limit(body, limits)
                    carried = {(at, axis): top(symbol) for symbol, at, axis in body.measures}
                    tops = {m[1:]: carried.get(m[1:], top(turn) + 1) for m in node.measures}
            case _:
                for symbol in _sources(node):
                    limited(symbol)
        for symbol, position, axis in node.measures:
            at_most(symbol, tops.get((position, axis), top(symbol)))
