"""Measurements on sample inputs: layers' input correlations, and the effect of shrinking."""

import time
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from exporter.metrics import class_scores, distance
from exporter.shrinking.forms import Small, expanded
from exporter.shrinking.layers import WeightedLayer
from exporter.shrinking.rounding import Moments
from interpreter.executor import Environment, Program, Step
from netdef.dataflow import operators_for, reads
from netdef.model import Model
from netdef.proto import NetDef
from netdef.tensors import Blob, Tensor, values_of
from predictor.predictor import Predictor
from predictor.signature import Signature, main_outputs

Feeds: TypeAlias = dict[str, Blob]

_COLUMNS_FROM_EACH = 256
_MOST_TO_PROBE = 4


@dataclass
class Effect:
    """How the answers to some inputs changed."""

    inputs: int = 0
    changes: dict[str, list[float]] = field(default_factory=dict)
    """For each output and input: the change relative to the largest value; inf if shapes differ."""
    rows: int = 0
    """How many rows of class scores there were."""
    same_class: int = 0
    seconds: list[tuple[float, ...]] = field(default_factory=list)
    """For each input, how long it took before and after."""


class Probe:
    """Runs the original model on the reference, and examines each layer on the way."""

    def __init__(self, model: Model, signature: Signature) -> None:
        self._net = NetDef(op=operators_for(model.predict_net.op, signature.outputs))
        self._weights, self._folder = signature.weights, model.folder

    def moments(
        self, layers: Sequence[WeightedLayer], inputs: Sequence[Feeds]
    ) -> dict[str, Moments]:
        gathered = {layer.name: Moments(layer) for layer in layers if layer.has_filters}
        random = np.random.default_rng(0)
        for step, environment in self._before_each_step(inputs):
            moments = gathered.get(step.inputs[1]) if len(step.inputs) > 1 else None
            if moments and moments.layer.step.op == step.op:
                x = environment.blobs[step.inputs[0]]
                if x.size:
                    moments.add(moments.layer.columns(x, _COLUMNS_FROM_EACH, random))
        return gathered

    def errors(self, forms: Mapping[str, Small], inputs: Sequence[Feeds]) -> dict[str, float]:
        """The relative RMS change in each layer's output, if only that layer is shrunk."""
        sums = {name: np.zeros(2) for name in forms}
        some = inputs[:: max(-(-len(inputs) // _MOST_TO_PROBE), 1)]
        for step, environment in self._before_each_step(some):
            for name in sums.keys() & reads(step.op) if step.outputs else ():
                exact = _result(step, environment, {})
                changed = _result(step, environment, {name: expanded(forms[name])})
                if exact.shape == changed.shape:
                    sums[name] += np.square(changed - exact).sum(), np.square(exact).sum()
        return {name: (error / size) ** 0.5 for name, (error, size) in sums.items() if size > 0}

    def _before_each_step(self, inputs: Sequence[Feeds]) -> Iterator[tuple[Step, Environment]]:
        for feeds in inputs:
            environment = Environment(self._weights | feeds, seed=0, folder=self._folder)
            for step in before_each_step(Program(self._net), environment):
                yield step, environment


def before_each_step(program: Program, environment: Environment) -> Iterator[Step]:
    for step in program.steps:
        yield step
        step.run(environment)


def effect_on(inputs: Sequence[Feeds], original: Model, shrunk: Model) -> Effect:
    before, after = Predictor(original), Predictor(shrunk)
    names = main_outputs(original.predict_net)
    effect = Effect(len(inputs), {name: [] for name in names})
    for predictor in before, after:  # the first call compiles
        predictor.run(inputs[0], names)
    for feeds in inputs:
        (old, new), seconds = zip(*(_timed(p, feeds, names) for p in (before, after)), strict=True)
        effect.seconds.append(seconds)
        for name, exact, changed in zip(names, old, new, strict=True):
            effect.changes[name].append(distance(_as_amounts(changed), _as_amounts(exact)))
        batch = np.shape(next(iter(feeds.values()), ()))[:1]
        was, now = (_top_classes(outputs[0]) for outputs in (old, new))
        if was.shape == now.shape == batch:
            effect.rows += len(was)
            effect.same_class += int((was == now).sum())
    return effect


def _timed(predictor: Predictor, feeds: Feeds, names: list[str]) -> tuple[list[Tensor], float]:
    start = time.perf_counter()
    outputs = predictor.run(feeds, names)
    return list(map(values_of, outputs)), time.perf_counter() - start


def _as_amounts(output: Tensor) -> Tensor:
    """Convert uint8 pixels to float, to compare them by distance. Other integers must be equal."""
    return output.astype(np.float32) if output.dtype == np.uint8 else output


def _top_classes(output: Tensor) -> Tensor:
    scores = class_scores(output)
    if scores is None or scores.dtype.kind != "f" or scores.shape[1] == 1:
        return np.zeros(0)
    best: Tensor = scores.argmax(1)
    return best


def _result(step: Step, environment: Environment, replaced: Feeds) -> Tensor:
    blobs = ChainMap(dict(replaced), environment.blobs)
    step.run(replace(environment, blobs=blobs))
    return values_of(blobs[step.outputs[0]]).astype(np.float64)
