"""Plans that keep no copy of their weights.

Each run packs or widens one piece of a layer's weights into the arena, uses it while it is in the
cache, and moves on to the next. The file stores the pieces in the order that is fastest to unpack.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from exporter.c.weights import Stored
from exporter.shrinking.forms import Int8Weight, Precision, Small, compacted
from interpreter.symbolic.sizes import round_up
from netdef.tensors import Tensor
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32, Value, constant
from predictor.passes import patterns
from predictor.passes.rewriting import Rewriter, Rules
from predictor.plan import catalog
from predictor.plan.builder import GRAIN
from predictor.plan.steps import Block, Branch, Call, KernelPlan, PlanStep, Repeat, named
from predictor.plan.views import Buffer, View

T = TypeVar("T")

_PANEL, _VECTOR = catalog.constant("widest_panel"), catalog.constant("widest_vector")
_FEWEST_BYTES, _MOST_BYTES, _PIECES = 1 << 16, 1 << 20, 32
"""A piece holds about 1 / _PIECES of the weights' bytes, within those two limits."""

_BY_OUTPUT = {
    "conv": (0, 3, 4, 5),
    "int8_conv": (0, 3, 4, 5, 7, 8),
    "dot_products": (0, 3, 4, 5, 6),
}
"""For each kernel, the operands whose last axis is the layer's output channels."""
_WEIGHTS = 2


def gather_before_widening(precision: Precision) -> Rules:
    """A pass that gathers a table's rows in their stored precision, and widens only those rows."""
    rules = Rules("gather_before_widening")
    forms: dict[int, tuple[Tensor, Small | None]] = {}  # so that a table is stored once
    looked_up = patterns.constant("table"), patterns.value("indices")

    def gathered(w: Rewriter, table: Value, indices: Value, kind: kinds.Gather) -> Value | None:
        def rows(array: Tensor) -> Value:
            shape = list(array.shape)
            shape[kind.axis] = indices.size
            return w.node(kind, constant(array), indices, shape=shape)

        assert table.constant is not None
        if id(table.constant) not in forms:
            forms[id(table.constant)] = table.constant, compacted(table.constant, precision)
        if (form := forms[id(table.constant)][1]) is None:
            return None
        if not isinstance(form, Int8Weight):
            return w.cast(rows(form), FLOAT32)
        scales = rows(form.scales) if form.axis == kind.axis else constant(form.scales)
        return w.binary("mul", w.cast(rows(form.codes), FLOAT32), scales)

    @rules.on(patterns.op("Gather", *looked_up))
    def _(w: Rewriter, table: Value, indices: Value) -> Value | None:
        assert isinstance(w.root.kind, kinds.Gather)
        return gathered(w, table, indices, w.root.kind)

    @rules.on(patterns.op("Bags", *looked_up))
    def _(w: Rewriter, table: Value, indices: Value) -> Value | None:
        rows = gathered(w, table, indices, kinds.Gather(0))
        return rows and w.like(w.root, rows, w.arange(indices.size), *w.root.operands[2:])

    return rules


def with_weights_in_place(
    plans: list[KernelPlan], precision: Precision, threads: int
) -> list[KernelPlan]:
    calls = [*plans[0].calls, *plans[0].packing.values()]
    constants = {v.buffer for call in calls for v in call.operands if v and _is_constant(v)}
    stored = sum(b.nbytes for b in constants) // {"fp32": 1, "fp16": 2, "int8": 4}[precision]
    pieces = _Pieces(precision, threads, min(max(stored // _PIECES, _FEWEST_BYTES), _MOST_BYTES))
    return [replace(p, packing={}, body=pieces.block(p.body, p.packing)) for p in plans]


class _Pieces:
    def __init__(self, precision: Precision, threads: int, piece_bytes: int) -> None:
        self._precision, self._threads, self._piece_bytes = precision, threads, piece_bytes
        self._made: dict[Hashable, Any] = {}

    def block(self, block: Block, packing: dict[Buffer, Call]) -> Block:
        steps: list[PlanStep] = []
        for step in block.steps:
            match step:
                case Call():
                    steps += self._call(step, packing)
                case Branch(condition, then, otherwise):
                    sides = self.block(then, packing), self.block(otherwise, packing)
                    steps.append(Branch(condition, *sides))
                case Repeat():
                    steps.append(step._replace(body=self.block(step.body, packing)))
                case _:
                    steps.append(step)
        return Block(steps, block.guards)

    def _call(self, call: Call, packing: dict[Buffer, Call]) -> Iterator[Call]:
        weights = call.operands[_WEIGHTS] if call.kernel in _BY_OUTPUT else None
        if weights and weights.buffer in packing:
            yield from self._convolution(call, packing[weights.buffer])
        elif weights and _is_constant(weights) and call.kernel == "dot_products":
            yield from self._dot_products(call, weights)
        else:
            yield from self._whole(call, packing)

    def _whole(self, call: Call, packing: dict[Buffer, Call]) -> Iterator[Call]:
        """The call, preceded by the calls that pack or widen its operands."""
        operands = list(call.operands)
        for index, view in enumerate(operands):
            if view and view.buffer in packing:
                pack, packed = packing[view.buffer], _temporary(view.buffer.size)
                operands[index] = view._replace(buffer=packed.buffer)
                if pack.kernel == "pack_conv":
                    yield self._unpacking(pack, packed, *map(range, _filters(pack).shape[:2]))
                else:
                    yield from self._whole(pack._replace(operands=(packed, *pack.operands[1:])), {})
            elif view and (array := view.buffer.constant) is not None:
                stored = self._once(id(array), partial(Stored.of, array, self._precision))
                if stored.kernel != "unpack_bytes":
                    yield (widening := self._widening(call, stored))
                    operands[index] = view._replace(buffer=_result(widening).buffer)
        yield call._replace(operands=tuple(operands))

    def _convolution(self, call: Call, pack: Call) -> Iterator[Call]:
        groups, outputs, *taps = _filters(pack).shape
        is_int8 = call.kernel == "int8_conv"
        rows = 2 + math.ceil(math.prod(taps) / 4) if is_int8 else math.prod(taps)
        fitting = max(self._piece_bytes // (4 * rows) // _PANEL, 1) * _PANEL
        for some in _cut(groups, max(fitting // round_up(outputs, _VECTOR), 1)):
            for own in _cut(outputs, fitting):
                packed = _temporary((len(some) * round_up(len(own), _VECTOR) + _VECTOR) * rows)
                yield self._unpacking(pack, packed, some, own)
                if is_int8 and call.parameters["has_shifts"]:
                    sizes = {**pack.parameters, "groups": len(some), "outputs": len(own)}
                    yield pack._replace(parameters=sizes, operands=(packed,), parts=1)
                start = some.start * outputs + own.start
                operands = _for_outputs(call, packed, start, len(some) * len(own))
                assert operands[1]
                operands[1] = operands[1].sliced(3, some.start * taps[-1], len(some) * taps[-1])
                conv = {**call.parameters.get("conv", call.parameters), "groups": len(some)}
                for name, view in ("y", operands[0]), ("x", operands[1]), ("residual", operands[4]):
                    conv[name] = {**conv[name], "channels": view.shape[3]} if view else {}
                parameters = {**call.parameters, "conv": conv} if is_int8 else conv
                yield call._replace(parameters=parameters, operands=tuple(operands))

    def _unpacking(self, pack: Call, packed: View, groups: range, outputs: range) -> Call:
        """The call that packs the weights of a range of outputs in a range of groups."""
        sources = [view and (id(view.buffer.constant), view.offset) for view in pack.operands[1:]]
        key = *pack.parameters.items(), *sources, groups, outputs
        panels, scales, rows = self._once(key, partial(self._panels, pack, groups, outputs))
        sizes = len(groups), len(outputs), rows, panels.dtype.name
        operands = packed, _constant(panels), None if scales is None else _constant(scales)
        parameters = named("groups outputs rows type", sizes)
        return Call(pack.node, "unpack_panels", parameters, operands, self._parts(panels.size // 4))

    def _panels(
        self, pack: Call, groups: range, outputs: range
    ) -> tuple[Tensor, Tensor | None, int]:
        """The panels in the layout that panels.c reads, with their scales and their row count."""
        filters, scales = _array(_filters(pack)), None
        piece = np.s_[groups.start : groups.stop, outputs.start : outputs.stop]
        matrix = filters[piece].reshape(len(groups) * len(outputs), -1)
        vectors = [
            _array(view).reshape(filters.shape[:2])[piece].reshape(-1, 1)
            for view in filter(None, pack.operands[2:])
        ]
        if pack.kernel == "pack_int8_conv":
            matrix = _int8_words(matrix, *vectors)
        elif isinstance(form := self._narrow(matrix), Int8Weight):
            matrix, scales = form.codes, math.prod(vectors, start=form.scales)
        elif form is not None:
            matrix, scales = form, next(iter(vectors), None)
        else:
            matrix = math.prod(vectors, start=matrix)
        stack = matrix.reshape(len(groups), len(outputs), -1)
        starts = range(0, len(outputs), _PANEL)
        panels = [group[start : start + _PANEL].T.ravel() for group in stack for start in starts]
        return np.concatenate(panels), scales, matrix.shape[1]

    def _narrow(self, matrix: Tensor) -> Int8Weight | Tensor | None:
        """The matrix in the stored precision, if that loses nothing. Its rows are outputs."""
        if self._precision != "int8":
            return compacted(matrix, self._precision)
        form = Int8Weight.nearest(matrix, 0)
        return form if np.array_equal(form.expanded(), matrix) else None

    def _dot_products(self, call: Call, weights: View) -> Iterator[Call]:
        """A dense layer reads float32 weights in place, and widens others a few rows at a time."""
        key = id(weights.buffer.constant), weights.offset, weights.shape, weights.strides
        is_dense_layer = len(weights.shape) == 2 and isinstance(call.node.kind, kinds.Dense)
        pieces = self._once(key, partial(self._row_pieces, weights)) if is_dense_layer else []
        for rows, stored in pieces:
            yield (widening := self._widening(call, stored))
            steps = {**call.parameters["b"], "column_step": weights.shape[1]}
            parameters = {**call.parameters, "columns": len(rows), "b": steps}
            operands = _for_outputs(call, _result(widening), rows.start, len(rows))
            yield call._replace(parameters=parameters, operands=tuple(operands))
        if not pieces:
            yield from self._whole(call, {})

    def _row_pieces(self, weights: View) -> list[tuple[range, Stored]]:
        matrix, (outputs, inputs) = _array(weights), weights.shape
        cuts = _cut(outputs, round_up(self._piece_bytes // (8 * inputs) + 1, 8))
        pieces = [
            (rows, Stored.of(matrix[rows.start : rows.stop], self._precision)) for rows in cuts
        ]
        return pieces if any(stored.kernel != "unpack_bytes" for _, stored in pieces) else []

    def _widening(self, user: Call, stored: Stored) -> Call:
        size = stored.sources[0].size
        operands = _temporary(size), *map(_constant, stored.sources)
        return Call(user.node, stored.kernel, stored.parameters, operands, self._parts(size // 4))

    def _parts(self, cycles: int) -> int:
        return min(max(cycles // GRAIN, 1), self._threads)

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Cache by key, so that data shared by several calls or plans is stored once."""
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made


def _int8_words(weights: Tensor, zero_points: Tensor, centres: Tensor) -> Tensor:
    """Each output's column of a packed panel, in the layout that int8_conv.c describes."""
    centred, shifts = (weights - centres).astype(np.int8), centres - zero_points
    totals = centred.sum(1, keepdims=True) + shifts * weights.shape[1]
    quads = np.pad(np.ascontiguousarray(centred), ((0, 0), (0, -weights.shape[1] % 4))).view("<i4")
    return np.hstack([totals, shifts, quads]).astype(np.int32)


def _for_outputs(call: Call, weights: View, start: int, count: int) -> list[View | None]:
    """The operands of the call for only some of its outputs."""
    operands = [
        view.sliced(-1, start, count) if view and index in _BY_OUTPUT[call.kernel] else view
        for index, view in enumerate(call.operands)
    ]
    operands[_WEIGHTS] = weights
    return operands


def _cut(count: int, step: int) -> list[range]:
    return [range(start, min(start + step, count)) for start in range(0, count, step)]


def _filters(pack: Call) -> View:
    """[groups, outputs, height, width, inputs]"""
    assert pack.operands[1]
    return pack.operands[1]


def _result(call: Call) -> View:
    assert call.operands[0]
    return call.operands[0]


def _is_constant(view: View) -> bool:
    return view.buffer.constant is not None


def _array(view: View) -> Tensor:
    size, strides = view.dtype.itemsize, [view.dtype.itemsize * stride for stride in view.strides]
    return np.ndarray(view.shape, view.dtype, view.buffer.constant, view.offset * size, strides)


def _constant(array: Tensor) -> View:
    return Buffer("constant", array.size, array.dtype, array).view([array.size])


def _temporary(size: int) -> View:
    return Buffer("arena", size, FLOAT32).view([size])
