"""Nets inside nets, and the cells of recurrent ones."""

from collections import ChainMap
from typing import Any

import numpy as np

from exporter.onnx.exporting.arrays import (
    cast,
    concat,
    cut,
    expand,
    reshape,
    scalar,
    size,
    squeeze,
    take,
    unsqueeze,
)
from exporter.onnx.exporting.graph import Graph, Node, Value, constant, node, nodes
from exporter.onnx.exporting.table import Context, exports
from exporter.onnx.tables import require
from interpreter.executor import Program
from interpreter.ops.recurrent import Recurrence
from netdef.dataflow import free_blobs, operators_for, written_blobs
from netdef.proto import NetDef


@exports
def If(
    condition: Value, *used: Any, context: Context, then_net: Program, else_net: Program | None
) -> list[Any]:
    holds, branches = cast(condition, np.bool_), []
    for program in (then_net, else_net):
        graph, blobs = Graph(), ChainMap[str, Any]({}, context.blobs)
        if program:
            context.translate(program.net, blobs)
        branches.append((graph, blobs))
    results = {}
    for name in dict.fromkeys(name for _, blobs in branches for name in blobs.maps[0]):
        a, b = (blobs.get(name) for _, blobs in branches)
        if isinstance(a, Value) and isinstance(b, Value) and a.dtype == b.dtype:
            results[name] = _either(a, b, name)
            for graph, blobs in branches:
                graph.outputs.append(_leaving(blobs[name]))
        else:
            context.blobs[name] = "the branches of an If do not both leave one type of tensor in it"
    (then_branch, _), (else_branch, _) = branches
    Node(
        "If", [holds], {"then_branch": then_branch, "else_branch": else_branch}, [*results.values()]
    )
    context.blobs.update(results)
    return [context.blobs.get(name) for name in context.step.outputs]


def _either(a: Value, b: Value, name: str) -> Value:
    """The type of a value that is a or b. If the ranks differ, the lower is a placeholder's."""
    if a.shape is None or b.shape is None:
        return Value(a.dtype, name=name)
    if a.rank != b.rank:
        return Value(a.dtype, (None,) * max(a.rank, b.rank), name=name)
    sizes = tuple(i if i == j else None for i, j in zip(a.shape, b.shape, strict=True))
    return Value(a.dtype, sizes, name=name)


def _leaving(value: Value) -> Value:
    """Copy a value with Identity, since a subgraph's outputs must be produced inside it."""
    return node("Identity", value)


@exports
def ONNXWhile(
    trips: Value,
    condition: Value,
    *inputs: Value,
    context: Context,
    body: Program,
    has_trip_count: bool,
    has_cond: bool,
    num_loop_carried_deps: int,
) -> list[Value]:
    initial = inputs if num_loop_carried_deps < 0 else inputs[:num_loop_carried_deps]
    net = NetDef()
    net.CopyFrom(body.net)
    del net.op[:]
    net.op.extend(operators_for(body.net.op, net.external_output))
    carried = [_either(x, x, "") for x in initial]
    while True:  # widen the loop-carried shapes until they reach a fixed point
        graph, number, going = Graph(), Value(np.dtype(np.int64), ()), Value(np.dtype(np.bool_), ())
        graph.inputs = [number, going, *carried]
        given = dict(zip(net.external_input, [number, unsqueeze(going, 0), *carried], strict=False))
        context.translate(net, blobs := ChainMap[str, Any](given, context.blobs))
        results: list[Value] = [blobs[name] for name in net.external_output[1:]]
        wider = [_either(x, y, "") for x, y in zip(carried, results, strict=False)]
        if [x.shape for x in wider] == [x.shape for x in carried]:
            break
        carried = wider
    again = blobs.get(net.external_output[0], going) if has_cond else going
    rows = results[len(carried) :]
    require(all(x.rank == 0 or x.size(0) for x in rows), "a row whose first size varies")
    rows = [squeeze(x, 0) if x.dims[:1] == (1,) else x for x in rows]
    graph.outputs = list(map(_leaving, [_truth(again), *results[: len(carried)], *rows]))
    outputs = [*wider, *(Value(x.dtype, (None, *x.dims)) for x in rows)]
    count = reshape(cast(trips, np.int64), []) if has_trip_count else None
    Node(
        "Loop",
        [count, _truth(condition) if has_cond else constant(True), *initial],
        {"body": graph},
        outputs,
    )
    return outputs


def _truth(condition: Value) -> Value:
    return reshape(cast(condition, np.bool_), [])


@exports
def RecurrentNetwork(*inputs: Value, context: Context, recurrence: Recurrence) -> list[Value]:
    """A Loop that carries the states, since OpenVINO rejects a Scan that reads outer weights."""
    steps, batch = size(inputs[0], 0), size(inputs[0], 1)
    firsts = {name: inputs[position] for name, position in recurrence.states.items()}
    require(
        all(first.rank < 3 or first.size(0) in (1, None) for first in firsts.values())
        and all(link.window == 1 for link in recurrence.reads),
        "a step that looks back over several others",
    )
    firsts = {name: expand(x, [1, batch, size(x, -1)]) for name, x in firsts.items()}
    links = [link for link in recurrence.reads if link.outer not in firsts]
    body, number = Graph(), Value(np.dtype(np.int64), ())
    states = {name: Value(first.dtype, first.shape) for name, first in firsts.items()}
    now = unsqueeze(number, 0)
    given = {k.inner: take(context.blobs[k.outer], now + k.offset) for k in links}
    updated = _step(
        context, recurrence, states, {recurrence.timestep: cast(now, np.int32), **given}
    )
    body.inputs = [number, going := Value(np.dtype(np.bool_), ()), *states.values()]
    body.outputs = [*map(_leaving, [going, *updated]), *(squeeze(state, 0) for state in updated)]

    lasts = [Value(x.dtype, x.shape) for x in firsts.values()]
    scans = [Value(x.dtype, (inputs[0].dims[0], *x.dims[1:])) for x in firsts.values()]
    Node(
        "Loop", [scalar(steps), constant(True), *firsts.values()], {"body": body}, [*lasts, *scans]
    )
    histories = dict(zip(firsts, zip(firsts.values(), scans, lasts, strict=True), strict=True))
    aliases = [recurrence.results.get(name, (name, 0)) for name in context.step.outputs[:-1]]
    return [_rows_from(row, *histories[source]) for source, row in aliases]


def _step(
    context: Context, recurrence: Recurrence, states: dict[str, Value], given: dict[str, Value]
) -> list[Value]:
    """The states after one step."""
    net = recurrence.program.net
    written = {link.outer: link.inner for link in recurrence.writes if link.offset == 1}
    for link in recurrence.reads:
        if link.outer in states and link.offset == 0:
            given[link.inner] = states[link.outer]
    kept = set(free_blobs(net.op)).intersection(written_blobs(net.op)).difference(given)
    require(not kept and {*written} == {*states}, "a step that keeps values outside its states")
    blobs = ChainMap[str, Any](given, context.blobs)
    context.translate(net, blobs)
    return [blobs[written[name]] for name in states]


def _rows_from(row: int, first: Value, later: Value, last: Value) -> Value:
    return {1: later, -1: last}.get(row) or cut(concat([first, later], 0), 0, row)


@exports
def LSTMUnit(
    hidden: Value,
    cell: Value,
    gates: Value,
    *clock: Value,
    forget_bias: float,
    sequence_lengths: bool,
    drop_states: bool,
) -> list[Value]:
    admit, keep, emit, candidate = nodes(4, "Split", gates, axis=-1, num_outputs=4)
    keep = keep + forget_bias if forget_bias else keep
    new_cell = node("Sigmoid", keep) * cell + node("Sigmoid", admit) * node("Tanh", candidate)
    new = [node("Sigmoid", emit) * node("Tanh", new_cell), new_cell]
    return _unless_ended(new, [hidden, cell], drop_states, *clock) if sequence_lengths else new


@exports
def GRUUnit(
    hidden: Value, gates: Value, *clock: Value, sequence_lengths: bool, drop_states: bool
) -> list[Value]:
    _, update, candidate = nodes(3, "Split", gates, axis=-1, num_outputs=3)
    keep = node("Sigmoid", update)
    new = [hidden * keep + node("Tanh", candidate) * (1 - keep)]
    return _unless_ended(new, [hidden], drop_states, *clock) if sequence_lengths else new


def _unless_ended(
    new: list[Value], old: list[Value], drop: bool, lengths: Value, timestep: Value
) -> list[Value]:
    ended = reshape(lengths, [-1, 1]) <= cast(timestep, lengths.dtype)
    pairs = zip(new, old, strict=True)
    return [
        node("Where", ended, after.like(0) if drop else before, after) for after, before in pairs
    ]
