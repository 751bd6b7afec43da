"""Windows that slide over images of any rank, with dilation and with any rule for padding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from interpreter.ops.onnx.shapes import items
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import Ints, IntTensor
from interpreter.shapes import phantom
from interpreter.symbolic.sizes import ceil_div, maximum, minimum
from netdef.limits import check_limit, check_size
from netdef.tensors import Shape, Tensor


class Sweep(NamedTuple):
    """How the window slides along one axis."""

    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    steps: int


@dataclass(frozen=True)
class Sliding:
    strides: Ints
    dilations: Ints
    pads: Ints
    auto_pad: str
    ceil_mode: bool

    @staticmethod
    def from_arguments(
        *,
        strides: Ints = (),
        dilations: Ints = (),
        pads: Ints = (),
        auto_pad: Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"] = "NOTSET",
        ceil_mode: bool = False,
    ) -> "Sliding":
        if min((*strides, *dilations, 1)) < 1 or min((*pads, 0)) < 0:
            raise ValueError("its strides and dilations should be positive, and no pad negative")
        return Sliding(strides, dilations, pads, auto_pad, ceil_mode)

    def over(self, image: Shape, kernel: Ints) -> list[Sweep]:
        rank, sweeps = len(image), []
        ones, pads = (1,) * rank, self.pads or (0,) * 2 * rank
        settings = kernel, self.strides or ones, self.dilations or ones, pads[:rank], pads[rank:]
        for size, k, stride, dilation, before, after in zip(image, *settings, strict=True):
            reach = (k - 1) * dilation + 1
            if self.auto_pad.startswith("SAME"):
                total = maximum((ceil_div(size, stride) - 1) * stride + reach - size, 0)
                before = (total + (self.auto_pad == "SAME_LOWER")) // 2
                after = total - before
            room = size + before + after - reach
            steps = room // stride + 1
            if self.ceil_mode:  # a window may not start in the padding at the end
                steps = minimum(ceil_div(room, stride) + 1, ceil_div(size + before, stride))
            sweeps.append(Sweep(k, stride, dilation, before, after, steps))
        return sweeps


def _taps(sweeps: list[Sweep]) -> Iterator[tuple[slice, ...]]:
    """For each element of the kernel, the slice of the padded images that it reads."""
    check_limit("iterations", math.prod(s.kernel for s in sweeps), "the elements of a window")
    for offsets in np.ndindex(*(s.kernel for s in sweeps)):
        firsts = [(offset * s.dilation, s) for offset, s in zip(offsets, sweeps, strict=True)]
        yield (
            slice(None),
            slice(None),
            *(slice(i, i + s.steps * s.stride, s.stride) for i, s in firsts),
        )


def _padded(x: Tensor, sweeps: list[Sweep], fill: float, beyond: float) -> Tensor:
    """Pad with `fill`, then with `beyond` where a last, partial window overhangs the padding."""
    pairs = zip(x.shape[2:], sweeps, strict=True)
    check_size([*x.shape[:2], *(n + s.before + s.after + s.stride for n, s in pairs)], x.dtype)
    x = np.pad(x, [(0, 0), (0, 0), *((s.before, s.after) for s in sweeps)], constant_values=fill)
    return np.pad(x, [(0, 0), (0, 0), *((0, s.stride) for s in sweeps)], constant_values=beyond)


def _pooled_shape(x: Tensor, *, kernel_shape: Ints, sliding: Sliding) -> tuple[Tensor, Tensor]:
    shape = (*x.shape[:2], *(s.steps for s in sliding.over(x.shape[2:], kernel_shape)))
    return phantom(shape, x.dtype), phantom(shape, np.int64)


@operator(shape=_pooled_shape, caffe2_types=NO_TYPE)
def MaxPoolWithIndices(
    x: Tensor, *, kernel_shape: Ints, sliding: Sliding, storage_order: bool = False
) -> tuple[Tensor, Tensor]:
    """The largest element under each window, and its flat index in x."""
    shape = _pooled_shape(x, kernel_shape=kernel_shape, sliding=sliding)[0].shape
    sweeps = sliding.over(x.shape[2:], kernel_shape)
    places = np.arange(x.size).reshape(x.shape)
    if storage_order:  # column-major
        places = places.reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(
            0, 1, *range(x.ndim - 1, 1, -1)
        )
    pixels, places = _padded(x, sweeps, 0, 0), _padded(places, sweeps, -1, -1)
    y, found = np.zeros(shape, x.dtype), np.full(shape, -1, np.int64)
    for tap in _taps(sweeps):
        wins = (places[tap] >= 0) & ((found < 0) | (pixels[tap] > y) | np.isnan(pixels[tap]))
        y, found = np.where(wins, pixels[tap], y), np.where(wins, places[tap], found)
    return y, found


@operator(shape=_pooled_shape, caffe2_types=NO_TYPE)
def SumPool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    sliding: Sliding,
    average: bool = False,
    count_include_pad: bool = False,
) -> Tensor:
    """The sum, or the mean, of the elements under each window."""
    sweeps = sliding.over(x.shape[2:], kernel_shape)
    pixels = _padded(x, sweeps, 0, 0)
    # A last window's overhang is not counted, except with dilation, as ONNX's own tests expect.
    overhang = count_include_pad and any(sweep.dilation > 1 for sweep in sweeps)
    counted = _padded(np.ones_like(x[:1, :1]), sweeps, count_include_pad, overhang)
    sums, counts = (sum(each[tap] for tap in _taps(sweeps)) for each in (pixels, counted))
    return np.asarray(sums / counts if average else sums, x.dtype)


def _folded_shape(x: Tensor, image: Tensor, block: Tensor) -> Tensor:
    return phantom((x.shape[0], x.shape[1] // math.prod(items(block)), *items(image)), x.dtype)


@operator(shape=_folded_shape, caffe2_types=NO_TYPE)
def Fold(x: Tensor, image: IntTensor, block: IntTensor, *, sliding: Sliding) -> Tensor:
    """Sum the blocks in [batch, channels × block, positions] into images."""
    shape = _folded_shape(x, image, block).shape
    sweeps = sliding.over(shape[2:], tuple(items(block)))
    columns = x.reshape(*shape[:2], math.prod(items(block)), *(s.steps for s in sweeps))
    y = _padded(np.zeros(shape, x.dtype), sweeps, 0, 0)
    for i, tap in enumerate(_taps(sweeps)):
        y[tap] += columns[:, :, i]
    pairs = zip(sweeps, shape[2:], strict=True)
    return y[(slice(None), slice(None), *(slice(s.before, s.before + n) for s, n in pairs))]
