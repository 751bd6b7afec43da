"""Parses the kernels' declarations from the C headers, so that Python keeps no second copy."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).parents[1] / "kernels"
CATALOG = "catalog.h"


class Kernel(NamedTuple):
    structure: str
    """The type of its parameters."""
    file: str


class Field(NamedTuple):
    name: str
    type: str
    """`*` for a pointer."""
    length: int | None


def source(name: str) -> str:
    return (SOURCES / name).read_text("utf-8")


@cache
def kernels() -> dict[str, Kernel]:
    found: dict[str, Kernel] = {}
    for file, entries in re.findall(r'#include "(.+)"([^#]*)', source(CATALOG)):
        for name, structure in re.findall(r"ENTRY\((\w+), (\w+)\)", entries):
            found[name] = Kernel(structure, file)
    return found


@cache
def _declarations() -> str:
    return re.sub(r"/\*.*?\*/", "", source("kernels.h") + source("machine.h"), flags=re.DOTALL)


@cache
def _constants() -> dict[str, int]:
    found = {}
    for body in re.findall(r"enum \{(.*?)\}", _declarations(), flags=re.DOTALL):
        number = -1
        for name, given in re.findall(r"NB_(\w+)(?: = (\d+))?", body):
            found[name.lower()] = number = int(given) if given else number + 1
    return found


def constant(name: str) -> int:
    """The value of NB_NAME."""
    return _constants()[name]


@cache
def structures() -> dict[str, list[Field]]:
    found: dict[str, list[Field]] = {}
    for body, name in re.findall(r"struct \{(.*?)\} (\w+);", _declarations(), flags=re.DOTALL):
        found[name] = [
            Field(field, "*" if star else base, constant(length.lower()) if length else None)
            for base, declarators in re.findall(r"(?:const )?(\w+) ([^;]+);", body)
            for star, field, length in re.findall(r"(\**)(\w+)(?:\[NB_(\w+)\])?", declarators)
        ]
    return found
