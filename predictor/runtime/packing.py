"""Memory for the kernels, and weights in the order in which they read them."""

import ctypes
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from interpreter.symbolic.sizes import round_up
from netdef.tensors import Tensor
from predictor.ir.sharing import shared
from predictor.plan.program import MachineCode
from predictor.plan.steps import Call
from predictor.plan.views import ALIGNMENT, Buffer
from predictor.runtime.encoding import Tables
from predictor.runtime.library import Team, Variant

HUGE_PAGE = 2 << 20
_LARGEST_POOL = 64 << 20


def allocate(nbytes: int) -> Tensor:
    """Aligned bytes. numpy asks the system for huge pages when it allocates two or more."""
    alignment = HUGE_PAGE if nbytes >= HUGE_PAGE // 2 else ALIGNMENT
    block = np.empty(round_up(nbytes, alignment) + alignment, np.uint8)
    return block[-block.ctypes.data % alignment :][:nbytes]


class Packer:
    """Packs the weights that no other plan has packed, one after another as they will be read."""

    def __init__(self, variant: Variant, team: Team, calls: dict[Buffer, Call]) -> None:
        self.variant, self.team, self._calls = variant, team, calls
        self._packed: dict[Buffer, Tensor] = {}
        self._wanted = sum(round_up(buffer.nbytes, ALIGNMENT) for buffer in calls)
        self._pools: list[Tensor] = []

    def packed(self, buffer: Buffer) -> Tensor:
        if buffer not in self._packed:
            call = self._calls[buffer]
            sources = call.operands[1:]
            offsets = tuple(view and view.offset for view in sources)
            recipe = _Recipe(
                (self.variant, call.kernel, *call.parameters.items(), offsets), self, call
            )
            self._packed[buffer] = shared(
                _pack, recipe, *(v and v.buffer.constant for v in sources)
            )
            recipe.forget()
        return self._packed[buffer]

    def take(self, nbytes: int) -> Tensor:
        nbytes = round_up(nbytes, ALIGNMENT)
        try:
            pool = self._pools.pop()  # so that no other thread has it meanwhile
        except IndexError:
            pool = np.empty(0, np.uint8)
        if len(pool) < nbytes:
            pool = allocate(max(nbytes, min(self._wanted, _LARGEST_POOL)))
        self._wanted -= nbytes
        self._pools.append(pool[nbytes:])
        return pool[:nbytes]


@dataclass(unsafe_hash=True)
class _Recipe:
    """Equal recipes make equal packed weights from the same arrays."""

    key: Hashable
    packer: Packer = field(compare=False)
    call: Call = field(compare=False)

    def forget(self) -> None:
        """Drop the references: the recipe lives on as a key, and must not keep a plan alive."""
        del self.packer, self.call


def _pack(recipe: _Recipe, *sources: Tensor | None) -> Tensor:
    packer, call = recipe.packer, recipe.call
    assert call.operands[0]
    packed = packer.take(call.operands[0].buffer.nbytes)
    program = MachineCode.of_calls([call])
    arrays = [packed if b.constant is None else b.constant for b in filter(None, program.blocks)]
    blocks = (ctypes.c_void_p * len(program.blocks))(None, *(x.ctypes.data for x in arrays))
    capacities = (ctypes.c_ssize_t * len(program.blocks))(0, *(x.nbytes for x in arrays))
    registers = (ctypes.c_int64 * len(program.registers))(*program.registers)
    tables = Tables(program, packer.variant)
    machine = tables.machine(registers, blocks, capacities)
    packer.variant.library.nb_run(ctypes.addressof(machine), packer.team.address, None)
    return packed
