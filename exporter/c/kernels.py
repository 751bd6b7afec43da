"""Which of the native back end's files some kernels need. All is read from the files themselves."""

import re
from collections.abc import Collection, Iterable, Iterator

from predictor.backends.native_library import SOURCES

CATALOG = "catalog.h"


def variants() -> list[str]:
    """The files that are compiled. Each includes the catalog, for one instruction set."""
    return sorted(path.name for path in SOURCES.glob("variant_*.c"))


def files_defining(kernels: Collection[str]) -> list[str]:
    """In the catalog's order."""
    return [name for name in includes(source(CATALOG)) if set(kernels) & set(defined_in(name))]


def with_includes(names: Iterable[str]) -> set[str]:
    """These files and all that they include, less the catalog: an export has its own."""
    found, waiting = {CATALOG}, list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += includes(source(name))
    return found - {CATALOG}


def source(name: str) -> str:
    return (SOURCES / name).read_text("utf-8")


def includes(text: str) -> list[str]:
    return re.findall(r'^#include "(.+)"', text, re.MULTILINE)


def defined_in(name: str) -> Iterator[str]:
    """The kernels of a file: those written out, and those that its macros name."""
    text = source(name).replace("\\\n", "")
    yield from re.findall(r"^KERNEL (\w+)\(", text, re.MULTILINE)
    for macro, parameters, body in re.findall(r"^#define (\w+)\((.*?)\)(.*)", text, re.MULTILINE):
        for pasted in re.findall(r"\bKERNEL ([\w#]+)\(", body):
            for arguments in re.findall(rf"^{macro}\((.*)\)", text, re.MULTILINE):
                given = dict(zip(_split(parameters), _split(arguments), strict=False))
                yield "".join(given.get(piece, piece) for piece in pasted.split("##"))


def _split(items: str) -> list[str]:
    return [item.strip() for item in items.split(",")]
