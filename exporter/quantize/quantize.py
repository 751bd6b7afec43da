"""Quantising a model: fold, calibrate, keep sensitive layers in float, and measure the effect."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from exporter.bundling import with_fresh_answers
from exporter.quantize.effects import effects_alone
from exporter.quantize.flow import Flow, Value
from exporter.quantize.folding import with_plain_products, with_scalings_folded
from exporter.quantize.mixed_precision import most_sensitive
from exporter.quantize.placement import Layers, Placement
from exporter.quantize.ranges import Grid, grids_for
from exporter.quantize.report import Quantised
from exporter.quantize.rewriting import rewritten
from exporter.quantize.samples import samples_of
from exporter.shrinking.forms import Int8Weight
from exporter.shrinking.layers import find_layers
from exporter.shrinking.measuring import Feeds, Probe, effect_on
from exporter.shrinking.rounding import rounded
from exporter.shrinking.storing import blobs_in_use, size_of
from netdef.errors import InputError
from netdef.model import AnyModel, Model, editable_copy, explain_missing
from predictor.signature import Inputs

_MOST_FOR_ROUNDING = 32
_MOST_BIAS = 2**30  # in units of a layer's int32 accumulator


def quantize(
    model: AnyModel, *, calibrate: Iterable[Inputs] | None = None, tolerance: float | None = None
) -> Quantised[AnyModel]:
    """A copy of `model` whose weights are int8, and whose layers compute in integers.

    Each of `calibrate` is what `Predictor.run` takes. Some give the activations' ranges and tune
    the rounding, and the others measure the effect. The most sensitive layers stay in float, until
    a typical input's outputs change by no more than `tolerance`, as a fraction of their spread.
    Without one, only layers that cause far more error than the rest stay in float.
    """
    if tolerance is not None and not tolerance >= 0:
        raise InputError(f"the tolerance should be 0 or more, not {tolerance}")
    if missing := explain_missing(model):
        raise InputError(f"the model cannot be quantised without its weights{missing}")
    tuning, judging = samples_of(model, calibrate)
    with np.errstate(all="ignore"):
        flow = Flow(model, tuning[0])
        for simplified in with_plain_products, with_scalings_folded:
            flow = Flow(simplified(flow), tuning[0])
        built, count, kept = _quantised(flow, tuning, tolerance)
    result = editable_copy(model)
    result.init, result.predict_net = built.init, built.predict_net
    result = with_fresh_answers(result)
    before, after = (size_of(blobs_in_use(each)) for each in (model, result))
    source = f"input(s) other than the {len(tuning)} that it calibrated on"
    return Quantised(result, before, after, kept, count, effect_on(judging, model, result), source)


def _quantised(
    flow: Flow, tuning: Sequence[Feeds], tolerance: float | None
) -> tuple[Model, int, dict[str, str]]:
    """The model, how many layers are in integers, and why each of the others is not."""
    layers, probe = Layers(flow), Probe(flow.model, flow.signature)
    finite = [layer for layer in layers.by_name.values() if np.isfinite(layer.weight).all()]
    if not layers.by_name:
        raise InputError("the model has no layer with float32 weights, outside any loop or branch")
    grids = grids_for(Placement(flow, layers.static).on_grids, flow, tuning)
    moments = probe.moments(finite, tuning[:: -(-len(tuning) // _MOST_FOR_ROUNDING)])
    weights = {layer.name: rounded(layer, moments.pop(layer.name, None)) for layer in finite}
    weights = _with_usable_scales(weights, flow, layers, grids)

    def without(spared: Sequence[str]) -> Model:
        chosen = {name: weight for name, weight in weights.items() if name not in spared}
        return rewritten(flow, layers, chosen, grids)

    find_effects = partial(effects_alone, flow, layers, weights, grids, tuning)
    spared = most_sensitive(flow, without, find_effects, tuning, tolerance)
    kept = {
        name: "it has a value that is not finite" for name in layers.by_name if name not in weights
    }
    for layer in find_layers(flow.model.predict_net, flow.constants):
        if layer.name not in layers.by_name:
            kept[layer.name] = f"its {layer.step.op.type} has no integer form here"
    return without([*spared]), len(weights) - len(spared), spared | kept


def _with_usable_scales(
    weights: Mapping[str, Int8Weight], flow: Flow, layers: Layers, grids: Mapping[Value, Grid]
) -> dict[str, Int8Weight]:
    """Enlarge the scale of a nearly dead channel, so that its bias fits the int32 accumulator."""
    usable = {}
    for name, (codes, scales) in weights.items():
        usable[name] = Int8Weight(codes, np.where(scales > 0, scales, scales.max() or 1))
    for position, layer in layers.static.items():
        x, _, *others = flow.inputs[position]
        bias = flow.constants.get(others[0].name) if others else None
        if bias is not None and layer.name in usable:
            codes, scales = usable[layer.name]
            sizes = np.abs(bias).reshape(-1, *scales.shape).max(0)
            larger = np.fmax(scales, sizes / grids[x].scale / np.float32(_MOST_BIAS))
            usable[layer.name] = Int8Weight(
                np.rint(codes * (scales / larger)).astype(np.int8), larger
            )
    return usable
