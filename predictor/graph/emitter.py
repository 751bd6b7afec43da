"""What an operator's translation writes its nodes with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from interpreter.executor import Step
from netdef.tensors import Blob, Shape, Tensor
from predictor.graph.ir import Node, Value
from predictor.graph.kinds import Cast, Kind, Reshape, Transpose
from predictor.graph.layout import permuted
from predictor.graph.sharing import shared


@dataclass
class Emitter:
    step: Step
    outputs: list[Value]
    """What the step's shape rule says of its outputs."""
    constants: Mapping[str, Blob]
    nodes: list[Node] = field(default_factory=list)

    @property
    def shape(self) -> Shape:
        return self.outputs[0].shape

    def __getitem__(self, argument: str) -> Any:
        return self.step.arguments[argument]

    def node(self, kind: Kind, *inputs: Value, shape: Shape | None = None) -> Value:
        """Add a node, whose output has its first input's type and, by default, the step's shape."""
        shape = self.shape if shape is None else shape
        output = Value(shape, inputs[0].dtype, name=self.step.outputs[0])
        self.nodes.append(Node(kind, list(inputs), [output], [self.step]))
        return output

    def on_channels_last(self, kind: Kind, x: Value) -> Value:
        """Add a node that takes channels on the last axis, whatever the step's order."""
        if self["order"] == "NHWC":
            return self.node(kind, x)
        rank = len(x.shape)
        there, back = (0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))
        y = self.node(kind, self.transposed(x, there), shape=permuted(self.shape, there))
        return self.transposed(y, back)

    def cast(self, x: Value, dtype: np.dtype[Any]) -> Value:
        output = self.node(Cast(), x, shape=x.shape)
        output.dtype = dtype
        return output

    def transposed(self, x: Value, axes: Shape) -> Value:
        if list(axes) == sorted(axes):
            return x
        return self.node(Transpose(axes), x, shape=permuted(x.shape, axes))

    def reshaped(self, x: Value, shape: Shape) -> Value:
        if shape == x.shape:
            return x
        if x.constant is not None:
            return constant(shared(np.reshape, x.constant, shape))
        return self.node(Reshape(), x, shape=shape)

    def aligned(self, x: Value, shape: Shape) -> Value:
        """x in `shape`, with leading axes of size one up to the output's rank."""
        return self.reshaped(x, (1,) * (len(self.shape) - len(shape)) + shape)

    def number(self, value: float) -> Value:
        return constant(shared(np.full, (1,) * len(self.shape), value, np.float32))


def constant(array: Tensor) -> Value:
    return Value(array.shape, array.dtype, array)
