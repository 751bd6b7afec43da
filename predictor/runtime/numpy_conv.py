"""Convolutions of NHWC images as matrix products."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from interpreter.ops.conv import correlate
from interpreter.window import Geometry, channels_first, in_order
from netdef.tensors import Shape, Tensor
from predictor.ir.sharing import shared

_BLOCK_ELEMENTS = 1 << 18  # patches are copied a block at a time, so that they stay in the cache
_BLOCK_PIXELS = 1024  # but BLAS packs the weights for each block, so blocks are not too short

# Winograd's F(4×4, 3×3) multiplies polynomials by their values at these points and at infinity.
# These points give a third of the rounding error of the usual 0, ±1 and ±2.
_POINTS = (0, 0.625, -0.625, 1.5, -1.5)


def _evaluation(terms: int) -> Tensor:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _on_both_axes(transform: Tensor) -> Tensor:
    return np.kron(transform, transform).astype(np.float32)


_DATA = _on_both_axes(np.linalg.inv(_evaluation(6)).T)
_FILTER = _on_both_axes(_evaluation(3))
_RESULT = _on_both_axes(_evaluation(4).T)


class Convolver:
    """Convolves with one layer's weights, caching each layout of them. It does not add the bias."""

    def __init__(self, weight: Tensor, scale: Tensor | None, group: int, is_constant: bool) -> None:
        self._weight, self._scale, self._group = weight, scale, group
        self._is_constant = is_constant
        self._forms: dict[object, Tensor] = {}

    def _form(self, make: Callable[..., Tensor], *more: int) -> Tensor:
        if make not in self._forms:
            arguments = self._weight, self._scale, *more
            self._forms[make] = shared(make, *arguments) if self._is_constant else make(*arguments)
        return self._forms[make]

    def convolve(self, x: Tensor, g: Geometry, winograd: bool) -> tuple[str, Tensor]:
        """The name of the fastest method for images of this shape, and its result."""
        if x.ndim == 3:
            fields = (1, *g.kernel), (1, *g.stride), (1, *g.dilation), (0, *g.before), (0, *g.after)
            name, y = self.convolve(x[:, None], Geometry(*fields, (1, *g.output)), winograd)
            return name, y[:, 0]
        (outputs, inputs), group = self._weight.shape[:2], self._group
        if x.ndim == 5:
            y = in_order(correlate(channels_first(x, "NHWC"), self._weight, g, group), "NHWC")
            return "im2col", y if self._scale is None else y * self._scale
        is_plain = group == 1 and g.kernel == (3, 3) and {*g.stride, *g.dilation} == {1}
        is_large = min(inputs, outputs) >= 64 and min(g.output) >= 12
        if winograd and is_plain and is_large:
            tiled = _winograd(x, self._form(_winograd_filters), g)
            if tiled is not None:
                return "winograd", tiled
        matrix = self._form(_matrix)
        if group == 1 and g.is_pointwise:
            return "gemm", (x.reshape(-1, inputs) @ matrix).reshape(*x.shape[:3], -1)
        if inputs == 1 and group == outputs > 1:
            return "depthwise", _depthwise(x, matrix, g)
        if group > 1:
            return "grouped im2col", _grouped(x, matrix, g, group)
        return "planar im2col" if inputs <= 4 else "im2col", _im2col(x, matrix, g, inputs <= 4)

    def transposed(self, x: Tensor, geometry: Geometry) -> Tensor:
        """Each pixel is multiplied by each tap of the filter, and added where that lands."""
        group, taps = self._group, self._form(_transposed_taps, self._group)
        (top, left), (height, width) = geometry.before, geometry.output
        canvas = np.add(geometry.before, geometry.output) + geometry.after
        y = np.zeros((len(x), *canvas, group * taps.shape[-1]), x.dtype)
        pixels = x.reshape(-1, group, taps.shape[-2]).swapaxes(0, 1)
        landings = _windows(y, geometry, x.shape[1:3])
        for i, j in np.ndindex(geometry.kernel):
            landing = landings[:, :, :, i, j]
            landing += (pixels @ taps[i, j]).swapaxes(0, 1).reshape(landing.shape)
        return np.ascontiguousarray(y[:, top : top + height, left : left + width])


def _im2col(x: Tensor, matrix: Tensor, geometry: Geometry, planar: bool) -> Tensor:
    """`planar` copies by channel plane, which gives longer runs when there are few channels."""
    depth, outputs = matrix.shape
    patches = _windows(geometry.pad(x, 1), geometry, geometry.output)
    y = np.empty((len(x), *geometry.output, outputs), x.dtype)
    for block in _blocks(y.shape, depth):
        if planar:
            rows = np.ascontiguousarray(patches[block].transpose(3, 4, 5, 0, 1, 2))
            rows = rows.reshape(depth, -1).T
        else:
            rows = patches[block].reshape(-1, depth)
        np.matmul(rows, matrix, out=y[block].reshape(-1, outputs))
    return y


def _grouped(x: Tensor, matrix: Tensor, geometry: Geometry, group: int) -> Tensor:
    depth, outputs = matrix.shape
    patches = _windows(geometry.pad(x, 1), geometry, geometry.output)
    patches = patches.reshape(*patches.shape[:5], group, -1)
    matrices = matrix.reshape(depth, group, -1).swapaxes(0, 1)
    y = np.empty((len(x), *geometry.output, outputs), x.dtype)
    for block in _blocks(y.shape, depth):
        rows = np.moveaxis(patches[block], 5, 0).reshape(group, -1, depth)
        y[block] = (rows @ matrices).swapaxes(0, 1).reshape(y[block].shape)
    return y


def _depthwise(x: Tensor, matrix: Tensor, geometry: Geometry) -> Tensor:
    patches = _windows(geometry.pad(np.ascontiguousarray(x), 1), geometry, geometry.output)
    y: Tensor = np.einsum("nhwijc,ijc->nhwc", patches, matrix.reshape(patches.shape[3:]))
    return y


def _winograd(x: Tensor, filters: Tensor, geometry: Geometry) -> Tensor | None:
    """None if an input is not finite, since the transforms would spread that over its tile."""
    _, inputs, outputs = filters.shape
    (height, width), before = geometry.output, geometry.before
    rows, columns = -(-height // 4), -(-width // 4)
    after = tuple(np.add(geometry.after, (4 * rows - height, 4 * columns - width)))
    tiling = Geometry((6, 6), (4, 4), (1, 1), before, after, (rows, columns))
    tiles = _windows(tiling.pad(x, 1), tiling, tiling.output)
    y = np.empty((len(x), rows, 4, columns, 4, outputs), np.float32)
    for block in _blocks(tiles.shape, 36 * inputs, least=196):
        data = tiles[block].transpose(3, 4, 0, 1, 2, 5)
        products = (_DATA @ data.reshape(36, -1)).reshape(36, -1, inputs) @ filters
        results = _RESULT @ products.reshape(36, -1)
        if not np.isfinite(results[0].sum()):
            return None
        y[block] = results.reshape(4, 4, *data.shape[2:5], -1).transpose(2, 3, 0, 4, 1, 5)
    return np.ascontiguousarray(y.reshape(len(x), 4 * rows, -1, outputs)[:, :height, :width])


def _windows(x: Tensor, geometry: Geometry, count: Shape) -> Tensor:
    """A view of x as [batch, row, column, kernel row, kernel column, channel]."""
    image, row, column, channel = x.strides
    (down, across), (tall, wide) = geometry.stride, geometry.dilation
    shape = (len(x), *count, *geometry.kernel, x.shape[3])
    strides = (image, row * down, column * across, row * tall, column * wide, channel)
    if x.flags.c_contiguous:
        return np.ndarray(shape, x.dtype, x, 0, strides)  # as_strided, at a tenth of its cost
    return as_strided(x, shape, strides)


def _blocks(shape: Shape, depth: int, least: int = _BLOCK_PIXELS) -> Iterator[tuple[slice, slice]]:
    """Cut [batch, height, width, ...] into runs of whole images, or of whole rows of one."""
    batch, height, width = shape[:3]
    rows = max(max(_BLOCK_ELEMENTS // depth, least) // width, 1)
    images = max(rows // height, 1)
    for image in range(0, batch, images):
        for row in range(0, height, rows):
            yield slice(image, image + images), slice(row, row + rows)


def _matrix(weight: Tensor, scale: Tensor | None) -> Tensor:
    """[kernel row × kernel column × input, output]"""
    taps = weight.transpose(*range(2, weight.ndim), 1, 0)
    return np.multiply(taps, 1 if scale is None else scale, order="C").reshape(-1, len(weight))


def _winograd_filters(weight: Tensor, scale: Tensor | None) -> Tensor:
    filters: Tensor = _FILTER @ _matrix(weight, scale).reshape(9, -1)
    return filters.reshape(36, -1, len(weight))


def _transposed_taps(weight: Tensor, scale: Tensor | None, group: int) -> Tensor:
    """[kernel row, kernel column, group, input, output]"""
    taps = weight.reshape(group, -1, *weight.shape[1:]).transpose(3, 4, 0, 1, 2)
    return np.multiply(taps, 1 if scale is None else scale.reshape(group, 1, -1), order="C")
