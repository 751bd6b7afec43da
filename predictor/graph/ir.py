"""Values, nodes and graphs. Every value is written once, and has a fixed shape and type."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from interpreter.executor import Step
from netdef.tensors import Blob, Int8Tensor, Shape, Tensor
from predictor.graph.kinds import Conv, ConvTranspose, Dense, Kind, Reference

FLOAT32, INT32, UINT8 = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.uint8)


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


@dataclass(eq=False, slots=True)
class Node:
    kind: Kind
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

    def computed_outputs(self) -> list[Value]:
        """Those that a back end is given."""
        made = {value for node in self.nodes for value in node.outputs}
        return [value for value in dict.fromkeys(self.outputs) if value in made]

    def reads(self) -> Iterable[Value]:
        return (value for node in self.nodes for value in node.inputs)


def flops(node: Node) -> int:
    """The multiplications and additions of a convolution or a dense layer, done the plain way."""
    match node.kind:
        case Conv(weight) | Dense(weight):
            return 2 * node.output.size * math.prod(weight.shape[1:])
        case ConvTranspose(weight):
            return 2 * node.inputs[0].size * math.prod(weight.shape[1:])
        case Reference(step) if step.op.type.startswith(("Int8Conv", "Int8FC")):
            places = node.inputs[0] if step.op.type == "Int8ConvTranspose" else node.output
            return 2 * places.size * math.prod(node.inputs[1].shape[1:])
    return 0
