"""OpenCV's resizing by area, along one axis: the old pixels in each new one, and their weights.

`new` holds the positions of the new pixels, and `scale` is how many old pixels each one spans.
"""

import numpy as np

from netdef.tensors import Tensor


def area_taps(new: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    start = new * scale
    positions = np.floor(start) + np.arange(int(np.ceil(scale)) + 1)[:, None]
    overlap = np.minimum(positions + 1, start + scale) - np.maximum(positions, start)
    return positions, overlap.clip(0) / scale


def enlarged_area_taps(new: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """The taps that OpenCV uses on both axes if either one is enlarged."""
    left = np.floor(new * scale)
    fraction = (new + 1 - (left + 1) / scale).astype(np.float32).clip(0) % 1
    return np.stack([left, left + 1]), np.stack([1 - fraction, fraction])
