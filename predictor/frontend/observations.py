"""What earlier runs have revealed about a net, beyond what its shape rules can tell."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from interpreter.executor import Step
from interpreter.symbolic.scope import Scope
from netdef.tensors import Blob, Int8Tensor
from predictor.ir.graph import NUMBERS, Quantisation

MOST_SIZES = 32
"""A tensor with more elements than this is never treated as a shape."""

_NUMBERS = frozenset(NUMBERS)


class Type(NamedTuple):
    """The properties of a tensor that a graph assumes never change."""

    dtype: np.dtype[Any]
    rank: int
    quantisation: Quantisation | None = None


def type_of(blob: Blob) -> Type | None:
    """A blob's type, or None if the blob cannot be a value of a graph."""
    if isinstance(blob, np.ndarray):
        return Type(blob.dtype, blob.ndim) if blob.dtype in _NUMBERS else None
    if isinstance(blob, Int8Tensor):
        return Type(blob.data.dtype, blob.data.ndim, Quantisation(blob.scale, blob.zero_point))
    return None


def holds_sizes(array: Any) -> bool:
    """Whether it may be a shape, an axis or a count."""
    return isinstance(array, np.ndarray) and array.dtype.kind == "i" and array.size <= MOST_SIZES


@dataclass
class Observations:
    types: dict[Step, dict[str, Type]] = field(default_factory=dict)
    """For each step, the types of the blobs that it wrote."""
    hints: dict[Hashable, int] = field(default_factory=dict)
    """The last value of each symbol that depends on the data, by its origin."""
    loops_misbehave: bool = False
    """Whether a loop has needed a different graph from one iteration to the next."""
    version: int = 0
    """Rises with each observed step. Graphs traced at an earlier version are out of date."""

    def note_step(self, step: Step, inputs: Sequence[Blob], written: Mapping[str, Blob]) -> None:
        """Remember what an operator was given, and what it wrote."""
        self.types[step] = {name: kind for name, blob in written.items() if (kind := type_of(blob))}
        for name in self.types[step]:
            blob = written[name]
            shape = (blob.data if isinstance(blob, Int8Tensor) else blob).shape
            self.hints.update(((step, name, axis), size) for axis, size in enumerate(shape))
        for position, blob in enumerate(inputs):
            if holds_sizes(blob):
                self.hints.update(((step, position, i), int(x)) for i, x in enumerate(blob.flat))
        self.version += 1

    def note_symbols(self, scope: Scope, values: Mapping[int, int]) -> None:
        """Remember the values that symbols had in a run. The keys are the symbols' numbers."""
        for number, value in values.items():
            if (origin := scope.atoms[number].origin) is not None:
                self.hints[origin] = value
