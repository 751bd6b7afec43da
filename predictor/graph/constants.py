"""Works out, once for a model, all that follows from its weights alone."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from interpreter.executor import Environment, Step
from netdef.dataflow import optional_reads, reads, writes
from netdef.errors import NetbrewError
from netdef.tensors import Blob, Int8Tensor
from predictor.graph.translations.table import is_built_in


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
        if len(known) == len(names) and (results := _folded(step, known)):
            constants.update(results)
            continue
        tasks.append(Task(step, known, [name for name in names if name not in known]))
        for name in writes(step.op):
            constants.pop(name, None)
    return tasks, constants


def _folded(step: Step, inputs: dict[str, Blob]) -> dict[str, Blob] | None:
    """The step's outputs, if they are tensors that would be the same in every run."""
    if step.operator.effect or not is_built_in(step):
        return None
    blobs = dict(inputs)
    try:
        with np.errstate(all="ignore"):
            step.run(Environment(blobs))
    except NetbrewError:
        return None  # it fails again in its turn, after any earlier operator has
    results = {name: blobs.get(name) for name in step.outputs}
    return (
        results if all(isinstance(b, np.ndarray | Int8Tensor) for b in results.values()) else None
    )
