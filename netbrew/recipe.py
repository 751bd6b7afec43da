"""A model's transforms, in the form that exported C runs.

Resizing and cropping are read from their steps. The rest acts on each byte by itself, so it is run
on all 256 of them, and C looks the results up.
"""

import numpy as np

from exporter.c.photos import Crop, Recipe
from netbrew import data, preprocessing
from netbrew.data.compose import Operation, flattened
from netbrew.data.geometry import ONLY_IN_PILLOW, height_and_width
from netbrew.data.pictures import Picture, is_pillow
from netdef.errors import InputError
from netdef.tensors import Tensor

_FILTERS = {data.Inter.ANTIALIAS: "LANCZOS", data.Inter.PILCUBIC: "BICUBIC"}


def recipe_of(steps: data.Compose) -> Recipe:
    """Convert the steps to a Recipe. Raises InputError for steps that C cannot run."""
    listed = list(flattened(preprocessing.for_pixels(steps)))
    # Trace at two sizes, since a step that pads or crops to one of them would go unnoticed.
    recipe, _ = (_traced(listed, _ramp(*size)) for size in ((5, 256), (6, 257)))
    return recipe


def _ramp(height: int, width: int) -> Tensor:
    return np.tile(np.arange(width).astype(np.uint8)[:, None], (height, 1, 3))


def _traced(steps: list[Operation], ramp: Tensor) -> Recipe:
    recipe = Recipe()
    image: Picture = ramp
    for step in steps:
        mixes_pixels = isinstance(step, data.Resize | data.CenterCrop | data.Grayscale)
        if mixes_pixels and not _is_still(image, ramp, recipe):
            raise InputError(f"{type(step).__name__} comes after arithmetic; put it before")
        if isinstance(step, data.Resize):
            _add_resize(recipe, step, is_pillow(image))
        elif isinstance(step, data.CenterCrop):
            _add_crop(recipe, step, is_pillow(image))
        else:
            _add_colours(recipe, step)
            image = step(image)

    result = np.asarray(image)
    recipe.channels_first = result.shape[1:] == ramp.shape[:2]
    planes = result if recipe.channels_first else np.moveaxis(result, -1, 0)
    if planes.shape[1:] != ramp.shape[:2]:
        raise InputError("a step pads, cuts or turns the image's rows and columns")
    recipe.levels = planes[:, 0, :256]
    return recipe


def _is_still(image: Picture, ramp: Tensor, recipe: Recipe) -> bool:
    """Whether the image still equals the ramp, apart from a conversion to grey."""
    pixels = np.atleast_3d(np.asarray(image))
    expected = ramp[..., : pixels.shape[-1]] if recipe.grey_first or recipe.grey_last else ramp
    return pixels.dtype == np.uint8 and np.array_equal(pixels, expected)


def _add_resize(recipe: Recipe, step: data.Resize, as_pillow: bool) -> None:
    if recipe.resizes or recipe.last_crop.size[0]:
        raise InputError("it resizes once, after at most one crop")
    if isinstance(step.size, int):
        recipe.short_side = step.size
    else:
        recipe.size = height_and_width(step.size)
    recipe.filter = _FILTERS.get(step.interpolation, step.interpolation.name)
    recipe.as_pillow = as_pillow or step.interpolation in ONLY_IN_PILLOW


def _add_crop(recipe: Recipe, step: data.CenterCrop, as_pillow: bool) -> None:
    crop = Crop(height_and_width(step.size), rounds_to_even=as_pillow)
    if recipe.last_crop.size[0]:
        raise InputError("it crops at most once on either side of resizing")
    if recipe.resizes or recipe.first_crop.size[0]:
        recipe.last_crop = crop
    else:
        recipe.first_crop = crop


def _add_colours(recipe: Recipe, step: Operation) -> None:
    if isinstance(step, data.RgbToBgr):
        recipe.reverses_channels = not recipe.reverses_channels
    elif isinstance(step, data.Grayscale) and recipe.reverses_channels:
        raise InputError("Grayscale comes after RgbToBgr; put it before")
    elif isinstance(step, data.Grayscale):
        recipe.grey_first |= not recipe.resizes
        recipe.grey_last |= recipe.resizes
