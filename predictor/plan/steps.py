"""What a plan is. Its sizes may be symbolic, and nothing in it depends on the processor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from interpreter.symbolic.scope import Scope
from interpreter.symbolic.sizes import Size, maximum
from predictor.ir.graph import Measure, Node
from predictor.plan.views import Buffer, View

Parameters: TypeAlias = Mapping[str, Any]
"""A struct of kernels.h, by field name. A value is a number, the name of a constant, a tuple for an
array, or a nested struct. Fields that are left out are zero."""

Failure: TypeAlias = Literal["refused", "not_finite"]


def named(fields: str, values: tuple[object, ...]) -> Parameters:
    return dict(zip(fields.split(), values, strict=True))


class Call(NamedTuple):
    """Run a kernel of `predictor/kernels`."""

    node: Node
    kernel: str
    parameters: Parameters
    operands: tuple[View | None, ...]
    """The kernel gets the address of each view's first element. The result comes first."""
    parts: int
    """The most threads that it may be divided among. If zero, it does not run."""
    failure: Failure = "refused"
    """What it means if the kernel says that it has failed."""
    earlier: tuple[Node, ...] = ()
    """Other nodes whose work it does too."""


class Host(NamedTuple):
    """Let Python run a node that has no kernel. That also sets the node's symbols."""

    node: Node
    inputs: tuple[View, ...]
    outputs: tuple[View, ...]


class Read(NamedTuple):
    """Give a symbol the value of one int64."""

    symbol: Size
    source: View


class Assign(NamedTuple):
    """Give some symbols new values, all at once."""

    symbols: tuple[Size, ...]
    sizes: tuple[int, ...]


class Admit(NamedTuple):
    """These symbols now have their values: check their guards, and make room for their buffers."""

    symbols: tuple[Size, ...]


class Branch(NamedTuple):
    """Take the first block if a size is above zero, and else the second."""

    condition: int
    then: "Block"
    otherwise: "Block"


class Repeat(NamedTuple):
    """Take a block for as long as a size is above zero."""

    condition: int
    body: "Block"
    most_turns: int
    """The limit on iterations, nested loops included. A run that needs more is refused."""


PlanStep: TypeAlias = Call | Host | Read | Assign | Admit | Branch | Repeat


@dataclass(eq=False)
class Block:
    steps: list[PlanStep] = field(default_factory=list)
    guards: list[Size] = field(default_factory=list)
    """If one of these is negative, the plan is not for this run."""

    def walk(self) -> Iterator[PlanStep]:
        """Each step, and then those inside it."""
        for step in self.steps:
            yield step
            for block in step if isinstance(step, Branch | Repeat) else ():
                if isinstance(block, Block):
                    yield from block.walk()


def views_of(step: PlanStep) -> list[View]:
    match step:
        case Call():
            return [view for view in step.operands if view]
        case Host():
            return [*step.inputs, *step.outputs]
        case Read():
            return [step.source]
    return []


@dataclass(frozen=True, eq=False)
class KernelPlan:
    scope: Scope
    inputs: list[View]
    outputs: list[View]
    """Each input and output is the whole of a buffer of its own, in C order."""
    measures: tuple[Measure, ...]
    """The symbols whose values come from the inputs' shapes."""
    packing: dict[Buffer, Call]
    """The call that fills each packed buffer from constants. It runs once, before the first use."""
    body: Block
    offsets: dict[Buffer, int]
    """Each arena buffer's offset in bytes. A buffer is listed after those that lie below it."""
    ranks: Sequence[int] = ()
    """The outputs' ranks. Where one is lower than its view's, leading axes of 1 are dropped."""

    @property
    def arena_bytes(self) -> int:
        return maximum(0, *(start + buffer.room for buffer, start in self.offsets.items()))

    @property
    def calls(self) -> list[Call]:
        return [step for step in self.body.walk() if isinstance(step, Call)]
