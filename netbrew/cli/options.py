"""The arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from netdef import extras
from netdef.dataflow import free_blobs
from netdef.errors import InputError, listing
from netdef.formats.folders import in_order, is_other_file
from netdef.model import AnyModel
from netdef.tensors import Shape

_DTYPES = [
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
]
_SIZE = r"(\d+)(?:\s*\.\.\s*(\d+))?"
_MODEL_HELP = "A model's folder, any one of its files, or its weights and its predict net."


def _one_or_two(context: typer.Context, paths: list[Path] | None) -> list[Path]:
    """Check MODEL's paths. Typer fills the next argument first, so its absence shows here too."""
    if not paths:
        *_, last = (p for p in context.command.params if p.param_type_name == "argument")
        context.fail(f"Missing argument {last.metavar!r}.")
    if len(paths) == 1:
        return paths
    if len(paths) > 2 or not is_other_file(paths[0], paths[1], may_be_input=False):
        raise typer.BadParameter(
            f"{listing(paths, 3)} are not the files of one model; "
            "if the shell has expanded a pattern, put that in quotes"
        )
    return list(in_order(*paths))


ModelFiles: TypeAlias = Annotated[
    list[Path],
    typer.Argument(
        metavar="MODEL",
        help=_MODEL_HELP,
        show_default=False,
        callback=_one_or_two,
        default_factory=list,
    ),
]
ModelPath: TypeAlias = Annotated[
    Path, typer.Argument(metavar="MODEL", help=_MODEL_HELP, show_default=False)
]
"""For a command whose inputs follow. `split_model` finds a second file among those."""
Shapes: TypeAlias = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="NAME=1,3,224,224", help="An input's shape. May be repeated."),
]
ShapesOrRanges: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="NAME=1,3,224,224",
        help="An input's shape. May be repeated. For C, a size may be a range, like 8..256.",
    ),
]
Ranges: TypeAlias = dict[str, tuple[int | range, ...]]
Dtypes: TypeAlias = Annotated[
    list[str] | None,
    typer.Option("--dtype", metavar="NAME=int32", help="An input's type. May be repeated."),
]
Backend: TypeAlias = Annotated[
    str, typer.Option(metavar="NAME", help="auto, native, numpy or reference.")
]
Threads: TypeAlias = Annotated[
    int | None, typer.Option(min=1, help="By default, one for each core.", show_default=False)
]
NoWinograd: TypeAlias = Annotated[
    bool,
    typer.Option(
        "--no-winograd", help="Convolve more slowly, so that a huge value spoils only its windows."
    ),
]


def split_model(model: Path, inputs: list[str] | None) -> tuple[list[Path], list[str]]:
    """The model's files, and the arguments after them."""
    if inputs and is_other_file(model, Path(inputs[0]), may_be_input=True):
        return list(in_order(model, Path(inputs[0]))), inputs[1:]
    return [model], inputs or []


def parse_ranges(options: list[str] | None) -> Ranges:
    """Parse --shape options. A size like 8..256 is an inclusive range."""
    shapes: Ranges = {}
    for option in options or ():
        name, _, sizes = option.rpartition("=")
        if not name or not re.fullmatch(
            rf"[\[(]?\s*({_SIZE}\s*([,x]\s*|$|(?=[\])])))*[\])]?", sizes
        ):
            raise typer.BadParameter(
                f"{option!r} is not like data=1,3,224,224", param_hint="--shape"
            )
        ends = [(int(low), int(high or low)) for low, high in re.findall(_SIZE, sizes)]
        if any(low > high for low, high in ends):
            raise typer.BadParameter(f"a range in {option!r} does not rise", param_hint="--shape")
        shapes[name] = tuple(low if low == high else range(low, high + 1) for low, high in ends)
    return shapes


def largest_shapes(ranges: Ranges) -> dict[str, Shape]:
    return {
        name: tuple(size[-1] if isinstance(size, range) else size for size in shape)
        for name, shape in ranges.items()
    }


def parse_shapes(options: list[str] | None) -> dict[str, Shape]:
    if (shapes := largest_shapes(ranges := parse_ranges(options))) != ranges:
        raise typer.BadParameter("a range of sizes is only for export --to c", param_hint="--shape")
    return shapes


def parse_dtypes(options: list[str] | None) -> dict[str, str]:
    dtypes = {}
    for option in options or ():
        name, _, dtypes[name] = option.rpartition("=")
        if not name or dtypes[name] not in _DTYPES:
            raise typer.BadParameter(
                f"{option!r} is not like ids=int32, with one of {', '.join(_DTYPES)}",
                param_hint="--dtype",
            )
    return dtypes


def with_dtypes(model: AnyModel, dtypes: dict[str, str]) -> AnyModel:
    """The model, which now records these types for its inputs."""
    if dtypes:
        net = model.predict_net
        if unknown := dtypes.keys() - {*free_blobs(net.op)}:
            raise InputError(f"the model has no input {listing(sorted(unknown))}")
        extras.set_input_dtypes(net, extras.input_dtypes(net) | dtypes)
    return model
