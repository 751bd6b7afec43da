"""How ImageInput scales, crops and recolours a picture of [height, width, BGR or grey]."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from interpreter.images import check_pixels
from interpreter.photos.area import area_taps, enlarged_area_taps
from interpreter.schema import Floats, Ints
from netdef.tensors import Tensor

GREY_OF_BGR = np.array([0.114, 0.587, 0.299], np.float32)
# ImageNet's principal components of colour, from AlexNet: a row each for blue, green and red.
_COMPONENTS = np.array(
    [[-148.818, -177.174, 107.1765], [-148.104, -1.1475, -207.57], [-144.7125, 183.396, 102.2295]]
) * [0.2175, 0.0188, 0.0045]
_CROP_ATTEMPTS = 10


def resized(pixels: Tensor, height: int, width: int) -> Tensor:
    check_pixels(height, width)
    grows = height > pixels.shape[0] or width > pixels.shape[1]
    for size in width, height:
        pixels = pixels.swapaxes(0, 1)
        taps = (enlarged_area_taps if grows else area_taps)(np.arange(size), len(pixels) / size)
        positions, weights = taps[0].clip(0, len(pixels) - 1).astype(int), taps[1].astype("f")
        pixels = np.einsum("tn,tnwc->nwc", weights, pixels[positions])
    return np.floor(pixels + 0.5)


@dataclass(frozen=True)
class Cropping:
    crop: int
    shorter_sides: Ints
    """The range of sizes that the shorter side is scaled to."""
    only_grows: bool
    warp: bool
    inception_style: bool
    mirror: bool

    @staticmethod
    def from_arguments(
        *,
        crop: int,
        scale: int = -1,
        minsize: int = -1,
        random_scale: Ints = (-1, -1),
        warp: bool = False,
        scale_jitter_type: Literal[0, 1] = 0,
        mirror: bool = False,
    ) -> "Cropping":
        least = minsize if -1 in random_scale else random_scale[0]
        if (scale > 0) == (least > 0):
            raise ValueError("it needs one of scale, minsize and random_scale")
        sides = (max(scale, least),) * 2 if -1 in random_scale else random_scale
        if len(sides) != 2 or not 0 < crop <= sides[0] <= sides[1]:
            raise ValueError(f"crop should be from 1 to the scaled side, {sides[0]}, not {crop}")
        return Cropping(crop, sides, scale <= 0, warp, bool(scale_jitter_type), mirror)

    def __call__(self, pixels: Tensor, random: np.random.Generator, is_test: bool) -> Tensor:
        patch = self._random_patch(pixels, random) if self.inception_style and not is_test else None
        pixels = self._scaled(pixels, random) if patch is None else patch
        room = np.subtract(pixels.shape[:2], self.crop)
        top, left = room // 2 if is_test else random.integers(room + 1)
        square = pixels[top : top + self.crop, left : left + self.crop]
        return square[:, ::-1] if self.mirror and not is_test and random.integers(2) else square

    def _scaled(self, pixels: Tensor, random: np.random.Generator) -> Tensor:
        least, most = self.shorter_sides
        side, (height, width) = int(random.integers(least, most + 1)), pixels.shape[:2]
        size = [side if self.warp else n * side // min(height, width) for n in (height, width)]
        if self.only_grows and size[0] <= height and size[1] <= width:
            return pixels
        return resized(pixels, *size)

    def _random_patch(self, pixels: Tensor, random: np.random.Generator) -> Tensor | None:
        """An Inception-style crop: 8% to 100% of the area, with an aspect from 3/4 to 4/3."""
        for _ in range(_CROP_ATTEMPTS):
            area = math.ceil(random.uniform(0.08, 1) * pixels[..., 0].size)
            aspect = random.uniform(3 / 4, 4 / 3)
            height, width = int(math.sqrt(area / aspect)), int(math.sqrt(area * aspect))
            room = np.subtract(pixels.shape[:2], [height, width])
            if height and width and room.min() >= 0:
                top, left = random.integers(room + 1)
                return resized(pixels[top : top + height, left : left + width], *[self.crop] * 2)
        return None


@dataclass(frozen=True)
class Colouring:
    jitters: Floats
    """The jitter ranges of saturation, brightness and contrast; empty if jitter is off."""
    lighting: float
    mean: Floats
    std: Floats

    @staticmethod
    def from_arguments(
        *,
        color_jitter: bool = False,
        img_saturation: float = 0.4,
        img_brightness: float = 0.4,
        img_contrast: float = 0.4,
        color_lighting: bool = False,
        color_lighting_std: float = 0.1,
        mean: float = 0.0,
        std: float = 1.0,
        mean_per_channel: Floats = (),
        std_per_channel: Floats = (),
    ) -> "Colouring":
        means, stds = mean_per_channel or (mean,), std_per_channel or (std,)
        if {len(means), len(stds)} - {1, 3}:
            raise ValueError("mean_per_channel and std_per_channel should hold three numbers")
        jitters = (img_saturation, img_brightness, img_contrast) if color_jitter else ()
        return Colouring(jitters, color_lighting_std if color_lighting else 0, means, stds)

    def __call__(self, pixels: Tensor, random: np.random.Generator, is_test: bool) -> Tensor:
        channels = pixels.shape[2]
        if channels == 3 and not is_test:
            for kind in random.permutation(len(self.jitters)):
                grey = pixels @ GREY_OF_BGR[:, None]
                towards = (grey, 0, grey.mean())[kind]
                change = random.uniform(-self.jitters[kind], self.jitters[kind])
                pixels = pixels * (1 + change) - towards * change
            pixels = pixels + _COMPONENTS @ random.normal(0, self.lighting, 3)
        return np.asarray((pixels - self.mean[:channels]) / self.std[:channels])
