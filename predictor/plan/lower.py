"""Lowers each kind of node to steps."""

from dataclasses import replace

import numpy as np

from netdef.tensors import Tensor
from predictor.graph import kinds
from predictor.graph.ir import Graph, Node
from predictor.graph.translations.table import is_built_in
from predictor.plan import int8, layers, loops, transposed
from predictor.plan.builder import Builder
from predictor.plan.convolution import Filter, convolve, split_groups
from predictor.plan.images import Sweep
from predictor.plan.memory import View
from predictor.plan.steps import Fallback, Plan

MOST_RUNS = 64
"""Of adjacent indices in a Take. Each is a step."""


def lower(graph: Graph, threads: int = 1, *, winograd: bool = True) -> Plan:
    """The plan for at most `threads` threads.

    Winograd's kernels spread a NaN or an infinity over a whole tile of outputs; without them it
    reaches just the outputs that it does in the reference.
    """
    b, outputs = Builder(graph, threads, winograd), set(graph.outputs)
    for node in b.nodes():
        if not (_fits_kernels(node) and _lower_node(b, node)):
            inputs, results = map(b.view, node.inputs), map(b.result, node.outputs)
            b.steps.append(Fallback(node, tuple(inputs), tuple(results)))
        for value in node.outputs:
            if value in outputs and b.view(value) != b.homes[value]:
                loops.copy(b, b.homes[value], b.view(value))
    return b.finish()


def _fits_kernels(node: Node) -> bool:
    geometry = getattr(node.kind, "geometry", None)
    if geometry and not Sweep.of(geometry).is_modest:
        return False
    return all(v.size and len(v.shape) <= loops.MAX_RANK for v in node.inputs + node.outputs)


def _lower_node(b: Builder, node: Node) -> bool:
    """Whether the node has kernels. If not, nothing is added to the plan."""
    inputs = [b.view(value) for value in node.inputs]
    if isinstance(node.kind, kinds.Reference):
        step = node.kind.step
        lowering = int8.LOWERINGS.get(step.op.type)
        return is_built_in(step) and lowering is not None and lowering(b, step.arguments)
    x = inputs[0]
    match node.kind:
        case kinds.Conv() as conv:
            residual = inputs[1] if len(inputs) > 1 else None
            weight = split_groups(b.constant(conv.weight), conv.group).transposed(0, 1, 3, 4, 2)
            f = Filter(weight, b.optional(conv.scale), b.optional(conv.bias), conv.clamp)
            convolve(b, b.result(over=residual), x, f, Sweep.of(conv.geometry), residual)
        case kinds.ConvTranspose() as conv if transposed.can_split(conv.geometry):
            weight = split_groups(b.constant(conv.weight), conv.group).transposed(0, 2, 3, 4, 1)
            f = Filter(weight, b.optional(conv.scale), b.optional(conv.bias), conv.clamp)
            for y, part, taps, sweep in transposed.split(b, b.result(), x, weight, conv.geometry):
                convolve(b, y, part, replace(f, weight=taps), sweep)
        case kinds.Dense() as dense:
            layers.dense(b, b.result(), x, dense)
        case kinds.MatMul():
            layers.matmul(b, b.result(), *inputs)
        case kinds.MaxPool(geometry):
            layers.pool(b, "max_pool", b.result(), x, geometry)
        case kinds.AveragePool(geometry, count_padding):
            layers.pool(b, "average_pool", b.result(), x, geometry, count_padding)
        case kinds.LRN() as lrn:
            layers.lrn(b, b.result(), x, lrn)
        case kinds.InstanceNorm() as norm:
            layers.instance_norm(b, b.result(), x, norm)
        case kinds.Standardise(epsilon):
            layers.standardise(b, b.result(), x, epsilon)
        case kinds.Softmax():
            layers.softmax(b, b.result(), x)

        case kinds.Affine(scale, bias, clamp):
            y = b.result(over=x)
            loops.emit_map(b, "affine", y, x, b.constant(scale), b.constant(bias), clamp=clamp)
        case kinds.Binary(function, clamp):
            loops.emit_map(b, function, b.result(over=x), x, inputs[1], clamp=clamp)
        case kinds.Select():
            loops.emit_map(b, "select", b.result(), *inputs)
        case kinds.Cast():
            loops.cast(b, b.result(), x)
        case kinds.Clamp(clamp):
            loops.emit_map(b, "clamp", b.result(over=x), x, clamp=clamp)
        case kinds.Unary("leaky_relu" | "elu" as name, alpha):
            kernel = "elu" if name == "elu" else "prelu"
            loops.emit_map(b, kernel, b.result(over=x), x, b.scalar(alpha))
        case kinds.Unary(name):
            loops.emit_map(b, name, b.result(over=x), x)

        case kinds.Pad(before, _, mode, value):
            loops.pad(b, b.result(), x, before, mode, value)
        case kinds.ChannelShuffle(group):
            _shuffle_channels(b, b.result(), x, group)
        case kinds.Concat(axis):
            _concat(b, b.result(), inputs, axis)
        case kinds.Take(indices, axis) if len(runs := _runs_of(indices)) <= MOST_RUNS:
            _concat(b, b.result(), [x.sliced(axis, int(run[0]), len(run)) for run in runs], axis)
        case kinds.Slice(starts):
            for axis, (start, count) in enumerate(zip(starts, node.output.shape, strict=True)):
                x = x.sliced(axis, start, count)
            b.bind(node.output, x)
        case kinds.Transpose(axes):
            b.bind(node.output, x.transposed(*axes))
        case kinds.Reshape():
            b.bind(node.output, loops.reshape(b, x, node.output.shape))
        case _:
            return False
    return True


def _runs_of(indices: Tensor) -> list[Tensor]:
    return np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)


def _concat(b: Builder, y: View, pieces: list[View], axis: int) -> None:
    """Most pieces were written in their place, and then there is nothing to copy."""
    start = 0
    for piece in pieces:
        loops.copy(b, y.sliced(axis, start, piece.shape[axis]), piece)
        start += piece.shape[axis]


def _shuffle_channels(b: Builder, y: View, x: View, group: int) -> None:
    *pixels, channels = x.shape
    groups = x.reshaped(*pixels, group, channels // group).transposed(0, 1, 2, 4, 3)
    loops.copy(b, y.reshaped(*groups.shape), groups)
