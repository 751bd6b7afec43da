"""Finding the weights that are worth shrinking, and how each multiplies its layer's input."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from exporter.shrinking.forms import LEAST_VALUES
from interpreter.axes import as_matrix
from interpreter.executor import Step
from interpreter.ops.conv import patches
from interpreter.registry import operators, traits_of
from interpreter.window import channels_first, in_order
from netdef.dataflow import all_operators, free_blobs, written_blobs
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, Shape, Tensor

LEAST_TABLE = 2048  # a smaller table is likelier to hold exact constants than embeddings


@dataclass(frozen=True)
class WeightedLayer:
    """A weight, and the first operator that uses it as one."""

    name: str
    weight: Tensor
    axis: int
    """The axis of the output channels, or of a table's rows."""
    step: Step

    @property
    def is_convolution(self) -> bool:
        return self.step.operator.layer == "convolution"

    @property
    def has_filters(self) -> bool:
        """Whether each output is the dot product of one slice of the weight with input values."""
        is_dense = self.step.op.type == "FC" and self.axis == 0
        return is_dense or self.is_convolution

    @property
    def kernel(self) -> Shape:
        return self._channels_first(self.weight).shape[2:] if self.is_convolution else ()

    def as_filters(self, weight: Tensor) -> Tensor:
        """[groups, outputs, inputs], where the taps of each input channel are together."""
        groups = self.step.arguments.get("group", 1)
        return self._channels_first(weight).reshape(groups, len(weight) // groups, -1)

    def from_filters(self, filters: Tensor) -> Tensor:
        shaped = filters.reshape(self._channels_first(self.weight).shape)
        return np.ascontiguousarray(in_order(shaped, self.step.arguments.get("order", "NCHW")))

    def columns(self, x: Tensor, most: int, random: np.random.Generator) -> Tensor:
        """im2col at up to `most` random positions of the input, as [groups, inputs, count]."""
        arguments = self.step.arguments
        if self.is_convolution:
            x = self._channels_first(x)
            view = patches(x, arguments["window"].on(x.shape[2:], self.kernel))
            view = np.moveaxis(view, 0, x.ndim - 1)  # [C, *kernel, N, *output]
            places = view.shape[x.ndim - 1 :]
        else:
            view = as_matrix(x, arguments["axis"]).T
            places = view.shape[1:]
        count = math.prod(places)
        chosen = np.sort(random.choice(count, min(most, count), replace=False))
        index: tuple[Any, ...] = (..., *np.unravel_index(chosen, places))
        picked: Tensor = view[index]
        return picked.reshape(arguments.get("group", 1), -1, len(chosen))

    def _channels_first(self, x: Tensor) -> Tensor:
        return channels_first(x, self.step.arguments.get("order", "NCHW"))


def find_layers(net: NetDef, weights: Mapping[str, Blob]) -> list[WeightedLayer]:
    """The layers whose weights are float32 constants, in order."""
    written = written_blobs(net.op)
    constants = {name: weights.get(name) for name in free_blobs(net.op) if name not in written}
    layers: dict[str, WeightedLayer] = {}
    for op in all_operators(net):
        if (layer := layer_of(op, constants)) and layer.name not in layers:
            least = LEAST_TABLE if layer.step.operator.layer == "lookup" else LEAST_VALUES
            if layer.weight.size >= max(least, 2 * layer.weight.shape[layer.axis]):
                layers[layer.name] = layer
    return list(layers.values())


def layer_of(op: OperatorDef, constants: Mapping[str, Blob]) -> WeightedLayer | None:
    position = 0 if traits_of(op.type).layer == "lookup" else 1
    name = op.input[position] if len(op.input) > position else ""
    weight = constants.get(name)
    if not isinstance(weight, np.ndarray) or weight.ndim < 2 or weight.dtype != np.float32:
        return None
    if not weight.size or op.type not in operators():
        return None
    axis = _output_axis(step := Step(op), weight)
    return None if axis is None else WeightedLayer(name, weight, axis, step)


def _output_axis(step: Step, weight: Tensor) -> int | None:
    arguments, last = step.arguments, weight.ndim - 1
    if step.operator.layer in ("convolution", "lookup"):
        return 0
    match step.op.type:
        case "ConvTranspose":
            axis = 1 if arguments["order"] == "NCHW" else last
            return axis if weight.shape[axis] > 1 else 0  # depthwise: one output per input
        case "FC":  # nets from Caffe have [1, 1, outputs, inputs]
            return int(np.argmax(weight.shape[: arguments["axis_w"]] or (1,)))
        case "FCTransposed":
            return last
        case "MatMul" | "BatchMatMul":
            return last - 1 if arguments["trans_b"] else last
    return None
