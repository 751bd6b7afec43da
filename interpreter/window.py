"""The sliding window of convolution and pooling: its arguments, and where it lands on an image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from itertools import product
from typing import Literal

import numpy as np

from interpreter.schema import Ints, Order
from interpreter.symbolic.sizes import is_symbolic, maximum, minimum
from netdef.limits import check_size
from netdef.tensors import Shape, Tensor

_LARGEST = 2**31 - 1  # Caffe2 keeps each size in an int32


class LegacyPad(IntEnum):
    NONE = 0
    VALID = 1
    SAME = 2
    CAFFE = 3  # Caffe's pooling, which rounds the output's size up


@dataclass(frozen=True)
class Geometry:
    """A window on an image of a given size. Each field has one number per spatial axis.

    `before` and `after` are the padding. Where negative, they crop.
    """

    kernel: Shape
    stride: Shape
    dilation: Shape
    before: Shape
    after: Shape
    output: Shape

    @property
    def is_pointwise(self) -> bool:
        """Whether each output reads only the input at the same position."""
        return {*self.kernel, *self.stride} == {1} and not any(self.before + self.after)

    def taps(self) -> Iterator[tuple[slice, ...]]:
        """For each element of the kernel, the slices of the padded image that it reads."""
        axes = zip(self.kernel, self.stride, self.dilation, self.output, strict=True)
        return product(
            *([slice(i * d, i * d + (n - 1) * s + 1, s) for i in range(k)] for k, s, d, n in axes)
        )

    def pad(self, x: Tensor, first_axis: int, value: float = 0) -> Tensor:
        """Pad the spatial axes of x, which start at `first_axis`."""
        if not any(self.before + self.after):
            return x
        shape, inside, kept = list(x.shape), [slice(None)] * x.ndim, [slice(None)] * x.ndim
        for axis, (head, tail) in enumerate(zip(self.before, self.after, strict=True), first_axis):
            kept[axis] = slice(max(-head, 0), max(shape[axis] + min(tail, 0), 0))
            shape[axis] += head + tail
            inside[axis] = slice(max(head, 0), max(shape[axis] - max(tail, 0), 0))
        padded = np.full_like(x, value, shape=check_size(shape, x.dtype))
        padded[tuple(inside)] = x[tuple(kept)]
        return padded

    def unpad(self, x: Tensor, first_axis: int) -> Tensor:
        """The transpose of `pad`."""
        before, after = (tuple(-size for size in pads) for pads in (self.before, self.after))
        return replace(self, before=before, after=after).pad(x, first_axis)


@dataclass(frozen=True)
class Window:
    """A window as its operator's arguments give it. An empty field takes its default."""

    kernel: Shape = ()
    stride: Shape = ()
    dilation: Shape = ()
    pads: Shape = ()
    """The padding before each axis, then after each."""
    legacy_pad: LegacyPad = LegacyPad.NONE
    global_pooling: bool = False

    @staticmethod
    def from_arguments(
        *, legacy_pad: Literal[0, 1, 2, 3] = 0, global_pooling: bool = False, **arguments: object
    ) -> "Window":
        window = Window(
            kernel=_sizes(arguments, "kernel", "hw", least=0 if global_pooling else 1),
            stride=_sizes(arguments, "stride", "hw", least=1),
            dilation=_sizes(arguments, "dilation", "hw", least=1),
            pads=_sizes(arguments, "pad", "tlbr", least=-np.inf),
            legacy_pad=LegacyPad(legacy_pad),
            global_pooling=global_pooling,
        )
        if window.legacy_pad in (LegacyPad.VALID, LegacyPad.SAME) and any(window.pads):
            raise ValueError(f"legacy_pad={legacy_pad} works out the pads, so give none")
        if global_pooling and (any(window.pads) or {*window.stride, *window.dilation} - {1}):
            raise ValueError("global pooling takes no pad, stride or dilation")
        return window

    def on(self, image: Sequence[int], kernel: Sequence[int] | None = None) -> Geometry:
        """Place the window on an image's spatial axes. `kernel` is the filter's, if any."""
        place = Window._placed if is_symbolic([*image, *(kernel or ())]) else _placed_before
        return place(self, tuple(image), None if kernel is None else tuple(kernel))

    def _placed(self, image: Shape, filter_size: Shape | None) -> Geometry:
        kernel, stride, dilation, before, after = self._per_axis(image, filter_size)
        output = []
        for axis, size in enumerate(image):
            span, step = dilation[axis] * (kernel[axis] - 1) + 1, stride[axis]
            if self.legacy_pad is LegacyPad.SAME:
                needed = (-(-size // step) - 1) * step + span - size
                # It is negative where the stride skips pixels, and is halved towards zero.
                before[axis] = needed // 2 if needed >= 0 else -(-needed // 2)
                after[axis] = maximum(needed - before[axis], 0)
            elif self.legacy_pad is LegacyPad.CAFFE:
                after[axis] = _caffe_tail(size, span, step, before[axis])
            if before[axis] + size + after[axis] < span:
                dilated = f" with dilation {dilation}" if max(dilation) > 1 else ""
                raise ValueError(
                    f"the kernel {kernel}{dilated} is larger than the image {list(image)}"
                )
            output.append((before[axis] + size + after[axis] - span) // step + 1)
        return Geometry(*map(tuple, (kernel, stride, dilation, before, after, output)))

    def border(self, image: Sequence[int]) -> Geometry:
        """The padding alone, which may then be negative."""
        *_, before, after = self._per_axis(image, [1] * len(image), crops=True)
        output = tuple(map(sum, zip(before, image, after, strict=True)))
        if minimum(*output) < 0:
            raise ValueError(f"the pads {before + after} crop more than the image {list(image)}")
        ones = (1,) * len(image)
        return Geometry(ones, ones, ones, tuple(before), tuple(after), output)

    def transposed_on(self, image: Sequence[int], kernel: Sequence[int], adj: Ints) -> Geometry:
        """For a transposed convolution: `output` is the image that it makes, after cropping."""
        kernel, stride, dilation, before, after = self._per_axis(image, kernel)
        output = []
        for axis, (size, extra) in enumerate(zip(image, _spread(adj, len(image), 0), strict=True)):
            if extra > stride[axis]:
                raise ValueError(f"adj={extra} should not be more than the stride, {stride[axis]}")
            span = dilation[axis] * (kernel[axis] - 1) + 1
            output.append((size - 1) * stride[axis] + span + extra - before[axis] - after[axis])
        if minimum(*output) < 0:
            raise ValueError(f"the pads {before + after} crop more than the whole output")
        return Geometry(*map(tuple, (kernel, stride, dilation, before, after, output)))

    def _per_axis(
        self, image: Sequence[int], kernel: Sequence[int] | None, crops: bool = False
    ) -> list[list[int]]:
        rank = len(image)
        if self.global_pooling and kernel is None:
            kernel = image
        elif self.kernel:
            stated = _spread(self.kernel, rank, 1)
            if kernel is not None and stated != list(kernel):
                raise ValueError(
                    f"the kernel is given as {stated}, but the filter's is {list(kernel)}"
                )
            kernel = stated
        if kernel is None:
            raise ValueError("it needs a kernel size, or global_pooling")
        if minimum(*kernel) < 1:
            raise ValueError(f"the kernel {list(kernel)} is empty")
        pads = _spread(self.pads, 2 * rank, 0)
        if min(pads) < 0 and not crops:
            raise ValueError(f"the pads should not be negative, but are {pads}")
        stride, dilation = _spread(self.stride, rank, 1), _spread(self.dilation, rank, 1)
        return [list(kernel), stride, dilation, pads[:rank], pads[rank:]]


_placed_before = lru_cache(maxsize=512)(Window._placed)


@dataclass(frozen=True)
class Adjustment:
    """The rows and columns that a transposed convolution adds at the end of its output."""

    sizes: Shape = ()

    @staticmethod
    def from_arguments(**arguments: object) -> "Adjustment":
        return Adjustment(_sizes(arguments, "adj", "hw", least=0))


def channels_first(x: Tensor, order: Order) -> Tensor:
    """A view of x as [batch, channels, ...]."""
    return x if order == "NCHW" else x.transpose(0, -1, *range(1, x.ndim - 1))


def in_order(x: Tensor, order: Order) -> Tensor:
    """The inverse of `channels_first`."""
    return x if order == "NCHW" else x.transpose(0, *range(2, x.ndim), 1)


def _sizes(arguments: dict[str, object], name: str, suffixes: str, least: float) -> Shape:
    """Caffe2 spells each size three ways: `pads`, `pad`, or `pad_t`, `pad_l`, and so on."""
    parts = [f"{name}_{suffix}" for suffix in suffixes]
    each = [arguments[part] for part in parts if part in arguments]
    given = arguments.get(name + "s", ())
    if not np.size(np.asarray(given)):
        given = arguments.get(name, each)
        if given is each and 0 < len(each) < len(parts):
            if any(size != max(least, 0) for size in each):  # Caffe2 would ignore them
                raise ValueError(f"give all of {', '.join(parts)}, or none")
            given = ()
    sizes = np.atleast_1d(np.asarray(given))
    if sizes.dtype.kind not in "if" or (sizes % 1).any():
        raise ValueError(f"{name} should be a whole number, but is {given!r}")
    if (sizes < least).any():
        raise ValueError(f"{name} should be at least {least}, but is {given}")
    if (sizes > _LARGEST).any():
        raise ValueError(f"{name} should be at most {_LARGEST:,}, but is {given}")
    return tuple(map(int, sizes))


def _spread(sizes: Shape, count: int, default: int) -> list[int]:
    if len(sizes) <= 1:
        return list(sizes or (default,)) * count
    if len(sizes) != count:
        raise ValueError(f"the window has the sizes {list(sizes)}, but the input needs {count}")
    return list(sizes)


def _caffe_tail(size: int, span: int, stride: int, head: int) -> int:
    """The end padding that fits a last, partial window, unless it would start past the image."""
    steps = -(-(size + 2 * head - span) // stride)
    if head:  # branch-free, since a comparison would add a guard on the sizes
        steps = maximum(minimum(steps, (size + head - 1) // stride), steps - 1)
    return maximum(steps * stride + span - size - head, head)
