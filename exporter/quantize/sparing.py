"""Which layers stay in float: those that suffer most, until the outputs are close enough."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from exporter.quantize.flow import GIVEN, Flow, Value
from exporter.shrinking.measuring import Feeds
from interpreter.executor import Step
from interpreter.schema import schema_of
from netdef.dataflow import writes
from netdef.model import Model
from netdef.tensors import Tensor
from predictor.predictor import Predictor
from predictor.signature import main_outputs

_MOST_TO_TRY = 16


def sufferers(
    flow: Flow,
    errors: Mapping[str, float],
    build: Callable[[Sequence[str]], Model],
    inputs: Sequence[Feeds],
    tolerance: float,
) -> dict[str, str]:
    """`errors` are the changes in layers' own outputs, and `build` leaves some layers in float."""
    order = sorted(errors, key=lambda name: -np.nan_to_num(errors[name], nan=np.inf))
    watched, some = _watched(flow), inputs[:: -(-len(inputs) // _MOST_TO_TRY)]

    def answers(model: Model) -> list[tuple[Tensor, ...]]:
        predictor = Predictor(model)
        return list(zip(*(predictor.run(feeds, watched) for feeds in some), strict=True))

    exact = answers(flow.model)

    @cache
    def is_close(count: int) -> bool:
        pairs = zip(answers(build(order[:count])), exact, strict=True)
        return all(_change(*pair) <= tolerance for pair in pairs)

    enough = 0
    while enough < len(order) and not is_close(enough):  # a few usually do
        enough = min(2 * enough + 1, len(order))
    count = bisect_left(range(enough), True, (enough + 1) // 2, key=is_close) if enough else 0
    return {
        name: f"its layer's output would change by {errors[name]:.1%}" for name in order[:count]
    }


def _change(got: Sequence[Tensor], exact: Sequence[Tensor]) -> float:
    """The error of a typical row, as a share of its spread. Typical, since some may be outliers."""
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
    """Whether the least change in its input can change which results there are, or their order."""
    keywords = schema_of(step.operator.shape).keywords if step.operator.shape else ()
    return step.op.type == "TopK" or any(keyword.name == "count" for keyword in keywords)


def _watched(flow: Flow) -> list[str]:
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
