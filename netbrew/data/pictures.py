"""The two forms of an image, a Pillow image and an array, and the transforms between them."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np

from interpreter.images import decode_image, decode_pixels
from netbrew.data.rows import Array, as_column
from netdef.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

Picture: TypeAlias = "Image | Array"


@dataclass
class Decode:
    """Turn the bytes of an image file into upright RGB pixels of shape [height, width, 3]."""

    to_pil: bool = False

    def __call__(self, encoded: bytes | Array) -> Picture:
        array = as_column(encoded)
        if array.ndim > 1 or not (array.dtype == np.uint8 or array.dtype.kind == "S"):
            raise InputError(
                f"Decode takes the bytes of an image file, got {described(array)}"
                + ("; is it decoded already?" if array.ndim > 1 else "")
            )
        return (decode_image if self.to_pil else decode_pixels)(array.tobytes())


@dataclass
class ToPIL:
    """Turn an array into a Pillow image, which the transforms that follow treat as Pillow does."""

    def __call__(self, image: Picture) -> Image:
        from PIL import Image

        if is_pillow(image):
            return image
        pixels = as_pixels(image, "ToPIL")
        if pixels.ndim == 3 and pixels.shape[2] == 1:
            pixels = pixels[..., 0]
        is_colour = pixels.ndim == 3 and pixels.shape[2] <= 4 and pixels.dtype == np.uint8
        if pixels.ndim != 2 and not is_colour:
            raise InputError(f"ToPIL takes uint8 [height, width, 1 to 4], got {described(pixels)}")
        return Image.fromarray(pixels)


@dataclass
class ToNumpy:
    """Turn a Pillow image into an array."""

    def __call__(self, image: Picture) -> Array:
        return np.array(image)


def is_pillow(image: object) -> TypeGuard[Image]:
    """Whether `image` is a Pillow image, without importing Pillow to find out."""
    pillow = sys.modules.get("PIL.Image")
    return isinstance(image, getattr(pillow, "Image", ()))


def as_pixels(image: Any, transform: str) -> Array:
    """`image` as an array of [height, width] or [..., height, width, channels]."""
    pixels = as_column(image)
    if pixels.ndim < 2 or pixels.dtype.kind not in "buif" or not pixels.size:
        hint = "; Decode it first" if pixels.ndim == 1 and pixels.dtype == np.uint8 else ""
        raise InputError(f"{transform} takes an image, got {described(pixels)}{hint}")
    return pixels


def described(array: Array) -> str:
    """An array's type and shape, for messages."""
    return f"{array.dtype} of shape {list(array.shape)}"
