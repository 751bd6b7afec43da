"""Showing batches, filters and channels with matplotlib."""

import numpy as np

from netbrew.drawing.patches import PatchVisualizer as PatchVisualizer
from netdef.tensors import Tensor

NHWC, NCHW = PatchVisualizer(), PatchVisualizer(channels_first=True)


def ChannelFirst(arr: Tensor) -> Tensor:
    return np.moveaxis(arr, -1, -3)


def ChannelLast(arr: Tensor) -> Tensor:
    return np.moveaxis(arr, -3, -1)
