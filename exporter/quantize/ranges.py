"""Calibration: the uint8 scale and zero point that give each activation the least error."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from exporter.quantize.flow import GIVEN, Flow, Value
from exporter.shrinking.measuring import Feeds
from interpreter.ops.onnx.quantised import DequantizeLinear, QuantizeLinear
from netdef.tensors import Tensor

_STEPS = 255
_MOST_ROWS = 64  # from one call
_POINTS = 64  # samples that summarise each tail of a row
_OUTLIER = 4  # an outlier row's peak is over this many times the peaks' upper quartile
_DEVIATIONS, _MOST_ROOM = 2, 2  # headroom: standard deviations of the peaks; largest factor
_SHARES = np.linspace(1, 0.25, 25)  # candidate ends of a range, as fractions of the peak


class Grid(NamedTuple):
    scale: Tensor
    zero_point: Tensor

    @classmethod
    def over(cls, low: float, high: float) -> "Grid":
        scale = max((high - low) / _STEPS, float(np.finfo(np.float32).tiny)) if high > low else 1
        return cls(np.array(scale, np.float32), np.array(round(-low / scale), np.uint8))

    def rounded(self, x: Tensor) -> Tensor:
        return DequantizeLinear(QuantizeLinear(x, *self), *self)


class _Tails(NamedTuple):
    """A summary of each row's distribution, sampled densely at the extremes and sparsely inside."""

    sizes: Tensor
    """[rows, 2, points]: the magnitudes of the negative tail, and of the positive tail."""
    counts: Tensor
    """[rows, 1, points]: how many values each sample represents."""
    nonzero: Tensor
    """[rows]: the number of nonzero values, which are those that rounding can change."""

    @classmethod
    def of(cls, x: Tensor) -> "_Tails":
        rows = x.reshape(len(x) if x.ndim > 1 else 1, -1)
        rows = np.sort(rows[:: -(-len(rows) // _MOST_ROWS)])
        edges = np.geomspace(1, rows.shape[1] + 1, _POINTS + 1).round().astype(int) - 1
        ranks = np.minimum((edges[:-1] + edges[1:]) // 2, rows.shape[1] - 1)
        ends = np.stack([-rows[:, ranks], rows[:, -1 - ranks]], 1)
        sizes = np.nan_to_num(ends, posinf=0).clip(0).astype(np.float64)
        return cls(sizes, np.tile(np.diff(edges), (len(rows), 1, 1)), np.count_nonzero(rows, 1))


def grids_for(values: Collection[Value], flow: Flow, inputs: Iterable[Feeds]) -> dict[Value, Grid]:
    seen: dict[Value, list[_Tails]] = defaultdict(list)
    for feeds in inputs if values else ():
        for value, x in flow.floats(feeds):
            if value in values and x.size:
                seen[value].append(_Tails.of(x))
    ranges = {value: np.clip(_best_range(seen[value]), *_bounds(flow, value)) for value in values}
    return {value: Grid.over(*ends.tolist()) for value, ends in ranges.items()}


def _bounds(flow: Flow, value: Value) -> tuple[float, float]:
    """The value's hard limits, if a Clip writes it, extended to include zero."""
    if value.writer == GIVEN or (step := flow.steps[value.writer]).op.type != "Clip":
        return -np.inf, np.inf
    return min(step.arguments["min"], 0), max(step.arguments["max"], 0)


def _best_range(tails: Sequence[_Tails]) -> tuple[float, float]:
    """The range with the least squared error from clipping and rounding, ignoring outlier rows.

    It is then widened, by more if the rows' peaks vary more, since later inputs will exceed these.
    Rounding errors average out, but clipping errors do not.
    """
    if not any(each.sizes.any() for each in tails):
        return 0, 0
    sizes, counts, nonzero = map(np.concatenate, zip(*tails, strict=True))
    peaks = sizes.max((1, 2))
    usual = peaks <= _OUTLIER * np.quantile(peaks[peaks > 0], 0.75, method="lower")
    sizes, counts = sizes[usual], counts[usual]
    ends = _SHARES[:, None] * sizes.max((0, 2))
    below, above = np.transpose(
        [(np.square((sizes - end[:, None]).clip(0)) * counts).sum((0, 2)) for end in ends]
    )
    steps = np.add.outer(*ends.T) / _STEPS
    errors = np.add.outer(below, above) + nonzero[usual].sum() * steps**2 / 12
    low, high = np.unravel_index(errors.argmin(), errors.shape)
    room = min(1 + _DEVIATIONS * peaks[usual].std() / peaks[usual].mean(), _MOST_ROOM)
    return -ends[low, 0] * room, ends[high, 1] * room
