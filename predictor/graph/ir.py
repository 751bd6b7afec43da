"""Values, nodes and graphs. Every value is written once, and has a fixed shape and type."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from interpreter.executor import Step
from netdef.tensors import Blob, Int8Tensor, Shape, Tensor

if TYPE_CHECKING:
    from predictor.graph.kinds import Kind

FLOAT32 = np.dtype(np.float32)


class Quantisation(NamedTuple):
    scale: float
    zero_point: int


@dataclass(eq=False, slots=True)
class Value:
    """One array. That of a quantised blob is its integers alone."""

    shape: Shape
    dtype: np.dtype[Any] = FLOAT32
    constant: Tensor | None = None
    quantisation: Quantisation | None = None
    name: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def as_blob(self, array: Tensor) -> Blob:
        """This value's array, as operators take it."""
        return Int8Tensor(array, *self.quantisation) if self.quantisation else array


def array_of(blob: Blob) -> Tensor:
    """The inverse of `Value.as_blob`."""
    array: Tensor = blob.data if isinstance(blob, Int8Tensor) else blob
    return array


@dataclass(eq=False, slots=True)
class Node:
    kind: "Kind"
    inputs: list[Value]
    outputs: list[Value]
    """Only a `Reference` has more than one."""
    steps: list[Step] = field(default_factory=list)
    """The operators of the net whose work it does."""

    @property
    def output(self) -> Value:
        return self.outputs[0]


@dataclass(eq=False)
class Graph:
    """The nodes are in an order in which they can run.

    An output may also be an input, a constant or another output. A back end never meets that:
    it is given only the outputs that nodes compute, each once.
    """

    inputs: list[Value]
    nodes: list[Node]
    outputs: list[Value]

    def uses(self) -> Counter[Value]:
        """How often each value is read, by a node or as an output."""
        return Counter([*self.reads(), *self.outputs])

    def reads(self) -> Iterable[Value]:
        return (value for node in self.nodes for value in node.inputs)
