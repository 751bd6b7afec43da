"""Collects the steps of a plan, and decides where each value lives."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from interpreter.symbolic.sizes import Size, is_symbolic, key_of, maximum, minimum, surely
from netdef.limits import check_size
from netdef.tensors import Shape, Tensor
from predictor.ir.graph import FLOAT32, Graph, Node, Value
from predictor.ir.kinds import Concat
from predictor.ir.sharing import shared
from predictor.plan.arena import plan_arena
from predictor.plan.steps import (
    Admit,
    Block,
    Branch,
    Call,
    Failure,
    KernelPlan,
    Parameters,
    PlanStep,
)
from predictor.plan.views import Buffer, View, require_unless_empty

GRAIN = 8000
"""The fewest cycles that are worth handing to another thread."""
CROWDING = 256
"""If the channel count is a multiple of this, all pixels map to a few cache sets."""


class Options(NamedTuple):
    threads: int = 1
    """The most threads that a step is divided among."""
    winograd: bool = True
    keeps_packed: bool = True
    """Whether packed weights last from one run to the next."""


class Slot(NamedTuple):
    """A value's place in the result of a Concat."""

    whole: Value
    axis: int
    start: int


class Builder:
    node: Node
    """The node that is being lowered."""

    def __init__(self, graph: Graph, options: Options) -> None:
        self.graph, self.scope, self.options = graph, graph.scope, options
        self.block = Block(guards=graph.guards)
        self._outermost = self.block
        self.loops = 0
        """The loop nesting depth of the node."""
        self.packing: dict[Buffer, Call] = {}
        self._newest = -1  # the newest symbol that has a value so far
        self._uses: Counter[Value] = Counter()
        self._unread: Counter[Buffer] = Counter()
        self._constants: dict[int, Buffer] = {}
        self._slots: dict[Value, Slot] = {}
        self._checked: set[tuple[object, ...]] = set()
        self._views = {value: whole_buffer("input", value) for value in graph.inputs}
        self.outputs = [whole_buffer("output", value) for value in graph.outputs]
        # Where each result is to be written. A node that only makes a view ignores this.
        self._homes = dict(zip(graph.outputs[::-1], self.outputs[::-1], strict=True))
        self.admit([measure.symbol for measure in graph.measures])

    def nodes(self, graph: Graph, inputs: Sequence[View] = ()) -> Iterator[Node]:
        """The nodes of the graph or of a region, each to be lowered before the next is taken."""
        self._uses.update(graph.uses())
        self._slots.update(_concat_slots(graph))
        for value, view in zip(graph.inputs, inputs, strict=False):
            self.bind(value, view)
        for node in graph.nodes:
            self.node = node
            yield node
            self._unread.subtract(self._views[x].buffer for x in node.inputs if x.constant is None)

    def finish(self) -> KernelPlan:
        inputs, measures = [self._views[x] for x in self.graph.inputs], self.graph.measures
        given = self.scope, inputs, self.outputs, measures, self.packing, self.block
        return KernelPlan(*given, plan_arena(self.block), self.graph.ranks)

    # Memory

    def view(self, value: Value) -> View:
        """Where a value can be read, with whatever strides."""
        return self._views[value] if value.constant is None else self.constant(value.constant)

    def optional(self, value: Value | None) -> View | None:
        return self.view(value) if value else None

    def bind(self, value: Value, view: View) -> View:
        if value not in self._views:
            self._unread[view.buffer] += self._uses[value]
        self._views[value] = view
        return view

    def result(self, over: View | None = None) -> View:
        """The view for the node's output, whose rows are evenly spaced.

        `over` is an input that the kernel may overwrite. It is reused if nothing else will read it.
        """
        value, nested = self.node.output, []
        while value not in self._homes and (slot := self._slot_of(value)):
            nested.append(value)
            value = slot.whole
        if value not in self._homes:
            reusable = over if over and not nested and self._is_spare(over, value) else None
            self._homes[value] = reusable or self._home_for(value)
        view = self.bind(value, self._homes[value])
        for piece in reversed(nested):
            _, axis, start = self._slots[piece]
            view = self.bind(piece, view.sliced(axis, start, piece.shape[axis]))
            self._homes[piece] = view
        return view

    def dense_result(self, value: Value | None = None) -> View:
        """Where to write an output in C order with no gaps."""
        value = value or self.node.output
        return self.bind(value, self._homes.get(value) or self.temporary(value.shape, value.dtype))

    def has_home(self) -> bool:
        """Whether the node's output has to end up in a given place."""
        return self.node.output in self._homes or bool(self._slot_of(self.node.output))

    def temporary(self, shape: Sequence[int], dtype: DTypeLike = FLOAT32) -> View:
        return Buffer("arena", math.prod(check_size(shape, dtype)), np.dtype(dtype)).view(shape)

    def constant(self, array: Tensor) -> View:
        """A view of a constant. It keeps its memory order, so a transposed array is not copied."""
        stored = shared(_as_it_lies, array)
        if id(stored) not in self._constants:
            self._constants[id(stored)] = Buffer("constant", stored.size, stored.dtype, stored)
        view = self._constants[id(stored)].view(stored.shape)
        if stored is array:
            return view
        return view.transposed(*np.argsort(_memory_order(array)).tolist()).broadcast(array.shape)

    def scalar(self, number: float, dtype: DTypeLike = FLOAT32) -> View:
        return self.constant(np.array(number, dtype))

    def _slot_of(self, value: Value) -> Slot | None:
        slot = self._slots.get(value)
        sizes = (slot.start, *slot.whole.shape) if slot else ()
        return slot if all(getattr(size, "newest", -1) <= self._newest for size in sizes) else None

    def _home_for(self, value: Value) -> View:
        shape = _spaced(value)
        home = self.temporary(shape, value.dtype)
        return home if shape is value.shape else home.sliced(3, 0, value.shape[3])

    def _is_spare(self, view: View, value: Value) -> bool:
        buffer, shape = view.buffer, _spaced(value)
        if buffer.role != "arena" or self._unread[buffer] != 1 or buffer.dtype != value.dtype:
            return False
        whole = View(buffer, 0, value.shape, buffer.view(shape).strides)
        return surely(buffer.size == math.prod(shape)) and view.is_same(whole)

    # Steps

    def add(self, step: PlanStep) -> None:
        self.block.steps.append(step)

    def admit(self, symbols: Sequence[Size], are_sizes: bool = True) -> None:
        self.add(Admit(tuple(symbols)))
        if are_sizes:
            self._newest = max([self._newest, *(symbol.newest for symbol in symbols)])

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Add the steps to another block, which has guards of its own."""
        outer, node, checked = self.block, self.node, self._checked
        self.block, self._checked = block, checked.copy()
        with self.scope.region(block.guards):
            yield
        self.block, self.node, self._checked = outer, node, checked

    def choose(self, margin: int, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        """Lower `then` if `margin` is positive, else `otherwise`. The run decides if need be."""
        if surely(margin > 0) or surely(margin <= 0):
            return then() if margin > 0 else otherwise()
        outer, blocks = self.block, (Block(), Block())
        for self.block, lower in zip(blocks, (then, otherwise), strict=True):
            lower()
        self.block = outer
        return self.add(Branch(margin, *blocks))

    def parts(self, cycles: int) -> int:
        """How many threads a step of about this many cycles can keep busy."""
        threads = self.options.threads
        return 1 if threads == 1 else maximum(minimum(cycles // GRAIN, threads), 1)

    def emit(
        self,
        kernel: str,
        parameters: Parameters,
        operands: Sequence[View | None],
        parts: int,
        *,
        may_be_empty: Sequence[View | None] = (),
        failure: Failure = "refused",
    ) -> None:
        """Add a call, which does not run if its result is empty."""
        assert operands[0]
        shape = operands[0].shape
        for view in filter(None, operands):
            key = tuple(map(key_of, (view.buffer.size, view.offset, *view.shape, *view.strides)))
            if key not in self._checked:
                view.check()
                self._checked.add(key)
            if not any(view is other for other in may_be_empty):
                margins = [size - 1 for size in view.shape]
                require_unless_empty(shape, margins, "an operand is empty")
        for size in shape:
            parts = parts if surely(size > 0) else minimum(parts, size * self.options.threads)
        if not surely(parts == 0):
            self.add(Call(self.node, kernel, parameters, tuple(operands), parts, failure))

    def is_invariant(self, view: View) -> bool:
        """Whether a loop reads this same input in every iteration, so it can be packed once."""
        sizes = view.buffer.size, view.offset, *view.shape, *view.strides
        is_input = view.buffer.role == "input" and not is_symbolic(sizes)
        return is_input and self.loops > 0 and self.options.keeps_packed

    def pack(self, kernel: str, parameters: Parameters, size: int, *sources: View | None) -> View:
        """A buffer of `size` four-byte elements, which `kernel` fills: once, if from constants."""
        if any(source and source.buffer.constant is None for source in sources):
            packed, block = self.temporary([size]), self.block
            if all(map(self.is_invariant, filter(None, sources))):
                self.block = self._outermost
            self.emit(kernel, parameters, [packed, *sources], self.parts(size))
            self.block = block
            return packed
        for source in filter(None, sources):
            source.check()
        packed = Buffer("packed", size, FLOAT32).view(check_size([size]))
        call = Call(self.node, kernel, parameters, (packed, *sources), self.parts(size))
        self.packing[packed.buffer] = call
        return packed


def whole_buffer(role: str, value: Value, same_as: Buffer | None = None) -> View:
    buffer = Buffer(role, value.size, value.dtype, same_as=same_as)  # type: ignore[arg-type]
    return buffer.view(value.shape)


def _memory_order(array: Tensor) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def _as_it_lies(array: Tensor) -> Tensor:
    if array.flags.c_contiguous and array.flags.aligned:
        return array
    once = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    return np.require(once.transpose(_memory_order(array)), requirements=("C", "A"))


def _spaced(value: Value) -> Shape:
    """A value's shape, with a cache line of padding per pixel if cache sets would conflict."""
    is_image = value.rank == 4 and value.dtype == FLOAT32 and isinstance(value.shape[3], int)
    crowds = is_image and value.shape[3] > 0 == value.shape[3] % CROWDING
    return (*value.shape[:3], value.shape[3] + 16) if crowds else value.shape


def _concat_slots(graph: Graph) -> dict[Value, Slot]:
    """The values that can be written straight into a Concat, and still have evenly spaced rows."""
    slots: dict[Value, Slot] = {}
    for node in graph.nodes:
        if not isinstance(node.kind, Concat):
            continue
        axis, whole, start = node.kind.axis, node.output, 0
        if axis == whole.rank - 1 or surely(math.prod(whole.shape[:axis]) == 1):
            for piece in node.inputs:
                slots.setdefault(piece, Slot(whole, axis, start))
                start += piece.shape[axis]
    return slots
