"""A whole model as ONNX: its inputs, its operators, its outputs and its metadata."""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import helper

from exporter.onnx.exporting.graph import IR_VERSION, OPSET, Graph, Quantised, Value, node
from exporter.onnx.exporting.inputs import BATCH, declared_shape, implied_shapes
from exporter.onnx.exporting.table import Blobs, exports
from exporter.onnx.exporting.translate import NetTranslator, as_constant, named, read
from exporter.onnx.exporting.writing import Document, GraphWriter
from exporter.onnx.forms.lowering import lowered
from exporter.onnx.forms.table import forms
from exporter.onnx.metadata import store_extras
from exporter.onnx.tables import Refusals
from exporter.onnx.types import Dims, NeedsShape, Unsupported
from netdef import extras
from netdef.dataflow import free_blobs, operators_for
from netdef.errors import InputError, listing
from netdef.model import Model
from netdef.proto import NetDef, OperatorDef
from predictor.signature import Signature, blobs_taken_as, main_outputs, signature_of

_IM_INFO: Dims = (BATCH, 3)
_ADVICE = "Give the inputs' shapes: --shape NAME=1,3,224,224, or in Python shapes or value_info."


def convert(
    model: Model, shapes: Mapping[str, Sequence[int]], dtypes: Mapping[str, str]
) -> Document:
    """Convert a model. A blob given a shape or type is an input, even if the init net fills it."""
    net = model.predict_net
    signature = signature_of(model)
    translation, graph = NetTranslator(), Graph()
    graph.inputs = _inputs(signature, shapes, dtypes)
    blobs = {name: named(as_constant(blob), name) for name, blob in signature.weights.items()}
    for value in graph.inputs:
        blobs[value.name] = value
        if value.shape is None:
            translation.refusals.add("Input", value.name, NeedsShape("its shape is not known"))
    spelled, _ = lowered(net, signature.weights, _has_only_a_form)
    translation.add(operators_for(spelled.op, signature.outputs), blobs)
    graph.outputs = _outputs(signature.outputs, blobs, translation.refusals)
    translation.refusals.check("the model cannot be written as ONNX", _ADVICE)

    writer = GraphWriter()
    outline = helper.make_model(
        writer.write(graph, net.name or "net"),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="netbrew",
    )
    carried, main = NetDef(arg=net.arg), main_outputs(net)
    if by_products := [name for name in signature.outputs if name not in main]:
        extras.set_json(carried, "by_products", by_products)
    store_extras(carried, outline)
    return Document(outline, writer.initialisers)


def _has_only_a_form(op: OperatorDef) -> bool:
    return op.type in forms.entries and op.type not in exports.entries


def _inputs(
    signature: Signature, shapes: Mapping[str, Sequence[int]], dtypes: Mapping[str, str]
) -> list[Value]:
    net, free = signature.net, {*signature.inputs, *free_blobs(signature.net.op)}
    if unknown := [name for name in {**shapes, **dtypes} if name not in free]:
        known = listing(signature.inputs)
        raise InputError(f"the model has no input {listing(unknown)}; it has {known}")
    # Detectors' init nets fill im_info, but it describes the image, so it must be an input.
    image_sizes = free.intersection(blobs_taken_as("im_info", net))
    implied = dict.fromkeys(image_sizes, _IM_INFO) | implied_shapes(net.op, signature.weights)
    sizes = {**extras.open_shapes(net), **extras.input_shapes(net), **shapes}
    described = [name for name in (*sorted(image_sizes), *sizes, *dtypes) if name in free]
    names = dict.fromkeys([*signature.inputs, *described])
    lengths = dict.fromkeys(blobs_taken_as("lengths", net), "int32")
    types = {**lengths, **extras.input_dtypes(net), **dtypes}
    inputs = []
    for name in names:
        dims = declared_shape(implied.get(name), sizes.get(name))
        if dims and len(names) > 1:  # in ONNX, sizes with the same name must be equal
            dims = tuple(f"{name}_{dim}" if isinstance(dim, str) else dim for dim in dims)
        dtype = np.dtype(types.get(name) or signature.dtype(name) or np.float32)
        inputs.append(Value(np.dtype(dtype.name), dims, name=name))
    return inputs


def _outputs(names: Sequence[str], blobs: Blobs, refusals: Refusals) -> list[Value]:
    """A distinct graph output for each name. A quantised output is its integer tensor."""
    outputs: list[Value] = []
    for name in dict.fromkeys(names):
        try:
            result = read(blobs, name)
        except Unsupported as error:
            refusals.add("Output", name, error)
            continue
        value = result.data if isinstance(result, Quantised) else result
        if value.shape is None and not refusals.errors:
            refusals.add("Output", name, NeedsShape("the number of its axes is not known"))
        if value.source is None or value in outputs:
            value = node("Identity", value)
        value.name = name
        outputs.append(value)
    return outputs
