"""The geometry of boxes.

A box is the last axis of an array. An upright one is [left, top, right, bottom]; a rotated one is
[centre x, centre y, width, height, degrees anticlockwise]. `extra` is 1 where the pixels at both
ends count towards a side's length (`legacy_plus_one`), and otherwise 0.
"""

import math
from dataclasses import dataclass

import numpy as np

from netdef.tensors import Tensor

UPRIGHT, ROTATED = 4, 5
_LARGEST_GROWTH = math.log(1000 / 16)


@dataclass(frozen=True)
class BoxRules:
    """The arguments that say how a predicted change becomes a box."""

    extra: int
    angle_bounds: tuple[int, int] | None
    clip_angle: float
    """A rotated box is clipped to the image only if it is tilted no more than this."""

    @staticmethod
    def from_arguments(
        *,
        legacy_plus_one: bool = True,
        angle_bound_on: bool = True,
        angle_bound_lo: int = -90,
        angle_bound_hi: int = 90,
        clip_angle_thresh: float = 1.0,
    ) -> "BoxRules":
        bounds = (angle_bound_lo, angle_bound_hi) if angle_bound_on else None
        return BoxRules(int(legacy_plus_one), bounds, clip_angle_thresh)

    def moved(self, boxes: Tensor, deltas: Tensor) -> Tensor:
        """Shift, scale and rotate boxes by [dx, dy, log dw, log dh] and any angle in radians."""
        centres, sizes = centres_and_sizes(boxes, self.extra)
        centres = deltas[..., :2] * sizes + centres
        sizes = np.exp(np.minimum(deltas[..., 2:4], _LARGEST_GROWTH)) * sizes
        if boxes.shape[-1] == UPRIGHT:
            return np.concatenate([centres - sizes / 2, centres + sizes / 2 - self.extra], -1)
        angles = self._bounded(np.degrees(deltas[..., 4:]) + boxes[..., 4:])
        return np.concatenate([centres, sizes, angles], -1)

    def clipped(self, boxes: Tensor, image: Tensor) -> Tensor:
        """Clip boxes to their images. The last axis of `image` is [width, height]."""
        last = image - self.extra
        if boxes.shape[-1] == UPRIGHT:
            return _within(boxes, np.concatenate([last, last], -1))
        centres, reach, angles = boxes[..., :2], (boxes[..., 2:4] - self.extra) / 2, boxes[..., 4:]
        start, end = _within(centres - reach, last), _within(centres + reach, last)
        inside = np.concatenate([(start + end) / 2, end - start + self.extra, angles], -1)
        return np.where(np.abs(angles) <= self.clip_angle, inside, boxes)

    def _bounded(self, angles: Tensor) -> Tensor:
        if self.angle_bounds is None:
            return angles
        low, high = self.angle_bounds
        period = high - low
        if period <= 0 or period % 180:
            raise ValueError(f"the angle bounds {low} and {high} should span 180 or 360 degrees")
        return np.select([angles < low, angles > high], [angles + period, angles - period], angles)


def _within(positions: Tensor, last: Tensor) -> Tensor:
    inside: Tensor = np.maximum(np.minimum(positions, last), 0)
    return inside


def centres_and_sizes(boxes: Tensor, extra: int) -> tuple[Tensor, Tensor]:
    """Each box's [x, y] and [width, height]."""
    if boxes.shape[-1] == ROTATED:
        return boxes[..., :2], boxes[..., 2:4]
    sizes = boxes[..., 2:] - boxes[..., :2] + extra
    return boxes[..., :2] + sizes / 2, sizes


def areas(boxes: Tensor, extra: int) -> Tensor:
    _, sizes = centres_and_sizes(boxes, extra)
    return sizes[..., 0] * sizes[..., 1]


def split_rois(rois: Tensor, box_size: int, images: int) -> tuple[Tensor, Tensor]:
    """Each region's image index and box. Rows without an index belong to the first image."""
    if rois.ndim != 2 or rois.shape[1] - box_size not in (0, 1):
        raise ValueError(f"its regions should have rows of {box_size} or {box_size + 1} numbers")
    owners = rois[:, 0] if rois.shape[1] > box_size else np.zeros(len(rois))
    strays = owners[~((owners >= 0) & (owners < images))]
    if strays.size:
        raise ValueError(f"a region belongs to image {strays[0]:g}, but the batch has {images}")
    return owners.astype(np.intp), rois[:, -box_size:]


def overlaps(first: Tensor, second: Tensor, extra: int) -> Tensor:
    """Intersection over union, with a row for each of `first` and a column for each of `second`."""
    down, across = areas(first, extra)[:, None], areas(second, extra)
    if first.shape[-1] == UPRIGHT:
        a, b = first.T[:, :, None], np.ascontiguousarray(second.T)
        width = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0]) + extra
        height = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1]) + extra
        shared = np.maximum(width, 0) * np.maximum(height, 0)
    else:
        shared = _rotated_intersections(first, second).astype(first.dtype)
        # or rounding would give empty boxes an area
        shared = np.minimum(shared, np.minimum(down, across))
    ratios: Tensor = shared / (down + across - shared)
    return ratios


def outlines(boxes: Tensor) -> Tensor:
    """The four corners of each rotated box, in order around it, as complex numbers x + iy."""
    x, y, width, height, degrees = boxes.astype(np.float64).T[:, :, None]
    offsets = width * [-0.5, 0.5, 0.5, -0.5] + height * [-0.5j, -0.5j, 0.5j, 0.5j]
    corners: Tensor = x + 1j * y + offsets * np.exp(-1j * np.radians(degrees))
    return corners


def _rotated_intersections(first: Tensor, second: Tensor) -> Tensor:
    """The intersection area of each pair of rotated boxes.

    In the first box's frame, it is ∮ y dx round the second, with x and y clamped to the first.
    """
    x, y, width, height, degrees = first.astype(np.float64).T[:, :, None, None]
    starts = (outlines(second) - (x + 1j * y)) * np.exp(1j * np.radians(degrees))
    edges = np.roll(starts, -1, axis=-1) - starts
    slopes = np.divide(edges.imag, edges.real, out=np.zeros(edges.shape), where=edges.real != 0)
    x0, x1 = (np.clip(end.real, -width / 2, width / 2) for end in (starts, starts + edges))
    y0, y1 = (starts.imag + slopes * (end - starts.real) for end in (x0, x1))
    shared: Tensor = np.abs(((x1 - x0) * _mean_clamped(y0, y1, height / 2)).sum(axis=-1))
    return shared


def _mean_clamped(start: Tensor, end: Tensor, bound: Tensor) -> Tensor:
    """The mean of a line from `start` to `end`, once it is clamped to ±bound."""
    low, high = np.clip(start, -bound, bound), np.clip(end, -bound, bound)
    integral = high * (end - high / 2) - low * (start - low / 2)
    mean: Tensor = np.divide(integral, end - start, out=low, where=np.abs(end - start) > 1e-7)
    return mean
