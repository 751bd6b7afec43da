"""Drawing nets. Graphs have pydot's interface, but need neither pydot nor Graphviz."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from interpreter.workspace import HasProto, as_net
from netbrew.drawing import diagram, nets, render
from netdef.files import PathLike
from netdef.proto import NetDef, OperatorDef

logger = logging.getLogger(__name__)

OP_STYLE = {"shape": "box", "color": "#0F9D58", "style": "filled", "fontcolor": "#FFFFFF"}
BLOB_STYLE = {"shape": "octagon"}

Drawable = NetDef | HasProto | Iterable[OperatorDef]


class Node(diagram.Node):
    def get_name(self) -> str:
        return self.name

    def get_attributes(self) -> dict[str, str]:
        return self.attributes

    def get_label(self) -> str | None:
        return self.attributes.get("label")

    def set(self, name: str, value: object) -> None:
        self.attributes[name] = str(value)


class Edge(tuple[str, str]):
    def get_source(self) -> str:
        return self[0]

    def get_destination(self) -> str:
        return self[1]


class Graph(diagram.Diagram):
    """`create_png()`, `write_svg(path)` and the like exist for every format that netbrew draws."""

    def get_name(self) -> str:
        return self.name

    def get_nodes(self) -> list[diagram.Node]:
        return list(self.nodes.values())

    def get_edges(self) -> list[Edge]:
        return list(map(Edge, self.edges))

    def set_rankdir(self, rankdir: diagram.Direction) -> None:
        self.direction = rankdir

    def to_string(self) -> str:
        return self.to_dot()

    def create(self, prog: object = None, format: str = "svg") -> bytes:
        return render.render(self, format)

    def write(self, path: PathLike, prog: object = None, format: str = "raw") -> bool:
        render.save(self, path, format)
        return True

    def __getattr__(self, name: str) -> Callable[..., Any]:
        action, _, form = name.partition("_")
        if action not in ("create", "write"):
            raise AttributeError(f"netbrew's graphs have no {name!r}")
        return partial(getattr(self, action), format=form)

    get_node_list, get_edge_list, __str__ = get_nodes, get_edges, to_string


def GetOpNodeProducer(append_output: bool, **style: object) -> nets.OperatorNode:
    def produce(op: OperatorDef, position: int) -> Node:
        title = (f"{op.name}/" if op.name else "") + f"{op.type} (op#{position})"
        return _node("\n".join([title, *(op.output if append_output else ())]), style)

    return produce


def GetBlobNodeProducer(**style: object) -> nets.BlobNode:
    return lambda name, label: _node(name, {"label": label, **style})


def GetPydotGraph(
    operators_or_net: Drawable,
    name: str | None = None,
    rankdir: diagram.Direction = "LR",
    op_node_producer: nets.OperatorNode | None = None,
    blob_node_producer: nets.BlobNode | None = None,
) -> Graph:
    """Operators, and the blobs between them."""
    net = _as_net(operators_or_net)
    graph = Graph(name or net.name or "unnamed", rankdir)
    operator_node = _adopting(op_node_producer or GetOpNodeProducer(False, **OP_STYLE))
    blob_node = _adopting(blob_node_producer or GetBlobNodeProducer(**BLOB_STYLE))
    nets.add_blobs_and_operators(graph, net.op, operator_node, blob_node)
    return graph


def GetPydotGraphMinimal(
    operators_or_net: Drawable,
    name: str | None = None,
    rankdir: diagram.Direction = "LR",
    minimal_dependency: bool = False,
    op_node_producer: nets.OperatorNode | None = None,
) -> Graph:
    """Operators alone. `minimal_dependency` leaves out the edges that others imply."""
    net = _as_net(operators_or_net)
    graph = Graph(name or net.name or "unnamed", rankdir)
    operator_node = _adopting(op_node_producer or GetOpNodeProducer(False, **OP_STYLE))
    nets.add_operators(graph, net.op, operator_node, reduced=minimal_dependency)
    return graph


def GetGraphPngSafe(func: Callable[..., Graph], *args: Any, **kwargs: Any) -> bytes:
    """The PNG of `func(...)`. If that fails, log why and give a blank one."""
    try:
        return func(*args, **kwargs).create(format="png")
    except Exception as error:
        logger.error("Failed to draw the graph: %s", error)
        return Graph().create(format="png")


def _node(name: str, style: dict[str, Any]) -> Node:
    return Node(name, {key: str(value) for key, value in style.items()})


def _adopting(producer: Callable[..., Any]) -> Callable[..., Node]:
    """Wrap a node producer to convert its results, since a script's may return pydot's nodes."""

    def produce(*details: object) -> Node:
        node = producer(*details)
        return _node(node.get_name(), node.get_attributes())

    return produce


def _as_net(source: Drawable) -> NetDef:
    return NetDef(op=source) if isinstance(source, Iterable) else as_net(source)
