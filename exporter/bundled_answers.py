"""Checking a back end against a model's bundled answers, and finding the first layer to differ."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from exporter.bundling import Answer, Sample, layer_summaries
from exporter.metrics import distance
from interpreter.executor import Step
from netdef.dataflow import all_operators, free_blobs, written_blobs
from netdef.errors import NetbrewError
from netdef.model import Model, editable_copy
from netdef.proto import NetDef
from netdef.tensors import Blob, values_of
from predictor.predictor import Predictor
from predictor.signature import signature_of

TOLERANCE = 1e-3
"""The allowed error, as a fraction of the largest value in the tensor."""
QUANTISED_TOLERANCE = 0.05
"""Quantised values may round either way, and such differences grow with the net's depth."""

# The reference differs from itself only by the rounding of another machine's BLAS.
_LAYER_TOLERANCE = 1e-4

_Maker: TypeAlias = Callable[[Model], Predictor]


class Verdict(NamedTuple):
    error: float
    """The largest difference in any output, as a fraction of that output's largest value."""
    fault: str
    """What differs, and from which layer on. Empty if the sample passes."""


def tolerance_for(net: NetDef) -> float:
    rounds = any(op.type.endswith("QuantizeLinear") for op in all_operators(net))
    return QUANTISED_TOLERANCE if rounds else TOLERANCE


def check(
    model: Model,
    samples: Sequence[Sample],
    backend: str,
    tolerance: float | None = None,
    winograd: bool = True,
) -> Iterator[Verdict]:
    """A verdict on each sample."""
    tolerance = tolerance_for(model.predict_net) if tolerance is None else tolerance
    make = partial(Predictor, backend=backend, winograd=winograd)
    predictor = make(model)
    for sample in samples:
        try:
            error, fault = _compare(predictor, sample, tolerance)
        except NetbrewError as failure:
            yield Verdict(np.inf, str(failure))
            continue
        yield Verdict(error, fault and f"{fault}; {_origin(model, sample, make, tolerance)}")


def _compare(predictor: Predictor, sample: Sample, tolerance: float) -> Verdict:
    answers = [Answer.of(output) for output in predictor.run(sample.inputs)]
    if len(answers) != len(sample.answers):
        return Verdict(np.inf, f"it gives {len(answers)} outputs, not {len(sample.answers)}")
    worst = 0.0
    for name, got, expected in zip(predictor.outputs, answers, sample.answers, strict=True):
        if got.shape != expected.shape:
            shapes = f"{list(got.shape)}, not {list(expected.shape)}"
            return Verdict(np.inf, f"{name!r} has the shape {shapes}")
        worst = max(worst, distance(got.values, expected.values))
        if worst > tolerance:
            return Verdict(worst, f"{name!r} is off by {worst:.2g} of its largest value")
    return Verdict(worst, "")


def _origin(model: Model, sample: Sample, make: _Maker, tolerance: float) -> str:
    """Name the first layer that differs, through a change to the model or a faulty back end."""
    ops, then = model.predict_net.op, sample.layers
    if len(ops) != len(then):
        return f"the net had {len(then)} operators when it was bundled, and has {len(ops)} now"
    moved = np.abs(layer_summaries(model, sample.inputs) - then).max(axis=1, initial=0)
    changed = np.flatnonzero(~(moved <= _LAYER_TOLERANCE * then[:, 0]))
    first = int(changed[0]) if changed.size else _first_departure(model, sample, make, tolerance)
    if first == len(ops):
        return "no single layer differs by enough to be named"
    since = "since it was bundled" if changed.size else "from the reference"
    return f"the first layer that differs {since} is {Step(ops[first], first)}"


def _first_departure(model: Model, sample: Sample, make: _Maker, tolerance: float) -> int:
    """Find the first wrong layer by bisecting on truncated nets, which still fuse as usual."""
    signature = signature_of(model)
    feeds = signature.bind(sample.inputs)
    ops = list(model.predict_net.op)

    def departs_by(position: int) -> bool:
        before, after = ops[: position + 1], ops[position + 1 :]
        head = editable_copy(model)
        del head.predict_net.op[position + 1 :]
        head.predict_net.external_input.extend(set(feeds) - set(head.predict_net.external_input))
        written = written_blobs(before)
        live = [name for name in (*free_blobs(after), *signature.outputs) if name in written]
        head.predict_net.external_output[:] = dict.fromkeys(live)
        got, expected = make(head).run(feeds), Predictor(head, backend="reference").run(feeds)
        return any(_differ(*pair, tolerance) for pair in zip(got, expected, strict=True))

    return bisect.bisect_left(range(len(ops)), True, key=departs_by)


def _differ(got: Blob, expected: Blob, tolerance: float) -> bool:
    return distance(values_of(got), values_of(expected)) > tolerance
