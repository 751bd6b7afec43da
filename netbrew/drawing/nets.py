"""Nets as diagrams, with nodes that the caller's functions create."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeAlias

from netbrew.drawing.diagram import Diagram, Node
from netdef.proto import OperatorDef

OperatorNode: TypeAlias = Callable[[OperatorDef, int], Node]
BlobNode: TypeAlias = Callable[[str, str], Node]


def add_blobs_and_operators(
    diagram: Diagram, ops: Iterable[OperatorDef], operator_node: OperatorNode, blob_node: BlobNode
) -> None:
    """A node for every operator, and for every value that a blob takes."""
    latest: dict[str, str] = {}
    versions = Counter[str]()

    def new_value(blob: str) -> str:
        while (name := f"{blob}{versions[blob]}") in diagram.nodes:
            versions[blob] += 1
        latest[blob] = diagram.add(blob_node(name, blob))
        return latest[blob]

    for position, op in enumerate(ops):
        sources = [latest.get(blob) or new_value(blob) for blob in op.input]
        name = diagram.add(operator_node(op, position))
        for source in sources:
            diagram.connect(source, name)
        for blob in op.output:
            diagram.connect(name, new_value(blob))


def add_operators(
    diagram: Diagram, ops: Iterable[OperatorDef], operator_node: OperatorNode, reduced: bool
) -> None:
    """Add a node for every operator. If `reduced`, omit arrows that a longer path implies."""
    writers: dict[str, int] = {}
    names: list[str] = []
    ancestry: list[int] = []  # each operator's ancestors, as a bit set
    for position, op in enumerate(ops):
        names.append(diagram.add(operator_node(op, position)))
        parents = dict.fromkeys(writers[blob] for blob in op.input if blob in writers)
        distant = 0
        for parent in parents:
            distant |= ancestry[parent]
        for parent in parents:
            if not distant >> parent & 1:
                diagram.connect(names[parent], names[position])
        ancestry.append(distant | sum(1 << parent for parent in parents) if reduced else 0)
        writers.update(dict.fromkeys(op.output, position))
