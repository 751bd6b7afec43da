"""Lowers each kind of node to steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from interpreter.symbolic.sizes import same
from predictor.ir import kinds
from predictor.ir.graph import Graph, Node, Value
from predictor.ir.sharing import shared
from predictor.plan import axes, elementwise, normalization, products, regions, transposed, windows
from predictor.plan.bottlenecks import follows_depthwise, join_bottlenecks
from predictor.plan.builder import Builder, Options, whole_buffer
from predictor.plan.convolution import Convolution, convolve, convolve_any, split_groups
from predictor.plan.steps import Host, KernelPlan
from predictor.plan.views import PlanningError, View


def lower(graph: Graph, options: Options) -> KernelPlan:
    b = Builder(graph, options)
    steps = {y: node.steps for node in graph.nodes for y in node.outputs}
    for value, result, home in zip(graph.outputs, _lower_graph(b, graph), b.outputs, strict=True):
        b.node = Node(kinds.Reshape(), [value], [value], steps.get(value, []))
        elementwise.copy(b, home, result)
    join_bottlenecks(b)
    return b.finish()


def _lower_graph(b: Builder, graph: Graph, inputs: Sequence[View] = ()) -> list[View]:
    for node in b.nodes(graph, inputs):
        _lower_node(b, node)
    return list(map(b.view, graph.outputs))


def _lower_node(b: Builder, node: Node) -> None:
    operands: list[Any] = list(map(b.optional, node.operands))
    x, *others = operands or [None]
    if node.inputs and _lowered_in_integers(b, node, operands):
        return
    match kind := node.kind:
        case kinds.Linear():
            _linear(b, kind, kinds.LinearOperands(*node.operands))  # type: ignore[arg-type]
        case kinds.MatMul():
            products.matmul(b, b.dense_result(), *operands)
        case kinds.Attention():
            products.attention(b, kind, *operands)

        case kinds.Unary(function):
            elementwise.unary(b, b.result(over=x), x, function)
        case kinds.Binary(name, activation=activation):
            over = x if same(x.shape, node.output.shape) else others[0]
            elementwise.binary(b, name, b.result(over), *operands, activation=activation)
        case kinds.Affine(activation=activation):
            elementwise.binary(b, "mul_add", b.result(over=x), *operands, activation=activation)
        case kinds.Where():
            elementwise.select(b, b.result(), *operands)
        case kinds.Cast():
            elementwise.cast(b, b.result(), x)

        case kinds.Pool():
            windows.pool(b, b.result(), x, kind)
        case kinds.Reduce():
            axes.reduce(b, x, kind)
        case kinds.ArgReduce() | kinds.TopK():
            axes.rank(b, x, kind)
        case kinds.CumSum():
            axes.cum_sum(b, x, kind)
        case kinds.Softmax(axis):
            axes.softmax(b, x, axis)
        case kinds.LayerNorm():
            normalization.layer_norm(b, kind, *operands)
        case kinds.GroupNorm():
            normalization.group_norm(b, kind, *operands)
        case kinds.LRN():
            normalization.lrn(b, kind, x)
        case kinds.Resize(resized):
            axes.resize(b, x, resized, *others)
        case kinds.Bags(mean):
            axes.bags(b, mean, *operands)
        case kinds.OfBoxes():
            from predictor.plan import detection

            detection.lower(b, kind, *operands)

        case kinds.Gather():
            axes.gather(b, x, others[0], kind)
        case kinds.Scatter():
            axes.scatter(b, kind, *operands)
        case kinds.NonZero():
            axes.non_zero(b, x)
        case kinds.Pad(before, mode, value):
            elementwise.pad(b, b.result(), x, before, mode, value)
        case kinds.Concat(axis):
            y, start = b.result(), 0
            for piece in operands:  # most were written in their place, and then nothing is copied
                elementwise.copy(b, y.sliced(axis, start, piece.shape[axis]), piece)
                start += piece.shape[axis]
        case kinds.Slice(starts):
            for axis, (start, count) in enumerate(zip(starts, node.output.shape, strict=True)):
                x = x.sliced(axis, start, count)
            b.bind(node.output, x)
        case kinds.Transpose(order):
            b.bind(node.output, x.transposed(*order))
        case kinds.Reshape():
            if view := x.try_reshape(node.output.shape):
                b.bind(node.output, view)
            else:
                elementwise.copy(b, b.dense_result().reshaped(*x.shape), x)
        case kinds.Expand():
            b.bind(node.output, x.broadcast(node.output.shape))

        case kinds.Range(start, step):
            _count(b, b.dense_result(), start, step)
        case kinds.Sizes(sizes):
            y = b.dense_result().reshaped(len(sizes))
            for index, size in enumerate(sizes):
                _count(b, y.sliced(0, index, 1), size)
        case kinds.ReadSizes(symbols):
            regions.read_sizes(b, x, symbols)
        case kinds.If():
            regions.branch(b, kind, _lower_graph)
        case kinds.Loop():
            regions.loop(b, kind, _lower_graph)
        case kinds.Reference() | kinds.Spill():
            _on_the_host(b, node, operands)
        case _:
            raise PlanningError(f"no step does the work of a {kind.name}")


def _lowered_in_integers(b: Builder, node: Node, operands: list[Any]) -> bool:
    x = node.inputs[0]
    if not (x.quantisation or isinstance(node.kind, kinds.Quantize | kinds.Table)):
        return False
    from predictor.plan import int8

    match node.kind:
        case kinds.Quantize():
            int8.quantize(b, *operands)
        case kinds.Dequantize():
            int8.dequantize(b, x)
        case kinds.Table(levels):
            int8.look_up(b, operands[0], levels)
        case kinds.Binary(name):
            int8.arithmetic(b, name, *node.inputs)
        case kinds.Pool():
            int8.pool(b, x, node.kind)
        case kinds.ByteSoftmax():
            int8.softmax(b, *operands)
        case _:
            return False
    return True


def _linear(b: Builder, kind: kinds.Linear, given: kinds.LinearOperands) -> None:
    x, weight, residual, gate = map(b.optional, (given.x, given.weight, given.residual, given.gate))
    scale, bias, slopes = (_vector(b, v) for v in (given.scale, given.bias, given.slopes))
    assert x and weight
    layer = Convolution(
        weight, scale, bias, residual, gate, slopes, kind.activation, kind.residual_last
    )
    if given.x.quantisation:
        from predictor.plan import int8

        layer = int8.layer_of(b, kind, given, layer)
    keeps_residual = kind.residual_last or len(x.shape) == 5 or follows_depthwise(b)
    y = b.result(over=None if keeps_residual else residual)
    match kind:
        case kinds.Conv(geometry, group):
            filters = split_groups(weight, group).transposed(0, 1, *range(3, len(x.shape) + 1), 2)
            convolve_any(b, y, x, layer._replace(weight=filters), geometry)
        case kinds.ConvTranspose(geometry, group):
            x = elementwise.with_adjacent_channels(b, x)
            filters = split_groups(weight, group).transposed(0, 2, 3, 4, 1)
            for outputs, taps, sweep in transposed.split(y, filters, geometry):
                convolve(b, outputs, x, layer._replace(weight=taps), sweep)
        case _:
            products.dense(b, y, x, layer)


def _vector(b: Builder, value: Value | None) -> View | None:
    """A contiguous vector. A constant stays constant, or each run would repack the weights."""
    if value and value.constant is not None:
        return b.constant(shared(np.ascontiguousarray, value.constant))
    return elementwise.with_adjacent_channels(b, b.view(value)) if value else None


def _count(b: Builder, y: View, start: int, step: int = 0) -> None:
    parameters = {"count": y.size, "start": start, "step": step, "type": y.dtype.name}
    b.emit("range", parameters, [y], 1)


def _on_the_host(b: Builder, node: Node, inputs: list[View]) -> None:
    outputs = tuple(b.bind(value, whole_buffer("host", value)) for value in node.outputs)
    b.add(Host(node, tuple(inputs), outputs))
    b.admit([measure.symbol for measure in node.measures])
