"""The first and the last operator of the mobile style-transfer nets."""

import numpy as np

from interpreter.executor import Context
from interpreter.registry import operator
from interpreter.schema import ByteTensor, FloatTensor
from interpreter.shapes import phantom
from netdef.dataflow import STYLIZER_NOISE
from netdef.limits import check_size
from netdef.tensors import Tensor, describe


def _planes_shape(pixels: Tensor, mean: Tensor) -> Tensor:
    if pixels.ndim != 4 or pixels.shape[3] != 4 or mean.size != 3:
        raise ValueError("it takes BGRA images as [batch, height, width, 4], and 3 means")
    return phantom((pixels.shape[0], 3, *pixels.shape[1:3]), mean.dtype)


@operator(shape=_planes_shape, effect="state")
def PackedInt8BGRANHWCToNCHWCStylizerPreprocess(
    pixels: ByteTensor,
    mean: FloatTensor,
    *,
    context: Context,
    noise_std: float = 10.0,
    noise_size: int = 491,
) -> Tensor:
    """Turn BGRA pixels into BGR planes, minus the mean, plus noise that is drawn only once."""
    batch, _, height, width = _planes_shape(pixels, mean).shape
    blobs = context.environment.blobs
    if blobs.get(STYLIZER_NOISE) is None:
        drawn = context.random.normal(0, noise_std, check_size([noise_size], np.float64))
        blobs[STYLIZER_NOISE] = drawn.astype(np.float32)
    noise = blobs[STYLIZER_NOISE]
    if not isinstance(noise, np.ndarray) or not noise.size:
        raise ValueError(f"{STYLIZER_NOISE!r} should hold numbers, but is {describe(noise)}")

    planes = np.empty((batch, 3, height, width), mean.dtype)
    for channel, level in enumerate(mean.flat):
        # The noise cycles through an image's values in height, width, channel order.
        cycle = noise.take(np.arange(channel, 3 * noise.size, 3), mode="wrap")
        cycled = np.tile(cycle, -(-height * width // noise.size))[: height * width]
        plane = planes[:, channel]
        plane[...] = pixels[..., channel]
        plane -= level
        plane += cycled.reshape(height, width)
    return planes


def _pixels_shape(planes: Tensor, mean: Tensor) -> Tensor:
    if planes.ndim != 4 or planes.shape[1] != 3 or mean.size != 3:
        raise ValueError("it takes BGR images as [batch, 3, height, width], and 3 means")
    return phantom((planes.shape[0], *planes.shape[2:], 4), np.uint8)


@operator(shape=_pixels_shape)
def BRGNCHWCToPackedInt8BGRAStylizerDeprocess(planes: FloatTensor, mean: FloatTensor) -> Tensor:
    """Add the mean back to BGR planes, and pack them as opaque BGRA pixels."""
    pixels = np.full(_pixels_shape(planes, mean).shape, 255, np.uint8)
    for channel, level in enumerate(mean.flat):
        pixels[..., channel] = np.clip(planes[:, channel] + level, 0, 255)
    return pixels
