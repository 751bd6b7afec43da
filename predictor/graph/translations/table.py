"""The table of translations.

A translation takes the step's data as values, and its weights and settings as arrays. The shape
rule has checked them all. It returns the first outputs, or None to leave the step as it is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from interpreter.executor import Step
from predictor.graph.ir import FLOAT32, INT32, UINT8, Value

Result: TypeAlias = Value | list[Value] | None
Function = TypeVar("Function", bound=Callable[..., Result])

MOVABLE = (FLOAT32, INT32, UINT8)


class Translation(NamedTuple):
    function: Callable[..., Result]
    data: int | None
    """How many of the inputs are data, or None for all. The rest must be constants."""
    types: tuple[np.dtype[Any], ...]
    """Those that the data may have."""
    computes: bool
    """False if it only moves elements about."""


_TRANSLATIONS: dict[str, Translation] = {}


def is_built_in(step: Step) -> bool:
    """A user may register an operator under a name that we know."""
    return step.operator.function.__module__.startswith("interpreter.ops.")


def translation_of(step: Step) -> Translation | None:
    return _TRANSLATIONS.get(step.op.type) if is_built_in(step) and step.outputs else None


def translates(
    *names: str,
    data: int | None = 1,
    types: tuple[np.dtype[Any], ...] = (FLOAT32,),
    computes: bool = True,
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _TRANSLATIONS.update(dict.fromkeys(names, Translation(function, data, types, computes)))
        return function

    return register
