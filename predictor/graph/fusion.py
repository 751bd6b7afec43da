"""Passes that merge arithmetic on constants, residuals and activations into the node before."""

from dataclasses import replace

import numpy as np

from netdef.tensors import Tensor
from predictor.graph.ir import Graph, Node, Value
from predictor.graph.kinds import (
    UNBOUNDED,
    Affine,
    Binary,
    Clamp,
    Conv,
    ConvTranspose,
    Dense,
    Kind,
)
from predictor.graph.sharing import shared

_MOST_STEPS = 16  # in one node; each fold holds on to the one before, so chains are kept short


def find_affines(graph: Graph) -> Graph:
    """Arithmetic with one constant for each channel becomes an `Affine`, where it can be folded.

    Elsewhere it stays, and rounds as the reference does: a `Floor` may be next.
    """
    nodes, foldable = [], set[Value]()
    for node in graph.nodes:
        if not foldable.isdisjoint(node.inputs):
            node = _as_affine(node) or node
        if isinstance(node.kind, Conv | ConvTranspose | Affine):
            foldable.add(node.output)
        nodes.append(node)
    return replace(graph, nodes=nodes)


def fuse(graph: Graph) -> Graph:
    """Give a node's work to the one that makes its input, if nothing else reads that.

    The merged node takes the later one's place, and leaves the earlier one dead.
    """
    uses, nodes = graph.uses(), list[Node]()
    makers: dict[Value, int] = {}
    for node in graph.nodes:
        private = [makers[value] for value in node.inputs if value in makers and uses[value] == 1]
        for position in sorted(private, reverse=True):
            if merged := _merged(nodes[position], node):
                node = merged
                break
        makers.update(dict.fromkeys(node.outputs, len(nodes)))
        nodes.append(node)
    return replace(graph, nodes=nodes)


def _as_affine(node: Node) -> Node | None:
    if not isinstance(node.kind, Binary) or node.kind.function not in ("add", "sub", "mul", "div"):
        return None
    function, (x, other) = node.kind.function, node.inputs
    if x.constant is not None and function in ("add", "mul"):
        x, other = other, x
    if other.constant is None or x.shape != node.output.shape or other.size != other.shape[-1]:
        return None
    scale = shared(_scale_of, function, other.constant, x.shape[-1])
    bias = shared(_bias_of, function, other.constant, x.shape[-1])
    if not np.isfinite(scale).all():
        return None
    return replace(node, kind=Affine(scale, bias, node.kind.clamp), inputs=[x])


def _scale_of(function: str, constant: Tensor, channels: int) -> Tensor:
    scale = {"mul": constant, "div": 1 / constant}.get(function, 1)
    return np.full(channels, np.ravel(scale), np.float32)


def _bias_of(function: str, constant: Tensor, channels: int) -> Tensor:
    bias = {"add": constant, "sub": -constant}.get(function, 0)
    return np.full(channels, np.ravel(bias), np.float32)


def _merged(first: Node, second: Node) -> Node | None:
    """One node that does the work of both, if there is such a kind."""
    kind: Kind | None = None
    inputs = first.inputs
    match first.kind, second.kind:
        case (Conv() | ConvTranspose() | Dense() | Affine() | Binary() as open_ended, Clamp(clamp)):
            if open_ended.clamp == UNBOUNDED:
                kind = replace(open_ended, clamp=clamp)
        case (Conv() | ConvTranspose() | Affine() as linear, Affine() as affine):
            if linear.clamp == UNBOUNDED and len(inputs) == 1:
                kind = _folded(linear, affine)
        case (Conv() as conv, Binary("add", clamp)):
            alike = all(value.shape == second.output.shape for value in second.inputs)
            if alike and conv.clamp == UNBOUNDED and len(inputs) == 1:
                kind = replace(conv, clamp=clamp)
                inputs = inputs + [value for value in second.inputs if value is not first.output]
    if kind is None or len(first.steps) >= _MOST_STEPS:
        return None
    return Node(kind, inputs, second.outputs, first.steps + second.steps)


def _folded(linear: Conv | ConvTranspose | Affine, affine: Affine) -> Kind | None:
    scale, bias = affine.scale, affine.bias
    if linear.scale is not None:
        scale = shared(np.multiply, linear.scale, affine.scale)
    if linear.bias is not None:
        bias = shared(_multiply_add, linear.bias, affine.scale, affine.bias)
    if not (np.isfinite(scale).all() and np.isfinite(bias).all()):
        return None  # a sum of infinite products is NaN, where the product of the sum is not
    return replace(linear, scale=scale, bias=bias, clamp=affine.clamp)


def _multiply_add(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    result: Tensor = x * scale + bias
    return result
