"""The back ends by name."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Protocol

from interpreter.executor import Environment, Program
from netdef.errors import InputError, NetbrewError, listing
from netdef.tensors import Blob
from predictor.backends.reference import Reference

BACKENDS = ("auto", "reference", "numpy", "native")
MOST_THREADS = 1024


class Backend(Protocol):
    def run(self, environment: Environment, wanted: tuple[str, ...]) -> None:
        """Take the inputs from the environment, and leave the wanted blobs there."""


def chosen_backend(name: str) -> str:
    """The back end that a name stands for on this machine. Raises if it cannot be used."""
    if name not in BACKENDS:
        raise InputError(f"backend should be one of {listing(BACKENDS)}, but is {name!r}")
    if name in ("reference", "numpy"):
        return name
    from predictor.backends import native

    reason = native.missing()
    if reason and name == "native":
        raise NetbrewError(f"the native back end is not available: {reason}")
    return "numpy" if reason else "native"


def installed_backends() -> list[str]:
    """From the slowest to the fastest."""
    return list(dict.fromkeys(["reference", "numpy", chosen_backend("auto")]))


def chosen_threads(threads: int | None) -> int:
    """By default, as many as there are cores that this process may use."""
    if threads is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    if threads not in range(1, MOST_THREADS + 1):
        raise InputError(f"threads should be from 1 to {MOST_THREADS}, but is {threads!r}")
    return int(threads)


def make_backend(name: str, threads: int, program: Program, weights: Mapping[str, Blob]) -> Backend:
    """Only what is used is imported, which keeps `import netbrew` quick."""
    if name == "reference":
        return Reference(program, weights)
    from predictor.backends.interface import Compiler
    from predictor.backends.optimised import Optimised

    if name == "numpy":
        from predictor.backends.numpy_backend import NumpyExecutable

        return Optimised(program, weights, Compiler(NumpyExecutable))
    from predictor.backends.native import compile_graph
    from predictor.backends.native_bags import bag_shortcut

    compiler = Compiler(partial(compile_graph, threads=threads), bag_shortcut)
    return Optimised(program, weights, compiler)
