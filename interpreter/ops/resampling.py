"""Changing an image's resolution, and moving blocks between its spatial and batch axes."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from interpreter.axes import check_rank
from interpreter.gradients import Wiring, gradient, set_rule, through_copies
from interpreter.ops.images import nearest_sources
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Order
from interpreter.shapes import known, phantom
from interpreter.symbolic.sizes import scaled_down
from interpreter.window import channels_first, in_order
from netdef.tensors import Shape, Tensor


def _scaled_shape(x: Tensor, *scales: float) -> Tensor:
    """A phantom of a channels-first image, with each spatial size scaled and rounded down."""
    check_rank(x, 2 + len(scales))
    if not all(0 < scale < np.inf for scale in scales):
        raise ValueError(f"its scales should be positive, but are {list(scales)}")
    return phantom((*x.shape[:2], *map(scaled_down, x.shape[2:], scales)), x.dtype)


def _volume_shape(
    x: Tensor, *, temporal_scale: float, height_scale: float, width_scale: float, order: Order
) -> Tensor:
    check_rank(x, 5)
    scales = temporal_scale, height_scale, width_scale
    return in_order(_scaled_shape(channels_first(x, order), *scales), order)


@operator(shape=_volume_shape)
def ResizeNearest3D(
    x: Tensor,
    *,
    temporal_scale: float = 1.0,
    height_scale: float = 1.0,
    width_scale: float = 1.0,
    order: Order = "NCHW",
) -> Tensor:
    """Resize a video by repeating or dropping frames and pixels."""
    check_rank(x, 5)
    x, scales = channels_first(x, order), (temporal_scale, height_scale, width_scale)
    sizes = _scaled_shape(x, *scales).shape[2:]
    frames, rows, columns = np.ix_(*map(nearest_sources, x.shape[2:], sizes, scales))
    return in_order(x[:, :, frames, rows, columns], order)


@gradient(ResizeNearest3D)
def ResizeNearest3DGradient(
    dy: Tensor,
    x: Tensor,
    *,
    temporal_scale: float = 1.0,
    height_scale: float = 1.0,
    width_scale: float = 1.0,
    order: Order = "NCHW",
) -> Tensor:
    resize = partial(ResizeNearest3D, temporal_scale=temporal_scale, order=order)
    resize = partial(resize, height_scale=height_scale, width_scale=width_scale)
    return through_copies(resize, x.shape, dy)


def _repeated_shape(x: Tensor, *, scale: int) -> Tensor:
    if x.ndim < 2 or scale < 1:
        raise ValueError("it needs an image, and a scale of 1 or more")
    return phantom((*x.shape[:-2], x.shape[-2] * scale, x.shape[-1] * scale), x.dtype)


@operator(shape=_repeated_shape)
def UpsampleNearest(x: Tensor, *, scale: int = 2) -> Tensor:
    """Detectron's upsampling: repeat each element along the last two axes."""
    _repeated_shape(x, scale=scale)
    return x.repeat(scale, axis=-1).repeat(scale, axis=-2)


@gradient(UpsampleNearest)
def UpsampleNearestGradient(x: Tensor, dy: Tensor, *, scale: int = 2) -> Tensor:
    return np.asarray(dy.reshape(*x.shape[:-1], scale, x.shape[-1], scale).sum(axis=(-3, -1)))


def _bilinear_shape(
    x: Tensor, scales: Tensor | None = None, *, height_scale: float, width_scale: float
) -> Tensor:
    if scales is None:
        return _scaled_shape(x, height_scale, width_scale)
    if scales.shape != (2,):
        raise ValueError("its second input should hold the scales of the height and the width")
    return _scaled_shape(x, *known(scales).tolist())


@operator(shape=_bilinear_shape)
def UpsampleBilinear(
    x: FloatTensor,
    scales: FloatTensor | None = None,
    *,
    height_scale: float = 1.0,
    width_scale: float = 1.0,
) -> Tensor:
    """Resize by bilinear interpolation, with the corner pixels of both images aligned."""
    like = _bilinear_shape(x, scales, height_scale=height_scale, width_scale=width_scale)
    return interpolated(x, like.shape)


def interpolated(x: Tensor, shape: Shape) -> Tensor:
    for axis in (3, 2):
        below, above, share = _neighbours(x, shape[axis], axis)
        x = x.take(below, axis) * (1 - share) + x.take(above, axis) * share
    return x


@gradient(UpsampleBilinear)
def UpsampleBilinearGradient(dy: Tensor, x: Tensor, scales: Tensor | None = None) -> Tensor:
    for axis in (2, 3):
        below, above, share = _neighbours(x, dy.shape[axis], axis)
        dx = np.zeros((*dy.shape[:axis], x.shape[axis], *dy.shape[axis + 1 :]), dy.dtype)
        for sources, terms in (below, dy * (1 - share)), (above, dy * share):
            np.add.at(dx.swapaxes(0, axis), sources, terms.swapaxes(0, axis))
        dy = dx
    return dy


def _neighbours(x: Tensor, new_size: int, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """The two source pixels of each output pixel along an axis, and the second one's weight."""
    last = x.shape[axis] - 1
    positions = np.arange(new_size, dtype=np.float32) * (last / max(new_size - 1, 1))
    below = positions.astype(np.intp)
    share = (positions - below).astype(x.dtype).reshape(new_size, *[1] * (3 - axis))
    return below, np.minimum(below + 1, last), share


@dataclass(frozen=True)
class Blocks:
    """The arguments that say how an image is padded and cut into square blocks."""

    size: int
    rows: tuple[int, int]
    """The padding above and below."""
    columns: tuple[int, int]

    @staticmethod
    def from_arguments(
        *,
        block_size: int = 2,
        pad: int = 0,
        pad_t: int | None = None,
        pad_l: int | None = None,
        pad_b: int | None = None,
        pad_r: int | None = None,
        order: Literal["NCHW"] = "NCHW",
    ) -> "Blocks":
        top, left, bottom, right = (pad if p is None else p for p in (pad_t, pad_l, pad_b, pad_r))
        if block_size < 1 or min(top, left, bottom, right) < 0:
            raise ValueError("block_size should be positive, and no pad negative")
        return Blocks(block_size, (top, bottom), (left, right))


def _batched_shape(x: Tensor, *, blocks: Blocks) -> Tensor:
    check_rank(x, 4)
    batch, channels, height, width = x.shape
    height, width, size = height + sum(blocks.rows), width + sum(blocks.columns), blocks.size
    if height % size or width % size:
        raise ValueError(f"the padded image, {height} by {width}, is not whole blocks of {size}")
    return phantom((batch * size * size, channels, height // size, width // size), x.dtype)


@operator(shape=_batched_shape)
def SpaceToBatch(x: Tensor, *, blocks: Blocks) -> Tensor:
    """Pad an image, then make an image of the batch from each position within its blocks."""
    shape = _batched_shape(x, blocks=blocks).shape
    padded = np.pad(x, [(0, 0), (0, 0), blocks.rows, blocks.columns])
    cut = padded.reshape(*x.shape[:2], shape[2], blocks.size, shape[3], blocks.size)
    return cut.transpose(3, 5, 0, 1, 2, 4).reshape(shape)


def _unbatched_shape(x: Tensor, *, blocks: Blocks) -> Tensor:
    check_rank(x, 4)
    (batch, channels, height, width), size = x.shape, blocks.size
    if batch % size**2:
        raise ValueError(f"its batch of {batch} should be a multiple of {size**2}")
    height, width = height * size - sum(blocks.rows), width * size - sum(blocks.columns)
    return phantom((batch // size**2, channels, height, width), x.dtype)


@operator(shape=_unbatched_shape)
def BatchToSpace(x: Tensor, *, blocks: Blocks) -> Tensor:
    """The inverse of SpaceToBatch."""
    batch, channels, height, width = _unbatched_shape(x, blocks=blocks).shape
    size, top, left = blocks.size, blocks.rows[0], blocks.columns[0]
    cut = x.reshape(size, size, batch, *x.shape[1:]).transpose(2, 3, 4, 0, 5, 1)
    padded = cut.reshape(batch, channels, x.shape[2] * size, x.shape[3] * size)
    return padded[:, :, top : top + height, left : left + width]


set_rule(Wiring("BatchToSpace"), SpaceToBatch)
set_rule(Wiring("SpaceToBatch"), BatchToSpace)


def _integral_shape(x: Tensor) -> Tensor:
    check_rank(x, 4)
    return phantom((*x.shape[:2], x.shape[2] + 1, x.shape[3] + 1), x.dtype)


@operator(shape=_integral_shape)
def IntegralImage(x: FloatTensor) -> Tensor:
    """At each corner of a pixel, the sum of everything above it and to its left."""
    sums = np.zeros(_integral_shape(x).shape, x.dtype)
    sums[:, :, 1:, 1:] = x.cumsum(axis=3).cumsum(axis=2)
    return sums


@gradient(IntegralImage)
def IntegralImageGradient(x: Tensor, dy: Tensor) -> Tensor:
    return dy[:, :, :0:-1, :0:-1].cumsum(axis=3).cumsum(axis=2)[:, :, ::-1, ::-1]
