"""Collects the steps of a plan, and decides where each value lives."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from netdef.limits import check_size
from netdef.tensors import Shape, Tensor
from predictor.graph.ir import FLOAT32, Graph, Node, Value
from predictor.graph.kinds import Concat
from predictor.plan.arena import plan_arena
from predictor.plan.memory import Buffer, View
from predictor.plan.steps import Fallback, Numbers, Plan, Step

GRAIN = 8000
"""The fewest cycles that are worth handing to another thread."""
CROWDING = 256
"""Pixels whose channels are a multiple of this would all fall into a few sets of the cache."""


class Slot(NamedTuple):
    """A value's place in the result of a Concat."""

    whole: Value
    axis: int
    start: int


class Builder:
    node: Node
    """The node that is being lowered."""

    def __init__(self, graph: Graph, threads: int, winograd: bool) -> None:
        self.graph, self.threads, self.winograd = graph, threads, winograd
        self.steps: list[Step | Fallback] = []
        self.packing: list[Step] = []
        self._uses = graph.uses()
        self._unread: Counter[Buffer] = Counter()
        self._constants: dict[int, Buffer] = {}
        self._slots = _concat_slots(graph)
        self._views = {v: Buffer("input", v.size, v.dtype).view(v.shape) for v in graph.inputs}
        # Where results are to be written. A node that only makes a view has no use for its home.
        self.homes = {v: Buffer("output", v.size, v.dtype).view(v.shape) for v in graph.outputs}

    def nodes(self) -> Iterator[Node]:
        """The graph's nodes, each to be lowered before the next is asked for."""
        for node in self.graph.nodes:
            self.node = node
            yield node
            self._unread.subtract(self.view(value).buffer for value in node.inputs)

    def finish(self) -> Plan:
        inputs = [self._views[value] for value in self.graph.inputs]
        outputs = [self.homes[value] for value in self.graph.outputs]
        return Plan(inputs, outputs, self.packing, self.steps, *plan_arena(self.steps))

    # Memory

    def view(self, value: Value) -> View:
        """Where a value can be read, with whatever strides."""
        return self._views[value] if value.constant is None else self.constant(value.constant)

    def bind(self, value: Value, view: View) -> View:
        if value not in self._views:
            self._unread[view.buffer] += self._uses[value]
        self._views[value] = view
        return view

    def result(self, value: Value | None = None, over: View | None = None) -> View:
        """Where to write a value, by default the node's output: rows that are evenly spaced.

        `over` is an input that the kernel may overwrite. It is taken if nothing else will read it.
        """
        value = value or self.node.output
        nested = []
        while value not in self.homes and value in self._slots:
            nested.append(value)
            value = self._slots[value].whole
        if value not in self.homes:
            reusable = over if over and not nested and self._is_spare(over, value) else None
            self.homes[value] = reusable or self._home_for(value)
        view = self.bind(value, self.homes[value])
        for piece in reversed(nested):
            _, axis, start = self._slots[piece]
            view = self.homes[piece] = self.bind(piece, view.sliced(axis, start, piece.shape[axis]))
        return view

    def temporary(self, shape: Sequence[int], dtype: DTypeLike = FLOAT32) -> View:
        return Buffer("arena", math.prod(check_size(shape, dtype)), np.dtype(dtype)).view(shape)

    def constant(self, array: Tensor) -> View:
        buffer = Buffer("constant", array.size, array.dtype, array)
        return self._constants.setdefault(id(array), buffer).view(array.shape)

    def optional(self, array: Tensor | None) -> View | None:
        return None if array is None else self.constant(array)

    def scalar(self, number: float, dtype: DTypeLike = FLOAT32) -> View:
        return self.constant(np.array(number, dtype))

    def _home_for(self, value: Value) -> View:
        shape = _spaced(value)
        home = self.temporary(shape, value.dtype)
        return home if shape == value.shape else home.sliced(3, 0, value.shape[3])

    def _is_spare(self, view: View, value: Value) -> bool:
        buffer, shape = view.buffer, _spaced(value)
        whole = (buffer.size, buffer.dtype) == (math.prod(shape), value.dtype)
        last_read = buffer.role == "arena" and self._unread[buffer] == 1
        return (
            whole and last_read and view == View(buffer, 0, value.shape, buffer.view(shape).strides)
        )

    # Steps

    def parts(self, cycles: float) -> int:
        """How many threads a step of about this many cycles can keep busy."""
        return max(1, min(self.threads, int(cycles // GRAIN)))

    def emit(
        self,
        kernel: str,
        structure: str,
        numbers: Numbers,
        operands: Sequence[View | None],
        cycles: float,
    ) -> None:
        step = Step(self.node, kernel, structure, numbers, tuple(operands), self.parts(cycles))
        self.steps.append(step)

    def pack(self, kernel: str, numbers: Numbers, size: int, *sources: View | None) -> View:
        """A buffer of `size` four-byte elements, which `kernel` fills: once, if from constants."""
        if any(source and source.buffer.constant is None for source in sources):
            packed = self.temporary([size])
            self.emit(kernel, "nb_filter", numbers, [packed, *sources], size)
            return packed
        packed = Buffer("packed", size, FLOAT32).view(check_size([size]))
        operands = (packed, *sources)
        self.packing.append(
            Step(self.node, kernel, "nb_filter", numbers, operands, self.parts(size))
        )
        return packed


def _spaced(value: Value) -> Shape:
    """A value's shape, with a cache line after each pixel if they would crowd."""
    is_image = len(value.shape) == 4 and value.dtype == FLOAT32 and value.size
    crowds = is_image and value.shape[3] % CROWDING == 0
    return (*value.shape[:3], value.shape[3] + 16) if crowds else value.shape


def _concat_slots(graph: Graph) -> dict[Value, Slot]:
    """The values that can be written straight into a Concat, and still have evenly spaced rows."""
    slots: dict[Value, Slot] = {}
    for node in graph.nodes:
        if not isinstance(node.kind, Concat):
            continue
        axis, whole, start = node.kind.axis, node.output, 0
        if axis == len(whole.shape) - 1 or math.prod(whole.shape[:axis]) == 1:
            for piece in node.inputs:
                slots.setdefault(piece, Slot(whole, axis, start))
                start += piece.shape[axis]
    return slots
