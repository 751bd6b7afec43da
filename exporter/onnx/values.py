"""The graph of values that both directions build: of ONNX's nodes, or of Caffe2's operators.

Each value points to its source, the node or operator that computes it. Making a value has no side
effect, so only what the outputs need is written.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from exporter.onnx.types import Typed
from interpreter.executor import Environment, Step
from netdef.tensors import Blob

serials = count()
"""Sources and subgraphs are numbered in order of creation, which is a topological order."""

V = TypeVar("V", bound="Computed")


def _arithmetic(kind: str, swap: bool = False) -> Callable[[V, Any], V]:
    def method(self: V, other: Any) -> V:
        other = other if isinstance(other, Computed) else self.like(other)
        return other.combined(kind, self) if swap else self.combined(kind, other)

    return method


@dataclass(eq=False)
class Computed(Typed):
    """A value whose Python operators (+, <, & and so on) add to the graph."""

    source: Any = field(default=None, repr=False)

    def combined(self: V, kind: str, other: V) -> V:
        """The result of an operator on two values. `kind` is Caffe2's name for it."""
        raise NotImplementedError

    def like(self: V, values: ArrayLike) -> V:
        """A constant of this value's type."""
        array = np.asarray(values, self.dtype)
        return type(self)(array.dtype, array.shape, array)

    __add__, __radd__ = _arithmetic("Add"), _arithmetic("Add", swap=True)
    __sub__, __rsub__ = _arithmetic("Sub"), _arithmetic("Sub", swap=True)
    __mul__, __rmul__ = _arithmetic("Mul"), _arithmetic("Mul", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("Div"), _arithmetic("Div", swap=True)
    __floordiv__ = _arithmetic("Div")  # for sizes, which are not negative
    __lt__, __le__ = _arithmetic("LT"), _arithmetic("LE")
    __gt__, __ge__ = _arithmetic("GT"), _arithmetic("GE")
    __and__, __or__ = _arithmetic("And"), _arithmetic("Or")


class Source(Protocol[V]):
    outputs: list[V]
    serial: int

    def reads(self) -> Iterable[V]: ...


S = TypeVar("S", bound=Source[Any])


@dataclass(eq=False)
class Subgraph(Generic[V, S]):
    """A graph body: the sources that were created after it and that its outputs depend on."""

    inputs: list[V] = field(default_factory=list)
    outputs: list[V] = field(default_factory=list)
    serial: int = field(default_factory=serials.__next__)

    def sources(self) -> list[S]:
        return sources_of(self.outputs, self.serial)

    def captured(self) -> list[V]:
        """The values that it reads from enclosing graphs."""
        sources = self.sources()
        own = {*self.inputs, *(value for each in sources for value in each.outputs)}
        read = [*(value for each in sources for value in each.reads()), *self.outputs]
        return [value for value in read if value not in own]


def sources_of(values: Iterable[Computed], after: float = -math.inf) -> list[Any]:
    """The sources that `values` depend on, with serials above `after`, in topological order."""
    found: dict[Source[Any], None] = {}
    pending = list(values)
    while pending:
        source = pending.pop().source
        if source and source not in found and source.serial > after:
            found[source] = None
            pending += source.reads()
    return sorted(found, key=lambda source: source.serial)


def folded(step: Step, constants: Sequence[Blob]) -> list[Blob]:
    """Constant folding: run an operator on constant inputs."""
    with np.errstate(all="ignore"):
        return step.compute(list(constants), Environment())
