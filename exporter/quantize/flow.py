"""A net's dataflow: each value's writer and readers. A value is one version of a blob."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from exporter.shrinking.measuring import Feeds, before_each_step
from interpreter.executor import Environment, Program
from netdef.dataflow import all_operators, optional_reads, reads, writes, written_blobs
from netdef.model import Model
from netdef.tensors import Blob, Shape, Tensor
from predictor.signature import signature_of

GIVEN = -1


class Value(NamedTuple):
    name: str
    writer: int
    """The position of the operator that writes it, or GIVEN for an input or a weight."""


class Flow:
    """Operators are identified by position. `example` is an input, used to find the shapes."""

    def __init__(self, model: Model, example: Feeds) -> None:
        self.model, self.signature = model, signature_of(model)
        self.program = Program(model.predict_net)
        self.steps = self.program.steps
        self.inputs: list[list[Value]] = []
        self.outputs: list[list[Value]] = []
        self.readers: dict[Value, list[int]] = defaultdict(list)
        """Each value's readers. The net's outputs have one at position `len(steps)`."""
        self.last: dict[str, Value] = {}
        for position, step in enumerate(self.steps):
            self.inputs.append([self._value(name) for name in step.inputs])
            for name in {*reads(step.op), *optional_reads(step.op)}:
                self.readers[self._value(name)].append(position)
            self.last.update((name, Value(name, position)) for name in writes(step.op))
            self.outputs.append([self.last[name] for name in step.outputs])
        for name in self.signature.outputs:
            self.readers[self._value(name)].append(len(self.steps))
        varying = {*written_blobs(model.predict_net.op), *example}
        self.constants = {
            name: blob
            for name, blob in self.signature.weights.items()
            if isinstance(blob, np.ndarray) and name not in varying
        }
        self.shapes: dict[Value, Shape] = {value: x.shape for value, x in self.floats(example)}
        """The shapes of the float32 values that are not constants."""

    def environment(self, feeds: Feeds) -> Environment:
        return Environment(self.signature.weights | feeds, seed=0, folder=self.model.folder)

    def floats(self, feeds: Feeds) -> Iterator[tuple[Value, Tensor]]:
        """Run the net, and give each float32 value that is read and is not a constant."""
        seen: dict[Value, Blob] = {}
        environment = self.environment(feeds)
        for position, _ in enumerate(before_each_step(self.program, environment)):
            seen.update(
                (value, environment.blobs.get(value.name)) for value in self.inputs[position]
            )
        seen.update((self._value(name), environment.blobs[name]) for name in self.signature.outputs)
        for value, x in seen.items():
            if getattr(x, "dtype", None) == np.float32 and value.name not in self.constants:
                yield value, x

    def only_reader(self, value: Value) -> int | None:
        readers = self.readers[value]
        return readers[0] if len(readers) == 1 and readers[0] < len(self.steps) else None

    def namer(self) -> Callable[[str], str]:
        """A function that makes blob names which are unique, and not already in the net."""
        ops = all_operators(self.model.predict_net)
        taken = self.signature.blobs.union(*((*op.input, *op.output) for op in ops))

        def new_name(stem: str) -> str:
            while stem in taken:
                stem += "_"
            taken.add(stem)
            return stem

        return new_name

    def _value(self, name: str) -> Value:
        return self.last.get(name) or Value(name, GIVEN)
