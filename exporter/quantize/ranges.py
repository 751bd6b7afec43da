"""The grid of 256 levels on which each activation loses least."""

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
_POINTS = 64  # that stand for a row's values on one side of zero
_OUTLIER = 4  # a row is one if its peak is so many times the upper quartile of the peaks
_DEVIATIONS, _MOST_ROOM = 2, 2  # of the rows' peaks, by which a range is widened, up to a factor
_SHARES = np.linspace(1, 0.25, 25)  # of the largest value, at which a range may end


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
    """Some rows' values in outline: each of the extreme ones, and ever fewer further in."""

    sizes: Tensor
    """[rows, 2, points]: how far below zero they are, and how far above."""
    counts: Tensor
    """[rows, 1, points]: for how many values each stands."""
    nonzero: Tensor
    """[rows]: how many values rounding would change."""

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
    """What it cannot exceed, with zero in between."""
    if value.writer == GIVEN or (step := flow.steps[value.writer]).op.type != "Clip":
        return -np.inf, np.inf
    return min(step.arguments["min"], 0), max(step.arguments["max"], 0)


def _best_range(tails: Sequence[_Tails]) -> tuple[float, float]:
    """By the squared error, from clipping and from rounding, of the rows that are no outliers.

    Later inputs will reach further than these, and the more so the more these differ. Errors from
    rounding average out, and those from clipping do not, so the range leaves room for them.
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
