"""A translated graph as an init net and a predict net."""

import numpy as np

from exporter.onnx.importing.graph import Call, Value, call
from exporter.onnx.importing.nets import NetWriter, direct_reads
from exporter.onnx.importing.translate import ImportedGraph
from exporter.onnx.metadata import restore_extras
from exporter.onnx.types import Names, NeedsShape
from exporter.onnx.values import sources_of
from exporter.shrinking.forms import LEAST_VALUES, compacted, precision_of
from exporter.shrinking.storing import init_net_of
from netdef import extras
from netdef.arguments import make_operator
from netdef.errors import listing
from netdef.init_net import InitNet
from netdef.proto import NetDef
from netdef.tensors import Shape, Tensor
from predictor.signature import mark_zero_weights


def write_nets(translation: ImportedGraph, source: str) -> tuple[InitNet, NetDef]:
    """The nets, unless anything was refused. `source` names the ONNX model in that message."""
    translation.refusals.check(f"{source} cannot be imported", _advice(translation))
    inputs = list(translation.inputs.values())
    outputs = _own_blobs(translation.outputs, inputs)
    has_sizes, returned = translation.relies_on_sizes(), set(outputs)
    checked = [_checked(value, has_sizes, value in returned) for value in inputs]
    calls = sources_of([*outputs, *(value for _, value in checked)])
    _hide_folded_weights(calls)
    writer = NetWriter(Names())
    net = NetDef(
        name=translation.model.graph.name or None,
        external_input=[writer.names.of(value, "input") for value, _ in checked],
        external_output=[writer.names.of(value, "output") for value in outputs],
    )
    writer.write(calls, net)
    weights = writer.weights
    net.external_input.extend(weights)
    _describe_inputs(net, translation)
    mark_zero_weights(net, weights)
    return _init_net(weights, net), net


def _init_net(weights: dict[str, Tensor], net: NetDef) -> InitNet:
    """The init net. Weights that were shrunk to int8 before export are stored as int8 again."""
    name = f"{net.name or 'onnx'}_init"
    if precision_of(net) != "int8":
        return InitNet.from_blobs(weights, name)
    large = {blob: weight for blob, weight in weights.items() if weight.size >= LEAST_VALUES}
    small = {blob: form for blob, weight in large.items() if (form := compacted(weight, "int8"))}
    return init_net_of({**weights, **small}, InitNet(NetDef(name=name)))


def _advice(translation: ImportedGraph) -> str:
    """A hint to fix the inputs' shapes, if that could resolve a refusal; otherwise ""."""
    needs_sizes = any(type(error) is NeedsShape for error in translation.refusals.errors)
    varying = [name for name, value in translation.inputs.items() if not value.is_fixed()]
    if needs_sizes and varying:
        return f"Export it to ONNX again with a fixed shape for {listing(varying, 3)}."
    return ""


def _own_blobs(outputs: dict[str, Value], inputs: list[Value]) -> list[Value]:
    """A distinct value for each output, with the output's name."""
    blobs: dict[Value, None] = {}
    given = set(inputs)
    for name, value in outputs.items():
        is_that_input = value in given and value.name == name
        if not is_that_input and (value.source is None or value in blobs):
            alias = Value(value.dtype)
            copy = "SequenceCopy" if value.is_sequence else "Alias"
            alias.source = Call(make_operator(copy, [], []), (value,), [alias])
            value = alias
        value.name = name
        blobs[value] = None
    return list(blobs)


def _checked(value: Value, has_sizes: bool, is_output: bool) -> tuple[Value, Value]:
    """The blob for an input, and the result of checking its shape against the declared one.

    Even an unused input is read, or Caffe2 would feed later inputs in its place.
    """
    if value.shape is None:
        return value, call("Shape", value, gives=np.int64)
    shape = [size if has_sizes and isinstance(size, int) else -1 for size in value.shape]
    given = value if is_output else Value(value.dtype, value.shape, name=value.name)
    result = call("CheckShape", given, shape=shape)
    if not is_output:  # make the input's readers read the checked result
        assert result.source
        value.source, result = result.source, value
        value.source.outputs, value.source.serial = [value], -1
    result.name = f"{given.name}_checked"
    return given, result


def _hide_folded_weights(calls: list[Call]) -> None:
    """Rename weights that were folded into other constants, so that no caller can replace them."""
    for value, reads in direct_reads(calls).items():
        if value.array is not None and reads < value.readers:
            value.name = f"{value.name}_fixed"


def _describe_inputs(net: NetDef, translation: ImportedGraph) -> None:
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
