"""Images and windows as kernels take them."""

from typing import NamedTuple

from interpreter.window import Geometry
from netdef.tensors import Shape
from predictor.plan import loops
from predictor.plan.builder import Builder
from predictor.plan.memory import View, require
from predictor.plan.steps import Numbers, named


class Sweep(NamedTuple):
    """How a window moves over an image. `before` is the padding above it and to its left."""

    kernel: Shape
    stride: Shape = (1, 1)
    dilation: Shape = (1, 1)
    before: Shape = (0, 0)

    @staticmethod
    def of(geometry: Geometry) -> "Sweep":
        return Sweep(geometry.kernel, geometry.stride, geometry.dilation, geometry.before)

    def reach(self, y: View) -> Shape:
        """The height and width of padded image that the outputs y read."""
        axes = zip(y.shape[1:3], self.stride, self.kernel, self.dilation, strict=True)
        return tuple((n - 1) * stride + (k - 1) * dilation + 1 for n, stride, k, dilation in axes)

    @property
    def is_modest(self) -> bool:
        """Whether C can multiply these numbers by an image's sizes without overflow."""
        return max(self.kernel + self.stride + self.dilation + self.before) <= 1 << 20

    def numbers(self) -> Numbers:
        positive = self.kernel + self.stride + self.dilation
        require(min(positive) > 0 <= min(self.before) and self.is_modest, "a window is absurd")
        return named(
            "height width stride_y stride_x dilation_y dilation_x pad_top pad_left",
            positive + self.before,
        )


def image_numbers(view: View) -> Numbers:
    require(view.size and view.has_adjacent_channels, "an image is empty or not NHWC")
    return named(
        "batch height width channels batch_step row_step pixel_step", view.shape + view.strides[:3]
    )


def padded(b: Builder, x: View, before: Shape, size: Shape, value: float = 0) -> View:
    """An image of at least `size` with adjacent channels, in which x starts at `before`."""
    needed = (max(n, head + own) for n, head, own in zip(size, before, x.shape[1:3], strict=True))
    shape = (x.shape[0], *needed, x.shape[3])
    if shape == x.shape:
        return loops.with_adjacent_channels(b, x)
    return loops.pad(b, b.temporary(shape, x.dtype), x, before, "constant", value)
