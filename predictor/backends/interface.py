"""What an optimising back end provides: a `Compiler` from a graph to an `Executable`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from netdef.tensors import Blob, Tensor
from predictor.graph.ir import Graph, Node


class Timing(NamedTuple):
    node: Node
    kernel: str
    seconds: float


class Executable(Protocol):
    """A graph that is ready to run, from any number of threads at once."""

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The graph's outputs, which no later call overwrites.

        The inputs have the graph's shapes and types, and any strides. They are never written to.
        """

    def profile(self, inputs: Sequence[Tensor]) -> list[Timing]:
        """Run once, and time each kernel."""


Shortcut: TypeAlias = Callable[..., Tensor | None]
"""An operator without its first input. It returns None to leave a call to the reference."""


class Compiler(NamedTuple):
    compile: Callable[[Graph], Executable]
    shortcut: Callable[[str, Blob], Shortcut | None] = lambda kind, weight: None
    """For an operator that is in no graph, by its type and its first input, which is a constant."""
