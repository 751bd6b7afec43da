"""Values, nodes and graphs. Every value is written once. Its sizes may be symbolic."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from interpreter.executor import Step
from interpreter.symbolic.scope import Scope
from interpreter.symbolic.sizes import Size
from netdef.tensors import Blob, Int8Tensor, Shape, Tensor

if TYPE_CHECKING:
    from predictor.ir.kinds import Kind

FLOAT32, INT32, INT64 = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.int64)
UINT8, BOOL = np.dtype(np.uint8), np.dtype(np.bool_)
BYTES = (UINT8, np.dtype(np.int8))
INTEGERS = tuple(map(np.dtype, ("bool", "int8", "uint8", "int16", "uint16", "int32", "int64")))
NUMBERS = (*INTEGERS, FLOAT32, np.dtype(np.float16), np.dtype(np.float64))
"""The types that a value can have. Any other blob stays in the run's environment."""


class Quantisation(NamedTuple):
    """Integers with this type stand for `scale * (integer - zero_point)`."""

    scale: Any
    zero_point: Any
    axis: int | None = None
    """The channel axis, if scale and zero point are tuples with one entry for each channel."""

    def unsigned(self, dtype: np.dtype[Any]) -> "Quantisation":
        """The equivalent quantisation once values of `dtype` have been shifted to uint8."""
        return self if dtype == UINT8 else self._replace(zero_point=self.zero_point + 128)


@dataclass(eq=False, slots=True)
class Value:
    """One tensor of the graph. For a quantised blob, the tensor is just its integers."""

    shape: Shape
    dtype: np.dtype[Any] = FLOAT32
    constant: Tensor | None = None
    """The array, if the value is a constant. It never changes, and may have any strides."""
    quantisation: Quantisation | None = None
    name: str = ""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def as_blob(self, array: Tensor) -> Blob:
        """This value's array, as operators take it."""
        return Int8Tensor(array, *self.quantisation[:2]) if self.quantisation else array


def constant(array: Tensor) -> Value:
    return Value(array.shape, array.dtype, array)


class Measure(NamedTuple):
    """Says that a symbol's value is the size of `axis` in the value at `position` of a list."""

    symbol: Size
    position: int
    axis: int


@dataclass(eq=False, slots=True)
class Node:
    kind: "Kind"
    operands: list[Value | None]
    """None stands for an optional operand that is absent."""
    outputs: list[Value]
    steps: list[Step] = field(default_factory=list)
    """The operators of the net whose work it does."""
    measures: tuple[Measure, ...] = ()
    """The output sizes that are known only after the node has run."""

    @property
    def inputs(self) -> list[Value]:
        return [value for value in self.operands if value is not None]

    @property
    def output(self) -> Value:
        return self.outputs[0]


@dataclass(eq=False)
class Graph:
    """A whole net, or a region of one. The nodes are in an order in which they can run.

    It reads nothing but its inputs and constants. An output may be any of those too.
    """

    scope: Scope
    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    measures: tuple[Measure, ...] = ()
    """The symbols among its inputs' sizes."""
    guards: list[Size] = field(default_factory=list)
    """The graph is valid as long as none of these is negative."""
    ranks: list[int] = field(default_factory=list)
    """The ranks of a net's outputs in a run. If below the value's, leading axes are dropped."""

    def uses(self) -> Counter[Value]:
        """How often each value is read, by a node or as an output."""
        return Counter([*(value for node in self.nodes for value in node.inputs), *self.outputs])

    def all_nodes(self) -> Iterator[Node]:
        """Every node, including those inside regions."""
        for node in self.nodes:
            yield node
            for region in node.kind.regions:
                yield from region.all_nodes()
