"""The back ends by name."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Protocol

from interpreter.executor import Program
from netdef.errors import InputError, NetbrewError, listing
from netdef.tensors import Blob
from predictor.profiling import LayerProfile
from predictor.runtime.cores import usable_cores
from predictor.runtime.reference import Reference

BACKENDS = ("auto", "reference", "numpy", "native")
MOST_THREADS = 1024


class Backend(Protocol):
    def run(
        self,
        feeds: Mapping[str, Blob],
        wanted: tuple[str, ...],
        layers: list[LayerProfile] | None = None,
    ) -> list[Blob]:
        """The wanted blobs, which are the caller's to keep. A profile is added to `layers`."""


def chosen_backend(name: str) -> str:
    """The back end that a name stands for on this machine. Raises if it cannot be used."""
    if name not in BACKENDS:
        raise InputError(f"backend should be one of {listing(BACKENDS)}, but is {name!r}")
    if name in ("reference", "numpy"):
        return name
    from predictor.runtime import library

    reason = library.missing()
    if reason and name == "native":
        raise NetbrewError(f"the native back end is not available: {reason}")
    return "numpy" if reason else "native"


def installed_backends() -> list[str]:
    """From the slowest to the fastest."""
    return list(dict.fromkeys(["reference", "numpy", chosen_backend("auto")]))


def chosen_threads(threads: int | None) -> int:
    """By default, as many as there are cores that this process may use."""
    if threads is None:
        return usable_cores()
    if threads not in range(1, MOST_THREADS + 1):
        raise InputError(f"threads should be from 1 to {MOST_THREADS}, but is {threads!r}")
    return int(threads)


def make_backend(
    name: str,
    program: Program,
    weights: Mapping[str, Blob],
    folder: Path | None,
    threads: int,
    winograd: bool,
) -> Backend:
    """Only what is used is imported, which keeps `import netbrew` quick."""
    if name == "reference":
        return Reference(program, weights, folder)
    from predictor.runtime.optimised import Optimised

    if name == "numpy":
        from predictor.runtime.numpy_backend import NumpyExecutable

        return Optimised(program, weights, folder, partial(NumpyExecutable, winograd=winograd))
    from predictor.plan.builder import Options
    from predictor.runtime.native import NativeCompiler

    return Optimised(program, weights, folder, NativeCompiler(Options(threads, winograd)))
