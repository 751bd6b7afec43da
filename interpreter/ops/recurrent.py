"""RecurrentNetwork: a step net, run once for each item of a sequence."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from interpreter.executor import UNWRITTEN, Context, Environment, Program, Step
from interpreter.links import Link, with_shared_rows
from interpreter.ops.control import Scope, counted_turns
from interpreter.ops.counters import CHANGE_THEIR_INPUT
from interpreter.registry import operator, traits_of
from interpreter.schema import Ints, Strings
from interpreter.shapes import DependsOnData, phantom
from netdef.arguments import arguments_of
from netdef.dataflow import all_operators, free_blobs, step_net_of, sub_nets, written_blobs
from netdef.limits import check_limit
from netdef.proto import OperatorDef
from netdef.tensors import Blob, Tensor, describe


@dataclass(frozen=True)
class Recurrence:
    """The step net, and the arguments that tie it to the sequences."""

    program: Program
    states: dict[str, int]
    """The name of each state's history, and the position of the input with its initial value."""
    reads: tuple[Link, ...]
    writes: tuple[Link, ...]
    results: dict[str, tuple[str, int]]
    """For each output, the history that it is a slice of, and the slice's first row."""
    timestep: str
    outside: frozenset[str]
    """The blobs that the step net may read from the enclosing net, declared as inputs or not."""
    carried: tuple[str, ...]
    """The blobs in `outside` that the step net changes, such as a counter."""

    @staticmethod
    def from_arguments(
        *,
        step_net: object,
        recurrent_states: Strings = (),
        initial_recurrent_state_ids: Ints = (),
        link_internal: Strings = (),
        link_external: Strings = (),
        link_offset: Ints = (),
        link_window: Ints = (),
        alias_src: Strings = (),
        alias_dst: Strings = (),
        alias_offset: Ints = (),
        timestep: str = "timestep",
    ) -> "Recurrence":
        windows = link_window or (1,) * len(link_internal)
        try:
            states = dict(zip(recurrent_states, initial_recurrent_state_ids, strict=True))
            ends = zip(link_internal, link_external, link_offset, windows, strict=True)
            links = tuple(Link(*fields) for fields in ends)
            results = dict(zip(alias_dst, zip(alias_src, alias_offset, strict=True), strict=True))
        except ValueError:
            raise ValueError("its lists of states, links or aliases differ in length") from None
        program = Program(with_shared_rows(step_net_of(step_net), links))
        free, written = free_blobs(program.net.op), written_blobs(program.net.op)
        # A write to a row of a sequence is kept only if something else could read it.
        seen = [*link_external, *alias_src, *states]
        writes = tuple(x for x in links if x.inner in written and seen.count(x.outer) > 1)
        outside = frozenset([*free, *link_external, *alias_src])
        carried = tuple(n for n in free if n in written and n not in (*link_internal, timestep))
        return Recurrence(program, states, links, writes, results, timestep, outside, carried)

    @property
    def is_usual(self) -> bool:
        """Whether a step only reads each state's previous row and writes its next one."""
        reads = [x for x in self.reads if x.outer in self.states and x not in self.writes]
        written = {link.outer: link.inner for link in self.writes}
        return (
            all((link.offset, link.window) == (0, 1) for link in reads)
            and all((link.offset, link.window) == (1, 1) for link in self.writes)
            and len(self.writes) == len(written) == len(self.states)
            and not {*written.values(), *self.states} & set(free_blobs(self.program.net.op))
            and all(source in self.states for source, _ in self.results.values())
            and not self.carried
        )

    @cached_property
    def unrepeatable(self) -> frozenset[Step]:
        """The operators that may not run a second time, such as Python or a dequeue."""
        steps = self.program.steps
        return frozenset(x for x in steps if has_effect(x.op) and not any(sub_nets(x.op)))

    @cached_property
    def counters(self) -> tuple[str, ...]:
        """The blobs from outside that the step net changes without naming them as outputs."""
        ops = all_operators(self.program.net)
        names = (op.input[0] for op in ops if op.type in CHANGE_THEIR_INPUT)
        return tuple(name for name in names if name in self.outside)

    def overwrites(self, link: Link) -> bool:
        """Whether the rows that a step reads through a link are overwritten, then or later."""
        return any(x.outer == link.outer and x.offset < link.rows(0).stop for x in self.writes)

    def blank_histories(self, inputs: Sequence[Blob]) -> dict[str, Tensor]:
        """For each state, a phantom with rows for its initial value and for every step."""
        if inputs[0].ndim < 2:
            raise ValueError("its first input should be [steps, batch, ...]")
        steps, batch = inputs[0].shape[:2]
        histories = {}
        for name, position in self.states.items():
            first = inputs[position] if 0 <= position < len(inputs) else None
            if not isinstance(first, np.ndarray) or not _suits(first, batch):
                raise ValueError(
                    f"the initial state in input {position} should be [1, {batch}, size] for a "
                    f"batch of {batch}, but is {describe(first)}"
                )
            head = len(first) if first.ndim == 3 else 1
            histories[name] = phantom((head + steps, batch, first.shape[-1]), first.dtype)
        return histories

    def outputs(
        self, histories: Mapping[str, Tensor], names: Sequence[str], scope: Scope
    ) -> list[Blob]:
        """The named outputs. The last, where Caffe2 keeps each step's blobs, is `scope`."""
        found = {name: histories[name] for name in self.states}
        found |= {name: histories[source][row:] for name, (source, row) in self.results.items()}
        return [found.get(name, scope) for name in names]


def has_effect(op: OperatorDef) -> bool:
    effect = traits_of(op.type).effect
    return bool(effect) and not (effect == "random" and arguments_of(op).get("is_test"))


@dataclass(frozen=True)
class Recording(Scope):
    """The outputs of a step net's unrepeatable operators, in order, for its gradient."""

    outputs: list[list[Blob]] = field(default_factory=list)


def _suits(state: Tensor, batch: int) -> bool:
    """An initial state is [size], [batch, size] or [steps, batch, size]."""
    return state.ndim == 1 or (state.ndim in (2, 3) and state.shape[-2] == batch)


def _recurrent_shape(*inputs: Blob, context: Context, recurrence: Recurrence) -> list[Blob]:
    histories = recurrence.blank_histories(inputs)
    if any(source not in histories for source, _ in recurrence.results.values()):
        raise DependsOnData
    return recurrence.outputs(histories, context.step.outputs, Recording())


@operator(shape=_recurrent_shape, auxiliary=(-1,), effect="state")
def RecurrentNetwork(
    sequence: Tensor, *others: Blob, context: Context, recurrence: Recurrence
) -> list[Blob]:
    """Run a step net along the first axis of a sequence, and keep the history of its states."""
    blobs = dict(zip(context.step.inputs, [sequence, *others], strict=True))
    recording = Recording()

    def record(step: Step) -> None:
        if step in recurrence.unrepeatable:
            recording.outputs.append([blobs.get(name, UNWRITTEN) for name in step.outputs])

    after = record if recurrence.unrepeatable else None
    for _ in run_steps(recurrence, [sequence, *others], blobs, context.environment, after):
        pass
    changed = recurrence.carried + recurrence.counters
    context.environment.blobs.update((name, blobs[name]) for name in changed if name in blobs)
    return recurrence.outputs(blobs, context.step.outputs, recording)


def run_steps(
    recurrence: Recurrence,
    inputs: Sequence[Blob],
    blobs: dict[str, Blob],
    around: Environment,
    after: Callable[[Step], None] | None = None,
) -> Iterator[None]:
    """Run the step net on `blobs`, which start as the inputs, and yield after each step."""
    blanks = recurrence.blank_histories(inputs)
    steps = len(inputs[0])
    check_limit("iterations", steps, "the steps of a recurrent net")
    outside = recurrence.outside.difference(blobs)
    blobs.update((name, around.blobs[name]) for name in outside if name in around.blobs)
    for name, blank in blanks.items():
        blobs[name] = history = np.zeros(blank.shape, blank.dtype)
        history[: len(history) - steps] = inputs[recurrence.states[name]]
    environment = replace(around, blobs=blobs)
    for link in recurrence.writes:
        if link.outer not in blanks:
            blobs[link.outer] = _linked(link, blobs, steps).copy()
    reads = [(x, _linked(x, blobs, steps), recurrence.overwrites(x)) for x in recurrence.reads]

    with counted_turns() as turns:
        for step, _ in zip(range(steps), turns, strict=False):
            blobs[recurrence.timestep] = np.array([step], np.int32)
            for link, outer, changes in reads:
                rows = outer[link.rows(step)]
                blobs[link.inner] = rows.copy() if changes else rows
            recurrence.program.run(environment, after)
            for link in recurrence.writes:
                _store(blobs[link.inner], blobs[link.outer][link.rows(step)], link)
            yield


def _linked(link: Link, blobs: Mapping[str, Blob], steps: int) -> Tensor:
    outer, needed = blobs.get(link.outer), link.rows(steps - 1).stop
    if not isinstance(outer, np.ndarray) or link.offset < 0 or outer.shape[:1] < (needed,):
        raise ValueError(f"{link.outer!r} should have {needed} rows, but is {describe(outer)}")
    return outer


def _store(state: Tensor, rows: Tensor, link: Link) -> None:
    if state.size != rows.size:
        raise ValueError(f"{link.inner!r} should be {describe(rows)}, but is {describe(state)}")
    rows[...] = state.reshape(rows.shape)
