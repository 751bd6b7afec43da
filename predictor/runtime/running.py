"""The interface of the back ends that run a graph, and the nodes that they leave to Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from interpreter.executor import Environment, Step
from netdef.dataflow import writes
from netdef.errors import NetbrewError
from netdef.tensors import Tensor, array_of
from predictor.frontend.observations import Observations, type_of
from predictor.ir import kinds
from predictor.ir.graph import Node
from predictor.profiling import Timing


@dataclass
class Run:
    environment: Environment
    """It holds the blobs that are not values of the graph."""
    observations: Observations
    timings: list[Timing] | None = None
    """The list to add timings to, if the run is profiled."""


class OtherSizes(Exception):
    """A guard has failed: this run needs another graph. It has the symbols' values, by number."""

    def __init__(self, symbols: Mapping[int, int] | None = None) -> None:
        self.symbols = symbols or {}


class Refused(Exception):
    """An operator cannot take its inputs. The reference says why."""

    def __init__(self, step: Step | None = None) -> None:
        self.step = step


class Executable(Protocol):
    """A graph that is ready to run, from any number of threads at once."""

    def run(self, inputs: Sequence[Tensor], run: Run) -> list[Tensor]:
        """The graph's outputs, as new arrays in C order. Raises OtherSizes or Refused.

        The inputs have the graph's types, and any strides. They are never written to.
        """

    def kernel_names(self) -> dict[Node, list[str]]:
        """The C kernels that may do each node's work."""


def run_on_host(node: Node, arrays: Sequence[Tensor], run: Run) -> list[Tensor]:
    """The outputs of a `Reference` or a `Spill`. The arrays may change afterwards."""
    kind, blobs = node.kind, run.environment.blobs
    may_keep = not isinstance(kind, kinds.Reference) or kind.is_needed
    inputs = [
        value.as_blob(array.copy() if may_keep and value.constant is None else array)
        for value, array in zip(node.inputs, arrays, strict=True)
    ]
    if isinstance(kind, kinds.Spill):
        [blobs[kind.blob]] = inputs
        return []

    assert isinstance(kind, kinds.Reference)
    blobs.update(zip(kind.reads, inputs, strict=True))
    given = [blobs.get(name) for name in kind.step.inputs]
    try:
        with np.errstate(all="ignore"):
            kind.step.run(run.environment)
    except NetbrewError as error:
        raise Refused(kind.step) from error
    results = [blobs.get(name) for name in kind.writes]
    types = [(y.dtype, y.rank, y.quantisation) for y in node.outputs]
    as_expected = list(map(type_of, results)) == types
    if kind.is_watched or not as_expected:
        written = {name: blobs.get(name) for name in writes(kind.step.op)}
        run.observations.note_step(kind.step, given, written)
    if not as_expected:
        raise OtherSizes
    for name in kind.finished:
        blobs.pop(name, None)
    return list(map(array_of, results))
