"""Cuts a net into stages.

Each run of operators that the optimiser understands is compiled when it first meets a set of
shapes. The operators between run on the interpreter, so their results may have any shape: a
detector's head is compiled for the number of proposals that it finds.
"""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from interpreter.executor import Environment, Program, Step
from interpreter.ops.recurrent import Recurrence
from netdef.dataflow import sub_nets, writes, written_blobs
from netdef.tensors import Blob
from predictor.backends.interface import Compiler
from predictor.graph.constants import Task, fold_constants
from predictor.graph.translations import translation_of
from predictor.graph.translations.table import is_built_in
from predictor.stages import Compiled, Interpreted


class Schedule:
    """How to get the blobs `wanted`, if the blobs in `weights` are the same in every run."""

    def __init__(
        self,
        steps: Iterable[Step],
        weights: Mapping[str, Blob],
        wanted: Collection[str],
        compiler: Compiler,
    ) -> None:
        tasks, constants = fold_constants(steps, weights)
        self._results = {name: constants[name] for name in wanted if name in constants}
        self.stages: list[tuple[Compiled | Interpreted, set[str]]] = []
        """Each with the blobs that nothing after it needs."""

        live = set(wanted).difference(constants)
        for part, compiled in reversed(list(_parts(tasks))):
            reads, written = _reads_and_writes(part)
            results = [name for name in written if name in live]
            stage: Compiled | Interpreted
            if compiled:
                stage = Compiled(part, reads, results, compiler)
            else:
                stage = Interpreted(_with_scheduled_nets(part[0], results, compiler), compiler)
            finished = {name for name in reads + ([] if compiled else written) if name not in live}
            self.stages.append((stage, finished))
            live.difference_update(written)
            live.update(reads)
        self.stages.reverse()

    def run(self, environment: Environment, free: bool = True) -> None:
        """`environment` holds the inputs, and is left with the wanted blobs."""
        blobs = environment.blobs
        for stage, finished in self.stages:
            stage.run(environment)
            for name in finished if free else ():
                blobs.pop(name, None)
        blobs.update(self._results)


class _ScheduledNet(Program):
    """A sub-net that runs in stages, unless its operator has put other blobs under its weights."""

    def __init__(
        self, program: Program, weights: dict[str, Blob], wanted: list[str], compiler: Compiler
    ) -> None:
        self.net, self.steps, self._weights = program.net, program.steps, weights
        self._schedule = Schedule(program.steps, weights, wanted, compiler)

    def run(self, environment: Environment, after: Any = None) -> None:
        blobs = environment.blobs
        if all(blobs.get(name) is weight for name, weight in self._weights.items()):
            self._schedule.run(environment, free=False)
        else:
            super().run(environment, after)


def _with_scheduled_nets(task: Task, results: list[str], compiler: Compiler) -> Task:
    """The task, with any sub-nets of its operator scheduled too."""
    written = written_blobs(op for net in sub_nets(task.step.op) for op in net.op)
    if not written:
        return task
    weights = {name: blob for name, blob in task.constants.items() if name not in written}

    def scheduled(argument: Any) -> Any:
        if isinstance(argument, Recurrence):
            return replace(argument, program=scheduled(argument.program))
        if not isinstance(argument, Program):
            return argument
        own = written_blobs(argument.net.op)
        # What a loop writes, its next turn may read.
        wanted = [name for name in own if name in results or task.step.op.type != "If"]
        return _ScheduledNet(argument, weights, wanted, compiler)

    step = copy.copy(task.step)
    step.arguments = {name: scheduled(value) for name, value in step.arguments.items()}
    return task._replace(step=step)


def _parts(tasks: list[Task]) -> Iterator[tuple[list[Task], bool]]:
    """Runs of tasks to compile, and single ones to interpret."""
    for compilable, run in groupby(tasks, _is_compilable):
        part = list(run)
        if compilable and any(map(_computes, part)):
            yield part, True
        else:
            yield from (([task], False) for task in part)


def _is_compilable(task: Task) -> bool:
    step = task.step
    if task.gives_sizes:
        return True
    if translation := translation_of(step):
        settings = step.inputs[translation.data :] if translation.data else ()
        return not task.has_hidden_inputs and {*task.constants, *task.sizes}.issuperset(settings)
    quantised = step.op.type.startswith("Int8") and step.op.type != "Int8RoIAlign"
    return quantised and is_built_in(step) and step.operator.shape is not None


def _computes(task: Task) -> bool:
    translation = translation_of(task.step)
    return not task.gives_sizes and (not translation or translation.computes)


def _reads_and_writes(tasks: list[Task]) -> tuple[list[str], list[str]]:
    reads: dict[str, None] = {}
    written: dict[str, None] = {}
    for task in tasks:
        reads.update((name, None) for name in task.variables if name not in written)
        written.update(dict.fromkeys(writes(task.step.op)))
    return list(reads), list(written)
