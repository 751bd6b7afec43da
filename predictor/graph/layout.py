"""One layout for the whole net.

Translation wraps each NCHW operator in two transpositions. Here those that leave NHWC move down
past the nodes to which layout does not matter, until they meet their inverse or an edge.
"""

from dataclasses import replace

import numpy as np

from netdef.tensors import Shape
from predictor.graph.ir import Graph, Node, Value
from predictor.graph.kinds import Binary, Cast, Clamp, Concat, Kind, Slice, Transpose, Unary
from predictor.graph.sharing import shared

TO_NHWC = (0, 2, 3, 1)
TO_NCHW = (0, 3, 1, 2)


def permuted(items: Shape, axes: Shape) -> Shape:
    return tuple(items[axis] for axis in axes)


def settle_layout(graph: Graph) -> Graph:
    nodes: list[Node] = []
    twins: dict[Value, Value] = {}  # an NCHW value, and the same image in NHWC
    same: dict[Value, Value] = {}

    def in_nhwc(value: Value, reader: Node) -> Value:
        if value not in twins:
            twin = twins[value] = _nhwc_twin(value)
            if value.constant is None:
                nodes.append(Node(Transpose(TO_NHWC), [value], [twin], reader.steps))
            else:
                twin.constant = shared(np.transpose, value.constant, TO_NHWC)
        return twins[value]

    for node in graph.nodes:
        node = replace(node, inputs=[same.get(value, value) for value in node.inputs])
        if node.kind == Transpose(TO_NHWC):
            same[node.output] = in_nhwc(node.inputs[0], node)
            continue
        if any(value in twins for value in node.inputs) and (kind := _for_nhwc(node.kind)):
            image = _nhwc_twin(node.output)
            inputs = [in_nhwc(value, node) for value in node.inputs]
            nodes.append(Node(kind, inputs, [image], node.steps))
            node = Node(Transpose(TO_NCHW), [image], node.outputs, node.steps)
        if node.kind == Transpose(TO_NCHW):
            twins[node.output] = node.inputs[0]
        nodes.append(node)
    return Graph(graph.inputs, nodes, [same.get(value, value) for value in graph.outputs])


def _nhwc_twin(value: Value) -> Value:
    return Value(permuted(value.shape, TO_NHWC), value.dtype, name=value.name)


def _for_nhwc(kind: Kind) -> Kind | None:
    """What does to NHWC images that which `kind` does to NCHW ones."""
    match kind:
        case Binary() | Unary() | Clamp() | Cast():
            return kind
        case Concat(axis):
            return Concat(TO_NHWC.index(axis))
        case Slice(starts):
            return Slice(permuted(starts, TO_NHWC))
    return None
