"""The arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from netdef.tensors import Shape

ModelPath: TypeAlias = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="A folder with init_net.pb and predict_net.pb, or any other file of a model.",
        show_default=False,
    ),
]
Shapes: TypeAlias = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="NAME=1,3,224,224", help="An input's shape. May be repeated."),
]
Backend: TypeAlias = Annotated[
    str, typer.Option(metavar="NAME", help="auto, native, numpy or reference.")
]
Threads: TypeAlias = Annotated[
    int | None, typer.Option(min=1, help="By default, one for each core.", show_default=False)
]


def parse_shapes(options: list[str] | None) -> dict[str, Shape]:
    shapes = {}
    for option in options or ():
        name, _, sizes = option.rpartition("=")
        if not name or not re.fullmatch(r"[\[(]?\s*(\d+\s*([,x]\s*|$|(?=[\])])))*[\])]?", sizes):
            raise typer.BadParameter(
                f"{option!r} is not like data=1,3,224,224", param_hint="--shape"
            )
        shapes[name] = tuple(map(int, re.findall(r"\d+", sizes)))
    return shapes
