"""Gives a plan's buffers their memory: the weights once, and the rest for each concurrent run."""

import ctypes
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from netdef.tensors import Tensor
from predictor.backends.native_library import ABSENT, Job, Place, StepTable, Team, Variant
from predictor.graph.sharing import shared
from predictor.plan.memory import ALIGNMENT, Buffer, View, round_up
from predictor.plan.steps import Plan, Step

HUGE_PAGE = 2 << 20


def allocate(nbytes: int) -> Tensor:
    """Aligned bytes. numpy asks the system for huge pages when it allocates two or more."""
    alignment = HUGE_PAGE if nbytes >= HUGE_PAGE // 2 else ALIGNMENT
    block = np.empty(round_up(nbytes, alignment) + alignment, np.uint8)
    return block[-block.ctypes.data % alignment :][:nbytes]


def contiguous(array: Tensor) -> Tensor:
    return np.require(array, requirements=("C", "A"))


class Layout:
    """Numbers the blocks of memory that a plan's steps refer to. Block 0 belongs to one run."""

    def __init__(self, plan: Plan, variant: Variant, team: Team) -> None:
        self.offsets, self.run_bytes = dict(plan.offsets), plan.arena_bytes
        for view in plan.inputs + plan.outputs:
            self.offsets[view.buffer] = self.run_bytes
            self.run_bytes += round_up(view.buffer.nbytes, ALIGNMENT)

        self.weights: list[Tensor] = []
        self._blocks: dict[Buffer, int] = {}
        packer = Packer(variant, team, plan.packing)
        for step in plan.packing:
            assert step.operands[0]
            self._add(step.operands[0].buffer, packer.packed(step))

    def place(self, view: View | None) -> Place:
        if view is None:
            return ABSENT
        buffer, offset = view.buffer, view.offset * view.dtype.itemsize
        if buffer.constant is not None and buffer not in self._blocks:
            self._add(buffer, shared(contiguous, buffer.constant))
        return Place(self._blocks.get(buffer, 0), self.offsets.get(buffer, 0) + offset)

    def array(self, view: View, memory: Tensor) -> Tensor:
        """A view as numpy sees it, given the run's own memory."""
        if not view.size:
            return np.empty(view.shape, view.dtype)
        block, offset = self.place(view)
        strides = [stride * view.dtype.itemsize for stride in view.strides]
        source = self.weights[block - 1] if block else memory
        return np.ndarray(view.shape, view.dtype, source.data, offset, strides)

    def _add(self, buffer: Buffer, array: Tensor) -> None:
        self.weights.append(array)
        self._blocks[buffer] = len(self.weights)


class Packer:
    """Packs the weights that no other plan has packed, one after another as they will be read."""

    def __init__(self, variant: Variant, team: Team, steps: list[Step]) -> None:
        self.variant, self.team = variant, team
        self._needed = sum(_packed_bytes(step) for step in steps)
        self._free: Tensor | None = None

    def packed(self, step: Step) -> Tensor:
        sources = step.operands[1:]
        offsets = tuple(view and view.offset for view in sources)
        recipe = Recipe((self.variant, step.kernel, *step.numbers.items(), offsets), self, step)
        packed = shared(_pack, recipe, *(view and view.buffer.constant for view in sources))
        recipe.forget()
        self._needed -= _packed_bytes(step)
        return packed

    def take(self, nbytes: int) -> Tensor:
        if self._free is None:
            self._free = allocate(self._needed)
        taken, self._free = self._free[:nbytes], self._free[nbytes:]
        return taken


@dataclass(unsafe_hash=True)
class Recipe:
    """Equal recipes make equal packed weights from the same arrays."""

    key: Hashable
    packer: Packer = field(compare=False)
    step: Step = field(compare=False)

    def forget(self) -> None:
        """It lives on as a key, which must not keep a plan alive."""
        del self.packer, self.step


def _packed_bytes(step: Step) -> int:
    assert step.operands[0]
    return round_up(step.operands[0].buffer.nbytes, ALIGNMENT)


def _pack(recipe: Recipe, *sources: Tensor | None) -> Tensor:
    step, variant = recipe.step, recipe.packer.variant
    packed = recipe.packer.take(_packed_bytes(step))
    arrays = [packed, *(None if array is None else contiguous(array) for array in sources)]
    blocks = (ctypes.c_void_p * len(arrays))(*(a if a is None else a.ctypes.data for a in arrays))
    places = [
        Place(block, view.offset * view.dtype.itemsize) if view else ABSENT
        for block, view in enumerate(step.operands)
    ]
    table = StepTable(variant, 1)
    table.put(0, step, places)
    addresses = map(ctypes.addressof, (table.steps, blocks))
    job = Job(variant.address, *addresses, recipe.packer.team.address)
    variant.library.nb_run(ctypes.byref(job), 0, 1)
    return packed
