"""Branches and loops as regions, whatever operator they come from."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from interpreter.executor import Step
from interpreter.symbolic.sizes import Size, hint, simplified, surely
from predictor.frontend.tracer import Tracer, measures
from predictor.frontend.translation import need
from predictor.ir import kinds
from predictor.ir.graph import Graph, Node, Value, constant
from predictor.ir.writer import Writer

Blobs: TypeAlias = dict[str, Value | None]
Turn: TypeAlias = Callable[[Tracer, Size, Blobs], tuple[Value, Blobs, list[Value]]]
"""Traces a loop's body. It takes the iteration number and the carried blobs, and returns the next
condition, the new carried blobs, and the rows to stack."""

_DEEPEST_LOOP = 4  # a body is traced more than once, and so are the loops in it


def branch(
    tracer: Tracer, step: Step, condition: Value, *sides: Callable[[Tracer], Blobs]
) -> Blobs:
    """Add an `If`, and return its results. Both sides must give blobs of the same names."""
    trace, inners = tracer.trace, [Tracer(tracer.trace, tracer) for _ in sides]
    graphs, given = [Graph(trace.scope) for _ in sides], []
    for side, inner, graph in zip(sides, inners, graphs, strict=True):
        with trace.scope.region(graph.guards):
            given.append(side(inner))

    uneven = _even_ranks(step, inners, given, filter(tracer.is_final, list(given[0])))
    results: Blobs = dict.fromkeys(given[0])
    symbols: list[int] = []
    for name in results:
        a, b = (blobs[name] for blobs in given)
        if not (a and b and _are_alike(a, b)):
            for inner, value in zip(inners, (a, b), strict=True):
                _spill(inner, step, name, value)
            continue
        shape = list(a.shape)
        for axis in range(a.rank):
            if not surely(a.shape[axis] == b.shape[axis]):
                usual = max(hint(a.shape[axis]), hint(b.shape[axis]))
                shape[axis] = trace.symbol((step, name, axis), usual)
                symbols.append(shape[axis])
        results[name] = Value(tuple(shape), a.dtype, None, a.quantisation, name)
        graphs[0].outputs.append(a)
        graphs[1].outputs.append(b)

    captured = list(inners[0].captured | inners[1].captured)
    for inner, graph in zip(inners, graphs, strict=True):
        graph.inputs, graph.nodes = list(map(inner.capture, captured)), inner.nodes
    outputs = list(filter(None, results.values()))
    node = Node(kinds.If(*graphs), [condition, *captured], outputs, [step])
    tracer.nodes.append(replace(node, measures=measures(symbols, outputs)))
    for name, carrier in uneven.items():
        value, rank = results[name], results.pop(carrier)
        assert value and rank
        trace.ranks[value] = rank.shape[0]
    return results


def _even_ranks(
    step: Step, inners: list[Tracer], given: list[Blobs], names: Iterable[str]
) -> dict[str, str]:
    """Add leading axes where the sides' ranks differ, as a detector's do when it finds nothing.

    Each such blob gets a companion, whose name is returned: an empty tensor whose length is the
    true rank.
    """
    uneven = {}
    for name in names:
        a, b = (blobs[name] for blobs in given)
        if a and b and a.rank != b.rank and (a.dtype, a.quantisation) == (b.dtype, b.quantisation):
            uneven[name] = f"rank of {name}"
            for inner, blobs, value in zip(inners, given, (a, b), strict=True):
                blobs[name] = Writer([step], name, inner.nodes).of_rank(value, max(a.rank, b.rank))
                blobs[uneven[name]] = constant(np.empty((value.rank, 0), np.float32))
    return uneven


def loop(
    tracer: Tracer, step: Step, condition: Value, trips: int | None, first: Blobs, turn: Turn
) -> tuple[Blobs, list[Value]]:
    """Add a `Loop`, and return the final carried blobs and the stacked rows.

    The body is traced until its carried blobs keep their types and shapes. Each time one does not,
    the size that changed becomes a symbol, or the blob moves into the environment.
    """
    trace, scope = tracer.trace, tracer.trace.scope
    need(tracer.loops < _DEEPEST_LOOP, "it lies inside too many loops")
    need(not trace.observations.loops_misbehave, "its turns differ too much")
    carried = {name: value for name, value in first.items() if value}
    varying: set[tuple[str, int]] = set()

    def general(value: Value, name: str, origin: Hashable) -> Value:
        shape = [
            trace.symbol((step, name, axis, origin), hint(size))
            if (name, axis) in varying
            else size
            for axis, size in enumerate(value.shape)
        ]
        return Value(tuple(shape), value.dtype, None, value.quantisation, name)

    def symbols_in(values: dict[str, Value]) -> list[int]:
        return [values[name].shape[axis] for name, axis in varying if name in values]

    while True:
        inner, body, settled = Tracer(trace, tracer), Graph(scope), (len(carried), len(varying))
        inner.loops += 1
        with scope.region(body.guards):
            number = scope.symbol(0)
            own = {name: general(value, name, "in") for name, value in carried.items()}
            body.measures = measures(symbols_in(own), list(own.values()))
            shapes = {name: value.shape for name, value in own.items()}
            again, last, rows = turn(inner, number, {**dict.fromkeys(first), **own})
            for name, value in own.items():
                if not (result := last[name]) or not _are_alike(value, result):
                    del carried[name]
                    continue
                for axis, (before, after) in enumerate(
                    zip(shapes[name], result.shape, strict=True)
                ):
                    is_outer = getattr(simplified(after), "newest", -1) < number.newest
                    if not (is_outer and hint(before) == hint(after) and before == after):
                        varying.add((name, axis))
            for row in rows:
                row.shape = tuple(map(simplified, row.shape))
        if settled == (len(carried), len(varying)):
            break

    row_sizes = [size for row in rows for size in row.shape if isinstance(size, Size)]
    need(all(size.newest < number.newest for size in row_sizes), "its rows differ in shape")
    for name in first.keys() - carried:
        _spill(tracer, step, name, first[name])
        _spill(inner, step, name, last[name])
    body.inputs, body.nodes = [*own.values(), *inner.captured.values()], inner.nodes
    body.outputs = [again, *filter(None, map(last.get, carried)), *rows]

    finals = {name: general(value, name, "out") for name, value in carried.items()}
    is_counted = trips is not None and condition.constant is not None and condition is again
    turns = trips if trips is not None and is_counted else trace.symbol((step, "turns"))
    stacks = [
        Value((turns, *row.shape), row.dtype, None, row.quantisation, row.name) for row in rows
    ]
    outputs = [*finals.values(), *stacks]
    kind = kinds.Loop(body, len(carried), number, trips)
    found = measures([*symbols_in(finals), *([] if is_counted else [turns])], outputs)
    operands: list[Value | None] = [condition, *carried.values(), *inner.captured]
    tracer.nodes.append(Node(kind, operands, outputs, [step], found))
    return {**dict.fromkeys(first), **finals}, stacks


def _are_alike(a: Value, b: Value) -> bool:
    return (a.dtype, a.rank, a.quantisation) == (b.dtype, b.rank, b.quantisation)


def _spill(tracer: Tracer, step: Step, name: str, value: Value | None) -> None:
    if value:
        tracer.nodes.append(Node(kinds.Spill(name), [value], [], [step]))
