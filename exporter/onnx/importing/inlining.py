"""Nodes that stand for other nodes: an If whose condition is known, and ONNX's own functions."""

from collections.abc import Sequence

from exporter.onnx.importing.graph import Value
from exporter.onnx.library import native, proto

DEFINED_BY_ONNX = ("Attention", "GeGLU", "RotaryEmbedding", "SwiGLU")
"""Operators that are imported as the nodes with which ONNX's schema spells them out."""


def chosen_branch(node: proto.NodeProto, condition: Value) -> proto.GraphProto:
    """The branch that runs, as a graph that writes the If's own outputs."""
    branch = proto.GraphProto()
    branches = {attribute.name: attribute.g for attribute in node.attribute}
    branch.CopyFrom(branches["then_branch" if condition.item() else "else_branch"])
    for inner, outer in zip(branch.output, node.output, strict=True):
        branch.node.add(op_type="Identity", input=[inner.name], output=[outer])
    return branch


def spelled_out(
    node: proto.NodeProto, inputs: Sequence[Value | None], opset: int
) -> proto.GraphProto:
    schema = native.defs.get_schema(node.op_type, opset)
    if schema.has_function:
        body = schema.get_function_with_opset_version(schema.since_version)
    else:
        types = [(x.type_proto() if x else proto.TypeProto()).SerializeToString() for x in inputs]
        body = schema.get_context_dependent_function(node.SerializeToString(), types)
    function = proto.FunctionProto.FromString(body)
    attributes = {
        name: proto.AttributeProto.FromString(each._default_value)
        for name, each in schema.attributes.items()
    }
    attributes.update((attribute.name, attribute) for attribute in node.attribute)
    names = {"": "", **dict.fromkeys(function.input, "")}
    names.update(zip(function.input, node.input, strict=False))
    names.update(pair for pair in zip(function.output, node.output, strict=False) if pair[1])
    for inner in function.node:
        for side in (inner.input, inner.output):
            side[:] = [names.get(name, f"{node.output[0]}/{name}") for name in side]
        for attribute in inner.attribute:
            if attribute.ref_attr_name:
                name = attribute.name
                attribute.CopyFrom(attributes[attribute.ref_attr_name])
                attribute.name = name
    return proto.GraphProto(node=function.node)
