"""Checks that a graph keeps the rules of `graph.py` and `kinds.py`, at the sizes of its hints."""

import math
from collections.abc import Iterator

import numpy as np

from interpreter.symbolic.sizes import Size, hint
from predictor.ir import kinds
from predictor.ir.functions import BINARY, COMPARISONS, UNARY
from predictor.ir.graph import BOOL, FLOAT32, INT64, NUMBERS, UINT8, Graph, Node, Value
from predictor.ir.printing import printed


class BrokenGraph(AssertionError):
    pass


def verify(graph: Graph, after: str = "tracing") -> None:
    made, unknown = set(graph.inputs), {s.newest for node in graph.nodes for s in _symbols(node)}
    for node in [*graph.nodes, None]:
        inputs, outputs = (node.inputs, node.outputs) if node else (graph.outputs, [])
        unknown.difference_update(symbol.newest for symbol in (_symbols(node) if node else ()))
        sizes = [
            size for value in inputs + outputs for size in value.shape if isinstance(size, Size)
        ]
        faults = {
            "reads a value before it is made": any(
                x.constant is None and x not in made for x in inputs
            ),
            "makes a value again, or a constant": any(
                y in made or y.constant is not None for y in outputs
            ),
            "has a size before that is known": any(size.newest in unknown for size in sizes),
            "has an unknown type": any(value.dtype not in NUMBERS for value in inputs + outputs),
            "has a constant of another type": any(map(_misdescribes, inputs)),
            "has operands that do not suit its kind": node and not all(_expectations(node)),
        }
        for fault in filter(faults.__getitem__, faults):
            place = (
                f"a {node.kind.name} for {[str(s) for s in node.steps]}" if node else "the result"
            )
            raise BrokenGraph(f"after {after}, {place} {fault}:\n{printed(graph)}")
        made.update(outputs)


def _symbols(node: Node) -> list[Size]:
    return [*getattr(node.kind, "symbols", ()), *(measure.symbol for measure in node.measures)]


def _shape(value: Value) -> tuple[int, ...]:
    return tuple(map(hint, value.shape))


def _misdescribes(value: Value) -> bool:
    array = value.constant
    return array is not None and (array.shape, array.dtype) != (_shape(value), value.dtype)


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return len(shape) == len(to) and all(m in (1, n) for m, n in zip(shape, to, strict=True))


def _expectations(node: Node) -> Iterator[object]:
    kind, types, shapes = node.kind, [x.dtype for x in node.inputs], list(map(_shape, node.inputs))
    if kind.regions:
        yield from _of_regions(node)
    if not node.outputs or kind.regions or isinstance(kind, kinds.Reference):
        return
    y, dtype, x = _shape(node.output), node.output.dtype, next(iter(shapes), ())
    grid, is_quantised = node.output.quantisation, any(x.quantisation for x in node.inputs[:1])
    if isinstance(kind, kinds.Activated) and kind.activation != kinds.IDENTITY:
        yield kind.activation.name in (["clamp"] if grid else UNARY if dtype == FLOAT32 else [])
    yield not grid or (dtype == UINT8 and grid.axis is None)
    if isinstance(kind, kinds.Reshape | kinds.Transpose | kinds.Slice | kinds.Gather):
        yield grid == node.inputs[0].quantisation
    if isinstance(kind, kinds.Quantize | kinds.Dequantize | kinds.Table):
        yield x == y and is_quantised >= isinstance(kind, kinds.Dequantize)
    if isinstance(
        kind, kinds.Unary | kinds.Binary | kinds.Affine | kinds.Where | kinds.Cast | kinds.Expand
    ):
        yield all(_broadcasts(shape, y) for shape in shapes)
    if isinstance(
        kind,
        kinds.Linear
        | kinds.MatMul
        | kinds.Unary
        | kinds.Affine
        | kinds.LayerNorm
        | kinds.GroupNorm,
    ):
        yield {dtype, *types} == {FLOAT32} or (is_quantised and isinstance(kind, kinds.Linear))
    if isinstance(kind, kinds.Softmax | kinds.LayerNorm | kinds.GroupNorm | kinds.LRN):
        yield x == y and all(shape == y[-1:] for shape in shapes[1:])

    match kind:
        case kinds.Linear():
            _, weight, scale, bias, residual, _, slopes, _ = kinds.LinearOperands(*node.operands)  # type: ignore[arg-type]
            groups, filters = getattr(kind, "group", 1), _shape(weight)
            channels = (filters[1] * groups, filters[0])[
                :: -1 if isinstance(kind, kinds.ConvTranspose) else 1
            ]
            yield (x[-1], y[-1]) == channels and len(x) == len(y)
            yield all(_shape(vector) == y[-1:] for vector in (scale, bias, slopes) if vector)
            yield _broadcasts(_shape(residual), y) if residual else not kind.residual_last
        case kinds.MatMul():
            yield x[-1] == shapes[1][-2] and y[-2:] == (x[-2], shapes[1][-1])
        case kinds.Attention():
            yield (
                x[-1] == shapes[1][-2] and shapes[1][-1] == shapes[2][-2] and y[-1] == shapes[2][-1]
            )
        case kinds.Binary(function):
            yield function in BINARY and types[0] == types[1]
            yield dtype == (BOOL if function in COMPARISONS else types[0])
        case kinds.Where():
            yield types == [BOOL, dtype, dtype]
        case kinds.Reduce(_, axes):
            yield y == tuple(1 if axis in axes else size for axis, size in enumerate(x))
        case kinds.ArgReduce(_, axis):
            yield (y, dtype) == ((*x[:axis], 1, *x[axis + 1 :]), INT64)
        case kinds.Gather(axis):
            yield y == (*x[:axis], *shapes[1], *x[axis + 1 :]) and len(shapes[1]) == 1
        case kinds.Concat(axis):
            yield y[axis] == sum(shape[axis] for shape in shapes) and set(types) == {dtype}
        case kinds.Slice(starts):
            yield all(0 <= hint(at) <= n - m for at, m, n in zip(starts, y, x, strict=True))
        case kinds.Transpose(axes):
            yield y == tuple(np.take(x, axes).tolist())
        case kinds.Reshape():
            yield (math.prod(y), dtype) == (math.prod(x), types[0])


def _of_regions(node: Node) -> Iterator[bool]:
    def types(values: list[Value]) -> list[object]:
        return [(value.dtype, value.rank) for value in values]

    for region in node.kind.regions:
        yield types(region.inputs) == types(node.inputs[1:])
        if isinstance(node.kind, kinds.Loop):
            carried = node.kind.carried
            yield types(region.outputs[1 : 1 + carried]) == types(node.outputs[:carried])
            yield len(region.outputs) == 1 + len(node.outputs)
        else:
            yield types(region.outputs) == types(node.outputs)
