"""What a plan is. Nothing in it depends on the processor that will run it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from predictor.graph.ir import Node
from predictor.plan.memory import Buffer, View

Numbers: TypeAlias = Mapping[str, "int | float | tuple[int, ...] | Numbers"]


def named(fields: str, values: tuple[int, ...]) -> Numbers:
    return dict(zip(fields.split(), values, strict=True))


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    """One call of a kernel in `predictor/kernels`."""

    node: Node
    kernel: str
    structure: str
    """The type of its numbers in kernels.h."""
    numbers: Numbers
    """That structure's fields, by name. Those left out are zero."""
    operands: tuple[View | None, ...]
    """The kernel gets the address of each view's first element. The result comes first."""
    parts: int
    """Among how many threads it may be divided."""


@dataclass(frozen=True, eq=False, slots=True)
class Fallback:
    """A node that has no kernel, and is left to numpy."""

    node: Node
    inputs: tuple[View, ...]
    outputs: tuple[View, ...]

    @property
    def operands(self) -> tuple[View, ...]:
        return self.outputs + self.inputs


@dataclass(frozen=True, eq=False)
class Plan:
    inputs: list[View]
    outputs: list[View]
    """Each input and output is the whole of a buffer of its own, in C order."""
    packing: list[Step]
    """To be run once. Each fills one packed buffer from constants."""
    steps: list[Step | Fallback]
    offsets: dict[Buffer, int]
    """Where each arena buffer starts, in bytes."""
    arena_bytes: int
