"""A model's inputs, from the files that a command is given."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypeAlias
from zipfile import BadZipFile

import numpy as np
import typer

from netdef.errors import FormatError, InputError, listing
from netdef.tensors import Tensor

InputFiles: TypeAlias = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[INPUT | NAME=INPUT]...",
        help="An .npy for each input, in order or by name, or an .npz of inputs by name.",
        show_default=False,
    ),
]


def read_inputs(arguments: Sequence[str], names: Sequence[str]) -> dict[str, Tensor]:
    """Arrays by name. Files without a name go, in order, to those of `names` that are left."""
    named: dict[str, Tensor] = {}
    unnamed: list[Tensor] = []
    for argument in arguments:
        name, equals, file = argument.partition("=")
        if not equals or Path(argument).exists():
            name, file = "", argument
        arrays = _read_arrays(Path(file))
        if name and name not in arrays and len(arrays) != 1:
            raise InputError(f"{file} holds {listing(arrays)}, and none of them is {name!r}")
        if name:
            named[name] = arrays[name] if name in arrays else arrays.popitem()[1]
        elif all(key.startswith("arr_") for key in arrays):  # saved without names
            unnamed += arrays.values()
        else:
            named.update(arrays)
    left = [name for name in names if name not in named]
    if len(unnamed) > len(left):
        raise InputError(
            f"{len(named) + len(unnamed)} inputs were given, but the model takes {listing(names)}"
        )
    return named | dict(zip(left, unnamed, strict=False))


def _read_arrays(path: Path) -> dict[str, Tensor]:
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return {"arr_0": np.asarray(loaded)}
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, BadZipFile):
        raise FormatError(f"{path} is not a whole .npy or .npz file of plain arrays") from None
