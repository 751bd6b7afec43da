"""Shrinking a model: round each layer, keep sensitive ones in float, and measure the effect."""

from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np

from exporter.bundling import bundled_samples, with_fresh_answers
from exporter.shrinking.calibration import bound, held_apart
from exporter.shrinking.forms import PRECISIONS, Precision, Small, expanded
from exporter.shrinking.layers import WeightedLayer, find_layers
from exporter.shrinking.measuring import Effect, Feeds, Probe, effect_on
from exporter.shrinking.mixed_precision import most_sensitive, noisiest
from exporter.shrinking.report import Shrunk
from exporter.shrinking.rounding import rounded
from exporter.shrinking.storing import blobs_in_use, init_net_of, merged_statistics, size_of
from netdef import extras
from netdef.errors import InputError
from netdef.model import AnyModel, Model, editable_copy, explain_missing
from predictor.signature import Inputs, Signature

TOLERANCE = 0.05
"""The relative error that rounding may cause in one layer's output, or in all weights together."""

_MOST_TO_TUNE = 32
_LEAST_TO_SPLIT = 4
_MOST_SIZE = 0.268  # of the float32 size; small layers may stay in float up to this total
_HEAVY_VECTORS = 0.1  # merge batch norms if other blobs pass this fraction of the layers' bytes


def shrink(
    model: AnyModel,
    weights: Precision = "int8",
    *,
    calibrate: Iterable[Inputs] | None = None,
    tolerance: float = TOLERANCE,
) -> Shrunk[AnyModel]:
    """A copy of `model` with "int8" or "fp16" weights, or with shrunk ones back in "fp32".

    Each of `calibrate` is what `Predictor.run` takes. Some tune the rounding, and the others
    measure its effect; without any, the bundled inputs measure it. A higher `tolerance`
    leaves fewer layers in float.
    """
    if weights not in PRECISIONS:
        raise InputError(f"weights should be one of {', '.join(PRECISIONS)}, not {weights!r}")
    if model.missing_weights():
        raise InputError(f"the model cannot be shrunk without its weights{explain_missing(model)}")
    blobs = blobs_in_use(model)
    signature = Signature(model.predict_net, blobs)
    tuning, judging, source = _inputs(model, signature, calibrate, tunes=weights == "int8")
    layers = [] if weights == "fp32" else find_layers(model.predict_net, signature.weights)
    probe = Probe(model, signature)
    with np.errstate(all="ignore"):
        forms = _small_forms(layers, weights, probe, tuning)
        kept = most_sensitive(layers, forms, probe.errors(forms, judging), tolerance)
        spare = _MOST_SIZE * size_of(blobs) - size_of(blobs | _without(forms, kept))
        others = [layer for layer in layers if layer.name not in kept]
        kept |= noisiest(others, forms, tolerance, spare)
    forms = _without(forms, kept)

    stored = blobs | forms
    if weights == "int8" and size_of(stored) > (1 + _HEAVY_VECTORS) * size_of(forms) > 0:
        stored |= merged_statistics(model.predict_net, signature.weights)
    shrunk = editable_copy(model)
    # Caffe2 cannot fill float16 values, so those are stored as the float32 that they stand for.
    halves = {name: expanded(form) for name, form in forms.items() if weights == "fp16"}
    shrunk.init = init_net_of(stored | halves, model.init)
    extras.set_json(shrunk.predict_net, "weights", weights)
    shrunk = with_fresh_answers(shrunk)
    effect = effect_on(judging, model, shrunk) if judging else Effect()
    return Shrunk(shrunk, size_of(blobs), size_of(stored), kept, len(forms), effect, source)


def _inputs(
    model: Model, signature: Signature, calibrate: Iterable[Inputs] | None, tunes: bool
) -> tuple[list[Feeds], list[Feeds], str]:
    """The inputs for tuning, the inputs for evaluation, and the report's name for the latter."""
    if calibrate is None:  # bundled inputs may well be noise, which would mislead the rounding
        bundled = [signature.bind(sample.inputs) for sample in bundled_samples(model)]
        return [], bundled, "bundled input(s)"
    feeds = bound(model, signature, list(calibrate))
    if not tunes or len(feeds) < _LEAST_TO_SPLIT:
        return [], feeds, "given input(s)"
    count = min(len(feeds) // 2, _MOST_TO_TUNE)
    return *held_apart(feeds, count), f"inputs other than the {count} that tuned the rounding"


def _small_forms(
    layers: Sequence[WeightedLayer], precision: Precision, probe: Probe, tuning: Sequence[Feeds]
) -> dict[str, Small]:
    """The compact form of each weight whose values are within the precision's range."""
    largest = np.finfo(np.float16 if precision == "fp16" else np.float32).max
    fitting = [layer for layer in layers if np.abs(layer.weight).max() <= largest]
    if precision == "fp16":
        return {layer.name: layer.weight.astype(np.float16) for layer in fitting}
    moments = probe.moments(fitting, tuning)
    return {layer.name: rounded(layer, moments.pop(layer.name, None)) for layer in fitting}


def _without(forms: Mapping[str, Small], kept: Container[str]) -> dict[str, Small]:
    return {name: form for name, form in forms.items() if name not in kept}
