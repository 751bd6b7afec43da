"""The interpreter as a back end: the net as written, with values freed after their last use."""

import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from interpreter.executor import Accelerator, Environment, Program, Step
from netdef.dataflow import optional_reads, reads, writes
from netdef.errors import OperatorError
from netdef.tensors import Blob, detached
from predictor.profiling import LayerProfile, layer_of


class Reference:
    accelerator: Accelerator | None = None
    remembered: frozenset[str] = frozenset()
    """The blobs whose changes last from one run to the next. Only a script's Predictor has any."""

    def __init__(self, program: Program, weights: Mapping[str, Blob], folder: Path | None) -> None:
        self._program, self._weights, self._folder = program, weights, folder
        last_use = {
            name: step
            for step in program.steps
            for name in (*reads(step.op), *optional_reads(step.op), *writes(step.op))
        }
        self._finished: dict[Step, list[str]] = defaultdict(list)
        for name, step in last_use.items():
            self._finished[step].append(name)

    def run(
        self,
        feeds: Mapping[str, Blob],
        wanted: tuple[str, ...],
        layers: list[LayerProfile] | None = None,
    ) -> list[Blob]:
        weights = self._weights
        blobs = {**weights, **feeds}
        kept, start = self.remembered.union(wanted), time.perf_counter()

        def after(step: Step) -> None:
            nonlocal start
            for name in self._finished.get(step, ()):
                if name not in kept:
                    blobs.pop(name, None)
            if layers is not None:
                earlier, start = start, time.perf_counter()
                layers.append(layer_of([step], "reference", start - earlier))

        environment = Environment(blobs, folder=self._folder, accelerator=self.accelerator)
        self._program.run(environment, after)
        if changed := {
            name: detached(blob)
            for name in self.remembered
            if (blob := blobs.get(name)) is not feeds.get(name, weights.get(name))
        }:
            self._weights = {**self._weights, **changed}
        return [result_in(blobs, name) for name in wanted]


def result_in(blobs: Mapping[str, Blob], name: str) -> Blob:
    """A copy that is the caller's to keep."""
    if name not in blobs:
        raise OperatorError(f"the net did not write its output {name!r}")
    return detached(blobs[name])
