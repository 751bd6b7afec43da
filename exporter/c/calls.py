"""Gives a plan's buffers their places in the blocks of memory that an app hands over.

Packed memory holds a stamp, then the packed weights, then the constants that are used as they are.
It is filled in that order, so each packing step can unpack its sources just past its own result.
"""

from dataclasses import dataclass
from typing import NamedTuple

from exporter.c.lowering import Lowered
from exporter.c.weights import WeightsFile, WeightsWriter
from exporter.shrinking.forms import Precision
from netdef.errors import LimitError
from netdef.tensors import Tensor
from predictor.plan.memory import ALIGNMENT, Buffer, round_up
from predictor.plan.steps import Numbers, Step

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
    numbers: Numbers
    operands: list[Place | None]
    parts: int = 1
    origin: Step | None = None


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
        place, (kernel, numbers, offsets) = self.take(array.nbytes), self.file.store(array)
        operands: list[Place | None] = [place, *(Place("WEIGHTS", at) for at in offsets)]
        parts = min(self._threads, 1 + array.nbytes // _BYTES_PER_PART)
        self.calls.append(Call(kernel, "nb_unpack", numbers, operands, parts))
        return place

    def load_constants(self, step: Step, places: dict[Buffer, Place]) -> None:
        for view in filter(None, step.operands):
            if view.buffer.constant is not None and view.buffer not in places:
                places[view.buffer] = self.load(view.buffer.constant)

    def pack(self, step: Step) -> tuple[Buffer, Place]:
        assert step.operands[0]
        result = step.operands[0].buffer
        places, end = {result: self.take(result.nbytes)}, self.end
        self.load_constants(step, places)
        self.calls.append(_call(step, places))
        self.end = end
        return result, places[result]


def lay_out(lowered: Lowered, precision: Precision) -> Calls:
    plan, packed = lowered.plan, _Packed(precision, lowered.threads)
    steps = [step for step in plan.steps if isinstance(step, Step)]
    places = {buffer: Place("ARENA", offset) for buffer, offset in plan.offsets.items()}
    places.update(map(packed.pack, plan.packing))
    for step in steps:
        packed.load_constants(step, places)
    for index, (_, value) in enumerate(lowered.inputs):
        places[lowered.buffers[value]] = Place(f"INPUT + {index}")

    copies = []
    for index, (_, value) in enumerate(lowered.outputs):
        place = Place(f"OUTPUT + {index}")
        if value in lowered.buffers:
            source = places.setdefault(lowered.buffers[value], place)
        else:
            assert value.constant is not None
            source = packed.load(value.constant)
        if source != place:
            numbers = {"count": value.size * value.dtype.itemsize}
            copies.append(Call("unpack_bytes", "nb_unpack", numbers, [place, source]))

    running = [_call(step, places) for step in steps] + copies
    sizes = packed.size + ALIGNMENT, plan.arena_bytes + ALIGNMENT
    ports = (value.size * value.dtype.itemsize for _, value in lowered.inputs + lowered.outputs)
    if (largest := max(*sizes, packed.file.size, *ports)) > LARGEST_BLOCK:
        raise LimitError(
            f"the model needs {largest:,} bytes in one block of memory, "
            f"and exported C allows {LARGEST_BLOCK:,}"
        )
    return Calls(packed.calls, running, packed.file.finish(), *sizes)


def _call(step: Step, places: dict[Buffer, Place]) -> Call:
    operands: list[Place | None] = [None] * len(step.operands)
    for index, view in enumerate(step.operands):
        if view:
            block, start = places[view.buffer]
            operands[index] = Place(block, start + view.offset * view.dtype.itemsize)
    return Call(step.kernel, step.structure, step.numbers, operands, step.parts, step)
