"""Nets as diagrams."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

from interpreter.registry import operators
from interpreter.shapes import infer
from netbrew.drawing.diagram import Diagram, Node
from netdef.dataflow import all_operators, reads, sub_nets, writes
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, describe

OperatorNode: TypeAlias = Callable[[OperatorDef, int], Node]
BlobNode: TypeAlias = Callable[[str, str], Node]

_OPERATOR = {"shape": "box", "style": "filled", "color": "#1a73e8", "fillcolor": "#e8f0fe"}
_UNSUPPORTED = {**_OPERATOR, "color": "#d93025", "fillcolor": "#fce8e6"}
_END = {"style": "filled", "color": "#188038", "fillcolor": "#e6f4ea"}
_LABEL = {"shape": "plaintext", "fontcolor": "#5f6368"}
_LONGEST_NAME, _MOST_WEIGHTS = 40, 6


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
    """A node for every operator. If `reduced`, no arrow says what a longer path does."""
    writers: dict[str, int] = {}
    names: list[str] = []
    ancestry: list[int] = []  # as a bit for each operator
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


def model_diagram(
    net: NetDef, given: Mapping[str, Blob], weights: Collection[str], outputs: Collection[str]
) -> Diagram:
    """Operators with their weights, and on each arrow the blob and any shape that follows.

    `given` holds the weights and the inputs whose shapes are known, as values or phantoms.
    """
    inferred: dict[int, list[Blob]] = {}
    infer(net.op, given, after=lambda position, _, results: inferred.update({position: results}))
    last_writer = {blob: position for position, op in enumerate(net.op) for blob in writes(op)}
    diagram = Diagram(net.name or "net")
    latest: dict[str, Node] = {}
    writers: dict[str, str] = {}

    def value(blob: str) -> str:
        """A blob is drawn once something uses it."""
        node = latest.setdefault(blob, _blob(f"input {blob}", blob, given.get(blob), _END))
        if node.name not in diagram.nodes and blob in writers:
            diagram.connect(writers[blob], diagram.add(node))
        return diagram.add(node)

    for position, op in enumerate(net.op):
        used = list(dict.fromkeys(reads(op)))
        own = [blob for blob in op.input if blob in weights and blob not in latest]
        sources = [value(blob) for blob in used if blob in latest or blob not in weights]
        name = diagram.add(_operator(op, position, {blob: given.get(blob) for blob in own}))
        for source in sources:
            diagram.connect(source, name)
        results = dict(zip(op.output, inferred.get(position, ()), strict=False))
        for blob in writes(op):
            is_output = blob in outputs and last_writer[blob] == position
            style = _END if is_output else _LABEL
            latest[blob] = _blob(f"{name} {blob}", blob, results.get(blob), style)
            writers[blob] = name
            if is_output:
                value(blob)
    return diagram


def _operator(op: OperatorDef, position: int, weights: Mapping[str, Blob]) -> Node:
    lines = [_short(op.type)]
    lines += [" ".join(_described(*weight)) for weight in list(weights.items())[:_MOST_WEIGHTS]]
    if len(weights) > _MOST_WEIGHTS:
        lines.append(f"and {len(weights) - _MOST_WEIGHTS} more weights")
    if inner := sum(1 for net in sub_nets(op) for _ in all_operators(net)):
        lines.append(f"{inner} operator{'s' * (inner > 1)} inside")
    style = _OPERATOR if op.type in operators() else _UNSUPPORTED
    return Node(f"operator {position}", {"label": "\n".join(lines), **style})


def _blob(name: str, blob: str, value: Blob, style: Mapping[str, str]) -> Node:
    return Node(name, {"label": "\n".join(_described(blob, value)), **style})


def _described(blob: str, value: Blob) -> Sequence[str]:
    return [_short(blob)] if value is None else [_short(blob), describe(value)]


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else "..." + name[3 - _LONGEST_NAME :]
