"""The compiled kernels, through ctypes."""

import ctypes
import sys
import weakref
from ctypes import POINTER, c_char_p, c_int, c_ssize_t, c_void_p
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from predictor.plan import catalog

_TYPES = {
    "idx": c_ssize_t,
    "uint8_t": ctypes.c_uint8,
    "uint16_t": ctypes.c_uint16,
    "int32_t": ctypes.c_int32,
    "NB_PLACE": ctypes.c_int32,
    "float": ctypes.c_float,
    "*": c_void_p,
}


class _Entry(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("kernel", c_void_p))


class Variant:
    """The kernels as compiled for one instruction set."""

    def __init__(self, library: ctypes.CDLL, name: str, table: Any, has_dot: int) -> None:
        self.library, self.name, self.has_dot = library, name, has_dot
        self.address = ctypes.addressof(table.contents)
        names = takewhile(bool, (table[index].name for index in count()))
        self.kernels = {kernel.decode(): index for index, kernel in enumerate(names)}


class Team:
    """Threads that start when they are first needed, and end when this is dropped."""

    def __init__(self, library: ctypes.CDLL, threads: int) -> None:
        self.address = library.nb_team_new(threads)
        # Not at exit, when a daemon thread may still be in the middle of a run.
        weakref.finalize(self, library.nb_team_free, self.address).atexit = False


def open_library(path: Path) -> list[Variant]:
    """The variants that this processor runs, the fastest first."""
    library = ctypes.CDLL(str(path))
    library.nb_variant.restype = POINTER(_Entry)
    library.nb_variant.argtypes = (c_int, POINTER(c_char_p), POINTER(c_int))
    library.nb_team_new.restype, library.nb_team_new.argtypes = c_void_p, (c_ssize_t,)
    library.nb_team_free.restype, library.nb_team_free.argtypes = None, (c_void_p,)
    library.nb_run.restype, library.nb_run.argtypes = c_int, (c_void_p,) * 3
    found: list[Variant] = []
    name, has_dot = c_char_p(), c_int()
    while table := library.nb_variant(len(found), name, has_dot):
        found.append(Variant(library, (name.value or b"").decode(), table, has_dot.value))
    return found


@cache
def variants() -> list[Variant]:
    """The variants of the library built with the package. Raises OSError if there is no library."""
    path = catalog.SOURCES / ("libnetbrew.dll" if sys.platform == "win32" else "libnetbrew.so")
    if path.exists():
        return open_library(path)
    raise OSError(
        "its kernels could not be compiled when netbrew was installed; install gcc or clang, "
        "then install netbrew again (pip's -v shows what the compiler says)"
    )


def missing() -> str | None:
    """Why the native back end cannot be used, if it cannot."""
    try:
        variants()
    except OSError as error:
        return str(error)
    return None


@cache
def structure(name: str) -> Any:
    """A structure of kernels.h or machine.h. Setting a field that C does not have is an error."""
    fields = []
    for field, kind, length in catalog.structures()[name]:
        element: Any = _TYPES.get(kind) or structure(kind)
        fields.append((field, element * length if length else element))
    return type(name, (ctypes.Structure,), {"_fields_": fields, "__slots__": ()})
