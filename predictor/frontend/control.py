"""The operators that run other nets, as regions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from interpreter.executor import Program, Step
from interpreter.ops.control import is_unchanging
from interpreter.symbolic.sizes import Size, maximum
from netdef.dataflow import free_blobs, optional_reads, writes, written_blobs
from netdef.limits import limits
from predictor.frontend.regions import Blobs, branch, loop
from predictor.frontend.tracer import UNTYPED, Tracer
from predictor.frontend.translation import NoKernel, need
from predictor.ir import kinds
from predictor.ir.graph import BOOL, INT32, INT64, INTEGERS, Graph, Node, Value, constant
from predictor.ir.writer import Writer

if TYPE_CHECKING:
    from interpreter.ops.recurrent import Recurrence


def trace_control(tracer: Tracer, step: Step) -> None:
    """Raises NoKernel, having changed nothing, if the whole operator must run on the reference."""
    blobs, elements = {name: tracer[name] for name in writes(step.op)}, tracer.trace.elements
    nodes, known = len(tracer.nodes), len(elements)
    try:
        TRACERS[step.op.type](tracer, step)
    except NoKernel:
        tracer.blobs.update(blobs)
        del tracer.nodes[nodes:]
        while len(elements) > known:
            elements.popitem()
        raise


def _typed(tracer: Tracer, name: str) -> Value:
    if not (value := tracer[name]):
        raise NoKernel(UNTYPED)
    return value


def _condition(tracer: Tracer, name: str) -> Value:
    value = _typed(tracer, name)
    need(value.dtype in INTEGERS and value.size == 1, "its condition is not one bool")
    return value


def _writer(tracer: Tracer, step: Step) -> Writer:
    return Writer([step], next(iter(step.outputs), step.op.type), tracer.nodes)


def _run(tracer: Tracer, program: Program | None, results: Sequence[str]) -> Blobs:
    tracer.run(program.steps if program else [], results)
    return {name: tracer[name] for name in results}


def _if(tracer: Tracer, step: Step) -> None:
    need(all(map(tracer.__getitem__, step.inputs)), UNTYPED)
    condition, written = _condition(tracer, step.inputs[0]), writes(step.op)
    then, otherwise = step.arguments["then_net"], step.arguments["else_net"]
    results = [name for name in written if tracer.is_needed(name)]
    if condition.constant is not None:
        taken = then if condition.constant.item() else otherwise
        tracer.run(taken.steps if taken else [], results)
        return
    sides = (
        lambda inner: _run(inner, then, results),
        lambda inner: _run(inner, otherwise, results),
    )
    tracer.blobs.update(dict.fromkeys(written) | branch(tracer, step, condition, *sides))


def _while(tracer: Tracer, step: Step) -> None:
    need(all(map(tracer.__getitem__, step.inputs)), UNTYPED)
    body, test, name = step.arguments["loop_net"], step.arguments["cond_net"], step.inputs[0]
    steps = [*body.steps, *(test.steps if test else [])]
    ops, written = [each.op for each in steps], writes(step.op)
    need(not is_unchanging(name, ops), "nothing changes its condition")
    read = {name, *free_blobs(ops), *(n for op in ops for n in optional_reads(op))}
    kept = [n for n in written if n in read or tracer.is_needed(n)]
    tracer.run(test.steps if test else [], [name, *kept])

    def turn(inner: Tracer, number: Size, carried: Blobs) -> tuple[Value, Blobs, list[Value]]:
        inner.blobs.update(carried)
        inner.run(steps, [name, *kept])
        return _condition(inner, name), {n: inner[n] for n in kept}, []

    first = {n: tracer[n] for n in kept}
    last, _ = loop(tracer, step, _condition(tracer, name), None, first, turn)
    tracer.blobs.update(dict.fromkeys(written) | last)


def _leaves_a_blob(node: Node) -> bool:
    if isinstance(node.kind, kinds.Reference):
        return not {*node.kind.writes}.issuperset(writes(node.kind.step.op))
    return isinstance(node.kind, kinds.Spill)


def _run_privately(inner: Tracer, program: Program, results: Sequence[str]) -> list[Value]:
    """Trace a net with its own blobs. Raises NoKernel if one would leak into the environment."""
    inner.run(program.steps, results)
    for node in filter(_leaves_a_blob, Graph(inner.trace.scope, nodes=inner.nodes).all_nodes()):
        if isinstance(kind := node.kind, kinds.Reference):
            raise NoKernel(f"because of the {kind.step.op.type} in its net: {kind.reason}")
        raise NoKernel("its net writes a blob of a type that is not known")
    return [_typed(inner, name) for name in results]


def _onnx_while(tracer: Tracer, step: Step) -> None:
    given, body, w = step.arguments, step.arguments["body"], _writer(tracer, step)
    most, condition, *initial = (_typed(tracer, name) for name in step.inputs)
    count = given["num_loop_carried_deps"]
    initial = initial if count < 0 else initial[:count]
    takes, gives = body.net.external_input[: 2 + len(initial)], list(body.net.external_output)
    fits = len(takes) == 2 + len(initial) and len(step.outputs) < len(gives) > len(initial)
    need(fits and (given["has_trip_count"] or given["has_cond"]), "its body does not suit it")
    need(
        condition.size == 1 and most.dtype.kind == "i" and most.size == 1, "its inputs are unusual"
    )
    trips = maximum(tracer.sizes_in(step, 0, most)[0], 0) if given["has_trip_count"] else None
    always = w.number(True, BOOL)
    test = gives[0] if gives[0] in {*takes, *written_blobs(body.net.op)} else takes[1]
    first: Blobs = dict(zip(takes[2:], initial, strict=True))
    if takes[1] in (test, *gives[1:], *free_blobs(body.net.op)):  # otherwise it need not be carried
        first[takes[1]] = w.reshaped(condition, (1,))

    def turn(inner: Tracer, number: Size, carried: Blobs) -> tuple[Value, Blobs, list[Value]]:
        need(all(carried.values()), "what it carries changes its type")
        inner.blobs.update({takes[0]: inner.holding(step, number, INT64, ()), **carried})
        again, *results = _run_privately(inner, body, [test, *gives[1:]])
        need(again.size == 1 and again.dtype in INTEGERS, "its condition is not one bool")
        again = _writer(inner, step).reshaped(again, (1,))
        last: Blobs = dict(zip(first, [*results[: len(initial)], again], strict=False))
        return again if given["has_cond"] else always, last, results[len(initial) :]

    need(len({*takes}) == len(takes), "its body has two inputs of one name")
    goes_on = _condition(tracer, step.inputs[1]) if given["has_cond"] else always
    last, stacks = loop(tracer, step, goes_on, trips, first, turn)
    joined = [_joined(w, stack) for stack in stacks]
    tracer.blobs.update(zip(step.outputs, [*map(last.get, takes[2:]), *joined], strict=False))


def _joined(w: Writer, stack: Value) -> Value:
    """A loop's stacked rows as Caffe2 returns them: with no iterations, an empty int32 vector."""
    turns, *row = stack.shape
    if not turns:
        return constant(np.empty(0, np.int32))
    return w.reshaped(stack, (turns, *row[1:])) if row[:1] == [1] else stack


def _recurrent_network(tracer: Tracer, step: Step) -> None:
    r: Recurrence = step.arguments["recurrence"]
    inputs, w = [_typed(tracer, name) for name in step.inputs], _writer(tracer, step)
    need(inputs[0].rank >= 2, "its sequence has no batch axis")
    steps, batch = inputs[0].shape[:2]
    reads = [link for link in r.reads if link.outer in r.states and link not in r.writes]
    sequences = [link for link in r.reads if link.outer not in r.states]
    written = {link.outer: link.inner for link in r.writes}
    has_states = all(0 <= position < len(inputs) for position in r.states.values())
    need(r.is_usual and has_states, "its links are unusual")
    need(0 < steps <= limits.iterations, "it has no steps, or too many")
    first = {name: _initial(w, inputs[position], batch) for name, position in r.states.items()}
    outers = [_typed(tracer, link.outer) for link in sequences]
    for link, outer in zip(sequences, outers, strict=True):
        rows = steps - 1 + link.offset + link.window
        need(
            outer.rank and link.offset >= 0 < link.window and rows <= outer.shape[0],
            "a link is too long",
        )

    def turn(inner: Tracer, number: Size, states: Blobs) -> tuple[Value, Blobs, list[Value]]:
        own = _writer(inner, step)
        inner.blobs[r.timestep] = inner.holding(step, number, INT32, (1,))
        inner.blobs.update((link.inner, states[link.outer]) for link in reads)
        for link, outer in zip(sequences, outers, strict=True):
            window = own.sliced(inner.capture(outer), 0, number + link.offset, link.window)
            inner.blobs[link.inner] = window
        results = _run_privately(inner, r.program, [written[name] for name in states])
        for state, result in zip(first.values(), results, strict=True):
            need((state.dtype, state.size) == (result.dtype, result.size), "a state changes")
        new = [own.reshaped(y, x.shape) for x, y in zip(first.values(), results, strict=True)]
        return always, dict(zip(states, new, strict=True)), new

    always = w.number(True, BOOL)
    _, stacks = loop(tracer, step, always, steps, dict(first), turn)
    found = {}
    for (name, state), stack in zip(first.items(), stacks, strict=True):
        found[name] = w.concat([state, w.reshaped(stack, (steps, *state.shape[1:]))], 0)
    for name, (source, row) in r.results.items():
        start = row if row >= 0 else steps + 1 + row
        need(0 <= start <= steps + 1, "an output lies outside its history")
        found[name] = w.sliced(found[source], 0, start, steps + 1 - start)
    need(all(n in found or not tracer.is_needed(n) for n in step.outputs), "its scope is read")
    tracer.blobs.update((name, found.get(name)) for name in step.outputs)


def _initial(w: Writer, state: Value, batch: int) -> Value:
    """A state as [1, batch, size]."""
    leading = state.shape[:-1]
    need(state.rank and leading in ((), (batch,), (1, batch)), "an initial state is unusual")
    return w.expanded(state, (1, batch, state.shape[-1]))


TRACERS = {
    "If": _if,
    "While": _while,
    "ONNXWhile": _onnx_while,
    "RecurrentNetwork": _recurrent_network,
}
