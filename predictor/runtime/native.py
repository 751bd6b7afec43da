"""The native back end: a graph's plan, run in C without the GIL."""

import ctypes
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from netdef.tensors import Tensor
from predictor.ir.graph import Graph, Node
from predictor.ir.sharing import shared
from predictor.plan.builder import Options
from predictor.plan.catalog import constant
from predictor.plan.lower import lower
from predictor.plan.program import ARENA, Array, Detour, MachineCode
from predictor.plan.steps import Call, Host
from predictor.profiling import Timing, flops
from predictor.runtime.encoding import Tables
from predictor.runtime.library import Team, Variant, variants
from predictor.runtime.packing import Packer, allocate
from predictor.runtime.running import OtherSizes, Refused, Run, run_on_host

DONE, PAUSED, REFUSED = constant("done"), constant("paused"), constant("refused")
NEEDS_MEMORY, NEEDS_HOST = constant("needs_memory"), constant("needs_host")
NOT_FINITE = constant("not_finite")


class _NotFinite(Exception):
    """Winograd's tiles would spread a NaN or an infinity too far."""


class _Arena:
    """The working memory of one run at a time. It grows to the most that a run has needed."""

    def __init__(self) -> None:
        self.memory, self.address = np.empty(0, np.uint8), 0

    def grow(self, nbytes: int, keeps: bool) -> None:
        """Grow by at least half. The extra pages cost nothing until they are touched."""
        nbytes, kept = max(nbytes, len(self.memory) * 3 // 2), self.memory if keeps else ()
        self.memory, self.address = np.empty(0, np.uint8), 0
        memory = allocate(nbytes)
        memory[: len(kept)] = kept
        self.memory, self.address = memory, memory.ctypes.data


class NativeCompiler:
    """Compiles graphs to plans that share one thread pool and their working memory."""

    def __init__(self, options: Options, variant: Variant | None = None) -> None:
        self.options, self.variant = options, variant or variants()[0]
        self.team = shared(Team, self.variant.library, options.threads)
        self.idle_arenas: list[_Arena] = []

    def __call__(self, graph: Graph) -> "NativeExecutable":
        return NativeExecutable(graph, self, self.options)


class NativeExecutable:
    def __init__(self, graph: Graph, compiler: NativeCompiler, options: Options) -> None:
        self._graph, self._options, self.compiler = graph, options, compiler
        self.program = MachineCode(lower(graph, options))
        self.tables = Tables(self.program, compiler.variant)
        self.packer = Packer(compiler.variant, compiler.team, self.program.plan.packing)
        self._idle: list[_Session] = []

    def run(self, inputs: Sequence[Tensor], run: Run) -> list[Tensor]:
        arenas = self.compiler.idle_arenas
        try:
            session = self._idle.pop()
        except IndexError:
            session = _Session(self)
        try:
            arena = arenas.pop()
        except IndexError:
            arena = _Arena()
        try:
            return session.run(inputs, arena, run)
        except _NotFinite:
            pass
        finally:
            session.forget_run()
            arenas.append(arena)
            self._idle.append(session)
        return self._without_winograd.run(inputs, run)

    def kernel_names(self) -> dict[Node, list[str]]:
        found = defaultdict(list)
        for call in self.program.plan.calls:
            for node in *call.earlier, call.node:
                found[node].append(call.kernel)
        return found

    @cached_property
    def _without_winograd(self) -> "NativeExecutable":
        return NativeExecutable(self._graph, self.compiler, self._options._replace(winograd=False))


class _Session:
    """The registers and the blocks of one run at a time."""

    def __init__(self, executable: NativeExecutable) -> None:
        program = self._program = executable.program
        self._packer, self._tables = executable.packer, executable.tables
        self._team = executable.compiler.team
        self._registers = (ctypes.c_int64 * len(program.registers))(*program.registers)
        self._blocks = (ctypes.c_void_p * len(program.blocks))()
        self._capacities = (ctypes.c_ssize_t * len(program.blocks))()
        self._arrays: list[Any] = [None] * len(program.blocks)
        self._of_one_run = [ARENA]
        for block, buffer in enumerate(program.blocks):
            if buffer and buffer.constant is not None:
                self._hold(block, buffer.constant)
            elif buffer and buffer.role in ("input", "output", "host"):
                self._of_one_run.append(block)
        self._machine = self._tables.machine(self._registers, self._blocks, self._capacities)
        self._address = ctypes.addressof(self._machine)
        self._nb_run = executable.compiler.variant.library.nb_run

    def run(self, inputs: Sequence[Tensor], arena: _Arena, run: Run) -> list[Tensor]:
        program, registers, machine = self._program, self._registers, self._machine
        for register, position, axis in program.measures:
            registers[register] = inputs[position].shape[axis]
        for block, array in zip(program.inputs, inputs, strict=True):
            flags = array.flags
            self._hold(block, array if flags.c_contiguous and flags.aligned else array.copy())
        self._use(arena)
        clock = None if run.timings is None else _Clock(program)
        seconds, version, machine.next = clock and clock.address, run.observations.version, 0

        # C comes back every so often, so that Python can handle signals.
        while (status := self._nb_run(self._address, self._team.address, seconds)) != DONE:
            _, keeps, a, b = program.instructions[machine.next - 1]
            if status == NEEDS_MEMORY:
                self._provide(a, registers[b], bool(keeps), arena)
            elif status == NEEDS_HOST:
                self._take(program.detours[a], run, clock)
            elif status != PAUSED:
                failures = {REFUSED: Refused(), NOT_FINITE: _NotFinite()}
                raise failures.get(status, OtherSizes(self._symbols()))

        if run.observations.version != version:
            run.observations.note_symbols(program.plan.scope, self._symbols())
        if clock and run.timings is not None:
            run.timings += clock.timings(self._symbols())
        outputs = zip(program.outputs, program.ranks, program.plan.outputs, strict=True)
        return [self._output(array, registers[rank], view.dtype) for array, rank, view in outputs]

    def forget_run(self) -> None:
        for block in self._of_one_run:
            self._arrays[block], self._capacities[block] = None, 0

    def _symbols(self) -> dict[int, int]:
        return {symbol: self._registers[at] for symbol, at in self._program.symbols.items()}

    def _hold(self, block: int, array: Tensor) -> None:
        self._arrays[block], self._capacities[block] = array, array.nbytes
        self._blocks[block] = array.ctypes.data

    def _use(self, arena: _Arena) -> None:
        self._arrays[ARENA], self._capacities[ARENA] = arena.memory, len(arena.memory)
        self._blocks[ARENA] = arena.address

    def _provide(self, block: int, nbytes: int, keeps: bool, arena: _Arena) -> None:
        buffer = self._program.blocks[block]
        if buffer is None:
            self._arrays[ARENA] = None
            arena.grow(nbytes, keeps)
            self._use(arena)
        elif buffer.role == "packed":
            self._hold(block, self._packer.packed(buffer))
        elif buffer.role == "output":
            self._hold(block, np.empty(nbytes // buffer.dtype.itemsize, buffer.dtype))
        else:
            kept = self._arrays[block] if self._capacities[block] else ()
            memory = allocate(max(nbytes, 2 * len(kept)))
            memory[: len(kept)] = kept
            self._hold(block, memory)

    def _output(self, array: Array, rank: int, dtype: np.dtype[Any]) -> Tensor:
        result: Tensor | None = self._arrays[array.place.block]
        shape = [self._registers[size] for size in array.shape[len(array.shape) - rank :]]
        if result is None:
            return np.empty(shape, dtype)  # which has no elements
        result.resize(shape, refcheck=False)
        return result

    def _view(self, array: Array, dtype: np.dtype[Any]) -> Tensor:
        registers, (block, offset) = self._registers, array.place
        shape = [registers[size] for size in array.shape]
        if 0 in shape:
            return np.empty(shape, dtype)
        strides = [registers[stride] * dtype.itemsize for stride in array.strides]
        view: Tensor = np.ndarray(shape, dtype, self._arrays[block], registers[offset], strides)
        view.flags.writeable = False
        return view

    def _take(self, detour: Detour, run: Run, clock: "_Clock | None") -> None:
        start, node = time.perf_counter(), detour.step.node
        for block in detour.released:
            self._arrays[block] = None
        inputs = [
            self._view(array, x.dtype) if x.constant is None else x.constant
            for array, x in zip(detour.inputs, node.inputs, strict=True)
        ]
        for array, result in zip(detour.outputs, run_on_host(node, inputs, run), strict=True):
            # An array that does not own its data may be a view of memory that will be reused.
            is_own = result.flags.owndata and result.flags.c_contiguous
            self._hold(array.place.block, result if is_own else result.copy())
            for register, size in zip(array.shape, result.shape, strict=True):
                self._registers[register] = size
        if clock:
            clock.on_host[node] += time.perf_counter() - start


class _Clock:
    def __init__(self, program: MachineCode) -> None:
        self._program = program
        self._seconds_and_runs = np.zeros((len(program.invocations), 2))
        self.address = self._seconds_and_runs.ctypes.data
        self.on_host: dict[Node, float] = defaultdict(float)

    def timings(self, symbols: dict[int, int]) -> list[Timing]:
        plan, found = self._program.plan, []
        rows = iter(self._seconds_and_runs.tolist())
        for step in plan.body.walk():
            if isinstance(step, Host) and step.node in self.on_host:
                found.append(Timing(step.node, "reference", self.on_host[step.node], 0))
            elif isinstance(step, Call) and (row := next(rows))[1]:
                nodes = (*step.earlier, step.node)
                work = sum(flops(n, lambda size: plan.scope.evaluate(size, symbols)) for n in nodes)
                node = step.node
                if step.earlier:
                    node = replace(node, steps=[each for n in nodes for each in n.steps])
                found.append(Timing(node, step.kernel, row[0], work * int(row[1])))
        return found
