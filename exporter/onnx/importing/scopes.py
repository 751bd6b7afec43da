"""The names that a graph, a sub-graph or a function's body can see."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from exporter.onnx.importing.graph import Value
from exporter.onnx.library import proto
from netdef.errors import FormatError

STANDARD = ("", "ai.onnx")


class Lost(Exception):
    """A node reads an output of a node that was refused."""


@dataclass
class Scope:
    opsets: Mapping[str, int]
    outer: "Scope | None" = None
    attributes: Mapping[str, proto.AttributeProto] = field(default_factory=dict)
    """The attributes of the enclosing function call."""
    prefix: str = ""
    """A prefix that makes its values' names unique to one call of a function."""
    is_hidden: bool = False
    """Whether its nodes come from ONNX's definition of an operator, not from the user's file."""
    depth: int = 0
    values: dict[str, Value | None] = field(default_factory=dict)
    """None is an optional input that a function was not given."""
    stored: dict[str, proto.TensorProto | proto.SparseTensorProto] = field(default_factory=dict)
    declared: dict[str, proto.TypeProto] = field(default_factory=dict)
    lost: set[str] = field(default_factory=set)

    def inner(self) -> "Scope":
        """A new scope for a sub-graph."""
        shared = self.attributes, self.prefix, self.is_hidden
        return Scope(self.opsets, self, *shared, self.depth + 1)

    def declare(self, graph: proto.GraphProto) -> None:
        self.stored.update((tensor.name, tensor) for tensor in graph.initializer)
        self.stored.update((tensor.values.name, tensor) for tensor in graph.sparse_initializer)
        infos = *graph.input, *graph.value_info, *graph.output
        self.declared.update((info.name, info.type) for info in infos)

    def home_of(self, name: str) -> "Scope":
        """The innermost scope that has the name."""
        scope: Scope | None = self
        while scope:
            if name in scope.lost:
                raise Lost
            if name in scope.values or name in scope.stored:
                return scope
            scope = scope.outer
        raise FormatError(f"nothing in the ONNX graph gives the tensor {name!r} a value")


def opsets_of(imported: Iterable[proto.OperatorSetIdProto]) -> dict[str, int]:
    by_age = sorted(imported, key=lambda each: each.version)
    return {"" if each.domain in STANDARD else each.domain: each.version for each in by_age}
