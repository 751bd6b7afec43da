"""Which of the native back end's files an export needs."""

import re
from collections.abc import Collection, Iterable

from predictor.plan.catalog import SOURCES, kernels, source

_REPLACED = "variant.h"  # an export has its own


def variants() -> list[str]:
    """The files that are compiled. Each includes variant.h, for one instruction set."""
    return sorted(path.name for path in SOURCES.glob("variant_*.c"))


def files_defining(names: Collection[str]) -> list[str]:
    return sorted({kernel.file for name, kernel in kernels().items() if name in names})


def with_includes(names: Iterable[str]) -> set[str]:
    """These files and all that they include."""
    found, waiting = {_REPLACED}, list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += includes(source(name))
    return found - {_REPLACED}


def includes(text: str) -> list[str]:
    return re.findall(r'^#include "(.+)"', text, re.MULTILINE)
