"""Pruning an ONNX graph to other outputs, so that later nodes need not be importable."""

from collections.abc import Iterator, Sequence

from exporter.onnx.library import proto
from netdef.extras import PREFIX


def expose(model: proto.ModelProto, outputs: Sequence[str]) -> None:
    """Make `outputs` the graph's outputs, and delete the nodes that they do not need.

    The original outputs stay too if a name is not in the graph, or if netbrew wrote the file: its
    labels and bundled inputs belong to the whole net.
    """
    graph = model.graph
    declared = {info.name: info for info in (*graph.value_info, *graph.input, *graph.output)}
    names = {name for node in graph.node for name in node.output if name}
    names.update((info.name for info in graph.input), (each.name for each in graph.initializer))
    is_ours = any(entry.key.startswith(PREFIX) for entry in model.metadata_props)
    own = [info.name for info in graph.output] if is_ours or not names >= {*outputs} else []
    wanted = dict.fromkeys([*own, *(name for name in outputs if name in names)])
    del graph.output[:]
    graph.output.extend(declared.get(name) or proto.ValueInfoProto(name=name) for name in wanted)

    needed = set(wanted)
    for position in reversed(range(len(graph.node))):
        if needed.intersection(filter(None, graph.node[position].output)):
            needed.update(_reads(graph.node[position]))
        else:
            del graph.node[position]


def _reads(node: proto.NodeProto) -> Iterator[str]:
    """A node's inputs, and every name that its sub-graphs read."""
    yield from node.input
    for graph in (
        each for attribute in node.attribute for each in (attribute.g, *attribute.graphs)
    ):
        yield from (info.name for info in graph.output)
        for inner in graph.node:
            yield from _reads(inner)
