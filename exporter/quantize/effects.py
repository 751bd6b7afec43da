"""How much quantisation changes a net's outputs, and how much of that each layer causes."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from exporter.quantize.flow import GIVEN, Flow, Value
from exporter.quantize.placement import Layers
from exporter.quantize.ranges import Grid
from exporter.shrinking.forms import Int8Weight
from exporter.shrinking.measuring import Feeds, before_each_step
from interpreter.executor import Environment, Step
from interpreter.ops.onnx.quantised import DequantizeLinear, DynamicQuantizeLinear
from interpreter.schema import schema_of
from netdef.dataflow import writes
from netdef.tensors import Tensor
from predictor.signature import main_outputs

Answers: TypeAlias = Sequence[Tensor]
"""The watched blobs for one input."""

_MOST_TO_PROBE = 3  # inputs; each costs half a run of the net for every layer


def effects_alone(
    flow: Flow,
    layers: Layers,
    weights: Mapping[str, Int8Weight],
    grids: Mapping[Value, Grid],
    inputs: Sequence[Feeds],
) -> dict[str, float]:
    """For each layer, the change in the net's outputs if only that layer is quantised.

    A layer's own error is a poor guide, since later layers magnify some errors and not others.
    """

    def rounded(value: Value, x: Tensor) -> Tensor:
        return grids[value].rounded(x) if value in grids else x

    def answers_with(position: int, name: str, environment: Environment) -> list[Tensor]:
        step, blobs = flow.steps[position], ChainMap({}, environment.blobs)
        operands = [weights[name].expanded() if n == name else blobs[n] for n in step.inputs]
        if position in layers.dynamic:
            operands[0] = DequantizeLinear(*DynamicQuantizeLinear(operands[0]))
        elif position in layers.static:
            operands[0] = rounded(flow.inputs[position][0], operands[0])
        [y] = step.compute(operands, environment)
        blobs[step.outputs[0]] = rounded(flow.outputs[position][0], y)
        environment = replace(environment, blobs=blobs)
        for later in flow.steps[position + 1 :]:
            later.run(environment)
        return [blobs[blob] for blob in watched]

    places = layers.static | layers.dynamic | layers.tables
    first = {places[at].name: at for at in sorted(places, reverse=True)}
    watched, exact, got = (
        watched_blobs(flow),
        list[Answers](),
        defaultdict[str, list[Answers]](list),
    )
    for feeds in inputs[:: -(-len(inputs) // _MOST_TO_PROBE)]:
        environment = flow.environment(feeds)
        for position, _ in enumerate(before_each_step(flow.program, environment)):
            name = places[position].name if position in places else ""
            if name in weights and first[name] == position:
                got[name].append(answers_with(position, name, environment))
        exact.append([environment.blobs[blob] for blob in watched])
    return {name: change(answers, exact) for name, answers in got.items()}


def change(got: Sequence[Answers], exact: Sequence[Answers]) -> float:
    """The relative error, over several inputs, of the watched blob that changes most."""
    pairs = zip(zip(*got, strict=True), zip(*exact, strict=True), strict=True)
    return max(
        (float(np.nan_to_num(_change(*pair), nan=np.inf, posinf=np.inf)) for pair in pairs),
        default=0,
    )


def _change(got: Sequence[Tensor], exact: Sequence[Tensor]) -> float:
    """The median row's RMS error, relative to the median spread. Medians ignore outliers."""
    if any(y.shape != x.shape for y, x in zip(got, exact, strict=True)):
        return np.inf
    pairs = [
        (y[is_finite], x[is_finite])
        for arrays in zip(got, exact, strict=True)
        for y, x in zip(*map(np.atleast_2d, arrays), strict=True)
        if (is_finite := np.isfinite(x)).any()
    ]
    if not pairs or not (error := np.median([np.mean((y - x) ** 2) for y, x in pairs])):
        return 0
    centre = np.median([x.mean() for _, x in pairs])
    return float(np.sqrt(error / np.median([np.mean((x - centre) ** 2) for _, x in pairs])))


def _chooses(step: Step) -> bool:
    """Whether it selects results, as TopK does, so that a tiny change can alter or reorder them."""
    keywords = schema_of(step.operator.shape).keywords if step.operator.shape else ()
    return step.op.type == "TopK" or any(keyword.name == "count" for keyword in keywords)


def watched_blobs(flow: Flow) -> list[str]:
    """The outputs or, where those are choices such as classes or boxes, the scores behind them."""
    chosen: set[Value] = set()
    later: set[int] = set()
    for position, (step, inputs) in enumerate(zip(flow.steps, flow.inputs, strict=True)):
        if position in later or (_chooses(step) and flow.shapes.keys() & inputs):
            written = [Value(name, position) for name in writes(step.op)]
            chosen.update(written)
            later.update(*(flow.readers[value] for value in written))
    pending = {
        flow.last[name] for name in main_outputs(flow.model.predict_net) if name in flow.last
    }
    watched: list[str] = []
    while pending:
        pending.remove(value := max(pending, key=lambda value: (value.writer, value.name)))
        kind = flow.steps[value.writer].op.type
        if value in flow.shapes and value not in chosen and kind != "Softmax":
            watched.append(value.name)
        elif kind != "Shape":
            pending.update(x for x in flow.inputs[value.writer] if x.writer != GIVEN)
    return watched
