"""A routine is one operator's kernel calls, for inputs of given shapes and strides.

A function that writes one has its operator's signature, with a `Draft` first and views for blobs.
If it refuses by raising, the reference operator runs instead, and reports any real error.
"""

import ctypes
import math
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from interpreter.executor import Accelerator, Environment, Step
from interpreter.ownership import freeze
from interpreter.symbolic.scope import Scope
from netdef.errors import NetbrewError
from netdef.limits import check_size, limits
from netdef.tensors import Blob, Shape, Tensor
from predictor.frontend.translation import NoKernel, need
from predictor.ir.graph import FLOAT32, Graph
from predictor.ir.sharing import shared
from predictor.plan import elementwise
from predictor.plan.builder import Builder, Options
from predictor.plan.catalog import constant
from predictor.plan.program import MachineCode
from predictor.plan.steps import Call, Parameters
from predictor.plan.views import ALIGNMENT, Buffer, PlanningError, View
from predictor.runtime.cores import usable_cores
from predictor.runtime.encoding import Tables
from predictor.runtime.library import Team, variants

Layout: TypeAlias = tuple[Shape, Shape, np.dtype[Any]]
"""An array's shape, strides in bytes, and type."""

ROUTINES_KEPT = 1024
_DONE, _PAUSED = constant("done"), constant("paused")
_WEIGHT = 1  # the position of the input that kernels may pack
_scratch = threading.local()


@cache
def threads() -> int:
    """The number of threads that Caffe2 and BLAS would use."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(int(wanted), usable_cores()), 1) if wanted.isdecimal() else usable_cores()


class Draft(Builder):
    """Collects a routine's calls."""

    def __init__(self) -> None:
        super().__init__(Graph(Scope()), Options(threads(), winograd=False))
        self.node = None  # type: ignore[assignment]

    def output(self, *shape: int) -> View:
        """A buffer for a result, which may be returned with its axes in any order."""
        return Buffer("output", math.prod(check_size(shape, FLOAT32)), FLOAT32).view(shape)

    def compact(self, x: View) -> View:
        return x if x.is_dense else elementwise.compact(self, x)

    def formula(self, name: str, *xs: View | float, out: View | None = None) -> View:
        """One of `elementwise.binary`'s operations. The first operand has the result's shape."""
        views = [x if isinstance(x, View) else self.scalar(x) for x in xs]
        out = out or self.temporary(views[0].shape)
        elementwise.binary(self, name, out, *views)
        return out

    def pack(self, kernel: str, parameters: Parameters, size: int, *sources: View | None) -> View:
        """Pack an input weight separately from the other calls, so the result can be cached."""
        if any(source and source.buffer.role != "input" for source in sources):
            return super().pack(kernel, parameters, size, *sources)
        packed = Buffer("packed", size, FLOAT32).view(check_size([size]))
        self.emit(kernel, parameters, [packed, *sources], self.parts(size))
        call = self.block.steps.pop()
        assert isinstance(call, Call)
        self.packing[packed.buffer] = call
        return packed


class _Calls:
    """Kernel calls that are ready to run on given blocks of memory, from any number of threads."""

    def __init__(self, calls: Sequence[Call], places: dict[Buffer, tuple[int, int]]) -> None:
        program, variant = MachineCode.of_calls(calls, places), variants()[0]
        self._tables, self._nb_run = Tables(program, variant), variant.library.nb_run
        self._registers = (ctypes.c_int64 * len(program.registers))(*program.registers)
        self._machine = self._tables.machine(self._registers, self._registers, self._registers)
        self._team = shared(Team, variant.library, threads())

    def run(self, blocks: Any) -> bool:
        machine = type(self._machine).from_buffer_copy(self._machine)
        machine.blocks = ctypes.addressof(blocks)
        address, team = ctypes.addressof(machine), self._team.address
        while (status := self._nb_run(address, team, None)) == _PAUSED:
            pass
        return bool(status == _DONE)


class _Memory(NamedTuple):
    array: Tensor
    offset: int
    address: int


def _aligned(nbytes: int) -> _Memory:
    array = np.empty(nbytes + ALIGNMENT, np.uint8)
    start = ctypes.addressof(ctypes.c_char.from_buffer(array.data))  # quicker than array.ctypes
    return _Memory(array, -start % ALIGNMENT, start + -start % ALIGNMENT)


class Routine:
    """A compiled routine. Its memory blocks: scratch, packed weight, inputs, outputs, constants."""

    def __init__(self, draft: Draft, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        calls, packing = draft.finish().calls, list(draft.packing.values())
        buffers = dict.fromkeys(v.buffer for c in packing + calls for v in c.operands if v)
        constants = [buffer for buffer in buffers if buffer.constant is not None]
        whole = [view.buffer for view in (*inputs, *outputs)] + constants
        places = {buffer: (block, 0) for block, buffer in enumerate(whole, 2)}
        sizes = [0, 0]
        for buffer in buffers:
            if buffer not in places:
                block = int(buffer.role == "packed")
                places[buffer] = block, sizes[block]
                sizes[block] += buffer.room
        self._scratch_bytes, self.packed_bytes = sizes
        self._calls, self._packing = _Calls(calls, places), _Calls(packing, places)
        self._constants = [np.asarray(buffer.constant) for buffer in constants]
        self._addresses = [array.ctypes.data for array in self._constants]
        self._blocks = ctypes.c_void_p * (2 + len(whole))
        self._outputs = [
            (y.buffer.nbytes, y.shape, [4 * step for step in y.strides]) for y in outputs
        ]

    def packed(self, inputs: Sequence[Tensor]) -> _Memory:
        """Pack the weight among these inputs, for `run`."""
        packed = _aligned(self.packed_bytes)
        self._packing.run(self._blocks(0, packed.address, *(x.ctypes.data for x in inputs)))
        return packed

    def run(self, inputs: Sequence[Tensor], packed: _Memory | None) -> list[Blob] | None:
        """The outputs, or None if a kernel fails, as Winograd's do on a NaN."""
        scratch = _scratch_of(self._scratch_bytes + (0 if packed else self.packed_bytes))
        addresses = [scratch, packed.address if packed else scratch + self._scratch_bytes]
        addresses += [x.ctypes.data for x in inputs]
        outputs = []
        for nbytes, shape, strides in self._outputs:
            array, offset, address = _aligned(nbytes)
            outputs.append(np.ndarray(shape, FLOAT32, array, offset, strides))
            addresses.append(address)
        blocks = self._blocks(*addresses, *self._addresses)
        if self.packed_bytes and not packed:
            self._packing.run(blocks)
        return outputs if self._calls.run(blocks) else None


def _scratch_of(nbytes: int) -> int:
    """The address of this thread's scratch memory, which grows to the most that was asked for."""
    if getattr(_scratch, "nbytes", -1) < nbytes:
        _scratch.memory, _scratch.nbytes = _aligned(nbytes), nbytes
    address: int = _scratch.memory.address
    return address


class _LastRun(NamedTuple):
    key: object
    routine: Routine | None
    weight: "weakref.ref[Tensor] | None" = None
    packed: _Memory | None = None


def routine(write: Callable[..., Sequence[View]]) -> Accelerator:
    """Turn a function that emits an operator's kernel calls into an `Accelerator`."""

    def run(step: Step, inputs: Sequence[Blob], environment: Environment) -> list[Blob] | None:
        layouts = [(x.shape, x.strides, x.dtype) for x in inputs if x.flags.aligned]
        if len(layouts) < len(inputs):
            return None
        last, key = step.memory.get("routine"), (layouts, limits.tensor_bytes)
        if not last or last.key != key:
            found = _written(write, tuple(layouts), limits.tensor_bytes, **step.arguments)
            last = step.memory["routine"] = _LastRun(key, found)
        if last.routine and last.routine.packed_bytes:
            last = step.memory["routine"] = _with_weight(last, step, inputs, environment)
        return last.routine.run(inputs, last.packed) if last.routine else None

    return run


def _with_weight(
    last: _LastRun, step: Step, inputs: Sequence[Blob], environment: Environment
) -> _LastRun:
    """Freeze and pack a weight that is seen twice in a row, and reuse that until it is replaced."""
    if not last.weight or last.weight() is not inputs[_WEIGHT]:
        return _LastRun(last.key, last.routine, weakref.ref(inputs[_WEIGHT]))
    blobs, name = environment.blobs, step.inputs[_WEIGHT]
    if not last.packed and blobs.get(name) is inputs[_WEIGHT] and freeze(blobs, name, holders=1):
        assert last.routine
        return last._replace(packed=last.routine.packed(inputs))
    return last


@lru_cache(ROUTINES_KEPT)
def _written(
    write: Callable[..., Sequence[View]], layouts: tuple[Layout, ...], limit: int, **arguments: Any
) -> Routine | None:
    try:
        draft, inputs = Draft(), [_view_of(*layout) for layout in layouts]
        return Routine(draft, inputs, write(draft, *inputs, **arguments))
    except (NoKernel, PlanningError, NetbrewError, TypeError, ValueError):
        return None


def _view_of(shape: Shape, strides: Shape, dtype: np.dtype[Any]) -> View:
    need(dtype == FLOAT32 and all(shape) and min(strides, default=0) >= 0, "an input is unusual")
    steps = tuple(stride // 4 for stride in strides)
    span = 1 + sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
    return View(Buffer("input", span, FLOAT32), 0, shape, steps)


def channels_last(x: View, order: str) -> View:
    need(len(x.shape) >= 2, "an input has no channels")
    return x if order == "NHWC" else x.transposed(0, *range(2, len(x.shape)), 1)


def in_order(x: View, order: str) -> View:
    """The inverse of `channels_last`. Channels stay last in memory, which suits the next kernel."""
    rank = len(x.shape)
    return x if order == "NHWC" else x.transposed(0, rank - 1, *range(1, rank - 1))
