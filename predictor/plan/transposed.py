"""A transposed convolution is several ordinary ones, whose outputs interleave."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from interpreter.symbolic.sizes import ceil_div, fixed
from interpreter.window import Geometry
from predictor.plan.views import View
from predictor.plan.windows import Sweep


class Phase(NamedTuple):
    """Along one axis: every stride-th output from `first` on, and the taps that reach them."""

    first: int
    outputs: int
    taps: range
    """The filter taps, in the order of the inputs that they read, which is backwards."""
    start: int
    """The input under the first of those taps, for the first output. It may be padding."""


def split(y: View, weight: View, geometry: Geometry) -> Iterator[tuple[View, View, Sweep]]:
    """Each phase's output, weight and sweep. Weights are laid out as in `Convolution`."""
    for pair in product(_phases(geometry, 0), _phases(geometry, 1)):
        outputs, taps = y, weight
        for axis, phase in enumerate(pair):
            outputs = outputs.sliced(axis + 1, phase.first, phase.outputs, geometry.stride[axis])
            taps = taps.sliced(axis + 2, phase.taps.start, len(phase.taps), phase.taps.step)
        before = tuple(-phase.start for phase in pair)
        yield outputs, taps, Sweep(taps.shape[2:4], dilation=geometry.dilation, before=before)


def _phases(geometry: Geometry, axis: int) -> Iterator[Phase]:
    """Input i and tap k add to the output at i * stride + k * dilation - before.

    The stride and the dilation have no common factor, and every phase has a tap.
    """
    stride, dilation = geometry.stride[axis], geometry.dilation[axis]
    for first in range(stride):
        place = first + fixed(geometry.before[axis])
        backwards = reversed(range(geometry.kernel[axis]))
        last = next(k for k in backwards if (place - k * dilation) % stride == 0)
        count = ceil_div(geometry.output[axis] - first, stride)
        yield Phase(first, count, range(last, -1, -stride), (place - last * dilation) // stride)
