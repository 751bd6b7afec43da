"""Repeating a tensor along its axes."""

import numpy as np

from interpreter.axes import axis_index, sum_to
from interpreter.gradients import gradient, through_copies
from interpreter.registry import NUMBERS, operator
from interpreter.schema import IntTensor
from interpreter.shapes import known, phantom
from interpreter.symbolic.sizes import broadcast_shapes
from netdef.tensors import Shape, Tensor


def tile_repeats(x: Tensor, settings: tuple[Tensor, ...], tiles: int, axis: int) -> Shape:
    """Tile's count for each axis. Its optional inputs override its arguments."""
    given = [known(setting).item() for setting in settings]
    tiles, axis = given + [tiles, axis][len(given) :]
    axis = axis_index(axis, x.ndim)
    return tuple(tiles if other == axis else 1 for other in range(x.ndim))


def _tiled(x: Tensor, repeats: Shape) -> Tensor:
    if len(repeats) != x.ndim or any(count < 0 for count in repeats):
        raise ValueError(f"it needs {x.ndim} counts, none negative, but has {list(repeats)}")
    return phantom([size * count for size, count in zip(x.shape, repeats, strict=True)], x.dtype)


def _tile(x: Tensor, repeats: Shape) -> Tensor:
    _tiled(x, repeats)
    return np.tile(x, repeats)


@operator(
    shape=lambda x, *settings, tiles, axis: _tiled(x, tile_repeats(x, settings, tiles, axis)),
    moves=True,
)
def Tile(x: Tensor, *settings: IntTensor, tiles: int = 1, axis: int = 0) -> Tensor:
    """Repeat along one axis. The count and then the axis may also come as inputs."""
    return _tile(x, tile_repeats(x, settings, tiles, axis))


@gradient(Tile, reads="dy settings")
def TileGradient(dy: Tensor, *settings: Tensor, tiles: int = 1, axis: int = 0) -> Tensor:
    repeats = tile_repeats(dy, settings, tiles, axis)
    shape = [size // count for size, count in zip(dy.shape, repeats, strict=True)]
    return through_copies(lambda x: np.tile(x, repeats), shape, dy)


@operator(shape=lambda x, repeats: _tiled(x, known(repeats).tolist()))
def NumpyTile(x: Tensor, repeats: IntTensor) -> Tensor:
    """Repeat along every axis, each as many times as its count says."""
    return _tile(x, repeats.tolist())


def _expanded(x: Tensor, shape: Tensor) -> Tensor:
    asked = [1 if size in (0, -1) else size for size in known(shape).ravel().tolist()]
    try:
        return phantom(broadcast_shapes(x.shape, asked), x.dtype)
    except ValueError:
        raise ValueError(f"its input does not broadcast with {shape.tolist()}") from None


@operator(shape=_expanded, moves=True, caffe2_types=NUMBERS)
def Expand(x: Tensor, shape: IntTensor) -> Tensor:
    """Broadcast against a shape, in which 0 or -1 keeps a size."""
    return np.broadcast_to(x, _expanded(x, shape).shape).copy()


@gradient(Expand)
def ExpandGradient(dy: Tensor, x: Tensor) -> Tensor:
    return sum_to(dy, x.shape)
