"""An ONNX graph under construction, in which each value points to the node that computes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper

from exporter.onnx.type_inference import dims_of, infer_types
from exporter.onnx.types import Dim, dtype_of
from exporter.onnx.values import Computed, Subgraph, serials

OPSET = 21
IR_VERSION = 10

Operand: TypeAlias = "Value | ArrayLike"
_COMPARISONS = {"LT": "Less", "LE": "LessOrEqual", "GT": "Greater", "GE": "GreaterOrEqual"}


@dataclass(eq=False)
class Value(Computed):
    """A tensor of the graph. Python's arithmetic on it makes nodes."""

    source: "Node | None" = field(default=None, repr=False)
    stands_for: Dim = None
    """If this value is the size of a symbolic dimension, that dimension's name."""

    def combined(self, kind: str, other: "Value") -> "Value":
        return node(_COMPARISONS.get(kind, kind), self, other)


@dataclass(eq=False)
class Node:
    kind: str
    inputs: list[Value | None]
    attributes: dict[str, Any]
    outputs: list[Value]
    serial: int = field(default_factory=serials.__next__)

    def __post_init__(self) -> None:
        for output in self.outputs:
            output.source = self

    def reads(self) -> Iterator[Value]:
        yield from filter(None, self.inputs)
        for attribute in self.attributes.values():
            if isinstance(attribute, Graph):
                yield from attribute.captured()


class Graph(Subgraph[Value, Node]):
    """The model's graph, or one inside a node."""


@dataclass(frozen=True)
class Quantised:
    """An Int8Tensor of the graph: its integers, scale and zero point."""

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
