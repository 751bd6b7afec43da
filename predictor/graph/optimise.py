"""The passes, in their order. Each is a function from a graph to a graph."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from interpreter.executor import Step
from netdef.tensors import Blob
from predictor.graph.constants import fold_constants
from predictor.graph.fusion import find_affines, fuse
from predictor.graph.ir import Graph
from predictor.graph.layout import settle_layout
from predictor.graph.tracing import trace, value_of


def remove_dead(graph: Graph) -> Graph:
    """Keep only the nodes on which an output depends."""
    needed, nodes = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    return replace(graph, nodes=nodes[::-1])


PASSES = (remove_dead, settle_layout, remove_dead, find_affines, fuse, remove_dead)


def optimise(graph: Graph) -> Graph:
    with np.errstate(all="ignore"):
        for simplify in PASSES:
            graph = simplify(graph)
    return graph


def static_graph(
    steps: Iterable[Step],
    weights: Mapping[str, Blob],
    inputs: Mapping[str, Blob],
    outputs: Iterable[str],
) -> Graph:
    """A whole net as one optimised graph. `inputs` are phantoms. Raises `NotStatic`."""
    outputs = list(outputs)
    tasks, constants = fold_constants(steps, {n: w for n, w in weights.items() if n not in inputs})
    with np.errstate(all="ignore"):
        graph = trace(tasks, inputs, [name for name in outputs if name not in constants])
    computed = iter(graph.outputs)
    graph.outputs = [
        value_of(constants[name], name) if name in constants else next(computed) for name in outputs
    ]
    return optimise(graph)
