"""Resizing arrays to the pixels that OpenCV gives.

Each axis is resized on its own: a new pixel is a weighted sum of a few old ones, its taps.
"""

import enum
from collections.abc import Callable
from ctypes import c_ssize_t, c_void_p
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from interpreter.photos.area import area_taps, enlarged_area_taps
from netbrew.data.rows import Array

_WEIGHT_ONE = 2048  # OpenCV's weights for bytes have 11 fractional bits.
_MOST_CHANNELS_IN_C = 256


class Inter(enum.IntEnum):
    """How new pixels are made from old ones. ANTIALIAS (Lanczos) and PILCUBIC are Pillow's."""

    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = LINEAR = 2
    BICUBIC = CUBIC = 3
    AREA = 4
    PILCUBIC = 5


class _Taps(NamedTuple):
    """Both have the shape [taps, new pixels]."""

    positions: Array
    weights: Array

    def within(self, window: slice) -> "_Taps":
        return _Taps(self.positions[:, window], self.weights[:, window])

    def rounded(self) -> "_Taps":
        return _Taps(self.positions, np.rint(self.weights * _WEIGHT_ONE) / _WEIGHT_ONE)

    def table(self) -> Array:
        """Each tap's positions, and then each tap's weights in fixed point."""
        parts = [self.positions, np.rint(self.weights * _WEIGHT_ONE)]
        return np.concatenate(parts).astype(np.int32, order="C")


def resample(
    pixels: Array,
    size: tuple[int, int],
    interpolation: Inter,
    window: tuple[slice, slice] = (slice(None), slice(None)),
) -> Array:
    """Resize [height, width, channels] to `size`, and compute only the `window` of the result."""
    height, width, channels = pixels.shape
    kernel = _KERNELS[interpolation]
    if kernel is area_taps and (size[0] > height or size[1] > width):
        kernel = enlarged_area_taps
    rows = _taps(kernel, height, size[0]).within(window[0])
    columns = _taps(kernel, width, size[1]).within(window[1])
    if kernel is _nearest:
        return np.asarray(pixels[rows.positions[0]].take(columns.positions[0], axis=1))
    if pixels.dtype == np.uint8 and kernel in (_linear, enlarged_area_taps):
        if channels <= _MOST_CHANNELS_IN_C and (native := _native_kernel()):
            return _blend_bytes_in_c(native, pixels, rows, columns)
        return _blend_bytes(pixels, rows, columns)
    if pixels.dtype == np.uint8 and kernel is _cubic:
        rows, columns = rows.rounded(), columns.rounded()
    return _blend(pixels, rows, columns)


def saturate(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """`values` as `dtype`, rounded and clipped if that is an integer type."""
    if dtype.kind in "iu":
        bounds = np.iinfo(dtype.name)
        values = np.rint(values).clip(bounds.min, bounds.max)
    return values.astype(dtype, copy=False)


def _blend(pixels: Array, rows: _Taps, columns: _Taps) -> Array:
    precision = np.promote_types(pixels.dtype, np.float32)
    tall = sum(
        pixels[positions] * weights.astype(precision)[:, None, None]
        for positions, weights in zip(*rows, strict=True)
    )
    blended = sum(
        np.take(tall, positions, axis=1) * weights.astype(precision)[:, None]
        for positions, weights in zip(*columns, strict=True)
    )
    return saturate(np.asarray(blended), pixels.dtype)


def _blend_bytes(pixels: Array, rows: _Taps, columns: _Taps) -> Array:
    """Bilinear resizing of bytes in OpenCV's fixed-point arithmetic, to match its rounding."""
    channels = pixels.shape[2]
    # Channels are folded into the line, because numpy is slow on an innermost axis of three.
    lines, across = pixels.reshape(len(pixels), -1), columns.table().repeat(channels, axis=1)
    left, right = across[:2] * channels + np.arange(across.shape[1]) % channels
    above, below, above_weight, below_weight = rows.table()

    def weighted(chosen: Array, weights: Array) -> Array:
        wide = chosen.take(left, axis=1) * across[2] + chosen.take(right, axis=1) * across[3]
        return np.asarray((wide >> 4) * weights[:, None] >> 16)

    total = weighted(lines[above], above_weight) + weighted(lines[below], below_weight)
    return np.asarray((total + 2) >> 2, np.uint8).reshape(len(total), -1, channels)


def _blend_bytes_in_c(kernel: Any, pixels: Array, rows: _Taps, columns: _Taps) -> Array:
    """`_blend_bytes` in C, which is several times faster."""
    pixels, down, across = np.ascontiguousarray(pixels), rows.table(), columns.table()
    result = np.empty((down.shape[1], across.shape[1], pixels.shape[2]), np.uint8)
    addresses = (array.ctypes.data for array in (result, pixels, down, across))
    kernel(*addresses, *result.shape[:2], *pixels.shape[1:])
    return result


@cache
def _native_kernel() -> Any:
    """The C resizing kernel, or None if the native library cannot be loaded."""
    from predictor.runtime import library

    try:
        kernel = library.variants()[0].library.nb_resize_pixels
    except OSError:
        return None
    kernel.restype, kernel.argtypes = None, (c_void_p,) * 4 + (c_ssize_t,) * 4
    return kernel


@lru_cache(maxsize=64)
def _taps(kernel: Callable[[Array, float], tuple[Array, Array]], old: int, new: int) -> _Taps:
    positions, weights = kernel(np.arange(new), 1 / (new / old))
    return _Taps(positions.clip(0, old - 1).astype(np.intp), weights)


# A kernel takes the positions of the new pixels, and how many old pixels each one spans.


def _nearest(new: Array, scale: float) -> _Taps:
    return _Taps(np.floor(new * scale)[None], np.ones((1, len(new))))


def _linear(new: Array, scale: float) -> _Taps:
    left, fraction = _centres(new, scale)
    return _Taps(np.stack([left, left + 1]), np.stack([1 - fraction, fraction]))


def _cubic(new: Array, scale: float, a: float = -0.75) -> _Taps:
    left, fraction = _centres(new, scale)
    steps = np.arange(-1, 3)[:, None]
    x = np.abs(steps - fraction)
    near = ((a + 2) * x - (a + 3)) * x * x + 1
    far = a * (((x - 5) * x + 8) * x - 4)
    return _Taps(left + steps, np.where(x <= 1, near, far))


def _centres(new: Array, scale: float) -> tuple[Array, Array]:
    """The old pixel before each new pixel's centre, and how far past it that centre lies."""
    centres = ((new + 0.5) * scale - 0.5).astype(np.float32)
    left = np.floor(centres)
    return left, centres - left


_KERNELS: dict[Inter, Callable[[Array, float], tuple[Array, Array]]] = {
    Inter.NEAREST: _nearest,
    Inter.BILINEAR: _linear,
    Inter.BICUBIC: _cubic,
    Inter.AREA: area_taps,
}
