"""A model's inputs, from the files that a command is given."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypeAlias

import numpy as np
import typer

from interpreter.images import IMAGE_SUFFIXES
from netbrew import preprocessing
from netbrew.data import Compose
from netbrew.model import Model
from netdef.errors import FormatError, InputError, NetbrewError, listing
from netdef.files import head_of
from netdef.formats import foreign, npz
from netdef.tensors import Tensor
from predictor.input_diagnosis import summary
from predictor.signature import image_info_of, signature_of

InputFiles: TypeAlias = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT | NAME=INPUT",
        help="An .npy or an image for each input, in order or by name, or an .npz of inputs. "
        "`run` answers for each further image in turn.",
        show_default=False,
    ),
]


def read_inputs(arguments: Sequence[str], names: Sequence[str], model: Model) -> dict[str, Tensor]:
    """Arrays by name. Files without a name go, in order, to those of `names` that are left.

    The model's preprocessing makes a batch of one from each image. A detector is told that
    image's size, unless its `im_info` is given too.
    """
    named: dict[str, Tensor] = {}
    unnamed: list[Tensor] = []
    steps = model.preprocessing
    image = None
    for argument in arguments:
        name, file = _split(argument)
        path = Path(file)
        if is_image(path):
            arrays = {"arr_0": (image := _read_image(path, steps))}
        else:
            arrays = _read_arrays(path)
        if name and name not in arrays and len(arrays) != 1:
            raise InputError(f"{file} holds {listing(arrays)}, and none of them is {name!r}")
        if name:
            named[name] = arrays[name] if name in arrays else arrays.popitem()[1]
        elif all(key.startswith("arr_") for key in arrays):  # saved without names
            unnamed += arrays.values()
        else:
            named.update(arrays)
    left = [name for name in names if name not in named]
    if len(unnamed) > len(left):  # as in Python, the rest replace blobs that the init net fills
        signature = signature_of(model)
        left = [name for name in signature.positional if name not in named]
        if len(unnamed) > len(left):
            raise InputError(f"{len(named) + len(unnamed)} inputs were given; {summary(signature)}")
    implied = {} if image is None else image_info_for(image, model)
    return implied | named | dict(zip(left, unnamed, strict=False))


def one_run_each(arguments: Sequence[str], count: int) -> list[list[str]]:
    """Split the arguments into runs of `count` inputs: extra images rerun with the same arrays."""
    images = [i for i, word in enumerate(arguments) if is_image(Path(word)) and not _split(word)[0]]
    taken = max(count - (len(arguments) - len(images)), 1)
    if len(images) <= taken:
        return [list(arguments)]
    if len(images) % taken:
        raise InputError(f"the model takes {taken} images at a time, but {len(images)} were given")
    runs = (images[start : start + taken] for start in range(0, len(images), taken))
    places = [i for i in range(len(arguments)) if i not in images[taken:]]
    return [[arguments[own[images.index(i)] if i in images else i] for i in places] for own in runs]


def _split(argument: str) -> tuple[str, str]:
    """Split NAME=FILE into the name, which may be empty, and the file."""
    name, equals, file = argument.partition("=")
    return (name, file) if equals and not Path(argument).exists() else ("", argument)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def image_info_for(image: Tensor, model: Model) -> dict[str, Tensor]:
    """A detector's `im_info`, with a scale of 1 so that boxes refer to the preprocessed image."""
    size = image.shape[1:3] if image.shape[3] <= 4 else image.shape[2:]
    return dict.fromkeys(image_info_of(model.predict_net), np.array([[*size, 1]], np.float32))


def _read_image(path: Path, steps: Compose | None) -> Tensor:
    encoded = path.read_bytes()
    if steps is None:
        preprocessing.refuse_to_guess(str(path))
    try:
        return np.asarray(preprocessing.for_files(steps)(encoded))[None]
    except NetbrewError as error:
        raise type(error)(f"{path}: {error}") from error


def _read_arrays(path: Path) -> dict[str, Tensor]:
    if path.suffix.lower() in (".pb", ".pbtxt", ".onnx"):
        raise InputError(
            f"{path} should be an .npy, an .npz or an image. A model's files come first: "
            "its folder, any one of them, or its weights and its predict net"
        )
    head = head_of(path)
    foreign.check_download(head, str(path))
    if head.startswith(b"PK"):
        return dict(npz.read(path))
    try:
        return {"arr_0": np.asarray(np.lib.format.open_memmap(path, "r"))}
    except npz.MALFORMED:
        raise FormatError(
            f"{path} is not a whole .npy or .npz file of plain arrays, nor named like an image"
        ) from None
