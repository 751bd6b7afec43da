"""Works out, once for a model, all that follows from its weights alone."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from interpreter.executor import Environment, Step
from netdef.dataflow import optional_reads, reads, writes
from netdef.errors import NetbrewError
from netdef.tensors import Blob, Int8Tensor
from predictor.graph.translations.table import is_built_in

_MOST_SIZES = 16
_ABOUT_SIZES = frozenset({
    "Shape", "Size", "Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "Ceil", "Floor", "Sqrt",
    "Cast", "Concat", "Copy", "ExpandDims", "Gather", "Reshape", "Slice", "Squeeze",
})  # fmt: skip


class Task(NamedTuple):
    """A step that is left to run. A name may be a constant here, and be overwritten later."""

    step: Step
    constants: dict[str, Blob]
    """Those of the blobs that it reads which are the same in every run."""
    variables: list[str]
    """The names of the others."""
    sizes: frozenset[str] = frozenset()
    """Those variables that follow from shapes alone, and so are constants to any one plan."""

    @property
    def gives_sizes(self) -> bool:
        """Whether it is part of the arithmetic on shapes that converted models are full of."""
        kind, constants = self.step.op.type, self.constants.values()
        if kind not in _ABOUT_SIZES or not is_built_in(self.step):
            return False
        is_small = all(np.size(blob) <= _MOST_SIZES for blob in constants)
        return kind in ("Shape", "Size") or (is_small and self.sizes.issuperset(self.variables))

    @property
    def has_hidden_inputs(self) -> bool:
        """Whether it reads a variable that is not among its inputs, as a sub-net may."""
        return not set(self.step.inputs).issuperset(self.variables)


def fold_constants(
    steps: Iterable[Step], weights: Mapping[str, Blob]
) -> tuple[list[Task], dict[str, Blob]]:
    """The steps that depend on an input, and the blobs that are constants after them all."""
    tasks, constants, sizes = [], dict(weights), set[str]()
    for step in steps:
        names = dict.fromkeys([*reads(step.op), *optional_reads(step.op)])
        known = {name: constants[name] for name in names if name in constants}
        if len(known) == len(names) and (results := _folded(step, known)):
            constants.update(results)
            sizes.difference_update(results)
            continue
        variables = [name for name in names if name not in known]
        tasks.append(task := Task(step, known, variables, frozenset(sizes.intersection(variables))))
        for name in writes(step.op):
            constants.pop(name, None)
            sizes.discard(name)
        if task.gives_sizes:
            sizes.update(step.outputs)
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
    are_tensors = all(isinstance(blob, np.ndarray | Int8Tensor) for blob in results.values())
    return results if are_tensors else None
