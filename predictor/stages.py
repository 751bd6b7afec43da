"""The two ways in which a part of a net runs: on the interpreter, or as a compiled graph."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from interpreter.executor import Environment
from interpreter.shapes import phantom
from netdef.errors import NetbrewError
from netdef.tensors import Blob, Int8Tensor, array_of
from predictor.backends.interface import Compiler, Shortcut
from predictor.graph.constants import Task
from predictor.graph.ir import Graph, flops
from predictor.graph.optimise import optimise
from predictor.graph.tracing import trace
from predictor.graph.translations.table import is_built_in
from predictor.profiling import Layer, Profiling, layer_of

PLANS_KEPT = 8
"""By each stage, for the shapes that it met last."""


class Interpreted:
    """One step, on the reference unless the back end has a shortcut for it."""

    def __init__(self, task: Task, compiler: Compiler | None = None) -> None:
        self._step, self._constants = step, constants = task.step, task.constants
        self._shortcut: Shortcut | None = None
        if compiler and is_built_in(step) and step.inputs and len(step.outputs) == 1:
            self._shortcut = compiler.shortcut(step.op.type, constants.get(step.inputs[0]))

    def run(self, environment: Environment) -> None:
        if not isinstance(environment, Profiling):
            self._run(environment)
            return
        layers, start = environment.layers, time.perf_counter()
        first, kernel = len(layers), self._run(environment)
        seconds = time.perf_counter() - start - sum(inner.seconds for inner in layers[first:])
        layers.append(layer_of([self._step], kernel, seconds))

    def _run(self, environment: Environment) -> str:
        """Returns the name of what ran the step."""
        step, blobs = self._step, environment.blobs
        blobs.update(self._constants)
        if self._shortcut and (y := self._shortcut(*map(blobs.get, step.inputs[1:]))) is not None:
            blobs[step.outputs[0]] = y
            return "shortcut"
        step.run(environment)
        return "reference"


class Compiled:
    """Steps whose shapes all follow from those of the blobs that they read."""

    def __init__(
        self, tasks: list[Task], reads: list[str], writes: list[str], compiler: Compiler
    ) -> None:
        self._tasks, self._reads, self._writes = tasks, reads, writes
        is_size = {name: name in task.sizes for task in reversed(tasks) for name in task.variables}
        self._keys = [_sizes_of if is_size[name] else _type_of for name in reads]
        self.plan_for = lru_cache(PLANS_KEPT)(partial(_make_plan, tasks, reads, writes, compiler))

    def run(self, environment: Environment) -> None:
        blobs = environment.blobs
        inputs = list(map(blobs.get, self._reads))
        types = [key(blob) for key, blob in zip(self._keys, inputs, strict=True)]
        if plan := self.plan_for(*types):
            try:
                blobs.update(zip(self._writes, plan.run(inputs), strict=True))
            except (NetbrewError, MemoryError):
                plan = None  # the reference copes, or says which operator is at fault
        if plan is None:
            self._interpret(environment)
        elif isinstance(environment, Profiling):
            environment.layers += plan.profile(inputs)

    def _interpret(self, environment: Environment) -> None:
        given = {name: environment.blobs[name] for name in self._reads if name in environment.blobs}
        scratch = replace(environment, blobs=given)
        for task in self._tasks:
            Interpreted(task).run(scratch)
        environment.blobs.update((name, given[name]) for name in self._writes)


class _Plan:
    """A stage, compiled for one set of shapes."""

    def __init__(self, graph: Graph, compiler: Compiler) -> None:
        self._graph = graph
        self._computed = graph.computed_outputs()
        self._executable = compiler.compile(replace(graph, outputs=self._computed))
        quantised = any(value.quantisation for value in graph.inputs + graph.outputs)
        self._is_plain = self._computed == graph.outputs and not quantised

    def run(self, inputs: Sequence[Blob]) -> list[Blob]:
        if self._is_plain:
            return self._executable.run(inputs)
        arrays = list(map(array_of, inputs))
        known = dict(zip(self._graph.inputs, arrays, strict=True))
        known.update(zip(self._computed, self._executable.run(arrays), strict=True))
        return [
            v.as_blob(known[v] if v.constant is None else v.constant) for v in self._graph.outputs
        ]

    def profile(self, inputs: Sequence[Blob]) -> list[Layer]:
        """One layer for each node, however many kernels that takes."""
        layers: dict[object, Layer] = {}
        for node, kernel, seconds in self._executable.profile(list(map(array_of, inputs))):
            if earlier := layers.get(node):
                kernel = ", ".join(dict.fromkeys([*earlier.kernel.split(", "), kernel]))
                seconds += earlier.seconds
            layers[node] = layer_of(node.steps, kernel, seconds, flops(node))
        return list(layers.values())


def _type_of(blob: Blob) -> Hashable:
    """All of a blob that a plan depends on. None for one that no plan takes."""
    if isinstance(blob, np.ndarray):
        return blob.shape, blob.dtype
    if isinstance(blob, Int8Tensor):
        return blob.data.shape, blob.data.dtype, blob.scale, blob.zero_point
    return None


def _sizes_of(blob: Blob) -> Hashable:
    """A plan depends on the values of a blob that holds sizes."""
    return (blob.shape, blob.dtype, blob.tobytes()) if isinstance(blob, np.ndarray) else None


def _stand_in(shape: Any, dtype: Any, *more: Any) -> Blob:
    match more:
        case [bytes(values)]:
            return np.frombuffer(values, dtype).reshape(shape)
        case [scale, zero_point]:
            return Int8Tensor(phantom(shape, dtype), scale, zero_point)
    return phantom(shape, dtype)


def _make_plan(
    tasks: list[Task], reads: list[str], writes: list[str], compiler: Compiler, *types: Any
) -> _Plan | None:
    """None leaves the stage to the reference, which either copes or says what is wrong."""
    if any(kind is None or 0 in kind[0] for kind in types):
        return None
    try:
        inputs = {name: _stand_in(*kind) for name, kind in zip(reads, types, strict=True)}
        return _Plan(optimise(trace(tasks, inputs, writes)), compiler)
    except (NetbrewError, MemoryError):
        return None
