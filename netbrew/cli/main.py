"""The list of subcommands, and how failures are reported."""

import io
import sys
import warnings
from dataclasses import fields
from typing import Annotated

import typer

from netbrew import __version__
from netbrew.cli.bench import bench
from netbrew.cli.bundling import CommandWithBundle
from netbrew.cli.check import check
from netbrew.cli.export import export
from netbrew.cli.inspect import inspect
from netbrew.cli.predict import predict
from netbrew.cli.run import run
from netbrew.cli.terminal import escaped_lines, with_escaped_output
from netdef.errors import NetbrewError
from netdef.limits import limits

_LIMITS = [field.name for field in fields(limits)]

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's tables show a type beside every flag
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in (run, predict, inspect, bench, check):
    app.command(no_args_is_help=True)(with_escaped_output(command))
app.command(no_args_is_help=True, cls=CommandWithBundle)(with_escaped_output(export))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"netbrew {__version__}")
        raise typer.Exit


@app.callback()
def netbrew(
    limit: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=N", help=f"Change a limit: {', '.join(_LIMITS)}."),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Run, inspect and convert models of Caffe2, Caffe and ONNX."""
    for setting in limit or ():
        name, _, amount = setting.partition("=")
        if name not in _LIMITS or not amount.isdecimal():
            raise typer.BadParameter(f"{setting!r} is not NAME=N with one of {', '.join(_LIMITS)}")
        setattr(limits, name, int(amount))


def _signed(message: object) -> str:
    return escaped_lines(f"netbrew: {message}")


def _one_line(message: object, *_: object, **__: object) -> str:
    return f"{_signed(message)}\n"


def main() -> None:
    warnings.formatwarning = _one_line
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is escaped
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="netbrew")
    except NetbrewError as error:
        sys.exit(_signed(error))
    except MemoryError as error:
        sys.exit(_signed(f"out of memory: {error}"))
    except OSError as error:
        sys.exit(_signed(f"{error.filename}: {error.strerror}" if error.filename else error))
