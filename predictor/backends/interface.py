"""What an optimising back end provides: a `Compiler` from a graph to an `Executable`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from netdef.tensors import Tensor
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


Compiler: TypeAlias = Callable[[Graph], Executable]
