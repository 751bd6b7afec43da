"""A transposed convolution is several ordinary ones, whose outputs interleave."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from interpreter.window import Geometry
from predictor.plan.builder import Builder
from predictor.plan.images import Sweep, padded
from predictor.plan.memory import View

MOST_PHASES = 1024


class Phase(NamedTuple):
    """Along one axis: every stride-th output from `first` on, and the taps that reach them."""

    first: int
    outputs: int
    taps: range
    """In the order of the inputs that they meet, which is backwards."""
    start: int
    """The input under the first of those taps, for the first output. It may be padding."""
    dilation: int


def can_split(geometry: Geometry) -> bool:
    """Whether the convolutions are few, and each has a tap."""
    if math.prod(geometry.stride) > MOST_PHASES or not Sweep.of(geometry).is_modest:
        return False
    return all(phase.taps for axis in (0, 1) for phase in _phases(geometry, axis))


def split(
    b: Builder, y: View, x: View, weight: View, geometry: Geometry, zero: float = 0
) -> Iterator[tuple[View, View, View, Sweep]]:
    """The output, input, weight and sweep of each. Weights are laid out as a `Filter`'s."""
    axes = [_phases(geometry, axis) for axis in (0, 1)]
    before = tuple(max(0, *(-phase.start for phase in phases)) for phases in axes)
    size = tuple(
        head + max(p.start + p.outputs + (len(p.taps) - 1) * p.dilation for p in phases)
        for head, phases in zip(before, axes, strict=True)
    )
    x = padded(b, x, before, size, zero)
    for pair in product(*axes):
        outputs, inputs, taps = y, x, weight
        for axis, phase in enumerate(pair):
            start = before[axis] + phase.start
            outputs = outputs.sliced(axis + 1, phase.first, phase.outputs, geometry.stride[axis])
            inputs = inputs.sliced(axis + 1, start, x.shape[axis + 1] - start)
            taps = taps.sliced(axis + 2, phase.taps.start, len(phase.taps), phase.taps.step)
        dilation = tuple(phase.dilation for phase in pair)
        yield outputs, inputs, taps, Sweep(taps.shape[2:4], dilation=dilation)


def _phases(geometry: Geometry, axis: int) -> list[Phase]:
    """Input i and tap k add to the output at i * stride + k * dilation - before."""
    stride, dilation = geometry.stride[axis], geometry.dilation[axis]
    common, phases = math.gcd(stride, dilation), []
    for first in range(min(stride, geometry.output[axis])):
        place = first + geometry.before[axis]
        backwards = reversed(range(geometry.kernel[axis]))
        last = next((k for k in backwards if (place - k * dilation) % stride == 0), -1)
        count = len(range(first, geometry.output[axis], stride))
        taps, start = range(last, -1, -stride // common), (place - last * dilation) // stride
        phases.append(Phase(first, count, taps, start, dilation // common))
    return phases
