"""Where a run's time goes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from interpreter.executor import Environment, Step


class Layer(NamedTuple):
    """One line of a profile."""

    name: str
    """The blob that it writes."""
    operators: tuple[str, ...]
    """More than one where they were fused."""
    kernel: str
    seconds: float
    flops: int
    """Those of a compiled convolution or FC, done the plain way. Otherwise zero."""


def layer_of(steps: Sequence[Step], kernel: str, seconds: float, flops: int = 0) -> Layer:
    name = next(iter(steps[-1].outputs), "")
    return Layer(name, tuple(step.op.type for step in steps), kernel, seconds, flops)


@dataclass
class Profiling(Environment):
    """An environment in which the parts of a net time themselves, those of sub-nets too."""

    layers: list[Layer] = field(default_factory=list)
