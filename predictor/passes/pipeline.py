"""The passes, in their order. Each is a function from a graph to a graph."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from interpreter.symbolic.sizes import simplified
from predictor.ir import kinds
from predictor.ir.graph import Graph
from predictor.passes.activations import recognise_activations
from predictor.passes.attention import recognise_attention
from predictor.passes.dead_code import remove_dead
from predictor.passes.fusion import fuse
from predictor.passes.layout import settle_layout
from predictor.passes.moves import join_moves
from predictor.passes.normalization import recognise_norms
from predictor.passes.resizing import join_resizes, recognise_blends
from predictor.passes.simplification import simplify

PASSES = (
    simplify,
    recognise_activations,
    recognise_blends,
    join_resizes,
    recognise_attention,
    settle_layout,
    join_moves,
    recognise_norms,
    fuse,
)
_CONVERSIONS = (kinds.Quantize, kinds.Dequantize, kinds.Table)
VERIFIES = False
"""Whether the graph is checked after each pass, as it is in the tests."""


def optimise(graph: Graph) -> Graph:
    graph = remove_dead(graph)
    for node in graph.nodes:
        for value in (*node.inputs, *node.outputs):
            value.shape = tuple(map(simplified, value.shape))
        match node.kind:
            case kinds.If(then, otherwise):
                node.kind = kinds.If(_in_region(then), _in_region(otherwise))
            case kinds.Loop(body):
                node.kind = replace(node.kind, body=_in_region(body))
    with np.errstate(all="ignore"):
        for transform in _passes_for(graph):
            graph = remove_dead(transform(graph))
            if VERIFIES:
                from predictor.ir.verification import verify

                verify(graph, after=transform.__name__)
    return graph


def _passes_for(graph: Graph) -> Sequence[Callable[[Graph], Graph]]:
    if not any(isinstance(node.kind, _CONVERSIONS) for node in graph.nodes):
        return PASSES
    from predictor.passes.quantised import gather_conversions, use_integers, widen_the_rest

    return gather_conversions, *PASSES, use_integers, widen_the_rest


def _in_region(graph: Graph) -> Graph:
    with graph.scope.region(graph.guards):
        return optimise(graph)
