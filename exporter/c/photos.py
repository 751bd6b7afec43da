"""Fills in src/photo/, whose code turns a camera's buffer into the model's first input."""

import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from exporter.c.ports import Port
from exporter.c.printing import initialiser
from netdef.errors import InputError, NetbrewError
from netdef.model import Model
from netdef.tensors import Tensor
from predictor.conversion import convert

_LONGEST_SIDE = 1 << 24  # as in src/photo/prepare.h


class Crop(NamedTuple):
    """A centre crop. Half of an odd margin is rounded either to even or down."""

    size: tuple[int, int] = (0, 0)
    rounds_to_even: bool = False


@dataclass
class Recipe:
    """Preprocessing steps, in the fixed order that C runs them. A skipped step has sizes of 0."""

    grey_first: bool = False
    first_crop: Crop = field(default_factory=Crop)
    short_side: int = 0
    size: tuple[int, int] = (0, 0)
    filter: str = "NEAREST"
    as_pillow: bool = False
    last_crop: Crop = field(default_factory=Crop)
    grey_last: bool = False
    reverses_channels: bool = False
    channels_first: bool = False
    levels: Tensor = field(default_factory=lambda: np.empty((0, 256)))
    """For each input channel, a lookup table from a pixel's byte to its input value."""

    @property
    def resizes(self) -> bool:
        return bool(self.short_side or self.size[0])


@runtime_checkable
class _HasTransforms(Protocol):
    """The public Model, which knows about transforms. This package does not."""

    def _recipe(self) -> Recipe | None: ...


def photo_gaps(
    model: Model, inputs: Sequence[Port], image_info: Sequence[str], varies: bool
) -> dict[str, object]:
    """Warns if the model has preprocessing that the library cannot do."""
    gaps: dict[str, object] = {"resizer": None}
    try:
        if isinstance(model, _HasTransforms) and (recipe := model._recipe()):
            gaps = _tables(recipe, inputs[0])
    except NetbrewError as error:
        warnings.warn(f"the library has no call to prepare a photo: {error}", stacklevel=4)
    photos = bool(gaps["resizer"])
    told = [port.name in image_info and port.largest[-1:] == (3,) for port in inputs]
    return gaps | {
        "photos": int(photos),
        "no_photos": not photos,
        "photos_fixed": photos and not varies,
        "photos_vary": photos and varies,
        "as_pillow": gaps["resizer"] == "pillow",
        "as_opencv": gaps["resizer"] == "opencv",
        "is_image_info": initialiser(tuple(told)),
    }


def _tables(recipe: Recipe, port: Port) -> dict[str, object]:
    sides = _sides(recipe, port)
    if max(recipe.short_side, *recipe.size, *recipe.first_crop.size) > _LONGEST_SIDE:
        raise InputError(f"a step makes a side of more than {_LONGEST_SIDE:,} pixels")
    if port.quantisation or port.dtype.name in ("float16", "float64"):
        raise InputError(f"the input {port.name!r} is neither float32 nor plain integers")
    levels = np.asarray(convert(port.name, recipe.levels, port.dtype))
    fields = {name: value for name, value in vars(recipe).items() if name != "levels"}
    resizer, kind = "pillow" if fields.pop("as_pillow") else "opencv", fields.pop("filter")
    steps = [f".{name} = {initialiser(value)}" for name, value in fields.items()]
    rows = ", ".join(initialiser(tuple(row)) for row in levels)
    return {
        "resizer": resizer,
        "recipe": "{\n    " + ",\n    ".join([f".filter = {kind}", *steps]) + "}",
        "channels": len(levels),
        "channels_first": int(recipe.channels_first),
        "levels": textwrap.indent(textwrap.fill(rows, 96, break_on_hyphens=False), "    "),
        "least_photo": initialiser(tuple(side[0] for side in sides)),
        "most_photo": initialiser(tuple(side[-1] for side in sides)),
    }


def _sides(recipe: Recipe, port: Port) -> tuple[range, ...]:
    """The heights and widths that the input may have. Raises if the recipe's result cannot fit."""
    resized = recipe.size if recipe.resizes else recipe.first_crop.size
    size = recipe.last_crop.size if recipe.last_crop.size[0] else resized
    made = (len(recipe.levels), *size) if recipe.channels_first else (*size, len(recipe.levels))
    fit = (not length or length in axis for length, axis in zip(made, port.axes[1:], strict=False))
    if len(port.axes) != 4 or not all(fit):
        spelled = ", ".join(str(length or "any") for length in made)
        raise InputError(f"the steps give [1, {spelled}], but {port.name!r} is {port.spelled}")
    return port.axes[2:] if recipe.channels_first else port.axes[1:3]
