"""Gradients of the operators that run other nets.

Each runs its net again, keeps the intermediate blobs, and backpropagates through them. A step
net's operators that have an effect do not run again: the forward pass recorded their outputs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from interpreter.axes import sum_to
from interpreter.backward import add_backward_pass, dense_value
from interpreter.executor import Context, Environment, Program, Step
from interpreter.gradients import Backward, Gradient, set_rule
from interpreter.links import Link
from interpreter.ops.control import counted_turns, holds
from interpreter.ops.recurrent import Recording, Recurrence, has_effect, run_steps
from interpreter.registry import operator, traits_of
from interpreter.schema import Ints, Strings, schema_of
from netdef.arguments import arguments_of, make_operator, set_argument
from netdef.dataflow import all_operators, free_blobs, reads, sub_nets, writes
from netdef.errors import OperatorError, listing
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, Tensor

_ONLY_LOOK = ("Assert", "EnforceFinite", "NanCheck", "Print", "Summarize")


class ThroughTime(NamedTuple):
    """The forward and the backward pass of one step of a recurrent net."""

    recurrence: Recurrence
    """The recurrence, whose step net also saves what the backward step reads."""
    backward: Program
    """The backward step. Its input gradients are the `seed_of` each written link."""
    shared: dict[str, Gradient]
    """The gradients of the blobs that all steps read, such as weights."""
    linked: dict[Link, Gradient]
    """The gradients of the rows that the links hold when a step starts."""

    @staticmethod
    def of(recurrence: Recurrence) -> "ThroughTime":
        # A linked blob may be written too, so its first value gets a name of its own.
        firsts = {link: f"_{link.inner}_first" for link in recurrence.reads}
        starts = [make_operator("Copy", [name], [link.inner]) for link, name in firsts.items()]
        net = NetDef(op=[*starts, *recurrence.program.net.op])
        found = add_backward_pass(net, {x.inner: seed_of(x.inner) for x in recurrence.writes})
        ops = net.op[len(starts) :]
        forward = Program(NetDef(op=[op for op in ops if not op.is_gradient_op]))
        return ThroughTime(
            replace(recurrence, program=forward),
            Program(NetDef(op=[op for op in ops if op.is_gradient_op])),
            {name: found[name] for name in free_blobs(net.op) if name in found},
            {link: found[name] for link, name in firsts.items() if name in found},
        )


@operator(effect="state")
def StepNetGradient(
    *inputs_then_dys: Blob,
    context: Context,
    recurrence: Recurrence,
    input_names: Strings,
    wanted: Ints,
) -> list[Tensor]:
    """The gradient of RecurrentNetwork. Its outputs and its scope may follow their gradients."""
    inputs, dys = inputs_then_dys[: len(input_names)], inputs_then_dys[len(input_names) :]
    if "passes" not in context.memory:
        context.memory["passes"] = ThroughTime.of(recurrence)
    recurrence, backward, shared, linked = context.memory["passes"]
    blobs = dict(zip(input_names, inputs, strict=True))
    around = _playing_back(inputs_then_dys[-1], recurrence, context.environment)
    tape = [dict(blobs) for _ in run_steps(recurrence, inputs, blobs, around)]

    named = {*input_names, *recurrence.states, *(link.outer for link in recurrence.reads)}
    totals = {name: np.zeros_like(blobs[name]) for name in named}
    for (history, row), dy in zip(
        recurrence.results.values(), dys[: len(recurrence.results)], strict=True
    ):
        totals[history][row:] += dy
    for step, kept in reversed(list(enumerate(tape))):
        for link in reversed(recurrence.writes):
            rows, seed = totals[link.outer][link.rows(step)], seed_of(link.inner)
            kept[seed] = kept.get(seed, 0) + rows.reshape(kept[link.inner].shape)
            rows[...] = 0  # the step overwrote these rows, so their old values get no gradient
        backward.run(replace(context.environment, blobs=kept))
        for link, found in linked.items():
            rows = totals[link.outer][link.rows(step)]
            rows += dense_value(found, kept, rows)
        for name in shared.keys() & input_names:
            totals[name] += dense_value(shared[name], kept, totals[name])
        kept.clear()
    for history, position in recurrence.states.items():
        head = totals[history][: len(totals[history]) - len(tape)]
        totals[input_names[position]] += sum_to(head, inputs[position].shape)
    return [totals[input_names[position]] for position in wanted]


def _playing_back(scope: Blob, recurrence: Recurrence, around: Environment) -> Environment:
    """An environment in which the unrepeatable operators give their recorded outputs."""
    if not recurrence.unrepeatable:
        return around
    if not isinstance(scope, Recording):  # a net stored by an earlier version
        _check_repeatable("RecurrentNetwork", recurrence.program.net)
        return around
    outputs = iter(scope.outputs)

    def recorded(step: Step, inputs: Sequence[Blob], environment: Environment) -> Any:
        if step in recurrence.unrepeatable:
            return next(outputs)
        return around.accelerator and around.accelerator(step, inputs, environment)

    return replace(around, accelerator=recorded)


def _recurrent_rule(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
    arguments = schema_of(StepNetGradient).bind({**arguments_of(op), "wanted": 0})
    recurrence, names = arguments["recurrence"], arguments["input_names"]
    for inner in recurrence.program.steps:
        main = [n for i, n in enumerate(inner.outputs) if i not in inner.operator.auxiliary]
        if changed := [name for name in main if name in recurrence.carried]:
            raise OperatorError(f"{op.type} has no gradient, as it changes {listing(changed)}")
    *_, shared, linked = ThroughTime.of(recurrence)
    reached = {*shared, *(names[position] for position in recurrence.states.values())}
    reached.update(link.outer for link in linked)
    by_output = dict(zip(op.output, dys, strict=True))
    given = [by_output[name] for name in recurrence.results]
    wanted = {names.index(name): dxs[names.index(name)] for name in names if name in reached}
    scopes = [n for n in op.output if n not in recurrence.results and n not in recurrence.states]
    scope = scopes[-1:] if recurrence.unrepeatable else []
    repeated = [
        x.op for x in recurrence.program.steps if not (scope and x in recurrence.unrepeatable)
    ]
    _check_repeatable(op.type, NetDef(op=repeated))
    backward = _replaying("StepNetGradient", op, [*given, *recurrence.results, *scope], wanted)
    backward.arg.extend(op.arg)
    return [backward], wanted


@operator(effect="state")
def BranchGradient(
    *inputs_then_dys: Blob, context: Context, net: Program, input_names: Strings, wanted: Ints
) -> list[Tensor]:
    """The gradient of the If or While in `net`, through the operators that it actually ran."""
    inputs, dys = inputs_then_dys[: len(input_names)], inputs_then_dys[len(input_names) :]
    given = dict(zip(input_names, inputs, strict=True))
    tape, latest = NetDef(), {name: name for name in given}
    first = dict(given)
    for turn, op in enumerate(_taken(net.net.op, replace(context.environment, blobs=first))):
        step = tape.op.add()
        step.CopyFrom(op)
        step.input[:] = [latest[name] for name in op.input]
        latest.update((name, f"{name}@{turn}") for name in op.output)
        step.output[:] = [latest[name] for name in op.output]

    outputs = zip(net.net.op[0].output, dys, strict=True)
    seeds = {latest[name]: dy for name, dy in outputs if name in latest}
    found = add_backward_pass(tape, {name: seed_of(name) for name in seeds})
    blobs = given | {seed_of(name): dy for name, dy in seeds.items()}
    Program(tape).run(replace(context.environment, blobs=blobs))
    if any(op.type == "Python" for op in all_operators(tape)):
        for name in latest.keys() & net.net.op[0].output:
            if not _is_same(first[name], blobs[latest[name]]):
                raise ValueError(f"a Python operator inside it gives another {name!r} on each run")
    return [
        dense_value(found[name], blobs, given[name])
        if name in found
        else np.zeros_like(given[name])
        for name in (input_names[position] for position in wanted)
    ]


def _is_same(a: Blob, b: Blob) -> bool:
    return not isinstance(a, np.ndarray) or np.array_equal(a, b, equal_nan=a.dtype.kind == "f")


def _taken(ops: Iterable[OperatorDef], environment: Environment) -> Iterator[OperatorDef]:
    """Run operators and yield each in turn, with an If or a While unrolled to what it runs."""
    for op in ops:
        nets = defaultdict(NetDef, arguments_of(op))
        if op.type == "If":
            branch = "then_net" if holds(environment.blobs[op.input[0]]) else "else_net"
            yield from _taken(nets[branch].op, environment)
        elif op.type == "While":
            with counted_turns() as turns:
                for _ in turns:
                    yield from _taken(nets["cond_net"].op, environment)
                    if not holds(environment.blobs[op.input[0]]):
                        break
                    yield from _taken(nets["loop_net"].op, environment)
        else:
            Step(op).run(environment)
            yield op


def _branch_rule(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
    names = [name.decode() for name in arguments_of(op)["input_names"]]
    wanted = {names.index(name): dxs[names.index(name)] for name in names if name != names[0]}
    forward = OperatorDef(type=op.type, input=names, output=op.output, arg=op.arg)
    hidden = [name for name in reads(forward) if name not in names]
    hidden += [name for name in writes(forward) if name in names and name not in op.output]
    if hidden:
        raise OperatorError(f"{op.type} has no gradient, as it does not declare {listing(hidden)}")
    _check_repeatable(op.type, NetDef(op=[op]), "Python")  # BranchGradient checks its results
    backward = _replaying("BranchGradient", op, dys, wanted)
    set_argument(backward, "net", NetDef(op=[forward]))
    set_argument(backward, "input_names", names)
    return [backward], wanted


set_rule(_recurrent_rule, "RecurrentNetwork")
set_rule(_branch_rule, "If", "While")


def _check_repeatable(kind: str, net: NetDef, *allowed: str) -> None:
    """Refuse a net that could compute something else, or change something, if it ran again."""
    for op in all_operators(net):
        counts_its_input = op.type in ("Iter", "AtomicIter") and op.input
        is_harmless = op.type in (*_ONLY_LOOK, *allowed) or counts_its_input or any(sub_nets(op))
        if has_effect(op) and not is_harmless:
            what = "random" if traits_of(op.type).effect == "random" else "stateful"
            raise OperatorError(f"{kind} has no gradient with the {what} {op.type} inside it")


def _replaying(
    kind: str, op: OperatorDef, dys: Sequence[str], wanted: dict[int, str]
) -> OperatorDef:
    return make_operator(kind, [*op.input, *dys], wanted.values(), wanted=list(wanted))


def seed_of(name: str) -> str:
    return f"_{name}_given_grad"
