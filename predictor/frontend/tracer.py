"""From a net's steps, and the types of its inputs, to one graph."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from interpreter.executor import Environment, Step
from interpreter.shapes import DependsOnData, apply_rule, is_phantom, phantom
from interpreter.symbolic.scope import LARGEST, Scope
from interpreter.symbolic.sizes import Size, fixed, hint, key_of, simplified
from interpreter.symbolic.tensors import size_tensor, symbolic
from netdef.dataflow import optional_reads, reads, writes
from netdef.errors import NetbrewError
from netdef.tensors import Blob, Int8Tensor, Shape, Tensor, array_of
from predictor.frontend.observations import MOST_SIZES, Observations, type_of
from predictor.frontend.scaled_sizes import Scaled, scaled_by
from predictor.frontend.size_arithmetic import worked_out
from predictor.frontend.translation import (
    USUAL_COUNT,
    Emitter,
    NoKernel,
    is_built_in,
    need,
    translate,
)
from predictor.ir import kinds
from predictor.ir.graph import INT64, Measure, Node, Quantisation, Value
from predictor.ir.writer import Writer

UNTYPED = "it reads a blob whose type is not known beforehand"
_DEPENDS_ON_DATA = "the shapes of its outputs depend on the data"
HAVE_REGIONS = ("If", "While", "ONNXWhile", "RecurrentNetwork")


@dataclass
class Trace:
    """What the tracers of a net and of its regions have in common."""

    observations: Observations
    scope: Scope = field(default_factory=Scope)
    first_late: int = 0
    """The symbols before this one are sizes of the inputs."""
    elements: dict[Value, Tensor] = field(default_factory=dict)
    """The elements of the tensors that hold symbolic sizes."""
    scaled: dict[Value, Scaled] = field(default_factory=dict)
    examples: dict[Value, Tensor] = field(default_factory=dict)
    """The contents of short tensors in the current run, as hints in case they are used as sizes."""
    ranks: dict[Value, int] = field(default_factory=dict)
    """The symbolic rank of each result whose rank depends on a branch."""

    def symbol(self, origin: Hashable, usual: int = USUAL_COUNT, most: int = LARGEST) -> Size:
        """A size that depends on the data, and is never above `most`."""
        guess = max(min(self.observations.hints.get(origin, usual), hint(most)), 0)
        highest = int(min(self.scope.range_of(most)[1], LARGEST))
        symbol = self.scope.symbol(guess, origin, high=highest)
        self.scope.guard(most - symbol)
        return symbol


class _Place(NamedTuple):
    steps: Sequence[Step]
    last_use: dict[str, int]
    """Where each blob is last read."""
    position: int


class Tracer:
    """Traces the net, or one of its regions."""

    def __init__(self, trace: Trace, outer: "Tracer | None" = None) -> None:
        self.trace, self.outer = trace, outer
        self.nodes: list[Node] = []
        self.blobs: dict[str, Value | None] = {}
        """None stands for a blob that stays in the environment, or does not exist."""
        self.captured: dict[Value, Value] = {}
        """Maps each value read from the enclosing net to this region's input for it."""
        self.loops: int = outer.loops if outer else 0
        """The loop nesting depth."""
        self._places: list[_Place] = []
        """The current position in each net that is being traced."""

    def __getitem__(self, name: str) -> Value | None:
        if name in self.blobs or not self.outer:
            return self.blobs.get(name)
        value = self.outer[name]
        return value and self.capture(value)

    def capture(self, value: Value) -> Value:
        if value.constant is None and value not in self.captured:
            self.captured[value] = inner = replace(value)
            for known in self.trace.elements, self.trace.examples:
                if value in known:
                    known[inner] = known[value]
        return self.captured.get(value, value)

    def is_needed(self, name: str) -> bool:
        """Whether anything may read a blob after the current step."""
        *around, (_, last_use, position) = self._places
        is_needed_around = any(last.get(name, -1) >= at for _, last, at in around)
        return is_needed_around or last_use.get(name, -1) > position

    def is_final(self, name: str) -> bool:
        """Whether the current step is the last in the whole net to read or write a blob."""
        (steps, _, position), *inner = self._places
        if self.outer or inner:
            return False
        ops = (step.op for step in steps[position + 1 :])
        return not any(name in (*reads(op), *optional_reads(op), *writes(op)) for op in ops)

    def run(self, steps: Sequence[Step], results: Collection[str]) -> None:
        names = [[*reads(step.op), *optional_reads(step.op)] for step in steps]
        last_use = {name: index for index, read in enumerate([*names, results]) for name in read}
        for position, (step, read) in enumerate(zip(steps, names, strict=True)):
            self._places.append(_Place(steps, last_use, position))
            try:
                if is_built_in(step) and step.op.type in HAVE_REGIONS:
                    from predictor.frontend.control import trace_control  # which needs this module

                    trace_control(self, step)
                else:
                    self._step(step, read)
            except NoKernel as reason:
                self._refer_blindly(step, read, str(reason))
            self._places.pop()

    def _step(self, step: Step, read: list[str]) -> None:
        """Trace one step. Raises NoKernel if even its output types cannot be inferred."""
        inputs = [value for name in step.inputs if (value := self[name])]
        if len(inputs) < len(step.inputs):
            raise NoKernel(UNTYPED)
        for value in inputs:
            value.shape = tuple(map(simplified, value.shape))
        for value in inputs[step.operator.weights] if step.operator.layer != "lookup" else ():
            value.shape = tuple(map(fixed, value.shape))
        is_pure = is_built_in(step) and not step.operator.effect and len(read) == len(inputs)
        if is_pure and not step.operator.unpacks and (known := self._known_results(step, inputs)):
            self._assign(step, [self._known(step, blob) for blob in known])
            return

        blobs, counts = self._inferred(step, inputs)
        if not all(type_of(_hinted(blob)) for blob in blobs):
            raise NoKernel("it has no kernel")
        outputs = [_value_like(blob, name) for name, blob in zip(step.outputs, blobs, strict=True)]
        emitter = Emitter(
            [step],
            next(iter(step.outputs), ""),
            outputs=outputs,
            elements_of=self._is_known,
            examples=self.trace.examples,
            blob=self.__getitem__,
            symbol=self.trace.symbol,
        )
        try:
            results, reason = translate(emitter, inputs), "only its first outputs have a kernel"
            self.nodes += emitter.nodes
        except NoKernel as refusal:
            results, reason = [], str(refusal)
        if len(results) < len(outputs):
            is_needed = not (is_pure or results) or bool(counts)
            named = dict(zip(step.outputs, outputs, strict=True))
            self._refer(step, read, named, counts, reason, is_needed)
        for blob, output in zip(blobs[len(results) :], outputs[len(results) :], strict=False):
            is_known = not is_phantom(blob) or getattr(blob, "elements", None) is not None
            results.append(self._known(step, blob) if is_known else output)
        self._assign(step, results[: len(outputs)])
        if is_pure:
            self._follow_examples(step, inputs, results)
            self._follow_scaling(step, inputs, results)

    def _assign(self, step: Step, results: Sequence[Value]) -> None:
        self.blobs.update(zip(step.outputs, results, strict=True))

    # What is known before the run

    def _known_results(self, step: Step, inputs: list[Value]) -> list[Blob] | None:
        """The outputs, if they follow from constants and sizes."""
        if not all(value.constant is not None or value in self.trace.elements for value in inputs):
            return None
        blobs = list(map(self._stand_in, inputs))
        if any(value.constant is None for value in inputs):
            return worked_out(step, blobs, self.trace.first_late)
        try:
            results = step.compute(blobs, Environment())
        except NetbrewError as error:
            raise self._refusal(error, inputs) from None
        return results if all(map(type_of, results)) else None

    def _known(self, step: Step, blob: Blob) -> Value:
        """A constant, or a tensor of symbolic sizes."""
        name = next(iter(step.outputs), "")
        if (elements := getattr(blob, "elements", None)) is None:
            return value_of(blob, name)
        writer = Writer([step], name, self.nodes)
        value = writer.node(kinds.Sizes(tuple(elements.flat)), shape=blob.shape, dtype=blob.dtype)
        self.trace.elements[value] = elements
        self.trace.examples[value] = _hinted(blob)
        return value

    def holding(self, step: Step, size: int, dtype: DTypeLike, shape: Shape) -> Value:
        """A tensor filled with one size, which may be symbolic."""
        return self._known(step, size_tensor(np.full(shape, size, object), dtype))

    def sizes_in(self, step: Step, position: int, value: Value) -> list[int]:
        """The elements of a step's input, as numbers or as symbols."""
        if self._is_known(value) is None:
            need(self._read_sizes(step, position, value), _DEPENDS_ON_DATA)
        return list(np.asarray(self._is_known(value)).ravel().tolist())

    def _is_known(self, value: Value) -> Tensor | None:
        return self.trace.elements.get(value, value.constant)

    def _stand_in(self, value: Value) -> Blob:
        if value.constant is not None:
            return value.as_blob(value.constant)
        return value.as_blob(symbolic(value.shape, value.dtype, self.trace.elements.get(value)))

    def _follow_examples(self, step: Step, inputs: list[Value], outputs: list[Value]) -> None:
        examples = self.trace.examples
        arrays = [examples.get(value, value.constant) for value in inputs]
        are_short = (hint(value.size) <= MOST_SIZES for value in inputs + outputs)
        if all(x is not None for x in arrays) and all(are_short):
            try:
                examples.update(zip(outputs, step.compute(arrays, Environment()), strict=False))
            except NetbrewError:
                return  # the run will report the error

    def _follow_scaling(self, step: Step, inputs: list[Value], outputs: list[Value]) -> None:
        known = [self.trace.scaled.get(value) or self._is_known(value) for value in inputs]
        for y in outputs[:1]:
            if step.op.type == "Cast" and isinstance(known[0], Scaled) and y.dtype == INT64:
                self._assign(step, [self._known(step, size_tensor(known[0].rounded_down(), INT64))])
            elif scaled := scaled_by(step, known, y):
                self.trace.scaled[y] = scaled

    # Shapes

    def _inferred(self, step: Step, inputs: list[Value]) -> tuple[list[Blob], list[Size]]:
        """The outputs that the shape rule gives, and the new data-dependent symbols in them."""
        counts: list[Size] = []

        def count() -> int:
            counts.append(self.trace.symbol((step, len(counts))))
            return counts[-1]

        if not is_built_in(step) or not step.operator.shape:
            raise NoKernel("it has no kernel")
        blobs, take_back_guards = list(map(self._stand_in, inputs)), self.trace.scope.checkpoint()
        try:
            return apply_rule(step, blobs, count), counts
        except DependsOnData as unknown:
            position = next((i for i, blob in enumerate(blobs) if blob is unknown.tensor), None)
        except NetbrewError:
            take_back_guards()  # or the graph would hold only for sizes that the operator refuses
            raise NoKernel("it has no kernel") from None
        if position is None:
            raise NoKernel(_DEPENDS_ON_DATA)
        self.sizes_in(step, position, inputs[position])
        return self._inferred(step, inputs)

    def _read_sizes(self, step: Step, position: int, value: Value) -> bool:
        """Make symbols of a tensor's elements, if there are hints for them."""
        trace, size = self.trace, hint(value.size)
        if value.dtype.kind != "i" or size > MOST_SIZES:
            return False
        origins = [(step, position, index) for index in range(size)]
        if value in trace.examples:
            hints = trace.examples[value].ravel().tolist()
        elif all(origin in trace.observations.hints for origin in origins):
            hints = [trace.observations.hints[origin] for origin in origins]
        else:
            return False
        if any(abs(each) > LARGEST for each in hints):
            return False
        value.shape = tuple(map(fixed, value.shape))
        symbols = tuple(map(trace.scope.symbol, hints, origins, [-LARGEST] * size))
        self.nodes.append(Node(kinds.ReadSizes(symbols), [value], [], [step]))
        trace.elements[value] = np.array(symbols, object).reshape(value.shape)
        return True

    # Operators that are left to the reference

    def _refer_blindly(self, step: Step, read: list[str], reason: str) -> None:
        """Add a `Reference` node with a new symbol for each output size: no rule sees symbols."""
        seen, outputs = self.trace.observations.types.get(step), {}
        try:
            examples = self._example_outputs(step)
            is_watched = seen is None and not examples and bool(writes(step.op))
        except NoKernel as refusal:  # if it runs after all, the hints were wrong
            examples, is_watched, reason = {}, True, str(refusal)
        types = {name: kind for name, blob in examples.items() if (kind := type_of(blob))}
        for name, (dtype, rank, grid) in (types if seen is None else seen).items():
            origins = [(step, name, axis) for axis in range(rank)]
            if seen is None:
                shape = map(self.trace.scope.symbol, array_of(examples[name]).shape, origins)
            else:
                shape = map(self.trace.symbol, origins)
            outputs[name] = Value(tuple(shape), dtype, None, grid, name)
        symbols = [size for value in outputs.values() for size in value.shape]
        self._refer(step, read, outputs, symbols, reason, is_watched=is_watched)

    def _example_outputs(self, step: Step) -> dict[str, Blob]:
        """What the shape rule gives for the current run's sizes, if anything."""
        inputs = [value for name in step.inputs if (value := self[name])]
        if len(inputs) < len(step.inputs):
            return {}
        try:
            blobs = apply_rule(step, [_hinted(self._stand_in(value)) for value in inputs])
        except DependsOnData:
            return {}
        except NetbrewError as error:
            raise self._refusal(error, inputs) from None
        return dict(zip(step.outputs, blobs, strict=True))

    def _refusal(self, error: NetbrewError, inputs: list[Value]) -> NoKernel:
        """Raise the error if every run would hit it. Otherwise leave the operator to the run."""
        sizes = [size for value in inputs for size in value.shape if isinstance(size, Size)]
        sizes += [x for v in inputs for x in self.trace.elements.get(v, np.empty(0)).flat]
        if not self.outer and all(getattr(x, "newest", -1) < self.trace.first_late for x in sizes):
            raise error
        return NoKernel("it refuses its inputs")

    def _refer(
        self,
        step: Step,
        read: list[str],
        outputs: dict[str, Value],
        symbols: Sequence[int],
        reason: str,
        is_needed: bool = True,
        is_watched: bool = False,
    ) -> None:
        # An operator may leave an output as it was, unless a rule says what it writes.
        read = [*read, *([] if step.operator.shape else step.outputs)]
        inputs = {name: value for name in read if (value := self[name])}
        written = writes(step.op)
        self.blobs.update({**dict.fromkeys(written), **outputs})
        names = dict.fromkeys([*read, *written])
        finished = tuple(n for n in names if self[n] or not (self.outer or self.is_needed(n)))
        kind = kinds.Reference(
            step, reason, tuple(inputs), tuple(outputs), finished, is_needed, is_watched
        )
        values = list(outputs.values())
        self.nodes.append(Node(kind, [*inputs.values()], values, [step], measures(symbols, values)))


def value_of(blob: Blob, name: str) -> Value:
    """A tensor as a constant."""
    value = _value_like(blob, name)
    value.constant = array_of(blob)
    return value


def _value_like(blob: Blob, name: str) -> Value:
    array = array_of(blob)
    grid = Quantisation(blob.scale, blob.zero_point) if isinstance(blob, Int8Tensor) else None
    return Value(tuple(map(simplified, array.shape)), array.dtype, None, grid, name)


def _hinted(blob: Blob) -> Blob:
    """A stand-in blob with each symbol replaced by its hint."""
    if isinstance(blob, Int8Tensor):
        return replace(blob, data=_hinted(blob.data))
    if (elements := getattr(blob, "elements", None)) is not None:
        return np.array([hint(size) for size in elements.flat], blob.dtype).reshape(blob.shape)
    is_open = is_phantom(blob) and not isinstance(blob, np.ndarray)
    return phantom(map(hint, blob.shape), blob.dtype) if is_open else blob


def measures(symbols: Sequence[int], values: Sequence[Value]) -> tuple[Measure, ...]:
    """The first value and axis at which each symbol appears as a size."""
    waiting, found = set(map(key_of, symbols)), []
    for position, value in enumerate(values):
        for axis, size in enumerate(value.shape):
            if isinstance(size, Size) and size.key in waiting:
                waiting.remove(size.key)
                found.append(Measure(size, position, axis))
    return tuple(found)
