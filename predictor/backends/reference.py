"""The interpreter as a back end: the net as written, with values freed after their last use."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from interpreter.executor import Environment, Program, Step
from netdef.dataflow import optional_reads, reads, writes
from netdef.errors import OperatorError
from netdef.tensors import Blob, Int8Tensor


class Reference:
    def __init__(self, program: Program, environment: Environment) -> None:
        """The environment holds the weights, and is never changed."""
        self._program, self._environment = program, environment
        last_use = {
            name: step
            for step in program.steps
            for name in (*reads(step.op), *optional_reads(step.op), *writes(step.op))
        }
        self._finished: dict[Step, list[str]] = defaultdict(list)
        for name, step in last_use.items():
            self._finished[step].append(name)

    def run(self, feeds: Mapping[str, Blob], outputs: Sequence[str]) -> list[Blob]:
        blobs = {**self._environment.blobs, **feeds}

        def free(step: Step) -> None:
            for name in self._finished.get(step, ()):
                if name not in outputs:
                    blobs.pop(name, None)

        self._program.run(replace(self._environment, blobs=blobs), after=free)
        try:
            return [detached(blobs[name]) for name in outputs]
        except KeyError as missing:
            raise OperatorError(f"the net did not write its output {missing}") from None


def detached(blob: Blob) -> Blob:
    """A result for the caller to keep, which shares no memory with an input or a weight."""
    if isinstance(blob, Int8Tensor):
        return replace(blob, data=blob.data.copy())
    return blob.copy() if isinstance(blob, np.ndarray) else blob
