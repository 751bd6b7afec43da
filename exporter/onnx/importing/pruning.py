"""A file's graph with other outputs, so that nothing after those has to be importable."""

from collections.abc import Iterator, Sequence

from exporter.onnx.library import proto
from netdef.extras import PREFIX


def expose(model: proto.ModelProto, outputs: Sequence[str]) -> None:
    """Make outputs of those tensors that the graph has.

    Its own outputs stay if a name is not the file's, or if netbrew wrote the file: labels and
    bundled inputs go with the whole net.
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
    """Its inputs, and those of the nodes in its graphs."""
    yield from node.input
    for graph in (
        each for attribute in node.attribute for each in (attribute.g, *attribute.graphs)
    ):
        yield from (info.name for info in graph.output)
        for inner in graph.node:
            yield from _reads(inner)
