"""Gives a plan's buffers their places in the blocks of memory that an app hands over.

Packed memory holds a stamp, then the packed weights, then the constants that are used as they are.
It is filled in that order, so each packing step can unpack its sources just past its own result.
"""

from dataclasses import dataclass
from typing import NamedTuple

from exporter.c.lowering import Lowered
from exporter.c.weights import WeightsFile, WeightsWriter
from exporter.shrinking.forms import Precision
from interpreter.symbolic.sizes import round_up
from netdef.errors import LimitError
from netdef.tensors import Tensor
from predictor.plan import catalog, steps
from predictor.plan.steps import Parameters
from predictor.plan.views import ALIGNMENT, Buffer

LARGEST_BLOCK = 2**32 - 1
"""Bytes. The exported calls have their offsets in 32 bits."""
_STAMP_BYTES = 64
_BYTES_PER_PART = 1 << 18


class Place(NamedTuple):
    block: str
    """As runtime.c names it."""
    offset: int = 0


class Call(NamedTuple):
    kernel: str
    structure: str
    parameters: Parameters
    operands: list[Place | None]
    parts: int = 1
    origin: steps.Call | None = None


@dataclass(frozen=True)
class Calls:
    packing: list[Call]
    running: list[Call]
    weights: WeightsFile
    packed_bytes: int
    arena_bytes: int
    """Both have room to be aligned."""


class _Packed:
    """Packed memory, and the calls that fill it."""

    def __init__(self, precision: Precision, threads: int) -> None:
        self.file, self.calls, self._threads = WeightsWriter(precision), list[Call](), threads
        self.end = self.size = _STAMP_BYTES

    def take(self, nbytes: int) -> Place:
        place = Place("PACKED", self.end)
        self.end += round_up(nbytes, ALIGNMENT)
        self.size = max(self.size, self.end)
        return place

    def load(self, array: Tensor) -> Place:
        place, (kernel, parameters, offsets) = self.take(array.nbytes), self.file.store(array)
        operands: list[Place | None] = [place, *(Place("WEIGHTS", at) for at in offsets)]
        parts = min(self._threads, 1 + array.nbytes // _BYTES_PER_PART)
        self.calls.append(Call(kernel, "nb_unpack", parameters, operands, parts))
        return place

    def load_constants(self, step: steps.Call, places: dict[Buffer, Place]) -> None:
        for view in filter(None, step.operands):
            if view.buffer.constant is not None and view.buffer not in places:
                places[view.buffer] = self.load(view.buffer.constant)

    def pack(self, step: steps.Call) -> tuple[Buffer, Place]:
        assert step.operands[0]
        result = step.operands[0].buffer
        places, end = {result: self.take(result.nbytes)}, self.end
        self.load_constants(step, places)
        self.calls.append(_call(step, places))
        self.end = end
        return result, places[result]


def lay_out(lowered: Lowered, precision: Precision) -> Calls:
    plan, packed = lowered.plan, _Packed(precision, lowered.threads)
    places = {buffer: Place("ARENA", offset) for buffer, offset in plan.offsets.items()}
    places.update(map(packed.pack, plan.packing.values()))
    for call in plan.calls:
        packed.load_constants(call, places)
    for block, views in ("INPUT", plan.inputs), ("OUTPUT", plan.outputs):
        places.update((view.buffer, Place(f"{block} + {i}")) for i, view in enumerate(views))

    running = [_call(call, places) for call in plan.calls]
    sizes = packed.size + ALIGNMENT, plan.arena_bytes + ALIGNMENT
    ports = (value.size * value.dtype.itemsize for _, value in lowered.inputs + lowered.outputs)
    if (largest := max(*sizes, packed.file.size, *ports)) > LARGEST_BLOCK:
        raise LimitError(
            f"the model needs {largest:,} bytes in one block of memory, "
            f"and exported C allows {LARGEST_BLOCK:,}"
        )
    return Calls(packed.calls, running, packed.file.finish(), *sizes)


def _call(step: steps.Call, places: dict[Buffer, Place]) -> Call:
    operands: list[Place | None] = [None] * len(step.operands)
    for index, view in enumerate(step.operands):
        if view:
            block, start = places[view.buffer]
            operands[index] = Place(block, start + view.offset * view.dtype.itemsize)
    return Call(
        step.kernel,
        catalog.kernels()[step.kernel].structure,
        step.parameters,
        operands,
        step.parts,
        step,
    )
