"""Which layers stay in float, and why."""

from collections.abc import Mapping, Sequence

import numpy as np

from exporter.shrinking.forms import Int8Weight, Small, expanded
from exporter.shrinking.layers import WeightedLayer

_MOST_ZEROED = 0.5


def most_sensitive(
    layers: Sequence[WeightedLayer],
    forms: Mapping[str, Small],
    errors: Mapping[str, float],
    tolerance: float,
) -> dict[str, str]:
    """The layers that shrinking harms too much, with reasons. `errors` are measured changes."""
    reasons = {}
    for layer in layers:
        name, weight = layer.name, layer.weight
        if name not in forms:
            reasons[name] = f"it has a value that is out of range ({np.abs(weight).max():g})"
        elif name in errors:
            if not errors[name] <= tolerance:
                reasons[name] = f"its layer's output would change by {errors[name]:.1%}"
        elif (zeroed := _share_zeroed(layer, forms[name])) > _MOST_ZEROED:
            reasons[name] = f"{zeroed:.0%} of its values would become zero"
    return reasons


def noisiest(
    layers: Sequence[WeightedLayer],
    forms: Mapping[str, Small],
    tolerance: float,
    spare_bytes: float,
) -> dict[str, str]:
    """The layers to keep in float, by rounding error saved per byte, within `spare_bytes`.

    The layers' errors add in quadrature, and a small layer adds as much as a large one.
    """
    noise = {layer.name: _relative_error(layer, forms[layer.name]) ** 2 for layer in layers}
    cost = {layer.name: layer.weight.nbytes - forms[layer.name].nbytes for layer in layers}
    total, reasons = sum(noise.values()), {}
    for name in sorted(noise, key=lambda name: -noise[name] / max(cost[name], 1)):
        if total > tolerance**2 and noise[name] and cost[name] <= spare_bytes:
            reasons[name] = f"it is small, and rounding would change it by {noise[name] ** 0.5:.1%}"
            total, spare_bytes = total - noise[name], spare_bytes - cost[name]
    return reasons


def _share_zeroed(layer: WeightedLayer, form: Small) -> float:
    before = int(np.count_nonzero(layer.weight))
    after = np.count_nonzero(form.codes if isinstance(form, Int8Weight) else form)
    return float((before - after) / max(before, 1))


def _relative_error(layer: WeightedLayer, form: Small) -> float:
    size = np.linalg.norm(layer.weight)
    return float(np.linalg.norm(expanded(form) - layer.weight) / size) if 0 < size < np.inf else 0
