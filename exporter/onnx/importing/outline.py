"""A summary of an ONNX file's own nodes, for inspecting one that cannot be imported."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from exporter.onnx.importing.nodes import kind_of
from exporter.onnx.importing.translate import ImportedGraph
from exporter.onnx.library import proto
from exporter.onnx.type_inference import dims_of
from exporter.onnx.types import Dims, code_of

Described = tuple[str, tuple[int | None, ...] | None, str | None]
"""A tensor's name, shape and type."""


class Node(NamedTuple):
    kind: str
    inputs: list[str]
    outputs: list[Described]
    parameters: int


class Outline(NamedTuple):
    name: str
    inputs: list[Described]
    outputs: list[Described]
    weights: list[Described]
    nodes: list[Node]
    refused: list[str]


def outline_of(translation: ImportedGraph) -> Outline:
    graph, scope = translation.model.graph, translation.scope
    weights = {tensor.name: tensor for tensor in graph.initializer}

    def described(names: Iterable[str]) -> list[Described]:
        return [one(name) for name in names if name]

    def one(name: str) -> Described:
        """Describe a tensor from what the translation inferred, or else from the declaration."""
        kind, value = scope.declared.get(name, proto.TypeProto()), scope.values.get(name)
        if name in weights:
            return _described(name, tuple(weights[name].dims), weights[name].data_type)
        if value and value.shape is not None and not value.is_sequence:
            return _described(name, value.shape, kind.tensor_type.elem_type or code_of(value.dtype))
        return _described(name, dims_of(kind), kind.tensor_type.elem_type)

    nodes, uncounted = [], dict(weights)
    for node in graph.node:
        own = sum(math.prod(uncounted.pop(name).dims) for name in node.input if name in uncounted)
        nodes.append(Node(kind_of(node), list(node.input), described(node.output), own))
    return Outline(
        graph.name,
        described(info.name for info in graph.input if info.name not in weights),
        described(info.name for info in graph.output),
        described(weights),
        nodes,
        translation.refusals.kinds(),
    )


def _described(name: str, dims: Dims | None, code: int) -> Described:
    names = {number: name.lower() for name, number in proto.TensorProto.DataType.items() if number}
    dtype = {"float": "float32", "double": "float64"}.get(names.get(code, ""), names.get(code))
    sizes = tuple(size if isinstance(size, int) else None for size in dims or ())
    return name, None if dims is None else sizes, dtype
