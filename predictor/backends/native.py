"""The native back end: a graph's plan, run in C without the GIL."""

import ctypes
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from netdef.tensors import Tensor
from predictor.backends.interface import Timing
from predictor.backends.native_library import Job, StepTable, Team, Variant, variants
from predictor.backends.native_memory import Layout, allocate
from predictor.backends.numpy_kernels import prepare
from predictor.graph.ir import Graph
from predictor.graph.sharing import shared
from predictor.plan.lower import lower
from predictor.plan.steps import Fallback, Step


def missing() -> str | None:
    """Why this back end cannot be used, if it cannot."""
    try:
        variants()
    except OSError as error:
        return str(error)
    return None


def compile_graph(graph: Graph, threads: int) -> "NativeExecutable":
    return NativeExecutable(graph, threads, variants()[0])


class NativeExecutable:
    def __init__(self, graph: Graph, threads: int, variant: Variant, winograd: bool = True) -> None:
        self._graph, self._threads, self.variant = graph, threads, variant
        self.plan = lower(graph, threads, winograd=winograd)
        self.team = shared(Team, variant.library, threads)
        self.layout = Layout(self.plan, variant, self.team)
        self.table = StepTable(variant, len(self.plan.steps))
        self.fallbacks: list[tuple[int, Fallback, Callable[..., Any]]] = []
        for index, step in enumerate(self.plan.steps):
            places = [self.layout.place(view) for view in step.operands]
            if isinstance(step, Step):
                self.table.put(index, step, places)
            else:
                self.fallbacks.append((index, step, prepare(step.node)))

        tiled = any(step.kernel == "pack_winograd" for step in self.plan.packing)
        self._watched = [i for i, v in enumerate(graph.outputs) if tiled and v.dtype.kind == "f"]
        self._idle: list[Session] = []

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        session = self._borrow()
        outputs = session.run(inputs)
        self._idle.append(session)
        for index in self._watched:
            if np.isnan(outputs[index]).any():  # Winograd's tiles may have spread it too far
                return self._without_winograd.run(inputs)
        return outputs

    def profile(self, inputs: Sequence[Tensor]) -> list[Timing]:
        session = self._borrow()
        session.run(inputs)
        timings = [
            Timing(step.node, step.kernel if isinstance(step, Step) else "numpy", seconds)
            for step, seconds in zip(self.plan.steps, session.seconds, strict=True)
        ]
        self._idle.append(session)
        return timings

    def _borrow(self) -> "Session":
        try:
            return self._idle.pop()
        except IndexError:
            return Session(self)

    @cached_property
    def _without_winograd(self) -> "NativeExecutable":
        return NativeExecutable(self._graph, self._threads, self.variant, winograd=False)


class Detour(NamedTuple):
    """A step that numpy runs, on views of a session's memory."""

    position: int
    function: Callable[..., Any]
    inputs: list[Tensor]
    outputs: list[Tensor]


class Session:
    """The memory of one run at a time, and all that can be worked out before it starts."""

    def __init__(self, executable: NativeExecutable) -> None:
        plan, layout = executable.plan, executable.layout
        self._memory = memory = allocate(layout.run_bytes)
        self._inputs = [layout.array(view, memory) for view in plan.inputs]
        self._outputs = [layout.array(view, memory) for view in plan.outputs]
        self._detours = [
            Detour(
                index,
                function,
                [layout.array(view, memory) for view in step.inputs],
                [layout.array(view, memory) for view in step.outputs],
            )
            for index, step, function in executable.fallbacks
        ]

        arrays = [memory, *layout.weights]
        self._blocks = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        self.seconds = (ctypes.c_double * len(plan.steps))()
        self._job = Job(
            variant=executable.variant.address,
            steps=ctypes.addressof(executable.table.steps),
            blocks=ctypes.addressof(self._blocks),
            team=executable.team.address,
            seconds=ctypes.addressof(self.seconds),
        )
        self._address = ctypes.addressof(self._job)
        self._nb_run = executable.variant.library.nb_run

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        for target, array in zip(self._inputs, inputs, strict=True):
            target[...] = array
        start = 0
        for detour in self._detours:
            self._run_steps(start, detour.position)
            self._take(detour)
            start = detour.position + 1
        self._run_steps(start, len(self.seconds))
        return [array.copy() for array in self._outputs]

    def _run_steps(self, start: int, end: int) -> None:
        while start < end:  # C comes back every so often, so that Python can handle signals
            start = self._nb_run(self._address, start, end)

    def _take(self, detour: Detour) -> None:
        began = time.perf_counter()
        results = detour.function(*detour.inputs)
        arrays = results if isinstance(results, list) else [results]
        for target, array in zip(detour.outputs, arrays, strict=True):
            target[...] = array
        self.seconds[detour.position] = time.perf_counter() - began
