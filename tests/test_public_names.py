"""Pins what programs may rely on. A line of public_names.txt may gain arguments, and never goes.

After adding a name, an argument or a flag: `python -m tests.test_public_names`.
"""

import dataclasses
import importlib
import inspect
import pkgutil
from enum import EnumMeta
from itertools import takewhile
from pathlib import Path
from types import FunctionType

import typer

import caffe2
import netbrew
from exporter.shrinking.report import Shrunk
from netbrew.cli.main import app

PINNED = Path(__file__).with_name("public_names.txt")
MEMBERS = (FunctionType, property, classmethod, staticmethod)
OURS = ("caffe2", "netbrew", "exporter", "predictor", "interpreter", "netdef")


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).split(".")[0] in OURS


def arguments_of(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ""
    plain = [p.replace(annotation=p.empty, default=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(plain))


def members_of(kind, exported):
    """Methods and properties, less those that are listed under a base class."""
    owners = [kind, *takewhile(lambda base: base not in exported, kind.__mro__[1:])]
    for owner in filter(is_ours, owners):
        for name, member in vars(owner).items():
            if not name.startswith("_") and isinstance(member, MEMBERS):
                yield name + arguments_of(getattr(kind, name))


def described(path, module):
    exported = [getattr(module, name) for name in module.__all__]
    for name, thing in zip(module.__all__, exported, strict=True):
        if inspect.ismodule(thing):
            yield from described(f"{path}.{name}", thing)
        elif isinstance(thing, EnumMeta):
            yield from (f"{path}.{name}.{member}" for member in thing.__members__)
        else:
            yield f"{path}.{name}{arguments_of(thing) if is_ours(thing) else ''}"
            if inspect.isclass(thing):
                yield from (f"{path}.{name}.{member}" for member in members_of(thing, exported))


def attributes():
    """Of objects whose classes have no public name."""
    yield from (f"netbrew.limits.{field.name}" for field in dataclasses.fields(netbrew.limits))
    fields = (field.name for field in dataclasses.fields(Shrunk) if field.name[0] != "_")
    yield from (f"netbrew.shrink().{name}" for name in (*fields, *members_of(Shrunk, [])))


def flags():
    program = typer.main.get_command(app)
    for name, command in {"": program, **program.commands}.items():
        for parameter in command.params:
            for flag in parameter.opts + parameter.secondary_opts:
                if flag.startswith("-"):
                    yield " ".join(filter(None, ["$ netbrew", name, flag]))


def caffe2_modules():
    for module in pkgutil.walk_packages(caffe2.__path__, "caffe2."):
        importlib.import_module(module.name)
        if "._" not in module.name or module.name.endswith("._import_c_extension"):
            yield f"import {module.name}"


def public_names():
    return sorted({*described("netbrew", netbrew), *attributes(), *flags(), *caffe2_modules()})


def test_public_names_are_those_that_are_pinned():
    assert public_names() == PINNED.read_text("utf-8").splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(public_names()) + "\n", "utf-8")
