"""Canonicalising layers: dense ones become FC, and a following batch norm is folded in."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np

from exporter.quantize.flow import GIVEN, Flow, Value
from exporter.quantize.storing import rebuilt
from exporter.shrinking.layers import WeightedLayer, layer_of
from interpreter.axes import as_matrix
from interpreter.executor import Environment
from netdef.arguments import make_operator
from netdef.dataflow import reads, writes
from netdef.errors import OperatorError
from netdef.model import Model
from netdef.proto import OperatorDef
from netdef.tensors import Tensor

LAYERS = ("FC", "Conv", "Conv1D", "Conv2D", "Conv3D", "ConvTranspose")
_AFFINE = ("SpatialBN", "AffineChannel", "Add", "Mul", "Sub", "Div")


def with_plain_products(flow: Flow) -> Model:
    """Rewrite each product with a constant matrix as an FC, with weights of [outputs, inputs]."""
    ops, added = [step.op for step in flow.steps], dict[str, Tensor]()
    names, new_name = dict[tuple[str, bool], str](), flow.namer()
    for position, step in enumerate(flow.steps):
        layer, arguments = layer_of(step.op, flow.constants), step.arguments
        if not layer or not (axis := _first_summed_axis(flow, position, layer)):
            continue
        is_transposed = step.op.type != "FC" and not arguments.get("trans_b")
        matrix = as_matrix(layer.weight, arguments.get("axis_w", arguments.get("axis_b", 1)))
        key, bias = (layer.name, is_transposed), step.inputs[2:]
        if key not in names:
            is_same = matrix.shape == layer.weight.shape and not is_transposed
            names[key] = layer.name if is_same else new_name(f"{layer.name}_matrix")
            added[names[key]] = np.ascontiguousarray(matrix.T if is_transposed else matrix)
        if not bias:
            bias = (new_name(f"{layer.name}_bias"),)
            added[bias[0]] = np.zeros(len(added[names[key]]), np.float32)
        inputs = step.inputs[0], names[key], *bias
        ops[position] = make_operator("FC", inputs, step.outputs, axis=axis)
    return rebuilt(flow, ops, added)


def _first_summed_axis(flow: Flow, position: int, layer: WeightedLayer) -> int | None:
    arguments, shape = layer.step.arguments, flow.shapes.get(flow.inputs[position][0], ())
    if len(shape) < 2 or arguments.get("trans_a"):
        return None
    match layer.step.op.type:
        case "FC" | "FCTransposed":
            return int(arguments["axis"])
        case "MatMul" if arguments["axis_a"] % len(shape) == 1:
            return 1
        case "BatchMatMul" if layer.weight.ndim == 2:
            return -1
    return None


def with_scalings_folded(flow: Flow) -> Model:
    """Fold per-channel scales and shifts that follow a layer into its weights and bias."""
    ops: dict[int, OperatorDef] = {position: step.op for position, step in enumerate(flow.steps)}
    added, new_name = dict[str, Tensor](), flow.namer()
    for position, step in enumerate(flow.steps):
        layer = layer_of(step.op, flow.constants) if step.op.type in LAYERS else None
        if not layer or flow.only_reader(Value(layer.name, GIVEN)) is None:
            continue
        if any(name not in flow.constants for name in step.inputs[2:]):
            continue
        weight, bias = (
            layer.weight,
            flow.constants[step.inputs[2]] if step.inputs[2:] else np.zeros(1),
        )
        for follower, gain, shift in _scalings(flow, position, layer):
            others = (axis for axis in range(weight.ndim) if axis != layer.axis)
            weight, bias = weight * np.expand_dims(gain, (*others,)), np.ravel(bias) * gain + shift
            ops[position] = op = deepcopy(ops[position])
            op.output[0] = ops.pop(follower).output[0]
        if weight is not layer.weight:
            op.input[2:] = [new_name(f"{layer.name}_bias")]
            added[layer.name], added[op.input[2]] = (
                np.asarray(x, np.float32) for x in (weight, bias)
            )
    return rebuilt(flow, ops.values(), added)


def _scalings(
    flow: Flow, position: int, layer: WeightedLayer
) -> Iterator[tuple[int, Tensor, Tensor]]:
    """The chain of affine operators after a layer: each one's position, gain and shift."""
    value, channels = flow.outputs[position][0], layer.weight.shape[layer.axis]
    shape = flow.shapes.get(value, ())
    axis = 1 if layer.step.arguments.get("order") == "NCHW" else len(shape) - 1
    if not shape or shape[axis] != channels:
        return
    zeros = np.zeros([channels if i == axis else 1 for i in range(len(shape))])
    between: list[OperatorDef] = []
    while (follower := flow.only_reader(value)) and _is_affine(flow, follower, value):
        result = flow.outputs[follower][0]
        between += (step.op for step in flow.steps[value.writer + 1 : follower])
        if any(result.name in (*reads(op), *writes(op)) for op in between):
            return  # folding would overwrite that blob too early
        try:
            shift, raised = (_at(flow, follower, x) for x in (zeros, zeros + 1))
        except OperatorError:  # its constants are not per channel
            return
        if shift.shape != zeros.shape or not np.isfinite(raised - shift).all():
            return
        yield follower, (raised - shift).ravel(), shift.ravel()
        value = result


def _is_affine(flow: Flow, position: int, x: Value) -> bool:
    step, inputs = flow.steps[position], flow.inputs[position]
    varying = [value for value in inputs if value.name not in flow.constants]
    is_alone = varying == [x] and (inputs[0] == x or step.op.type != "Div")
    is_fixed = step.arguments.get("is_test", True) and len(step.outputs) == 1
    return step.op.type in _AFFINE and is_alone and is_fixed


def _at(flow: Flow, position: int, x: Tensor) -> Tensor:
    """The operator's result in float64, where x is its one input that is not a constant."""
    step = flow.steps[position]
    inputs = [flow.constants.get(name, x).astype(np.float64) for name in step.inputs]
    result: Tensor = step.compute(inputs, Environment())[0]
    return result
