"""What the numpy and native back ends have in common: all but the compiler."""

from collections.abc import Mapping
from functools import lru_cache, partial

import numpy as np

from interpreter.executor import Environment, Program
from netdef.tensors import Blob
from predictor.backends.interface import Compiler
from predictor.schedule import Schedule

SCHEDULES_KEPT = 8
"""There is one for each choice of blobs to feed and to return."""


class Optimised:
    def __init__(self, program: Program, weights: Mapping[str, Blob], compiler: Compiler) -> None:
        # A partial, not a method: with no cycle, memory goes as soon as the Predictor does.
        schedule = partial(_schedule, program, weights, compiler)
        self.schedule_for = lru_cache(SCHEDULES_KEPT)(schedule)

    def run(self, environment: Environment, wanted: tuple[str, ...]) -> None:
        with np.errstate(all="ignore"):
            self.schedule_for(frozenset(environment.blobs), wanted).run(environment)


def _schedule(
    program: Program,
    weights: Mapping[str, Blob],
    compiler: Compiler,
    fed: frozenset[str],
    wanted: tuple[str, ...],
) -> Schedule:
    constants = {name: blob for name, blob in weights.items() if name not in fed}
    return Schedule(program.steps, constants, wanted, compiler)
