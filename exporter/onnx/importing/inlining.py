"""Nodes that stand for other nodes: an If whose condition is known, and ONNX's own functions."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import helper

from exporter.onnx.importing.graph import Value

DEFINED_BY_ONNX = ("Attention", "GeGLU", "RotaryEmbedding", "SwiGLU")
"""Operators that are imported as the nodes with which ONNX's schema spells them out."""


def chosen_branch(node: onnx.NodeProto, condition: Value) -> onnx.GraphProto:
    """The branch that runs, as a graph that writes the If's own outputs."""
    branch = onnx.GraphProto()
    branch.CopyFrom(
        helper.get_node_attr_value(node, "then_branch" if condition.item() else "else_branch")
    )
    for inner, outer in zip(branch.output, node.output, strict=True):
        branch.node.add(op_type="Identity", input=[inner.name], output=[outer])
    return branch


def spelled_out(
    node: onnx.NodeProto, inputs: Sequence[Value | None], opset: int
) -> onnx.GraphProto:
    schema: Any = onnx.defs.get_schema(node.op_type, opset)  # its stub leaves functions out
    if schema.has_function:
        body = schema.get_function_with_opset_version(schema.since_version)
    else:
        types = [(x.type_proto() if x else onnx.TypeProto()).SerializeToString() for x in inputs]
        body = schema.get_context_dependent_function(node.SerializeToString(), types)
    function = onnx.FunctionProto.FromString(body)
    attributes = {name: each.default_value for name, each in schema.attributes.items()}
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
    return onnx.GraphProto(node=function.node)
