"""ONNX functions: a model's local ones, and those that define ONNX's own operators."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from exporter.onnx.importing.graph import Value
from exporter.onnx.library import proto
from exporter.onnx.type_inference import by_onnx_rules, type_proto
from exporter.onnx.types import Unsupported
from netdef.errors import FormatError
from netdef.limits import check_limit

Key: TypeAlias = tuple[str, str, str]


def key_of(node: proto.NodeProto) -> Key:
    return node.domain, node.op_type, node.overload


def local_functions(model: proto.ModelProto) -> dict[Key, proto.FunctionProto]:
    """The model's functions. Refuses recursion, and inlining that would pass the limits."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    sizes: dict[Key, int | None] = {}

    def called(nodes: Iterable[proto.NodeProto], depth: int) -> int:
        """The number of nodes that inlining all their function calls would add."""
        check_limit("nesting", depth, "the depth of functions and graphs inside each other")
        total = 0
        for node in nodes:
            total += sum(called(each.g.node, depth + 1) for each in node.attribute if each.g.node)
            if (key := key_of(node)) in functions:
                if key not in sizes:
                    sizes[key], body = None, functions[key].node
                    sizes[key] = len(body) + called(body, depth + 1)
                if (size := sizes[key]) is None:
                    raise FormatError(f"the ONNX function {node.op_type!r} calls itself")
                total += size
        return total

    if functions:
        check_expansion(called(model.graph.node, 0))
    return functions


def check_expansion(nodes: int) -> None:
    check_limit("iterations", nodes, "the nodes that the model's functions and loops come to")


def has_function(schema: Any) -> bool:
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


def function_of(
    schema: Any, node: proto.NodeProto, inputs: Sequence[Value | None]
) -> proto.FunctionProto:
    """The function body with which ONNX's schema defines this node."""
    with by_onnx_rules():
        if schema.has_function:
            body = schema.get_function_with_opset_version(schema.since_version)
        else:
            types = [_type_of(x).SerializeToString() for x in inputs]
            body = schema.get_context_dependent_function(node.SerializeToString(), types)
    function = proto.FunctionProto.FromString(body)
    if not function.node:
        raise Unsupported("this form of it is not supported")
    for name, attribute in schema.attributes.items():
        if (default := proto.AttributeProto.FromString(attribute._default_value)).type:
            default.name = name
            function.attribute_proto.append(default)
    return function


def _type_of(x: Value | None) -> proto.TypeProto:
    if x is None:
        return proto.TypeProto()
    kind = type_proto(x.dtype, x.shape)
    if x.is_sequence:
        return proto.TypeProto(sequence_type=proto.TypeProto.Sequence(elem_type=kind))
    return kind


def with_attributes(
    node: proto.NodeProto, given: Mapping[str, proto.AttributeProto]
) -> proto.NodeProto:
    """Bind a function node's attribute references. Any that the call lacks is dropped."""
    if not any(each.ref_attr_name for each in node.attribute):
        return node
    bound = proto.NodeProto()
    bound.CopyFrom(node)
    del bound.attribute[:]
    for each in node.attribute:
        if (value := given.get(each.ref_attr_name) if each.ref_attr_name else each) is not None:
            bound.attribute.append(value)
            bound.attribute[-1].name = each.name
    return bound
