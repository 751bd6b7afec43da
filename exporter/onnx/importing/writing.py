"""A translated graph as an init net and a predict net."""

import numpy as np

from exporter.onnx.importing.graph import Call, Value, call, calls_for
from exporter.onnx.importing.translate import Translation
from exporter.onnx.metadata import restore_extras
from exporter.onnx.types import Names
from exporter.shrinking.forms import LEAST_VALUES, compacted, precision_of
from exporter.shrinking.storing import init_net_of
from netdef import extras
from netdef.arguments import make_operator
from netdef.init_net import InitNet
from netdef.proto import NetDef
from netdef.tensors import Shape, Tensor
from predictor.signature import is_single_zero


def write_nets(translation: Translation, source: str) -> tuple[InitNet, NetDef]:
    """The nets, unless anything was refused. `source` names the ONNX model in that message."""
    translation.refusals.check(
        f"{source} cannot be imported",
        "Export it to ONNX again with fixed sizes and with constant folding.",
    )
    inputs = list(translation.inputs.values())
    outputs = _own_blobs(translation.outputs, inputs)
    if translation.relies_on_sizes():
        inputs = [value if value in outputs else _guarded(value) for value in inputs]
    names = Names()
    net = NetDef(
        name=translation.model.graph.name or None,
        external_input=[names.of(value, "input") for value in inputs],
        external_output=[names.of(value, "output") for value in outputs],
    )
    weights: dict[str, Tensor] = {}
    for source_call in calls_for([*outputs, *_idle_readers(inputs, outputs)]):
        op = net.op.add(type=source_call.op.type, arg=source_call.op.arg)
        for value in source_call.inputs:
            op.input.append(names.of(value, "constant"))
            if value.array is not None:
                weights[op.input[-1]] = value.array
        op.output.extend(names.of(value, op.type) for value in source_call.outputs)
    net.external_input.extend(weights)
    _describe_inputs(net, translation)
    # Otherwise a single zero that comes before the other weights would pass for an input.
    extras.set_json(net, "zero_weights", [name for name, w in weights.items() if is_single_zero(w)])
    return _init_net(weights, net), net


def _init_net(weights: dict[str, Tensor], net: NetDef) -> InitNet:
    """A model that was shrunk before it became ONNX stays as small."""
    name = f"{net.name or 'onnx'}_init"
    if precision_of(net) != "int8":
        return InitNet.from_blobs(weights, name)
    large = {blob: weight for blob, weight in weights.items() if weight.size >= LEAST_VALUES}
    small = {blob: form for blob, weight in large.items() if (form := compacted(weight, "int8"))}
    return init_net_of({**weights, **small}, InitNet(NetDef(name=name)))


def _own_blobs(outputs: dict[str, Value], inputs: list[Value]) -> list[Value]:
    """For each output, a value of that name which is nothing else."""
    blobs: list[Value] = []
    for name, value in outputs.items():
        is_that_input = value in inputs and value.name == name
        if not is_that_input and (value.source is None or value in blobs):
            alias = Value(value.dtype)
            alias.source = Call(make_operator("Alias", [], []), (value,), [alias])
            value = alias
        value.name = name
        blobs.append(value)
    return blobs


def _guarded(value: Value) -> Value:
    """A new input that leads to `value` only if it has the sizes that `value` is known to have.

    A Split into one part changes nothing, and fails unless that part is the whole axis.
    """
    name = value.name
    fixed = [(axis, size) for axis, size in enumerate(value.shape or ()) if isinstance(size, int)]
    for step, (axis, size) in enumerate(reversed(fixed), 1):
        earlier = Value(value.dtype, name=name)
        check = make_operator("Split", [], [], axis=axis, split=[size])
        value.source, value.name = Call(check, (earlier,), [value], serial=-step), f"{name}_checked"
        value = earlier
    return value


def _idle_readers(inputs: list[Value], outputs: list[Value]) -> list[Value]:
    """To Caffe2, a blob that nothing reads is no input, and later inputs would take its place."""
    read = {*outputs, *(value for each in calls_for(outputs) for value in each.inputs)}
    return [call("Shape", value, gives=np.int64) for value in inputs if value not in read]


def _describe_inputs(net: NetDef, translation: Translation) -> None:
    restore_extras(translation.model, net)
    shapes: dict[str, Shape] = extras.input_shapes(net)
    for name, value in translation.inputs.items():
        if value.is_fixed():
            shapes[name] = value.fixed()
        elif value.is_fixed(slice(1, None)):
            shapes.setdefault(name, (1, *value.fixed(slice(1, None))))
    extras.set_input_shapes(net, shapes)
    open_shapes = {
        name: [size if isinstance(size, int) else -1 for size in value.shape]
        for name, value in translation.inputs.items()
        if name not in shapes and value.shape is not None
    }
    if open_shapes:
        extras.set_json(net, "open_shapes", open_shapes)
    extras.set_input_dtypes(net, {name: value.dtype for name, value in translation.inputs.items()})
