"""A plan as instructions for the small machine in `kernels/machine.h`.

Each size gets a register, and is worked out just before its first use.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from interpreter.symbolic.scope import Scope
from interpreter.symbolic.sizes import Size
from predictor.plan import steps
from predictor.plan.arena import lifetimes
from predictor.plan.steps import Block, Call, Host, KernelPlan
from predictor.plan.views import Buffer, View

ARENA = 0
"""The block of memory that holds the arena. Every other buffer is a block of its own."""

_OPERATIONS = {"//": "divide", "min": "min", "max": "max", "scale": "scale"}


class Instruction(NamedTuple):
    operation: str
    """NB_DO_OPERATION."""
    result: int = 0
    a: int = 0
    b: int = 0


class Place(NamedTuple):
    block: int
    offset: int
    """The register with the bytes from the block's start."""


ABSENT = Place(-1, 0)

Addresses: TypeAlias = Mapping[Buffer, tuple[int, int]]
"""For each buffer, a block and the bytes from its start."""


class Array(NamedTuple):
    """A view whose sizes and strides are given as registers."""

    place: Place
    shape: list[int]
    strides: list[int]


class Invocation(NamedTuple):
    call: Call
    parts: int
    operands: list[Place | None]
    registers: dict[object, int]
    """The register of each symbolic size among its parameters, by the size's key."""


class Detour(NamedTuple):
    """What Python needs to run a step that has no kernel."""

    step: Host
    inputs: list[Array]
    outputs: list[Array]
    """Python allocates each of these blocks, and writes its shape to the registers."""
    released: list[int]
    """The blocks of earlier detours that nothing reads any more."""


class MachineCode:
    def __init__(self, plan: KernelPlan, addresses: Addresses | None = None) -> None:
        """With `addresses`, every buffer is already placed, and the code never asks for memory."""
        self.plan, self._addresses = plan, addresses
        self.instructions: list[Instruction] = []
        self.registers: list[int] = []
        """The initial value of each register."""
        self.blocks: list[Buffer | None] = [None]
        self.invocations: list[Invocation] = []
        self.detours: list[Detour] = []
        self.symbols: dict[int, int] = {}
        """The register of each symbol, by its number."""
        self._block_of: dict[Buffer, int] = {}
        self._numbers: dict[int, int] = {}
        self._known: ChainMap[object, int] = ChainMap()
        self._turns_left: int | None = None  # the register, inside a loop
        self._clock, self._admitted = count(), set[int]()
        spans = lifetimes(plan.body) if any(isinstance(s, Host) for s in plan.body.walk()) else {}
        self._hosted = sorted(
            ((last, b) for b, (_, last) in spans.items() if b.role == "host"), key=lambda x: -x[0]
        )
        self._rooms: dict[int, list[tuple[int, Buffer]]] = defaultdict(list)
        for height, buffer in enumerate(plan.offsets if addresses is None else ()):
            self._rooms[getattr(buffer.room, "newest", -1)].append((height, buffer))

        self.inputs = [self._place(view).block for view in plan.inputs]
        self.measures = [(self._symbol(s), position, axis) for s, position, axis in plan.measures]
        self._add_block(plan.body)
        self.outputs = list(map(self._array, plan.outputs))
        self.ranks = list(map(self._register, plan.ranks))
        self._emit("stop")

    @classmethod
    def of_calls(cls, calls: Sequence[Call], addresses: Addresses | None = None) -> "MachineCode":
        """For calls whose sizes are all numbers."""
        return cls(KernelPlan(Scope(), [], [], (), {}, Block([*calls]), {}), addresses)

    # Sizes

    def _fresh(self, value: int = 0) -> int:
        self.registers.append(value)
        return len(self.registers) - 1

    def _emit(self, *fields: Any) -> int:
        self.instructions.append(Instruction(*fields))
        return len(self.instructions) - 1

    def _symbol(self, symbol: Size) -> int:
        if symbol.newest not in self.symbols:
            self.symbols[symbol.newest] = self._fresh(symbol.hint)
        return self.symbols[symbol.newest]

    def _operation(self, operation: str, a: int, b: int) -> int:
        key = operation, a, b
        if key not in self._known:
            self._known[key] = self._fresh()
            self._emit(operation, self._known[key], a, b)
        return self._known[key]

    def _register(self, size: int) -> int:
        if not isinstance(size, Size):
            if size not in self._numbers:
                self._numbers[size] = self._fresh(size)
            return self._numbers[size]
        if (total := self._known.get(size.key)) is None:
            for monomial, coefficient in size.terms:
                term = None if coefficient == 1 and monomial else self._register(coefficient)
                product = None
                for factor in map(self._atom, monomial):
                    product = (
                        factor if product is None else self._operation("multiply", product, factor)
                    )
                if product is not None:
                    term = product if term is None else self._operation("multiply", product, term)
                assert term is not None
                total = term if total is None else self._operation("add", total, term)
            assert total is not None
            self._known[size.key] = total
        return total

    def _atom(self, number: int) -> int:
        operation, operands, *_ = self.plan.scope.atoms[number]
        if not operation:
            return self.symbols[number]
        return self._operation(_OPERATIONS[operation], *map(self._register, operands))

    @contextmanager
    def _conditionally(self) -> Iterator[None]:
        """A scope for code that may be skipped: sizes computed in it are not reused after it."""
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents

    # Memory

    def _place(self, view: View) -> Place:
        buffer, offset = view.buffer.same_as or view.buffer, view.offset * view.dtype.itemsize
        if self._addresses is not None:
            block, start = self._addresses[buffer]
            return Place(block, self._register(start + offset))
        if buffer.role == "arena":
            start, offset = self._register(self.plan.offsets[buffer]), self._register(offset)
            is_first = isinstance(view.offset, int) and view.offset == 0
            return Place(ARENA, start if is_first else self._operation("add", start, offset))
        if buffer not in self._block_of:
            self._block_of[buffer] = len(self.blocks)
            self.blocks.append(buffer)
        return Place(self._block_of[buffer], self._register(offset))

    def _array(self, view: View) -> Array:
        return Array(
            self._place(view), *([*map(self._register, x)] for x in (view.shape, view.strides))
        )

    def _make_room(self, symbols: Sequence[int]) -> None:
        """Reserve arena space for the buffers whose sizes become known with these symbols."""
        buffers = sorted(each for symbol in symbols for each in self._rooms.pop(symbol, ()))
        ends = [self._register(self.plan.offsets[b] + b.room) for _, b in buffers]
        if ends:
            top = reduce(partial(self._operation, "max"), dict.fromkeys(ends))
            self._emit("reserve", int(symbols[0] >= 0), ARENA, top)

    # Steps

    def _add_block(self, block: Block) -> None:
        waiting: dict[int, list[Size]] = defaultdict(list)
        for guard in block.guards:
            if guard.newest in self._admitted:
                self._emit("guard", 0, self._register(guard))
            else:
                waiting[guard.newest].append(guard)
        for step in block.steps:
            now = next(self._clock)
            if not isinstance(step, steps.Admit):
                self._add_step(step, now)
                continue
            numbers = [symbol.newest for symbol in step.symbols]
            self._admitted.update(numbers)
            for guard in (guard for number in numbers for guard in waiting.pop(number, ())):
                self._emit("guard", 0, self._register(guard))
            self._make_room(numbers if now else [-1, *numbers])

    def _add_step(self, step: steps.PlanStep, now: int) -> None:
        match step:
            case Call():
                self._add_call(step)
            case Host():
                self._add_detour(step, now)
            case steps.Read(symbol, source):
                self._emit("load", self._symbol(symbol), *self._place(source))
            case steps.Assign(symbols, sizes):
                copies = [
                    self._operation("add", self._register(size), self._fresh()) for size in sizes
                ]
                for symbol, copy in zip(symbols, copies, strict=True):
                    self._emit("add", self._symbol(symbol), copy, self._register(0))
            case steps.Branch(condition, then, otherwise):
                test = self._emit("skip", 0, self._register(condition))
                with self._conditionally():
                    self._add_block(then)
                self._land(test, self._emit("skip", 0, self._register(0)) + 1)
                end = len(self.instructions) - 1
                with self._conditionally():
                    self._add_block(otherwise)
                self._land(end, len(self.instructions))
            case steps.Repeat():
                self._add_loop(step)

    def _add_loop(self, loop: steps.Repeat) -> None:
        outer = self._turns_left
        left = self._turns_left = self._fresh() if outer is None else outer
        if outer is None:
            self._emit("add", left, self._register(loop.most_turns), self._register(0))
        top = len(self.instructions)
        with self._conditionally():
            test = self._emit("skip", 0, self._register(loop.condition))
            self._emit("add", left, left, self._register(-1))
            self._emit("require", 0, left)
            self._add_block(loop.body)
        self._land(test, self._emit("skip", top, self._register(0)) + 1)
        self._turns_left = outer

    def _land(self, jump: int, target: int) -> None:
        self.instructions[jump] = self.instructions[jump]._replace(result=target)

    def _add_call(self, call: Call) -> None:
        places = [view and self._place(view) for view in call.operands]
        for view, place in zip(call.operands, places, strict=True):
            role = view.buffer.role if view and self._addresses is None else None
            if view and place and role in ("output", "variable", "packed"):
                self._emit(
                    "reserve",
                    int(role == "variable"),
                    place.block,
                    self._register(view.buffer.nbytes),
                )
        registers = {size.key: self._register(size) for size in _sizes_in(call.parameters)}
        self.invocations.append(Invocation(call, self._register(call.parts), places, registers))
        self._emit("call", 0, len(self.invocations) - 1)

    def _add_detour(self, step: Host, now: int) -> None:
        inputs, released = list(map(self._array, step.inputs)), []
        while self._hosted and self._hosted[-1][0] < now:
            released.append(self._block_of[self._hosted.pop()[1]])
        shapes = [[self._fresh() for _ in view.shape] for view in step.outputs]
        for symbol, position, axis in step.node.measures:
            shapes[position][axis] = self._symbol(symbol)
        outputs = [
            Array(self._place(y), shape, []) for y, shape in zip(step.outputs, shapes, strict=True)
        ]
        self.detours.append(Detour(step, inputs, outputs, released))
        self._emit("host", 0, len(self.detours) - 1)
        for view, shape in zip(step.outputs, shapes, strict=True):  # C relies on these sizes
            for size, found in zip(view.shape, shape, strict=True):
                if (expected := self._register(size)) != found:
                    self._emit("match", 0, expected, found)


def _sizes_in(parameters: Any) -> Iterator[Size]:
    for item in parameters.values() if isinstance(parameters, dict) else parameters:
        if type(item) is Size:
            yield item
        elif isinstance(item, dict | tuple):
            yield from _sizes_in(item)
