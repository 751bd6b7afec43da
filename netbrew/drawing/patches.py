"""Small images side by side: a batch, a layer's filters, or the channels of one image."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from netdef.tensors import Tensor


def mosaic(patches: Tensor, columns: int, gap: int, background: float) -> Tensor:
    """[N, H, W, ...] as one image."""
    count, height, width, *channels = patches.shape
    rows = math.ceil(count / columns)
    cells = np.full((rows * columns, height + gap, width + gap, *channels), background, float)
    cells[:count, :height, :width] = patches
    grid = cells.reshape(rows, columns, *cells.shape[1:]).swapaxes(1, 2)
    image = grid.reshape(rows * (height + gap), columns * (width + gap), *channels)
    return image[: image.shape[0] - gap, : image.shape[1] - gap]


@dataclass
class PatchVisualizer:
    """Draws on matplotlib's current axes, and returns what it drew. A flat patch is a square."""

    gap: int = 1
    channels_first: bool = False

    def ShowSingle(self, patch: Tensor, cmap: Any = None) -> Tensor:
        return _show(self._images(patch[None])[0], cmap)

    def ShowMultiple(
        self,
        patches: Tensor,
        ncols: int | None = None,
        cmap: Any = None,
        bg_func: Callable[[Tensor], Any] = np.mean,
    ) -> Tensor:
        columns = ncols or math.ceil(math.sqrt(len(patches)))
        return _show(mosaic(self._images(patches), columns, self.gap, bg_func(patches)), cmap)

    def ShowImages(self, patches: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """`ShowMultiple`, with the values stretched to run from 0 to 1."""
        return self.ShowMultiple(
            (patches - patches.min()) / (np.ptp(patches) or 1), *args, **kwargs
        )

    def ShowChannels(
        self, patch: Tensor, cmap: Any = None, bg_func: Callable[[Tensor], Any] = np.mean
    ) -> Tensor:
        if patch.ndim != 3:
            raise ValueError(f"an image with channels has 3 axes, not {patch.ndim}")
        planes = patch if self.channels_first else np.moveaxis(patch, -1, 0)
        return self.ShowMultiple(planes, None, cmap, bg_func)

    def _images(self, patches: Tensor) -> Tensor:
        """The patches as [N, H, W] or [N, H, W, 3]."""
        if patches.ndim == 2:
            side = math.isqrt(patches.shape[1])
            colours = 1 if side**2 == patches.shape[1] else 3
            patches = patches.reshape(
                len(patches), math.isqrt(patches.shape[1] // colours), -1, colours
            )
        elif patches.ndim == 4 and self.channels_first:
            patches = np.moveaxis(patches, 1, -1)
        if patches.ndim == 4 and patches.shape[3] not in (1, 3):
            raise ValueError(
                f"an image has 1 or 3 channels, not {patches.shape[3]}: try ShowChannels"
            )
        return patches[..., 0] if patches.shape[3:] == (1,) else patches


def _show(image: Tensor, cmap: Any) -> Tensor:
    from matplotlib import pyplot

    pyplot.imshow(image, cmap=cmap or "gray", interpolation="nearest")
    pyplot.axis("off")
    return image
