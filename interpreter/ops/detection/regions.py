"""Pooling a feature map over regions of interest."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from interpreter.axes import check_rank
from interpreter.ops.detection.boxes import ROTATED, UPRIGHT, split_rois
from interpreter.ops.elementwise import round_away
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Order
from interpreter.shapes import phantom
from interpreter.window import channels_first, in_order
from netdef.limits import check_size
from netdef.tensors import Tensor

_BYTES_PER_SAMPLE = 256  # an upper bound on the memory used to locate one sample


@dataclass(frozen=True)
class Bins:
    """The arguments that say how a region is cut into bins, and how each bin is sampled."""

    rows: int
    columns: int
    scale: float
    samples: int
    """Samples along each side of a bin. If it is not positive, about one per pixel."""
    aligned: bool

    @staticmethod
    def from_arguments(
        *,
        pooled_h: int = 1,
        pooled_w: int = 1,
        spatial_scale: float = 1.0,
        sampling_ratio: int = -1,
        aligned: bool = False,
    ) -> "Bins":
        if min(pooled_h, pooled_w, spatial_scale) <= 0:
            raise ValueError("pooled_h, pooled_w and spatial_scale should be positive")
        return Bins(pooled_h, pooled_w, spatial_scale, sampling_ratio, aligned)

    def place(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Each box's corner or centre [x, y], and its [width, height], on the feature map."""
        scaled, shift = boxes[:, :4] * self.scale, 0.5 * self.aligned
        origins = scaled[:, :2] - shift
        sizes = scaled[:, 2:] - shift - origins if boxes.shape[1] == UPRIGHT else scaled[:, 2:]
        if not self.aligned:
            return origins, np.maximum(sizes, 1)
        if (sizes < 0).any():
            raise ValueError("a region has a negative width or height")
        return origins, sizes

    def sample(self, starts: Tensor, lengths: Tensor, bins: int) -> tuple[Tensor, Tensor]:
        """Along one axis: positions as [region, bin, sample], and how many each region uses."""
        steps = lengths / bins
        counts = np.full_like(steps, self.samples) if self.samples > 0 else np.ceil(steps)
        counts = np.maximum(counts, 1)
        most = int(counts.max(initial=1))
        check_size((len(starts), bins, most, _BYTES_PER_SAMPLE), np.uint8)
        edges = starts[:, None] + np.arange(bins, dtype=steps.dtype) * steps[:, None]
        within = (np.arange(most, dtype=steps.dtype) + 0.5) * (steps / counts)[:, None]
        return edges[:, :, None] + within[:, None], counts.astype(np.intp)

    def points(self, boxes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """For each box, the y and the x of its samples, as [row, column, sample, sample]."""
        origins, sizes = self.place(boxes)
        rotated = boxes.shape[1] == ROTATED
        starts = -sizes / 2 if rotated else origins
        ys, down = self.sample(starts[:, 1], sizes[:, 1], self.rows)
        xs, across = self.sample(starts[:, 0], sizes[:, 0], self.columns)
        for i, (left, top) in enumerate(origins):
            check_size((self.rows, self.columns, down[i], across[i], _BYTES_PER_SAMPLE), np.uint8)
            y, x = ys[i, :, None, : down[i], None], xs[i, None, :, None, : across[i]]
            if rotated:
                cos, sin = np.cos(np.radians(boxes[i, 4])), np.sin(np.radians(boxes[i, 4]))
                y, x = y * cos - x * sin + top, x * cos + y * sin + left
            yield y, x


def pooled_shape(x: Tensor, rois: Tensor, *, bins: Bins, order: Order = "NCHW") -> Tensor:
    check_rank(x, 4)
    check_rank(rois, 2, "its regions")
    channels = channels_first(x, order).shape[1]
    return in_order(phantom((rois.shape[0], channels, bins.rows, bins.columns), x.dtype), order)


def regions_of(x: Tensor, rois: Tensor, box_size: int = UPRIGHT) -> tuple[Tensor, Tensor]:
    """Each region's image index in x, and its box."""
    if not np.isfinite(rois).all():
        raise ValueError("a region is infinite or NaN")
    return split_rois(rois, box_size, len(x))


def neighbours(positions: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
    """The two pixels around each position, with their weights: zero far outside the image."""
    inside = (positions >= -1) & (positions <= size)
    positions = np.clip(positions, 0, size - 1)
    below = np.floor(positions)
    share, pixel = positions - below, below.astype(np.intp)
    return [(pixel, (1 - share) * inside), (np.minimum(pixel + 1, size - 1), share * inside)]


def corners(image: Tensor, y: Tensor, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The four pixels of an HWC image around each point, with their bilinear weights."""
    height, width, channels = image.shape
    check_size((*np.broadcast_shapes(y.shape, x.shape), channels), image.dtype)
    for (row, down), (column, across) in product(neighbours(y, height), neighbours(x, width)):
        yield image[row, column], down * across


@operator(shape=pooled_shape)
def RoIAlign(x: FloatTensor, rois: FloatTensor, *, bins: Bins, order: Order = "NCHW") -> Tensor:
    """Average bilinear samples of x in each bin of each region."""
    images, pooled = _channels_last(x, rois, bins, order)
    owners, boxes = regions_of(x, rois)
    starts, sizes = bins.place(boxes)
    # Sampling is separable: a region is (row weights) · (its pixels) · (column weights)ᵀ.
    down = pixel_shares(*bins.sample(starts[:, 1], sizes[:, 1], bins.rows), images.shape[1])
    across = pixel_shares(*bins.sample(starts[:, 0], sizes[:, 0], bins.columns), images.shape[2])
    for i, (rows, columns) in enumerate(zip(reach(down), reach(across), strict=True)):
        patch = images[owners[i], rows, columns]
        strips = down[i, :, rows] @ patch.reshape(len(patch), -1)
        np.matmul(across[i, :, columns], strips.reshape(bins.rows, *patch.shape[1:]), pooled[i])
    return _from_channels_last(pooled, order)


def pixel_shares(positions: Tensor, counts: Tensor, size: int) -> Tensor:
    """Each pixel's weight in the mean of each bin's samples, as [region, bin, pixel]."""
    regions, bins, most = positions.shape
    shape = check_size((regions, bins, size), np.float64)
    in_mean = ((np.arange(most) < counts[:, None]) / counts[:, None])[:, None]
    first = np.arange(regions * bins).reshape(regions, bins, 1) * size
    below, above = (
        np.bincount((first + pixel).ravel(), (share * in_mean).ravel(), regions * bins * size)
        for pixel, share in neighbours(positions, size)
    )
    return (below + above).astype(positions.dtype).reshape(shape)


def reach(weights: Tensor) -> list[slice]:
    """For each region, the range of pixels whose weights are not zero."""
    used = np.asarray(weights.any(axis=1))
    starts, ends = used.argmax(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1)
    return list(map(slice, starts.tolist(), ends.tolist()))


@operator(shape=pooled_shape)
def RoIAlignRotated(
    x: FloatTensor, rois: FloatTensor, *, bins: Bins, order: Order = "NCHW"
) -> Tensor:
    """RoIAlign over rotated regions."""
    images, pooled = _channels_last(x, rois, bins, order)
    owners, boxes = regions_of(x, rois, ROTATED)
    for i, points in enumerate(bins.points(boxes)):
        for pixels, weights in corners(images[owners[i]], *points):
            pooled[i] += (pixels * weights[..., None]).mean(axis=(2, 3))
    return _from_channels_last(pooled, order)


def _maxima_shape(x: Tensor, rois: Tensor, *, bins: Bins, order: Order) -> tuple[Tensor, Tensor]:
    maxima = pooled_shape(x, rois, bins=bins, order=order)
    return maxima, phantom(maxima.shape, np.int32)


@operator("RoIPool", "RoIPoolF", shape=_maxima_shape, auxiliary=(1,))
def RoIPool(
    x: FloatTensor, rois: FloatTensor, *, bins: Bins, order: Order = "NCHW"
) -> tuple[Tensor, Tensor]:
    """The maximum in each bin of each region, and its index in the image (-1 for an empty bin)."""
    images, maxima = _channels_last(x, rois, bins, order)
    places = np.empty(maxima.shape, np.int32)
    _, height, width, channels = images.shape
    owners, boxes = regions_of(x, rois)
    for i, (left, top, right, bottom) in enumerate(round_away(boxes * bins.scale)):
        rows, has_rows = _bin_pixels(top, bottom, bins.rows, height)
        columns, has_columns = _bin_pixels(left, right, bins.columns, width)
        pixels = rows[:, None, :, None] * width + columns[None, :, None, :]
        pixels = pixels.reshape(bins.rows, bins.columns, -1)
        values = images[owners[i]].reshape(height * width, channels)[pixels]
        filled = (has_rows[:, None] & has_columns)[..., None]
        maxima[i] = np.where(filled, values.max(axis=2), 0)
        places[i] = np.where(filled, np.take_along_axis(pixels, values.argmax(axis=2), 2), -1)
    return _from_channels_last(maxima, order), _from_channels_last(places, order)


def _bin_pixels(first: float, last: float, bins: int, size: int) -> tuple[Tensor, Tensor]:
    """Along one axis: each bin's pixels, padded by repeating the last, and whether it has any."""
    step = np.float32(max(last - first + 1, 1)) / np.float32(bins)
    edges = np.arange(bins + 1, dtype=np.float32) * step
    starts = np.clip(np.floor(edges[:-1]) + first, 0, size).astype(np.intp)
    ends = np.clip(np.ceil(edges[1:]) + first, 0, size).astype(np.intp)
    pixels = starts[:, None] + np.arange(max((ends - starts).max(), 1))
    return np.minimum(pixels, np.maximum(ends - 1, 0)[:, None]), ends > starts


def _channels_last(x: Tensor, rois: Tensor, bins: Bins, order: Order) -> tuple[Tensor, Tensor]:
    """x as NHWC, and zeros to hold the result as NHWC."""
    check_rank(x, 4)
    images = np.ascontiguousarray(in_order(channels_first(x, order), "NHWC"))
    return images, np.zeros(pooled_shape(images, rois, bins=bins, order="NHWC").shape, x.dtype)


def _from_channels_last(pooled: Tensor, order: Order) -> Tensor:
    return in_order(channels_first(pooled, "NHWC"), order)
