"""The compiled kernels, through ctypes."""

import ctypes
import re
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_float, c_int, c_ssize_t, c_void_p
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from predictor.plan.steps import Numbers, Step

SOURCES = Path(__file__).parents[1] / "kernels"


class Entry(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("kernel", c_void_p))


class Job(ctypes.Structure):
    """An nb_job."""

    _fields_ = tuple((name, c_void_p) for name in ("variant", "steps", "blocks", "team", "seconds"))


class Variant:
    """The kernels as compiled for one instruction set."""

    def __init__(self, library: ctypes.CDLL, name: str, table: Any) -> None:
        self.library, self.name = library, name
        self.address = ctypes.addressof(table.contents)
        names = takewhile(bool, (table[index].name for index in count()))
        self.kernels = {kernel.decode(): index for index, kernel in enumerate(names)}


class Team:
    """Threads that start when they are first needed, and end when this is dropped."""

    def __init__(self, library: ctypes.CDLL, threads: int) -> None:
        self.address = library.nb_team_new(threads)
        # Not at exit, when a daemon thread may still be in the middle of a run.
        weakref.finalize(self, library.nb_team_free, self.address).atexit = False


class Place(NamedTuple):
    """An nb_operand."""

    block: int
    offset: int


ABSENT = Place(-1, 0)


class StepTable:
    """Steps as C reads them."""

    def __init__(self, variant: Variant, length: int) -> None:
        self.variant = variant
        self.steps = (structures()["nb_step"] * length)()
        self._numbers: list[ctypes.Structure] = []

    def put(self, index: int, step: Step, places: Sequence[Place]) -> None:
        numbers = structures()[step.structure]()
        _fill(numbers, step.numbers)
        self._numbers.append(numbers)
        kernel = self.variant.kernels[step.kernel]
        self.steps[index] = (kernel, step.parts, ctypes.addressof(numbers), len(places), (*places,))


def open_library(path: Path) -> list[Variant]:
    """The variants that this processor runs, the fastest first."""
    library = ctypes.CDLL(str(path))
    library.nb_variant.restype = POINTER(Entry)
    library.nb_variant.argtypes = (c_int, POINTER(c_char_p))
    library.nb_team_new.restype, library.nb_team_new.argtypes = c_void_p, (c_ssize_t,)
    library.nb_team_free.restype, library.nb_team_free.argtypes = None, (c_void_p,)
    library.nb_run.restype, library.nb_run.argtypes = c_ssize_t, (c_void_p, c_ssize_t, c_ssize_t)
    found: list[Variant] = []
    name = c_char_p()
    while table := library.nb_variant(len(found), name):
        found.append(Variant(library, (name.value or b"").decode(), table))
    return found


@cache
def variants() -> list[Variant]:
    """Those of the library that was built with the package. Raises OSError if there is none."""
    for path in SOURCES.glob("libnetbrew*.so"):
        return open_library(path)
    raise OSError(
        "its kernels could not be compiled when netbrew was installed; install gcc or clang, "
        "then install netbrew again (pip's -v shows what the compiler says)"
    )


@cache
def structures() -> dict[str, Any]:
    """The structures of kernels.h, read from it so that there is no second copy to go astray."""
    header = re.sub(r"/\*.*?\*/", "", (SOURCES / "kernels.h").read_text("ascii"), flags=re.DOTALL)
    constants = dict(re.findall(r"(NB_\w+) = (\d+)", header))
    types: dict[str, Any] = {"idx": c_ssize_t, "float": c_float}
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", header, flags=re.DOTALL):
        fields = []
        for base, declarators in re.findall(r"(?:const )?(\w+) ([^;]+);", body):
            for star, field, length in re.findall(r"(\*?)(\w+)(?:\[(\w+)\])?", declarators):
                kind = c_void_p if star else types[base]
                if length:
                    kind *= int(constants.get(length, length))
                fields.append((field, kind))
        # With slots, setting a field that C does not have is an error.
        types[name] = type(name, (ctypes.Structure,), {"_fields_": fields, "__slots__": ()})
    return types


def _fill(structure: ctypes.Structure, numbers: Numbers) -> None:
    for name, number in numbers.items():
        if isinstance(number, int | float | tuple):
            setattr(structure, name, number)
        else:
            _fill(getattr(structure, name), number)
