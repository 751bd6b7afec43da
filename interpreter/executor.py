"""Runs a NetDef as it is written, one operator after another."""

from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from interpreter.ownership import UPDATING, lending
from interpreter.registry import operators
from interpreter.schema import FLOATS
from netdef.arguments import arguments_of
from netdef.dataflow import all_operators
from netdef.errors import LimitError, OperatorError, listing
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, describe

_SCALARS_WIDEN = np.__version__.startswith("1.")
UNWRITTEN = object()
"""What an operator returns for an output that it leaves as it was."""
ITERATION = "optimizer_iteration"
"""The blob in which the optimisers count their steps."""
Accelerator: TypeAlias = Callable[["Step", Sequence[Blob], "Environment"], list[Blob] | None]
"""A faster way to compute a step's outputs. It returns None to fall back to the operator."""


class _ChildBlobs(ChainMap[str, Blob]):
    def __setitem__(self, name: str, blob: Blob) -> None:
        own, parent = self.maps
        (parent if name in parent and name not in own else own)[name] = blob


@dataclass
class Environment:
    """What a net runs in. `dataclasses.replace` gives a sub-net blobs of its own."""

    blobs: MutableMapping[str, Blob] = field(default_factory=dict)
    seed: int | None = None
    folder: Path | None = None
    """The base folder for relative paths."""
    confined: bool = True
    """Whether the net is untrusted: it may then read only inside `folder`, and write no files."""
    accelerator: Accelerator | None = None
    _stream: dict[str, Any] = field(default_factory=dict)

    def child(self) -> "Environment":
        """One that reads and writes this one's blobs, and keeps any new blob to itself."""
        return replace(self, blobs=_ChildBlobs({}, self.blobs))

    @property
    def random(self) -> "np.random.Generator":
        """Each training step has a stream of its own, so a resumed run draws the same numbers."""
        stream, count = self._stream, self.blobs.get(ITERATION)
        if isinstance(count, np.ndarray) and count is not stream.get("count"):
            seeds = np.random.SeedSequence(self.seed, spawn_key=(int(count.sum()),))
            stream.update(count=count, generator=np.random.default_rng(seeds))
        elif not stream:  # created lazily, because that takes longer than running a small net
            stream["generator"] = np.random.default_rng(self.seed)
        generator: np.random.Generator = stream["generator"]
        return generator


@dataclass(frozen=True)
class Context:
    """What an operator gets, beyond blobs and arguments, by naming the keyword `context`."""

    step: "Step"
    environment: Environment

    @property
    def outputs(self) -> int:
        """How many outputs the net asks for."""
        return len(self.step.outputs)

    @property
    def random(self) -> "np.random.Generator":
        return self.step.random or self.environment.random

    @property
    def memory(self) -> dict[str, Any]:
        """What this operator keeps from one run of its net to the next."""
        return self.step.memory


class Step:
    """One operator of a net, with its arguments decoded."""

    def __init__(self, op: OperatorDef, position: int | None = None) -> None:
        self.op, self.position = op, position
        self.inputs, self.outputs = tuple(op.input), tuple(op.output)
        self.memory: dict[str, Any] = {}
        self.random: np.random.Generator | None = None
        if op.device_option.HasField("random_seed"):
            self.random = np.random.default_rng(op.device_option.random_seed)
        with self.blamed():
            if op.type not in operators():
                raise ValueError("netbrew has no such operator")
            self.operator = operators()[op.type]
            schema = self.operator.schema
            self.parameters = schema.inputs_for(len(self.inputs))
            self.arguments: dict[str, Any] = schema.bind(arguments_of(op))
        self._wants_context = any(keyword.name == "context" for keyword in schema.keywords)
        self._floats = [i for i, p in enumerate(self.parameters) if p.elements is FLOATS]
        self._accepted: list[str | None] | None = None  # the input types that last passed `check`
        self.created = frozenset(self.outputs).difference(self.inputs)
        self.updated = [name for name in self.outputs if self.inputs.count(name) == 1]
        """The inputs that it overwrites, whose memory it could therefore reuse."""
        # Queues, Python operators and sub-nets have state. They may wait, so they take no lock.
        self._is_update = self.operator.accumulates or (
            self.operator.effect != "state" and not set(self.outputs).isdisjoint(self.inputs)
        )

    def run(self, environment: Environment) -> None:
        if self.operator.in_place:
            with lending(environment.blobs, self.updated):
                self._run(environment)
        elif self._is_update and not environment.confined:  # threads never share a model's blobs
            with UPDATING:
                self._run(environment)
        else:
            self._run(environment)

    def _run(self, environment: Environment) -> None:
        blobs = environment.blobs
        try:
            inputs = [blobs[name] for name in self.inputs]
        except KeyError as missing:
            raise OperatorError(f"{self}: there is no blob {missing}") from None
        for name, blob in zip(self.outputs, self.compute(inputs, environment), strict=True):
            if blob is not UNWRITTEN:
                blobs[name] = blob

    def compute(self, inputs: Sequence[Blob], environment: Environment) -> list[Blob]:
        """The outputs for these inputs."""
        try:
            self.check(inputs)
            returned = environment.accelerator and environment.accelerator(
                self, inputs, environment
            )
            if returned is None:
                returned = self.operator.function(*inputs, **self.keywords(environment))
            outputs = self.results(returned)
        except Exception as error:
            raise self.failure(error, inputs) from error
        if _SCALARS_WIDEN and not self.arguments.keys() & {"to", "dtype"}:
            return _narrowed(outputs, inputs)
        return outputs

    def check(self, inputs: Sequence[Blob]) -> None:
        types = [blob.dtype.char if type(blob) is np.ndarray else None for blob in inputs]
        if types == self._accepted:
            return
        for parameter, blob in zip(self.parameters, inputs, strict=True):
            parameter.check(blob)
        if len({inputs[i].dtype for i in self._floats}) > 1:
            raise ValueError("its floating-point inputs should all have one type")
        if None not in types:
            self._accepted = types

    def keywords(self, environment: Environment) -> dict[str, Any]:
        if self._wants_context:
            return {**self.arguments, "context": Context(self, environment)}
        return self.arguments

    def results(self, returned: Any) -> list[Blob]:
        """One blob for each output that the net asks for."""
        if type(returned) is np.ndarray and len(self.outputs) == 1:
            return [returned]
        if not isinstance(returned, tuple | list):
            returned = [] if returned is None else [returned]
        if len(returned) < len(self.outputs):
            raise ValueError(f"it has {len(returned)} outputs, but {len(self.outputs)} are named")
        wanted = returned[: len(self.outputs)]
        return [np.asarray(blob) if isinstance(blob, np.generic) else blob for blob in wanted]

    def failure(self, error: Exception, inputs: Sequence[Blob] = ()) -> Exception:
        """Wrap an error in one that also names the operator and describes its inputs."""
        given = [f"{n!r} is {describe(b)}" for n, b in zip(self.inputs[:8], inputs, strict=False)]
        message = f"{self}: {str(error) or type(error).__name__}"
        kind = LimitError if isinstance(error, LimitError) else OperatorError
        return kind(message + (f"\n  where {', '.join(given)}" if given else ""))

    @contextmanager
    def blamed(self, inputs: Sequence[Blob] = ()) -> Iterator[None]:
        """Report any error in the block as this step's."""
        try:
            yield
        except Exception as error:
            raise self.failure(error, inputs) from error

    def __str__(self) -> str:
        place = "" if self.position is None else f"operator {self.position}, "
        return f"{self.op.type} ({place}writing {listing(self.outputs, 3)})"


class Program:
    """A net that is ready to run. Later changes to the NetDef do not reach it."""

    def __init__(self, net: NetDef) -> None:
        if unknown := unknown_operators(net):
            raise OperatorError(f"netbrew has no operator {listing(unknown, len(unknown))}")
        self.net = NetDef()
        self.net.CopyFrom(net)
        self.steps = [Step(op, position) for position, op in enumerate(self.net.op)]
        if net.device_option.HasField("random_seed"):
            shared = np.random.default_rng(net.device_option.random_seed)
            for step in self.steps:
                step.random = step.random or shared

    @classmethod
    def from_argument(cls, value: object) -> "Program":
        if not isinstance(value, NetDef):
            raise ValueError("an argument that should be a net is not one")
        return cls(value)

    def run(self, environment: Environment, after: Callable[[Step], None] | None = None) -> None:
        """Run every step. `after` is called after each one, to time, trace or free blobs."""
        with np.errstate(all="ignore"):  # infinities and NaN are valid results, as in C
            for step in self.steps:
                step.run(environment)
                if after:
                    after(step)


def _narrowed(outputs: list[Blob], inputs: Sequence[Blob]) -> list[Blob]:
    """Undo numpy 1's promotion to float64 of a 0-d float32 combined with a Python number."""
    if {x.dtype.char for x in inputs if isinstance(x, np.ndarray)} & set("efd") != {"f"}:
        return outputs
    return [
        y.astype(np.float32) if isinstance(y, np.ndarray) and (y.ndim, y.dtype) == (0, "d") else y
        for y in outputs
    ]


def unknown_operators(net: NetDef) -> list[str]:
    kinds = {op.type for op in all_operators(net)}
    return sorted(kind for kind in kinds if kind not in operators())
