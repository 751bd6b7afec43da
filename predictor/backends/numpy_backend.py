"""Runs an optimised graph on numpy, for machines without a C compiler."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from netdef.tensors import Tensor
from predictor.backends.interface import Timing
from predictor.backends.numpy_kernels import Kernel, choose
from predictor.graph.ir import Graph, Node, Value
from predictor.graph.kinds import Reference


class _Call(NamedTuple):
    node: Node
    kernel: Kernel
    finished: list[Value]
    """The values that nothing after it reads."""


class NumpyExecutable:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._constants = {v: v.constant for v in graph.reads() if v.constant is not None}
        self._calls: list[_Call] = []
        needed = set(graph.outputs)
        for node in reversed(graph.nodes):
            finished = {*node.inputs, *node.outputs} - needed
            self._calls.append(_Call(node, choose(node), list(finished)))
            needed.update(node.inputs)
        self._calls.reverse()

    def run(
        self, inputs: Sequence[Tensor], after: Callable[[Node, Kernel], None] | None = None
    ) -> list[Tensor]:
        arrays: dict[Value, Any] = self._constants.copy()
        arrays.update(zip(self._graph.inputs, inputs, strict=True))
        for node, kernel, finished in self._calls:
            result = kernel.function(*map(arrays.__getitem__, node.inputs))
            if isinstance(node.kind, Reference):
                arrays.update(zip(node.outputs, result, strict=True))
            else:
                arrays[node.outputs[0]] = result
            for value in finished:
                del arrays[value]
            if after:
                after(node, kernel)
        return [np.asarray(arrays[value], order="C") for value in self._graph.outputs]

    def profile(self, inputs: Sequence[Tensor]) -> list[Timing]:
        timings: list[Timing] = []
        start = time.perf_counter()

        def note(node: Node, kernel: Kernel) -> None:
            nonlocal start
            timings.append(Timing(node, kernel.name, time.perf_counter() - start))
            start = time.perf_counter()

        self.run(inputs, note)
        return timings
