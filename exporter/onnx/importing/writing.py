"""A translated graph as an init net and a predict net."""

from exporter.onnx.importing.graph import Call, Value, calls_for
from exporter.onnx.importing.translate import Translation
from exporter.onnx.metadata import restore_extras
from exporter.onnx.types import Names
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
    names = Names()
    net = NetDef(
        name=translation.model.graph.name or None,
        external_input=[names.of(value, "input") for value in inputs],
        external_output=[names.of(value, "output") for value in outputs],
    )
    weights: dict[str, Tensor] = {}
    for source_call in calls_for(outputs):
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
    return InitNet.from_blobs(weights, f"{net.name or 'onnx'}_init"), net


def _own_blobs(outputs: dict[str, Value], inputs: list[Value]) -> list[Value]:
    """For each output, a value of that name which is nothing else."""
    blobs: list[Value] = []
    for name, value in outputs.items():
        if value in inputs and value.name == name:
            pass
        elif value.source is None or value in blobs:
            alias = Value(value.dtype)
            alias.source = Call(make_operator("Alias", [], []), (value,), [alias])
            value = alias
        value.name = name
        blobs.append(value)
    return blobs


def _describe_inputs(net: NetDef, translation: Translation) -> None:
    restore_extras(translation.model, net)
    shapes: dict[str, Shape] = extras.input_shapes(net)
    for name, value in translation.inputs.items():
        if value.is_fixed():
            shapes[name] = value.fixed()
        elif value.is_fixed(slice(1, None)):
            shapes.setdefault(name, (1, *value.fixed(slice(1, None))))
    extras.set_input_shapes(net, shapes)
    extras.set_input_dtypes(net, {name: value.dtype for name, value in translation.inputs.items()})
