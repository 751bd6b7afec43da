"""Shrinking a model: round each layer, keep in float those that suffer, and measure the rest."""

from collections.abc import Iterable, Sequence

import numpy as np

from exporter.bundling import bundled_samples, editable_copy, with_fresh_answers
from exporter.shrinking.forms import PRECISIONS, Int8Weight, Precision
from exporter.shrinking.layers import Layer, find_layers
from exporter.shrinking.measuring import Effect, Feeds, Probe, effect_on
from exporter.shrinking.report import Shrunk
from exporter.shrinking.rounding import rounded
from exporter.shrinking.storing import init_net_of, merged_statistics, size_of
from interpreter.weights import weights_of
from netdef import extras
from netdef.dataflow import free_blobs
from netdef.errors import InputError, NetbrewError
from netdef.model import AnyModel, Model
from netdef.tensors import Blob, Tensor
from predictor.predictor import Predictor
from predictor.signature import Inputs, Signature

TOLERANCE = 0.05
"""How much shrinking one layer may change that layer's output."""

_MOST_TO_TUNE, _MOST_TO_PROBE = 32, 4
_LEAST_TO_SPLIT = 4
_MOST_ZEROED = 0.5
_HEAVY_VECTORS = 0.1  # of the bytes of the layers' weights


def shrink(
    model: AnyModel,
    weights: Precision = "int8",
    *,
    calibrate: Iterable[Inputs] | None = None,
    tolerance: float = TOLERANCE,
) -> Shrunk[AnyModel]:
    """A copy of `model` with "int8" or "fp16" weights, or with shrunk ones back in "fp32".

    Each of `calibrate` is what `Predictor.run` takes. Some tune the rounding, and the others
    measure its effect; without any, the bundled inputs measure it. A layer stays in float if
    shrinking it changes its own output by more than `tolerance`.
    """
    if weights not in PRECISIONS:
        raise InputError(f"weights should be one of {', '.join(PRECISIONS)}, not {weights!r}")
    if model.missing_weights():
        raise InputError(f"the model cannot be shrunk without its weights{model.explain_missing()}")
    blobs = _blobs_in_use(model)
    signature = Signature(model.predict_net, blobs)
    tuning, judging, source = _inputs(model, signature, calibrate, tunes=weights == "int8")
    layers = [] if weights == "fp32" else find_layers(model.predict_net, signature.weights)
    with np.errstate(all="ignore"):
        forms, kept = _shrink_layers(model, signature, layers, weights, tuning, judging, tolerance)

    stored = blobs | forms
    if weights == "int8" and size_of(stored) > (1 + _HEAVY_VECTORS) * size_of(forms) > 0:
        stored |= merged_statistics(model.predict_net, signature.weights)
    shrunk = editable_copy(model)
    # Caffe2 cannot fill float16 values, so those are stored as the float32 that they stand for.
    halves = {name: _expanded(form) for name, form in forms.items() if weights == "fp16"}
    shrunk.init = init_net_of(stored | halves, model.init)
    extras.set_json(shrunk.predict_net, "weights", weights)
    shrunk = with_fresh_answers(shrunk)
    effect = effect_on(judging, model, shrunk) if judging else Effect()
    return Shrunk(shrunk, size_of(blobs), size_of(stored), kept, len(forms), effect, source)


def _blobs_in_use(model: Model) -> dict[str, Blob]:
    """What the init net fills, less its own steps and what the predict net never names."""
    net = model.predict_net
    named = {*free_blobs(net.op), *net.external_input, *net.external_output}
    steps = {name for op in model.init.outline.op for name in op.input} - named
    return {name: blob for name, blob in weights_of(model).items() if name not in steps}


def _inputs(
    model: Model, signature: Signature, calibrate: Iterable[Inputs] | None, tunes: bool
) -> tuple[list[Feeds], list[Feeds], str]:
    """Those to tune with, those to judge by, and what to call the latter."""
    if calibrate is None:  # bundled inputs may well be noise, which would mislead the rounding
        bundled = [signature.bind(sample.inputs) for sample in bundled_samples(model)]
        return [], bundled, "bundled input(s)"
    given = list(calibrate)
    if not given:
        raise InputError("there are no inputs to calibrate with")
    try:
        Predictor(model).run(given[0])  # says what the model takes, if not this
        feeds = [signature.bind(inputs) for inputs in given]
    except NetbrewError as error:
        raise type(error)(f"the inputs to calibrate with do not fit: {error}") from error
    if not tunes or len(feeds) < _LEAST_TO_SPLIT:
        return [], feeds, "given input(s)"
    count = min(len(feeds) // 2, _MOST_TO_TUNE)
    tuning = [feeds.pop(i * len(given) // count) for i in reversed(range(count))]
    return tuning, feeds, f"inputs other than the {count} that tuned the rounding"


def _shrink_layers(
    model: Model,
    signature: Signature,
    layers: Sequence[Layer],
    precision: Precision,
    tuning: Sequence[Feeds],
    judging: Sequence[Feeds],
    tolerance: float,
) -> tuple[dict[str, Int8Weight | Tensor], dict[str, str]]:
    """The small form of each weight that bears it, and why each of the others does not."""
    largest = np.finfo(np.float16 if precision == "fp16" else np.float32).max
    fitting = [layer for layer in layers if np.abs(layer.weight).max() <= largest]
    moments = Probe(model, signature).moments(fitting, tuning) if tuning else {}
    forms: dict[str, Int8Weight | Tensor] = {
        layer.name: layer.weight.astype(np.float16)
        if precision == "fp16"
        else rounded(layer, moments.pop(layer.name, None))
        for layer in fitting
    }
    errors: dict[str, float] = {}
    if judging:
        expanded = {name: _expanded(form) for name, form in forms.items()}
        some = judging[:: -(-len(judging) // _MOST_TO_PROBE)]
        errors = Probe(model, signature).errors(expanded, some)
    reasons = {
        layer.name: _objection(layer, forms.get(layer.name), errors.get(layer.name), tolerance)
        for layer in layers
    }
    kept = {name: reason for name, reason in reasons.items() if reason}
    return {name: form for name, form in forms.items() if name not in kept}, kept


def _objection(
    layer: Layer, form: Int8Weight | Tensor | None, error: float | None, tolerance: float
) -> str:
    if form is None:
        return f"it has a value that is out of range ({np.abs(layer.weight).max():g})"
    if error is not None:
        return "" if error <= tolerance else f"its layer's output would change by {error:.1%}"
    left = np.count_nonzero(form.codes if isinstance(form, Int8Weight) else form)
    zeroed = 1 - left / np.count_nonzero(layer.weight) if layer.weight.any() else 0
    return "" if zeroed <= _MOST_ZEROED else f"{zeroed:.0%} of its values would become zero"


def _expanded(form: Int8Weight | Tensor) -> Tensor:
    return form.expanded() if isinstance(form, Int8Weight) else form.astype(np.float32)
