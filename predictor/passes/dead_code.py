"""Dropping the nodes on which no output depends."""

from dataclasses import replace

from predictor.ir import kinds
from predictor.ir.graph import Graph, Node


def must_run(node: Node) -> bool:
    """Whether the node has an effect besides computing its outputs' elements."""
    if isinstance(node.kind, kinds.Reference):
        return node.kind.is_needed
    inner = (each for region in node.kind.regions for each in region.nodes)
    return not node.outputs or bool(node.measures) or any(map(must_run, inner))


def remove_dead(graph: Graph) -> Graph:
    needed, nodes = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs) or must_run(node):
            needed.update(node.inputs)
            nodes.append(node)
    return replace(graph, nodes=nodes[::-1])
