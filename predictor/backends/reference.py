"""The interpreter as a back end: the net as written, with values freed after their last use."""

import time
from collections import defaultdict
from collections.abc import Mapping

from interpreter.executor import Environment, Program, Step
from netdef.dataflow import optional_reads, reads, writes
from netdef.tensors import Blob
from predictor.profiling import Profiling, layer_of


class Reference:
    def __init__(self, program: Program, weights: Mapping[str, Blob]) -> None:
        self._program, self._weights = program, weights
        last_use = {
            name: step
            for step in program.steps
            for name in (*reads(step.op), *optional_reads(step.op), *writes(step.op))
        }
        self._finished: dict[Step, list[str]] = defaultdict(list)
        for name, step in last_use.items():
            self._finished[step].append(name)

    def run(self, environment: Environment, wanted: tuple[str, ...]) -> None:
        blobs = environment.blobs = {**self._weights, **environment.blobs}
        kept, start = set(wanted), time.perf_counter()

        def after(step: Step) -> None:
            nonlocal start
            for name in self._finished.get(step, ()):
                if name not in kept:
                    blobs.pop(name, None)
            if isinstance(environment, Profiling):
                earlier, start = start, time.perf_counter()
                environment.layers.append(layer_of([step], "reference", start - earlier))

        self._program.run(environment, after)
