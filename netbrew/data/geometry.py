"""Transforms that move pixels: resizing, cropping and flipping.

They give back the form that they are given. Arrays get OpenCV's pixels and Pillow images get
Pillow's, as in MindSpore. An array may be a batch: [..., height, width, channels].
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from interpreter.images import check_pixels
from netbrew.data.arguments import Size, check_count, check_fraction, check_image_size, check_range
from netbrew.data.pictures import Picture, ToPIL, as_pixels, is_pillow
from netbrew.data.randomness import random
from netbrew.data.resampling import Inter, resample
from netbrew.data.rows import Array
from netdef.limits import check_size

_PILLOW_FILTERS = {
    Inter.NEAREST: "NEAREST",
    Inter.ANTIALIAS: "LANCZOS",
    Inter.BILINEAR: "BILINEAR",
    Inter.BICUBIC: "BICUBIC",
    Inter.AREA: "BOX",
    Inter.PILCUBIC: "BICUBIC",
}
ONLY_IN_PILLOW = (Inter.ANTIALIAS, Inter.PILCUBIC)
_WHOLE = (slice(None), slice(None))


@dataclass
class Resize:
    """Resize to (height, width), or set the short side to one number and keep the proportions."""

    size: Size
    interpolation: Inter = Inter.BILINEAR

    def __post_init__(self) -> None:
        self.size = check_image_size(self.size)
        self.interpolation = Inter(self.interpolation)

    def __call__(self, image: Picture) -> Picture:
        return _resize(image, self._size_for(image), self.interpolation)

    def _size_for(self, image: Picture) -> tuple[int, int]:
        """The height and width that `image` will get."""
        height, width = _size_of(image, "Resize")
        if not isinstance(self.size, int):
            return height_and_width(self.size)
        long_side = self.size * max(height, width) // min(height, width)
        return (self.size, long_side) if height < width else (long_side, self.size)


@dataclass
class CenterCrop:
    """Cut out the middle, as (height, width) or a square. A smaller image is padded with zeros."""

    size: Size

    def __post_init__(self) -> None:
        self.size = check_image_size(self.size)

    def __call__(self, image: Picture) -> Picture:
        height, width = _size_of(image, "CenterCrop")
        new_height, new_width = height_and_width(self.size)
        top = _margin(height - new_height, is_pillow(image))
        left = _margin(width - new_width, is_pillow(image))
        return _crop(image, top, left, new_height, new_width)


@dataclass
class ResizeAndCrop:
    """A Resize and then a CenterCrop, computing only the pixels that are kept."""

    resize: Resize
    crop: CenterCrop

    def __call__(self, image: Picture) -> Picture:
        size, kept = self.resize._size_for(image), height_and_width(self.crop.size)
        top, left = (size[0] - kept[0]) // 2, (size[1] - kept[1]) // 2
        if is_pillow(image) or top < 0 or left < 0:
            return self.crop(self.resize(image))
        window = (slice(top, top + kept[0]), slice(left, left + kept[1]))
        return _resize(image, size, self.resize.interpolation, window)


@dataclass
class RandomResizedCrop:
    """Crop a region of random area and aspect ratio, and resize it."""

    size: Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Inter = Inter.BILINEAR
    max_attempts: int = 10

    def __post_init__(self) -> None:
        self.size = check_image_size(self.size)
        self.scale = check_range("scale", self.scale)
        self.ratio = check_range("ratio", self.ratio)
        self.interpolation = Inter(self.interpolation)
        check_count("max_attempts", self.max_attempts)
        if not self.scale[1] or not self.ratio[0]:
            raise ValueError(f"scale {self.scale} and ratio {self.ratio} leave nothing to crop")

    def __call__(self, image: Picture) -> Picture:
        box = self._box(*_size_of(image, "RandomResizedCrop"))
        return _resize(_crop(image, *box), height_and_width(self.size), self.interpolation)

    def _box(self, height: int, width: int) -> tuple[int, int, int, int]:
        draw = random()
        for _ in range(self.max_attempts):
            area = height * width * draw.uniform(self.scale[0], self.scale[1])
            ratio = math.exp(draw.uniform(*np.log(self.ratio)))
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                top, left = draw.integers([height - rows + 1, width - columns + 1])
                return int(top), int(left), rows, columns
        # Nothing fitted: take the largest middle part whose ratio is allowed.
        rows = max(1, min(height, round(width / self.ratio[0])))
        columns = max(1, min(width, round(height * self.ratio[1])))
        return (height - rows) // 2, (width - columns) // 2, rows, columns


@dataclass
class _RandomFlip:
    prob: float = 0.5

    def __post_init__(self) -> None:
        check_fraction("prob", self.prob)

    def _flip(self, image: Picture, axis: int, pillow_name: str) -> Picture:
        if not is_pillow(image):
            image = as_pixels(image, type(self).__name__)
        if random().random() >= self.prob:
            return image
        if is_pillow(image):
            from PIL.Image import Transpose

            return image.transpose(Transpose[pillow_name])
        return _for_each(image, lambda pixels: np.flip(pixels, axis).copy())


class RandomHorizontalFlip(_RandomFlip):
    """Mirror left and right with probability `prob`."""

    def __call__(self, image: Picture) -> Picture:
        return self._flip(image, 1, "FLIP_LEFT_RIGHT")


class RandomVerticalFlip(_RandomFlip):
    """Mirror top and bottom with probability `prob`."""

    def __call__(self, image: Picture) -> Picture:
        return self._flip(image, 0, "FLIP_TOP_BOTTOM")


def height_and_width(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def _size_of(image: Picture, transform: str) -> tuple[int, int]:
    if is_pillow(image):
        return image.height, image.width
    shape = as_pixels(image, transform).shape
    return height_and_width(shape if len(shape) == 2 else shape[-3:-1])


def _margin(spare: int, as_pillow: bool) -> int:
    """The offset of a centred crop. MindSpore rounds it one way for Pillow, another for arrays."""
    return round(spare / 2) if as_pillow else spare // 2


def _for_each(images: Picture, change: Callable[[Array], Array]) -> Array:
    """Apply a function of [height, width, channels] to a grey image, a colour one or a batch."""
    array = np.asarray(images)
    if array.ndim == 2:
        return change(array[..., None])[..., 0]
    return change(array) if array.ndim == 3 else np.stack([_for_each(i, change) for i in array])


def _resize(
    image: Picture,
    size: tuple[int, int],
    interpolation: Inter,
    window: tuple[slice, slice] = _WHOLE,
) -> Picture:
    check_pixels(*size)
    if is_pillow(image):
        from PIL.Image import Resampling

        return image.resize(size[::-1], Resampling[_PILLOW_FILTERS[interpolation]])

    def resize_one(pixels: Array) -> Array:
        check_size((*size, pixels.shape[2]), pixels.dtype)
        if interpolation in ONLY_IN_PILLOW:
            return np.atleast_3d(np.array(_resize(ToPIL()(pixels), size, interpolation)))[window]
        return resample(pixels, size, interpolation, window)

    return _for_each(image, resize_one)


def _crop(image: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """A part of the image, with zeros where it reaches past the edge."""
    check_pixels(height, width)
    if is_pillow(image):
        return image.crop((left, top, left + width, top + height))

    def crop_one(pixels: Array) -> Array:
        inside = pixels[max(top, 0) : top + height, max(left, 0) : left + width]
        part = np.zeros((height, width, pixels.shape[2]), pixels.dtype)
        part[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
        return part

    return _for_each(image, crop_one)
