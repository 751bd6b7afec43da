"""Images and windows as kernels take them, and pooling."""

import math
from typing import NamedTuple

from interpreter.window import Geometry
from netdef.tensors import Shape
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32
from predictor.plan import elementwise
from predictor.plan.builder import Builder
from predictor.plan.steps import Parameters, named
from predictor.plan.views import View, require

_MODEST = 1 << 20


class Sweep(NamedTuple):
    """How a window moves over an image. `before` is the padding above it and to its left."""

    kernel: Shape = (1, 1)
    stride: Shape = (1, 1)
    dilation: Shape = (1, 1)
    before: Shape = (0, 0)

    @staticmethod
    def of(geometry: Geometry, axes: slice = slice(-2, None)) -> "Sweep":
        """The sweep along two of a geometry's axes. A lone axis is a one-row image's width."""
        fields = geometry.kernel, geometry.stride, geometry.dilation, geometry.before
        return Sweep(
            *((*usual, *own[axes])[-2:] for usual, own in zip(Sweep(), fields, strict=True))
        )

    @property
    def is_modest(self) -> bool:
        """Whether C can multiply these numbers by an image's sizes without overflow."""
        return all(-_MODEST <= size <= _MODEST for field in self for size in field)

    def parameters(self) -> Parameters:
        positive = self.kernel + self.stride + self.dilation
        require(all(size > 0 for size in positive) and self.is_modest, "a window is absurd")
        return named(
            "height width stride_y stride_x dilation_y dilation_x pad_top pad_left",
            positive + self.before,
        )


def as_image(view: View) -> View:
    """The view as 4-D, with axes of size one inserted after the batch."""
    missing = 4 - len(view.shape)
    shape = (*view.shape[:1], *[1] * missing, *view.shape[1:])
    return view._replace(
        shape=shape, strides=(*view.strides[:1], *[0] * missing, *view.strides[1:])
    )


def image_parameters(view: View) -> Parameters:
    require(view.has_adjacent_channels, "an image is not NHWC")
    return named(
        "batch height width channels batch_step row_step pixel_step", view.shape + view.strides[:3]
    )


def pool(b: Builder, y: View, x: View, kind: kinds.Pool) -> None:
    if len(x.shape) < 5:
        _pool(b, as_image(y), as_image(x), kind, Sweep.of(kind.geometry))
        return
    # 3-D pooling: pool each frame, and then pool each pixel across the frames.
    (batch, frames, *frame), (_, kept, *pixels, channels) = x.shape, y.shape
    pooled = b.temporary((batch * frames, *pixels, channels))
    _pool(
        b,
        pooled,
        elementwise.reshape(b, x, (batch * frames, *frame)),
        kind,
        Sweep.of(kind.geometry),
    )
    through_time = Sweep(*(field[::-1] for field in Sweep.of(kind.geometry, slice(1))))
    rest = math.prod(pixels), channels
    _pool(
        b, y.reshaped(batch, kept, *rest), pooled.reshaped(batch, frames, *rest), kind, through_time
    )


def _pool(b: Builder, y: View, x: View, kind: kinds.Pool, sweep: Sweep) -> None:
    x = elementwise.with_adjacent_channels(b, x)
    require(y.dtype == x.dtype == FLOAT32, "an operand is not float32")
    parts = b.parts(y.size * math.prod(sweep.kernel) // 6)
    b.emit(f"{kind.function}_pool", pool_parameters(y, x, kind, sweep), [y, x], parts)


def pool_parameters(y: View, x: View, kind: kinds.Pool, sweep: Sweep) -> Parameters:
    require(y.shape[::3] == x.shape[::3], "pooling changes the batch or the channels")
    for axis in 0, 1:
        last = (y.shape[axis + 1] - 1) * sweep.stride[axis] - sweep.before[axis]
        touches = sweep.before[axis] < sweep.kernel[axis] and last < x.shape[axis + 1]
        require(touches, "a pooling window holds no pixel")
    return {
        "y": image_parameters(y),
        "x": image_parameters(x),
        "window": sweep.parameters(),
        "count_padding": kind.count_padding,
    }
