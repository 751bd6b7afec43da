"""Places the plans' buffers in the blocks of memory that an app provides.

Packed memory holds a stamp, then the packed weights, then the constants that are used as they are.
It is filled in that order, so each packing step can unpack its sources just past its own result.
The arena holds the machine's registers, and then the values.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from exporter.c.bounds import LARGEST_BLOCK, most_bytes
from exporter.c.low_memory import with_weights_in_place
from exporter.c.lowering import Lowered
from exporter.c.weights import Stored, WeightsFile, WeightsWriter
from exporter.shrinking.forms import Precision
from interpreter.symbolic.sizes import round_up
from netdef.errors import LimitError
from netdef.tensors import Tensor
from predictor.ir.graph import UINT8, Node
from predictor.plan.arena import fixed_arena
from predictor.plan.program import MachineCode
from predictor.plan.steps import Call, KernelPlan
from predictor.plan.views import ALIGNMENT, Buffer, View

WEIGHTS, PACKED, ARENA, INPUT = range(4)
"""The blocks, numbered as in runtime.c. The outputs follow the inputs."""

_STAMP_BYTES = 64
_BYTES_PER_PART = 1 << 18


@dataclass(frozen=True)
class Layout:
    packing: MachineCode
    running: list[MachineCode]
    weights: WeightsFile
    register_bytes: int
    packed_bytes: int
    arena_bytes: int
    """This and `packed_bytes` include padding for alignment."""


class _Packed:
    """Packed memory, and the calls that fill it. Plans that pack the same weights share them."""

    def __init__(self, file: WeightsWriter, precision: Precision, threads: int) -> None:
        self._file, self._precision, self._threads = file, precision, threads
        self.calls: list[Call] = []
        self.addresses: dict[Buffer, tuple[int, int]] = {}
        self._end = self.size = _STAMP_BYTES
        self._made: dict[Hashable, View] = {}
        self._stored: dict[int, Stored] = {}

    def pack(self, step: Call) -> tuple[int, int]:
        result, *sources = step.operands
        read = [view and (id(view.buffer.constant), view.offset) for view in sources]
        if (key := (step.kernel, *step.parameters.items(), *read)) not in self._made:
            assert result
            self._made[key] = self._take(result.buffer.nbytes)
            end, operands = self._end, [self._made[key], *sources]
            for index, view in enumerate(sources, 1):
                if view and view.buffer.constant is not None:
                    loaded = self._load(step.node, view.buffer.constant, view.dtype)
                    operands[index] = view._replace(buffer=loaded.buffer)
            self.calls.append(step._replace(operands=tuple(operands)))
            self._end = end
        return self.addresses[self._made[key].buffer]

    def keep(self, node: Node, array: Tensor) -> tuple[int, int]:
        if id(array) not in self._made:
            self._made[id(array)] = self._load(node, array, array.dtype)
        return self.addresses[self._made[id(array)].buffer]

    def _at(self, block: int, offset: int, dtype: np.dtype[np.generic] = UINT8) -> View:
        buffer = Buffer("packed", 0, dtype)
        self.addresses[buffer] = block, offset
        return buffer.view(())

    def _take(self, nbytes: int, dtype: np.dtype[np.generic] = UINT8) -> View:
        view = self._at(PACKED, self._end, dtype)
        self._end += round_up(nbytes, ALIGNMENT)
        self.size = max(self.size, self._end)
        return view

    def _load(self, node: Node, array: Tensor, dtype: np.dtype[np.generic]) -> View:
        if id(array) not in self._stored:
            self._stored[id(array)] = Stored.of(array, self._precision)
        kernel, parameters, sources = self._stored[id(array)]
        result = self._take(array.nbytes, dtype)
        operands = result, *(self._at(WEIGHTS, self._file.offset_of(each)) for each in sources)
        parts = min(self._threads, 1 + array.nbytes // _BYTES_PER_PART)
        self.calls.append(Call(node, kernel, parameters, operands, parts))
        return result


def lay_out(lowered: Lowered, precision: Precision) -> Layout:
    plans, in_place = lowered.plans, not lowered.options.keeps_packed
    if in_place:
        plans = with_weights_in_place(plans, precision, lowered.options.threads)
    file = WeightsWriter(ALIGNMENT if in_place else 4)
    packed = _Packed(file, precision, lowered.options.threads)
    addresses = {b: packed.pack(step) for plan in plans for b, step in plan.packing.items()}
    arena_bytes = 0
    for plan in plans:
        for node, buffer, array in _constants(plan):
            at = (WEIGHTS, file.offset_of(array)) if in_place else packed.keep(node, array)
            addresses[buffer] = at
        for block, view in enumerate([*plan.inputs, *plan.outputs], INPUT):
            addresses[view.buffer] = block, 0
        needs = most_bytes(plan).items()
        rooms = {b: round_up(max(n, 0), ALIGNMENT) for b, n in needs if b not in addresses}
        _check_block(max(rooms.values(), default=0))
        for buffer, offset in fixed_arena(plan.body, rooms).items():
            addresses[buffer] = ARENA, offset
            arena_bytes = max(arena_bytes, offset + rooms[buffer])

    running = [MachineCode(plan, addresses) for plan in plans]
    registers = round_up(8 * max(len(program.registers) for program in running), ALIGNMENT)
    sizes = packed.size + ALIGNMENT, registers + arena_bytes + ALIGNMENT
    _check_block(max(*sizes, file.size, *(p.nbytes for p in lowered.inputs + lowered.outputs)))
    packing = MachineCode.of_calls(packed.calls, packed.addresses)
    return Layout(packing, running, file.finish(), registers, *sizes)


def _constants(plan: KernelPlan) -> list[tuple[Node, Buffer, Tensor]]:
    return [
        (call.node, view.buffer, view.buffer.constant)
        for call in plan.calls
        for view in call.operands
        if view and view.buffer.constant is not None
    ]


def _check_block(nbytes: int) -> None:
    if nbytes > LARGEST_BLOCK:
        raise LimitError(
            f"the model needs {nbytes:,} bytes in one block of memory, "
            f"and exported C allows {LARGEST_BLOCK:,}"
        )
