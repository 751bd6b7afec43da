"""Transforms of each pixel's values, and of the order in which they are laid out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from netbrew.data.arguments import check_range, check_type
from netbrew.data.pictures import Picture, ToPIL, as_pixels, described, is_pillow
from netbrew.data.randomness import random
from netbrew.data.resampling import saturate
from netbrew.data.rows import Array
from netdef.errors import InputError

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass
class RgbToBgr:
    """Reverse the three channels. `is_hwc` is needed only if the shape is ambiguous."""

    is_hwc: bool | None = None

    def __post_init__(self) -> None:
        if self.is_hwc is not None:
            self.is_hwc = bool(self.is_hwc)

    def __call__(self, image: Picture) -> Array:
        pixels = as_pixels(image, "RgbToBgr")
        allowed = {None: (-1, -3), True: (-1,), False: (-3,)}[self.is_hwc]
        axes = [axis for axis in allowed if pixels.ndim > 2 and pixels.shape[axis] == 3]
        if not axes:
            layout = {None: "first or last", True: "last", False: "first"}[self.is_hwc]
            raise InputError(f"RgbToBgr needs 3 channels, {layout}; got {described(pixels)}")
        if len(axes) > 1:
            raise InputError(
                f"RgbToBgr: either end of {list(pixels.shape)} could be the channels; give is_hwc"
            )
        return np.stack(list(np.moveaxis(pixels, axes[0], 0))[::-1], axis=axes[0])


@dataclass
class Grayscale:
    """Turn a colour image grey, with one channel or with three equal ones."""

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        if self.num_output_channels not in (1, 3):
            raise ValueError(f"num_output_channels must be 1 or 3, got {self.num_output_channels}")

    def __call__(self, image: Picture) -> Picture:
        grey = ToPIL()(image).convert("L")
        if self.num_output_channels == 3:
            grey = grey.convert("RGB")
        return grey if is_pillow(image) else np.atleast_3d(np.array(grey))


@dataclass
class Rescale:
    """`image * rescale + shift`, in float32."""

    rescale: float
    shift: float

    def __post_init__(self) -> None:
        self.rescale, self.shift = float(self.rescale), float(self.shift)

    def __call__(self, image: Picture) -> Array:
        result = np.array(image, np.float32)
        result *= np.float32(self.rescale)
        result += np.float32(self.shift)
        return result


@dataclass
class Normalize:
    """`(image - mean) / std` for each channel, in float32. One value stands for all channels."""

    mean: Sequence[float]
    std: Sequence[float]
    is_hwc: bool = True

    def __post_init__(self) -> None:
        self.mean, self.std = tuple(map(float, self.mean)), tuple(map(float, self.std))
        if not self.mean or len(self.mean) != len(self.std):
            raise ValueError(f"mean {self.mean} and std {self.std} need a value for each channel")
        if not all(std > 0 for std in self.std):
            raise ValueError(f"std must be positive, got {self.std}")

    def __call__(self, image: Picture) -> Array:
        result = as_pixels(image, "Normalize").astype(np.float32, order="C")
        channels = 1 if result.ndim == 2 else result.shape[-1 if self.is_hwc else -3]
        if len(self.mean) not in (1, channels):
            raise InputError(
                f"Normalize has {len(self.mean)} means for the {channels} channel(s) of "
                f"{list(result.shape)}; is is_hwc={self.is_hwc} right?"
            )
        statistics = np.array([self.mean, self.std], np.float32)
        if self.is_hwc and len(self.mean) > 1:
            # Whole lines at a time, because numpy is slow on an innermost axis of three.
            values = result.reshape(-1, result.shape[-2] * channels)
            mean, std = np.tile(statistics, result.shape[-2])
        else:
            values = np.atleast_3d(result)
            mean, std = statistics[..., None, None]
        values -= mean
        values /= std
        return result


@dataclass
class HWC2CHW:
    """Move the channels from last to first. An image without a channel axis stays as it is."""

    def __call__(self, image: Picture) -> Array:
        pixels = as_pixels(image, "HWC2CHW")
        return pixels if pixels.ndim == 2 else np.ascontiguousarray(np.moveaxis(pixels, -1, -3))


@dataclass
class ToTensor:
    """Divide by 255 and move the channels first."""

    output_type: DTypeLike = "float32"

    def __post_init__(self) -> None:
        self.output_type = check_type(self.output_type)

    def __call__(self, image: Picture) -> Array:
        planes = HWC2CHW()(np.atleast_3d(as_pixels(image, "ToTensor")))
        precision = np.promote_types(self.output_type, np.float32)
        # These differ in the last bit. MindSpore divides Pillow images and multiplies arrays.
        scale, by = (np.divide, 255) if is_pillow(image) else (np.multiply, 1 / 255)
        scaled: Array = scale(planes, by, dtype=precision)
        return scaled.astype(self.output_type, copy=False)


@dataclass
class RandomColor:
    """`t * image + (1 - t) * grey`, with `t` uniform in `degrees`: 0 is grey and 1 is no change."""

    degrees: Sequence[float] = (0.1, 1.9)

    def __post_init__(self) -> None:
        self.degrees = check_range("degrees", self.degrees)

    def __call__(self, image: Picture) -> Picture:
        t = float(random().uniform(self.degrees[0], self.degrees[1]))
        if is_pillow(image):
            from PIL import ImageEnhance

            return ImageEnhance.Color(image).enhance(t)
        pixels = as_pixels(image, "RandomColor")
        if pixels.ndim < 3 or pixels.shape[-1] != 3:
            raise InputError(f"RandomColor takes [height, width, 3], got {described(pixels)}")
        grey = saturate(pixels @ _LUMA, pixels.dtype)[..., None]
        return saturate(t * pixels + (1 - t) * grey, pixels.dtype)
