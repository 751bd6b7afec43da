"""Reading key points off heat maps."""

import numpy as np

from interpreter.registry import operator
from interpreter.schema import FloatTensor
from interpreter.shapes import phantom
from netdef.tensors import Tensor

_FURTHEST = 1.5  # pixels that a peak may move: to the edge of the 3×3 patch that was fitted


def _keypoints_shape(heatmaps: Tensor, boxes: Tensor) -> Tensor:
    if heatmaps.ndim != 4 or any(size < 2 for size in heatmaps.shape[2:]):
        raise ValueError("its heat maps should be [regions, key points, 2 or more, 2 or more]")
    if boxes.ndim != 2 or boxes.shape[0] != heatmaps.shape[0] or boxes.shape[1] < 4:
        raise ValueError(f"it needs a box for each of the {heatmaps.shape[0]} regions")
    return phantom((heatmaps.shape[0], 4, heatmaps.shape[1]), heatmaps.dtype)


@operator(shape=_keypoints_shape)
def HeatmapMaxKeypoint(
    heatmaps: FloatTensor, boxes: FloatTensor, *, should_output_softmax: bool = False
) -> Tensor:
    """Each heat map's peak, with sub-pixel precision: its x, y, score and probability."""
    _keypoints_shape(heatmaps, boxes)
    regions, points, height, width = heatmaps.shape
    flat = heatmaps.reshape(regions, points, height * width)
    row, column = np.divmod(flat.argmax(axis=2), width)
    around = _mirrored(row, height)[..., :, None] * width + _mirrored(column, width)[..., None, :]
    patches = np.take_along_axis(flat, around.reshape(regions, points, 9), axis=2)
    dx, dy, score = _summit(patches.reshape(regions, points, 3, 3).transpose(2, 3, 0, 1))

    left, top, right, bottom = boxes.T[:4, :, None]
    x = left + (column + 0.5 + dx) * np.maximum(right - left, 1) / width
    y = top + (row + 0.5 + dy) * np.maximum(bottom - top, 1) / height
    probability = np.zeros_like(score)
    if should_output_softmax:
        probability = 1 / np.exp(flat - flat.max(axis=2, keepdims=True)).sum(axis=2)
    return np.stack([x, y, score, probability], axis=1).astype(heatmaps.dtype)


def _mirrored(centres: Tensor, size: int) -> Tensor:
    """The pixels before, at and after each centre, reflected at the image's edges."""
    pixels: Tensor = size - 1 - np.abs(size - 1 - np.abs(centres[..., None] + [-1, 0, 1]))
    return pixels


def _summit(f: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """One step of Newton's method from the middle of f[3, 3, ...]: dx, dy and the value there."""
    fx, fy = (f[1, 2] - f[1, 0]) / 2, (f[2, 1] - f[0, 1]) / 2
    fxx, fyy = f[1, 0] - 2 * f[1, 1] + f[1, 2], f[0, 1] - 2 * f[1, 1] + f[2, 1]
    fxy = (f[2, 2] - f[2, 0] - f[0, 2] + f[0, 0]) / 4
    determinant = fxx * fyy - fxy * fxy
    determinant[np.abs(determinant) < 1e-4] = np.inf  # too flat to refine: take no step
    step = np.stack([fxy * fy - fyy * fx, fxy * fx - fxx * fy]) / determinant
    dx, dy = step / np.maximum(np.abs(step).max(axis=0) / _FURTHEST, 1)
    curvature = fxx * dx * dx + 2 * fxy * dx * dy + fyy * dy * dy
    return dx, dy, f[1, 1] + fx * dx + fy * dy + curvature / 2
