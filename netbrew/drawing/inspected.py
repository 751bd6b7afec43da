"""A model as a diagram: operators with their weights, and on each arrow a blob and its shape."""

from collections.abc import Mapping, Sequence

from netbrew.drawing.diagram import Diagram, Node
from netbrew.inspection import Inspection, Port
from netdef.dataflow import all_operators, reads, sub_nets
from netdef.proto import NetDef, OperatorDef

_OPERATOR = {"shape": "box", "style": "filled", "color": "#1a73e8", "fillcolor": "#e8f0fe"}
_UNSUPPORTED = {**_OPERATOR, "color": "#d93025", "fillcolor": "#fce8e6"}
_INPUT_OR_OUTPUT = {"style": "filled", "color": "#188038", "fillcolor": "#e6f4ea"}
_LABEL = {"shape": "plaintext", "fontcolor": "#5f6368"}
_LONGEST_NAME, _MOST_WEIGHTS = 40, 6


def model_diagram(net: NetDef, found: Inspection) -> Diagram:
    diagram = Diagram(net.name or "net")
    weights = {port.name: port for port in found.weights}
    last_writer = {port.name: i for i, layer in enumerate(found.layers) for port in layer.outputs}
    outputs = {(last_writer.get(port.name), port.name) for port in found.outputs}
    latest = {port.name: _blob("input", port, _INPUT_OR_OUTPUT) for port in found.inputs}
    writers: dict[str, str] = {}

    def show(blob: str) -> str:
        """Add a blob's node on its first use, and return the node's name."""
        if latest[blob].name not in diagram.nodes and blob in writers:
            diagram.connect(writers[blob], diagram.add(latest[blob]))
        return diagram.add(latest[blob])

    for position, (op, layer) in enumerate(zip(net.op, found.layers, strict=True)):
        sources = [show(blob) for blob in dict.fromkeys(reads(op)) if blob in latest]
        own = [weights[blob] for blob in op.input if blob in weights and blob not in latest]
        style = _UNSUPPORTED if op.type in found.unsupported else _OPERATOR
        name = diagram.add(_node(f"operator {position}", _summary(op, own), style))
        for source in sources:
            diagram.connect(source, name)
        for port in layer.outputs:
            is_output = (position, port.name) in outputs
            style = _INPUT_OR_OUTPUT if is_output else _LABEL
            latest[port.name], writers[port.name] = _blob(name, port, style), name
            if is_output:
                show(port.name)
    return diagram


def _summary(op: OperatorDef, weights: Sequence[Port]) -> list[str]:
    lines = [_short(op.type), *(" ".join(_described(port)) for port in weights[:_MOST_WEIGHTS])]
    if len(weights) > _MOST_WEIGHTS:
        lines.append(f"and {len(weights) - _MOST_WEIGHTS} more")
    if inner := sum(1 for net in sub_nets(op) for _ in all_operators(net)):
        lines.append(f"{inner} operator{'s' if inner > 1 else ''} inside")
    return lines


def _blob(source: str, port: Port, style: Mapping[str, str]) -> Node:
    return _node(f"{source}: {port.name}", _described(port), style)


def _node(name: str, lines: Sequence[str], style: Mapping[str, str]) -> Node:
    return Node(name, {"label": "\n".join(lines), **style})


def _described(port: Port) -> list[str]:
    return [_short(port.name)] if port.shape is None else [_short(port.name), str(port)]


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else "..." + name[3 - _LONGEST_NAME :]
