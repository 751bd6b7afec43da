"""Runs an optimised graph on numpy, for machines without a C compiler."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from interpreter.ops.control import counted_turns
from interpreter.symbolic.sizes import Size, is_symbolic
from netdef.tensors import Shape, Tensor
from predictor.ir import kinds
from predictor.ir.graph import Graph, Measure, Node, Value
from predictor.profiling import Timing, flops
from predictor.runtime.numpy_kernels import Kernels
from predictor.runtime.running import OtherSizes, Refused, Run, run_on_host


class _Region(NamedTuple):
    constants: dict[Value | None, Tensor | None]
    finished: list[list[Value]]
    """After each node, the values that nothing later reads."""
    guards: dict[int, list[Size]]
    """The guards by the newest symbol that they need, or under -1 if it is known from the start."""


class NumpyExecutable:
    def __init__(self, graph: Graph, winograd: bool = True) -> None:
        self.graph, self.kernels = graph, Kernels(winograd)
        graphs = [graph, *(region for node in graph.all_nodes() for region in node.kind.regions)]
        self.regions = {each: _prepared(each) for each in graphs}

    def run(self, inputs: Sequence[Tensor], run: Run) -> list[Tensor]:
        evaluation, version = _Evaluation(self, run), run.observations.version
        with np.errstate(all="ignore"):
            outputs = evaluation.of(self.graph, inputs)
        if run.observations.version != version:
            run.observations.note_symbols(self.graph.scope, evaluation.symbols)
        ranks = zip(outputs, map(evaluation.number, self.graph.ranks), strict=True)
        return [np.array(y.reshape(y.shape[y.ndim - rank :]), order="C") for y, rank in ranks]

    def kernel_names(self) -> dict[Node, list[str]]:
        return {}


def _prepared(graph: Graph) -> _Region:
    values = [*(x for node in graph.nodes for x in node.inputs), *graph.outputs]
    constants: dict[Value | None, Tensor | None] = {
        x: x.constant for x in values if x.constant is not None
    }
    needed, finished = set(graph.outputs), []
    for node in reversed(graph.nodes):
        finished.append(list({*node.inputs, *node.outputs} - needed))
        needed.update(node.inputs)
    own = {measure.symbol.newest for node in graph.nodes for measure in node.measures}
    own.update(s.newest for node in graph.nodes for s in getattr(node.kind, "symbols", ()))
    guards = defaultdict(list)
    for guard in graph.guards:
        guards[guard.newest if guard.newest in own else -1].append(guard)
    return _Region({**constants, None: None}, finished[::-1], dict(guards))


class _Evaluation:
    """One run."""

    def __init__(self, executable: NumpyExecutable, run: Run) -> None:
        self._executable, self._run, self._scope = executable, run, executable.graph.scope
        self.symbols: dict[int, int] = {}
        self._values: dict[int, int] = {}  # the symbols, and a cache of what follows from them

    def number(self, size: int) -> int:
        return self._scope.evaluate(size, self._values)

    def shape(self, value: Value) -> Shape:
        return tuple(map(self.number, value.shape)) if is_symbolic(value.shape) else value.shape

    def of(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        constants, finished, guards = self._executable.regions[graph]
        arrays: dict[Value | None, Any] = {
            **constants,
            **dict(zip(graph.inputs, inputs, strict=True)),
        }
        self._assign(_measured(graph.measures, inputs))
        self._check(guard for guard in guards.get(-1, ()) if guard.newest in self.symbols)
        for node, done in zip(graph.nodes, finished, strict=True):
            operands = [arrays[value] for value in node.operands]
            if isinstance(node.kind, kinds.ReadSizes):
                outputs, found = (
                    [],
                    [*zip(node.kind.symbols, operands[0].ravel().tolist(), strict=True)],
                )
            else:
                outputs = self._outputs(node, operands)
                found = _measured(node.measures, outputs)
            self._assign(found)
            self._check(guard for symbol, _ in found for guard in guards.get(symbol.newest, ()))
            if isinstance(node.kind, kinds.Reference):
                self._check(
                    -(x.shape != self.shape(y)) for x, y in zip(outputs, node.outputs, strict=True)
                )
            arrays.update(zip(node.outputs, outputs, strict=True))
            for value in done:
                del arrays[value]
        return [arrays[value] for value in graph.outputs]

    def _assign(self, found: Sequence[tuple[Size, int]]) -> None:
        numbers = {symbol.newest: number for symbol, number in found}
        if numbers.keys() & self.symbols:  # in a loop
            self._values = self.symbols.copy()
        self.symbols.update(numbers)
        self._values.update(numbers)

    def _check(self, guards: Iterable[int]) -> None:
        if any(self.number(guard) < 0 for guard in guards):
            raise OtherSizes(self.symbols)

    def _outputs(self, node: Node, operands: list[Any]) -> list[Tensor]:
        kind, start = node.kind, time.perf_counter()
        if isinstance(kind, kinds.If):
            return self.of(kind.then if operands[0].item() else kind.otherwise, operands[1:])
        if isinstance(kind, kinds.Loop):
            return self._loop(node, kind, *operands)
        if isinstance(kind, kinds.Reference | kinds.Spill):
            kernel, outputs = "reference", run_on_host(node, operands, self._run)
        else:
            try:
                kernel, outputs = self._executable.kernels.run(
                    node, operands, self.shape(node.output), self.number
                )
            except ValueError as error:
                raise Refused from error
        if self._run.timings is not None:
            seconds = time.perf_counter() - start
            self._run.timings.append(Timing(node, kernel, seconds, flops(node, self.number)))
        return outputs

    def _loop(
        self, node: Node, loop: kinds.Loop, condition: Tensor, *inputs: Tensor
    ) -> list[Tensor]:
        carried, fixed = list(inputs[: loop.carried]), inputs[loop.carried :]
        trips = None if loop.trips is None else self.number(loop.trips)
        stacks: list[list[Tensor]] = [[] for _ in node.outputs[loop.carried :]]
        turn = 0
        with counted_turns() as turns:
            while condition.item() and (trips is None or turn < trips):
                next(turns)
                self._assign([(loop.turn, turn)])
                condition, *results = self.of(loop.body, [*carried, *fixed])
                carried, turn = results[: loop.carried], turn + 1
                for stack, row in zip(stacks, results[loop.carried :], strict=True):
                    stack.append(row)
        rows = zip(stacks, loop.body.outputs[1 + loop.carried :], strict=True)
        return [*carried, *(np.array(s, y.dtype).reshape(turn, *self.shape(y)) for s, y in rows)]


def _measured(measures: Sequence[Measure], arrays: Sequence[Tensor]) -> list[tuple[Size, int]]:
    return [(symbol, arrays[position].shape[axis]) for symbol, position, axis in measures]
