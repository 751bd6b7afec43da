"""Lowers a whole model to plans. Most models need one; some need more for certain sizes."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import NamedTuple

from exporter.c import refusals
from exporter.c.bounds import axis_range, bound_sizes
from exporter.c.coverage import Guards, Point, halfway, is_usual, sweeps
from exporter.c.low_memory import gather_before_widening
from exporter.c.ports import Port, Shapes, input_ports, output_names
from exporter.c.samples import example_inputs
from exporter.shrinking.forms import precision_of
from interpreter.executor import Program, unknown_operators
from interpreter.shapes import phantom
from netdef.dataflow import operators_for
from netdef.errors import InputError, NetbrewError, OperatorError
from netdef.model import Model
from netdef.tensors import Tensor
from predictor.frontend.observations import Observations
from predictor.frontend.tracing import trace
from predictor.input_diagnosis import explain
from predictor.ir.graph import Graph
from predictor.passes.pipeline import optimise
from predictor.plan.builder import Options
from predictor.plan.lower import lower
from predictor.plan.steps import Host, KernelPlan
from predictor.predictor import Predictor
from predictor.runtime.numpy_backend import NumpyExecutable
from predictor.runtime.optimised import GRAPHS_KEPT, Optimised
from predictor.runtime.running import Refused
from predictor.signature import Signature, signature_of

_MOST_REFUSALS = 6
"""Once the model itself has refused this many sizes in a sweep, only usual sizes are tried."""


@dataclass(frozen=True)
class Lowered:
    signature: Signature
    inputs: list[Port]
    outputs: list[Port]
    plans: list[KernelPlan]
    """A run uses the first plan whose guards it passes."""
    options: Options

    @property
    def varies(self) -> bool:
        return any(port.varies for port in self.inputs + self.outputs)


def lower_model(
    model: Model, shapes: Shapes, dtypes: Mapping[str, str], options: Options, max_size: int | None
) -> Lowered:
    signature = signature_of(model)
    names = output_names(signature)
    if unknown_operators(signature.net):
        raise _NeedsPython(refusals.causes_by_type(signature))
    inputs = input_ports(model, signature, shapes, dtypes)
    planner = _Planner(model, signature, inputs, names, options, max_size)
    found = [planner.for_shapes({port.name: port.largest for port in inputs})]
    _cover_ranges(planner, inputs, found)
    _cover_counts(planner, found)
    outputs = [_output(name, at, [each.graph for each in found]) for at, name in enumerate(names)]
    return Lowered(signature, inputs, outputs, [each.plan for each in found], options)


class _Planned(NamedTuple):
    feeds: Mapping[str, Tensor]
    observations: Observations
    graph: Graph
    plan: KernelPlan


@dataclass
class _Planner:
    model: Model
    signature: Signature
    inputs: list[Port]
    outputs: list[str]
    options: Options
    max_size: int | None

    def __post_init__(self) -> None:
        self._program = Program(self.signature.net)
        needed = set(map(id, operators_for([s.op for s in self._program.steps], self.outputs)))
        self._steps = [step for step in self._program.steps if id(step.op) in needed]
        self._with_narrow_tables = gather_before_widening(precision_of(self.model.predict_net))

    def for_shapes(self, point: Point) -> _Planned:
        """Plan from the shapes alone if possible, and otherwise from what a trial run shows."""
        phantoms = {port.name: phantom(point[port.name], port.dtype) for port in self.inputs}
        try:
            return self.for_feeds(phantoms, Observations())
        except _NeedsPython as first:
            causes = first.causes
        feeds = example_inputs(self.model, self.signature, self.inputs, point)
        engine = Optimised(self._program, self.signature.weights, None, NumpyExecutable)
        try:
            observations = engine.observed(feeds, tuple(self.outputs))
        except (Refused, RuntimeError):
            raise _RefusesInput(causes, self._complaint(feeds)) from None
        return self.for_feeds(feeds, observations)

    def _complaint(self, feeds: Mapping[str, Tensor]) -> str:
        try:
            Predictor(self.model, backend="reference").run(feeds, self.outputs)
        except NetbrewError as error:
            advice = "mend the shapes, or give a real input with --bundle"
            return f"\nThe model itself refuses a trial input, so {advice}:\n  {error}"
        return ""

    def for_feeds(self, feeds: Mapping[str, Tensor], observations: Observations) -> _Planned:
        weights, ranges = self.signature.weights, {port.name: port.axes for port in self.inputs}
        try:
            graph, taken, given = trace(
                self._steps, weights, feeds, self.outputs, observations, ranges=ranges
            )
        except OperatorError as error:
            raise explain(self.signature, feeds, error) from None
        if lacking := [name for name in feeds if name not in taken]:
            raise InputError(f"C takes tensors of numbers, and {lacking[0]!r} is not one")
        results = dict(zip(given, graph.outputs, strict=True))
        graph = optimise(replace(graph, outputs=[results[n] for n in self.outputs if n in results]))
        if not self.options.keeps_packed:
            graph = self._with_narrow_tables(graph)
        plan = lower(graph, self.options)
        if hosted := [step.node for step in plan.body.walk() if isinstance(step, Host)]:
            raise _NeedsPython(refusals.causes_among(hosted))
        if lacking := [n for n in self.outputs if n not in (*taken, *given)]:
            raise InputError(f"C gives tensors of numbers, and {lacking[0]!r} is not one")
        bound_sizes(graph, plan, self.max_size)
        return _Planned(feeds, observations, graph, plan)


class _NeedsPython(OperatorError):
    def __init__(self, causes: list[refusals.Cause]) -> None:
        super().__init__(refusals.message(causes))
        self.causes = causes


class _RefusesInput(OperatorError):
    """The trial run failed too, so the shapes may be at fault rather than a missing kernel."""

    def __init__(self, causes: list[refusals.Cause], complaint: str) -> None:
        super().__init__(refusals.message(causes) + complaint)


def _cover_ranges(planner: _Planner, inputs: list[Port], found: list[_Planned]) -> None:
    guards, refused = [Guards(found[0].plan)], 0

    def plan_at(point: Point) -> Guards | None:
        """The guards of a plan for these sizes, which is made if need be. None if they fail."""
        nonlocal refused
        taken = next((each for each in guards if each.admit(point)), None)
        if taken or (refused >= _MOST_REFUSALS and not is_usual(point, inputs)):
            return taken
        try:
            found.append(planner.for_shapes(point))
        except _NeedsPython:
            raise
        except (InputError, OperatorError):
            refused += 1
            return None
        if len(found) > GRAPHS_KEPT:
            varying = ", ".join(f"{p.name!r} as {p.spelled}" for p in inputs if p.varies)
            raise InputError(
                f"for {varying}, the model needs over {GRAPHS_KEPT} plans, since it does "
                "other things at other sizes: give fewer sizes"
            )
        guards.append(Guards(found[-1].plan))
        return guards[-1]

    for sweep in sweeps(inputs, found[0].plan):
        refused = 0
        gaps = list(pairwise((point, plan_at(point)) for point in sweep))
        for (a, at_a), (b, at_b) in gaps:  # where two plans meet, a third may lie between
            if at_a and at_b and at_a is not at_b and (point := halfway(a, b)) not in (a, b):
                middle = point, plan_at(point)
                gaps += ((a, at_a), middle), (middle, (b, at_b))


def _cover_counts(planner: _Planner, found: list[_Planned]) -> None:
    """Add plans for the data-dependent counts (none, one, several) that the first plan rejects."""
    first, covered = found[0], set[tuple[Hashable, int]]()
    odd = Guards(first.plan).odd_counts()
    usual = {atom.origin: atom.hint for atom in first.graph.scope.atoms if atom.origin is not None}
    phantoms = {name: phantom(x.shape, x.dtype) for name, x in first.feeds.items()}
    for origin, count in islice(odd, GRAPHS_KEPT):
        if (origin, count) not in covered:
            hints = {**first.observations.hints, **usual, origin: count}
            with suppress(InputError, OperatorError):
                other = planner.for_feeds(phantoms, replace(first.observations, hints=hints))
                if gained := set(odd).difference(Guards(other.plan).odd_counts()):
                    found.append(other)
                    covered |= gained


def _output(name: str, position: int, graphs: list[Graph]) -> Port:
    values = [graph.outputs[position] for graph in graphs]
    if len({(value.dtype, value.rank) for value in values}) > 1:
        raise InputError(f"the type or the rank of {name!r} changes with the sizes: give fewer")
    shapes = [[axis_range(g.scope, size) for size in g.outputs[position].shape] for g in graphs]
    axes = [
        range(min(r.start for r in axis), max(r.stop for r in axis))
        for axis in zip(*shapes, strict=True)
    ]
    return Port(name, values[0].dtype, tuple(axes), values[0].quantisation)
