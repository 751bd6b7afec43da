"""The gradients of pooling over regions, with respect to the feature map."""

import numpy as np

from interpreter.gradients import gradient
from interpreter.ops.detection.boxes import ROTATED
from interpreter.ops.detection.regions import (
    Bins,
    RoIAlign,
    RoIAlignRotated,
    RoIPool,
    corners,
    pixel_shares,
    reach,
    regions_of,
)
from interpreter.schema import Order
from interpreter.window import channels_first, in_order
from netdef.tensors import Tensor


def _start(x: Tensor, dy: Tensor, order: Order) -> tuple[Tensor, Tensor]:
    """Zeros for x's gradient, and dy, both as NHWC."""
    x, dy = (in_order(channels_first(each, order), "NHWC") for each in (x, dy))
    return np.zeros(x.shape, dy.dtype), np.ascontiguousarray(dy)


def _finish(dx: Tensor, order: Order) -> Tensor:
    return in_order(channels_first(dx, "NHWC"), order)


@gradient(RoIAlign)
def RoIAlignGradient(
    x: Tensor, rois: Tensor, dy: Tensor, *, bins: Bins, order: Order = "NCHW"
) -> Tensor:
    dx, dy = _start(x, dy, order)
    owners, boxes = regions_of(x, rois)
    starts, sizes = bins.place(boxes)
    down = pixel_shares(*bins.sample(starts[:, 1], sizes[:, 1], bins.rows), dx.shape[1])
    across = pixel_shares(*bins.sample(starts[:, 0], sizes[:, 0], bins.columns), dx.shape[2])
    for i, (rows, columns) in enumerate(zip(reach(down), reach(across), strict=True)):
        strips = across[i, :, columns].T @ dy[i]
        dx[owners[i], rows, columns] += np.tensordot(down[i, :, rows].T, strips, 1)
    return _finish(dx, order)


def spread(dimage: Tensor, y: Tensor, x: Tensor, dsamples: Tensor) -> None:
    """Add the gradients of bilinear samples to those of the pixels of an HWC image."""
    height, width, channels = dimage.shape
    numbered = np.arange(height * width).reshape(height, width, 1)
    for pixels, weights in corners(numbered, y, x):
        np.add.at(dimage.reshape(-1, channels), pixels[..., 0], dsamples * weights[..., None])


@gradient(RoIAlignRotated)
def RoIAlignRotatedGradient(
    x: Tensor, rois: Tensor, dy: Tensor, *, bins: Bins, order: Order = "NCHW"
) -> Tensor:
    dx, dy = _start(x, dy, order)
    owners, boxes = regions_of(x, rois, ROTATED)
    for i, (ys, xs) in enumerate(bins.points(boxes)):
        spread(dx[owners[i]], ys, xs, dy[i, :, :, None, None] / ys[0, 0].size)
    return _finish(dx, order)


@gradient(RoIPool, outputs="y places")
def RoIPoolGradient(
    x: Tensor, rois: Tensor, places: Tensor, dy: Tensor, *, order: Order = "NCHW"
) -> Tensor:
    dx, dy = _start(x, dy, order)
    places = in_order(channels_first(places, order), "NHWC")
    _, height, width, channels = dx.shape
    pixels = regions_of(x, rois)[0].reshape(-1, 1, 1, 1) * (height * width) + places
    elements = pixels * channels + np.arange(channels)
    np.add.at(dx.reshape(-1), elements[places >= 0], dy[places >= 0])
    return _finish(dx, order)
