"""Works out, once for a model, all that follows from its weights alone."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from interpreter.executor import Environment, Step
from netdef.dataflow import optional_reads, reads, writes
from netdef.errors import NetbrewError
from netdef.tensors import Blob


class Task(NamedTuple):
    """A step that is left to run. A name may be a constant here, and be overwritten later."""

    step: Step
    constants: dict[str, Blob]
    """Those of the blobs that it reads which are the same in every run."""
    variables: list[str]
    """The names of the others."""

    @property
    def has_hidden_inputs(self) -> bool:
        """Whether it reads a variable that is not among its inputs, as a sub-net may."""
        return not set(self.step.inputs).issuperset(self.variables)


def fold_constants(
    steps: Iterable[Step], weights: Mapping[str, Blob]
) -> tuple[list[Task], dict[str, Blob]]:
    """The steps that depend on an input, and the blobs that are constants after them all."""
    tasks, constants = [], dict(weights)
    for step in steps:
        names = dict.fromkeys([*reads(step.op), *optional_reads(step.op)])
        known = {name: constants[name] for name in names if name in constants}
        if len(known) == len(names) and not step.operator.effect:
            with suppress(NetbrewError), np.errstate(all="ignore"):  # it fails in its turn
                step.run(Environment(constants))
                continue
        tasks.append(Task(step, known, [name for name in names if name not in known]))
        for name in writes(step.op):
            constants.pop(name, None)
    return tasks, constants
