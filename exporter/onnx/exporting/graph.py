"""An ONNX graph in the making: values that know the node that computes them.

Making a node has no side effect, so whatever the model's outputs do not need is never written.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper

from exporter.onnx.inference import dims_of, infer_types
from exporter.onnx.types import Dim, Typed, dtype_of

OPSET = 21
IR_VERSION = 10

Operand: TypeAlias = "Value | ArrayLike"
_serials = count()


def _arithmetic(kind: str, swap: bool = False) -> Callable[["Value", Any], "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        other = other if isinstance(other, Value) else constant(other, self.dtype)
        return node(kind, other, self) if swap else node(kind, self, other)

    return method


@dataclass(eq=False)
class Value(Typed):
    """A tensor of the graph. Python's arithmetic on it makes nodes."""

    source: "Node | None" = field(default=None, repr=False)
    stands_for: Dim = None
    """The dimension of which this is the size, if it is one."""

    __add__, __radd__ = _arithmetic("Add"), _arithmetic("Add", swap=True)
    __sub__, __rsub__ = _arithmetic("Sub"), _arithmetic("Sub", swap=True)
    __mul__, __rmul__ = _arithmetic("Mul"), _arithmetic("Mul", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("Div"), _arithmetic("Div", swap=True)
    __floordiv__ = _arithmetic("Div")  # for sizes, which are not negative
    __lt__, __le__ = _arithmetic("Less"), _arithmetic("LessOrEqual")
    __gt__, __ge__ = _arithmetic("Greater"), _arithmetic("GreaterOrEqual")
    __and__, __or__ = _arithmetic("And"), _arithmetic("Or")

    def like(self, values: ArrayLike) -> "Value":
        """A constant of this value's type."""
        return constant(values, self.dtype)


@dataclass(eq=False)
class Node:
    kind: str
    inputs: list[Value | None]
    attributes: dict[str, Any]
    outputs: list[Value]
    serial: int = field(default_factory=_serials.__next__)

    def __post_init__(self) -> None:
        for output in self.outputs:
            output.source = self


@dataclass(eq=False)
class Graph:
    """The nodes that are made after it is, and that its outputs need."""

    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    serial: int = field(default_factory=_serials.__next__)


@dataclass(frozen=True)
class Quantised:
    """An Int8Tensor of the graph: its integers, and the grid of real values that they are on."""

    data: Value
    scale: float
    zero_point: int


def constant(values: ArrayLike, dtype: DTypeLike | None = None, name: str = "") -> Value:
    array = np.asarray(values, dtype)
    return Value(array.dtype, array.shape, array, name)


def node(kind: str, *inputs: "Operand | None", **attributes: Any) -> Value:
    """The output of a new node. Plain Python inputs become int64, float32 or bool constants."""
    return nodes(1, kind, *inputs, **attributes)[0]


def nodes(outputs: int, kind: str, *inputs: "Operand | None", **attributes: Any) -> list[Value]:
    """The outputs of a new node that has several."""
    values = [None if operand is None else as_value(operand) for operand in inputs]
    while values and values[-1] is None:
        values.pop()
    attributes = {name: value for name, value in attributes.items() if value is not None}
    names = ["" if value is None else f"x{i}" for i, value in enumerate(values)]
    proto = helper.make_node(kind, names, [f"y{i}" for i in range(outputs)], **attributes)
    known = {name: value for name, value in zip(names, values, strict=True) if value is not None}
    inferred = infer_types(proto, OPSET, known)
    types = [inferred[name] for name in proto.output]
    results = [Value(dtype_of(t.tensor_type.elem_type), dims_of(t)) for t in types]
    return Node(kind, values, attributes, results).outputs


def as_value(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, np.ndarray | np.generic):
        return constant(operand)
    if isinstance(operand, Sequence) and not operand:
        return constant(operand, np.int64)
    kinds = {"f": np.float32, "i": np.int64, "b": np.bool_}
    return constant(operand, kinds[np.asarray(operand).dtype.kind])
