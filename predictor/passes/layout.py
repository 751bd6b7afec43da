"""One layout for the whole net.

Translation wraps each NCHW operator in two transpositions. Here every transposition moves down
past the nodes that work in any layout, until it meets its inverse or a node that needs it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from interpreter.symbolic.sizes import surely
from netdef.tensors import Shape
from predictor.ir import kinds
from predictor.ir.graph import Graph, Node, Value
from predictor.ir.writer import Writer, permuted

_ELEMENTWISE = (kinds.Unary, kinds.Binary, kinds.Affine, kinds.Where, kinds.Cast)
_CONVERSIONS = (kinds.Quantize, kinds.Dequantize, kinds.Table)


class _Transposed(NamedTuple):
    """A value as `base.transpose(axes)`."""

    base: Value
    axes: Shape


def _inverse(axes: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def settle_layout(graph: Graph) -> Graph:
    """Sink the transpositions. A value that is needed in its original layout is transposed back."""
    nodes: list[Node] = []
    sources: dict[Value, _Transposed] = {}
    ages: dict[Value, int] = {}
    twins: dict[tuple[Value, Shape], Value] = {}
    outputs = set(graph.outputs)

    def source(value: Value) -> _Transposed:
        return sources.get(value) or _Transposed(value, tuple(range(value.rank)))

    def turned(value: Value, axes: Shape, w: Writer) -> Value:
        base, own = source(value)
        order = permuted(own, axes)
        if (base, order) not in twins:
            twins[base, order] = w.transposed(base, order)
        return twins[base, order]

    def as_it_was(value: Value, w: Writer) -> Value:
        return turned(value, tuple(range(value.rank)), w) if value in sources else value

    for age, node in enumerate(graph.nodes):
        kind, w = node.kind, Writer(node.steps, node.outputs[0].name if node.outputs else "", nodes)
        ages.update(dict.fromkeys(node.outputs, age))
        if isinstance(kind, kinds.Transpose):
            base, axes = source(node.inputs[0])
            sources[node.output] = _Transposed(base, permuted(axes, kind.axes))
            continue
        data = _data_of(node)
        whole = [x for x in data if x.constant is None and _is_whole(x, node)]
        # The most recent full-size input is on the net's main path, so its layout is used.
        leader = max(whole, key=lambda x: ages.get(x, -1), default=None)
        if leader and list(axes := source(leader).axes) != sorted(axes):
            if isinstance(kind, kinds.Reshape):
                moved = _reshaped(w, source(leader), node.output.shape)
            elif (other := _for_base(kind, axes)) and not (
                isinstance(kind, kinds.Resize) and node.output in outputs
            ):
                back = _inverse(axes)
                operands = [
                    x and (turned(x, back, w) if x in data else as_it_was(x, w))
                    for x in node.operands
                ]
                y, shape = node.output, permuted(node.output.shape, back)
                base = w.node(other, *operands, shape=shape, dtype=y.dtype, grid=y.quantisation)
                moved = _Transposed(base, axes)
            else:
                moved = None
            if moved:
                sources[node.output] = moved
                continue
        nodes.append(replace(node, operands=[x and as_it_was(x, w) for x in node.operands]))

    def result(value: Value) -> Value:
        steps = graph.nodes[ages[value]].steps if value in ages else []
        return as_it_was(value, Writer(steps, value.name, nodes))

    return replace(graph, outputs=list(map(result, graph.outputs)), nodes=nodes)


def _data_of(node: Node) -> list[Value]:
    """The inputs that have the layout of the output."""
    if isinstance(node.kind, (*_ELEMENTWISE, kinds.Concat)):
        return node.inputs
    return node.inputs[:1] if len(node.outputs) == 1 else []


def _is_whole(x: Value, node: Node) -> bool:
    """Whether an input has the output's full shape, rather than being broadcast."""
    if not isinstance(node.kind, _ELEMENTWISE):
        return True
    return all(
        surely(m == 1) <= surely(n == 1) for m, n in zip(x.shape, node.output.shape, strict=True)
    )


def _for_base(kind: kinds.Kind, axes: Shape) -> kinds.Kind | None:
    """The equivalent kind for the value before its transposition, if there is one."""
    match kind:
        case (
            kinds.Concat(axis) | kinds.Gather(axis) | kinds.Softmax(axis) | kinds.ArgReduce(_, axis)
        ):
            return replace(kind, axis=axes[axis])
        case kinds.Reduce(_, reduced):
            return replace(kind, axes=tuple(sorted(permuted(axes, reduced))))
        case kinds.Resize(resized) if axes[resized[-1]] - axes[resized[0]] == len(resized) - 1:
            return replace(kind, axes=permuted(axes, resized))
        case kinds.Slice(starts):
            return replace(kind, starts=permuted(starts, _inverse(axes)))
        case kinds.Pad(before):
            return replace(kind, before=permuted(before, _inverse(axes)))
    return kind if isinstance(kind, (*_ELEMENTWISE, *_CONVERSIONS, kinds.Expand)) else None


def _reshaped(w: Writer, x: _Transposed, shape: Shape) -> _Transposed | None:
    """Move a reshape before the transposition, if it merges only axes that are adjacent there."""
    old = [(axis, x.base.shape[axis]) for axis in x.axes if not surely(x.base.shape[axis] == 1)]
    new = [(axis, size) for axis, size in enumerate(shape) if not surely(size == 1)]
    # An axis of size one stays just after the axis before it, or first if there is none.
    places: dict[int, tuple[int, int]] = {}
    while old and new:
        counts = ((m, n) for m in range(1, len(old) + 1) for n in range(1, len(new) + 1))
        sizes = [[size for _, size in axes] for axes in (old, new)]
        found = next(
            (
                c
                for c in counts
                if surely(math.prod(sizes[0][: c[0]]) == math.prod(sizes[1][: c[1]]))
            ),
            None,
        )
        if not found:
            return None
        joined, parted = [axis for axis, _ in old[: found[0]]], new[: found[1]]
        between = [axis for axis, _ in sorted(old) if joined[0] <= axis <= joined[-1]]
        others = [place for place, _ in places.values() if joined[0] < place < joined[-1]]
        if between != joined or others:
            return None
        places.update((axis, (joined[0], axis)) for axis, _ in parted)
        old, new = old[found[0] :], new[found[1] :]
    if old or new:
        return None
    for axis in range(len(shape)):
        places.setdefault(axis, (places[axis - 1][0] if axis else -1, axis))
    order = sorted(places, key=places.__getitem__)
    return _Transposed(w.reshaped(x.base, permuted(shape, order)), _inverse(order))
