"""Where a run's time goes."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from interpreter.executor import Step

if TYPE_CHECKING:
    from predictor.ir.graph import Node


class Layer(NamedTuple):
    """One line of a profile."""

    name: str
    """The blob that it writes."""
    operators: tuple[str, ...]
    """More than one where they were fused."""
    kernel: str
    seconds: float
    flops: int
    """Those of a convolution, a matrix product or attention, done the plain way. Otherwise zero."""


class Timing(NamedTuple):
    """One kernel's share of a node."""

    node: "Node"
    kernel: str
    seconds: float
    flops: int
    """Those of the whole node."""


def layer_of(steps: Sequence[Step], kernel: str, seconds: float, flops: int = 0) -> Layer:
    name = next((name for step in steps[-1:] for name in step.outputs), "")
    return Layer(name, tuple(step.op.type for step in steps), kernel, seconds, flops)


def layers_of(timings: Iterable[Timing]) -> list[Layer]:
    """One for each node, however many kernels that takes."""
    layers: dict[Node, Layer] = {}
    for node, kernel, seconds, work in timings:
        if earlier := layers.get(node):
            kernel = ", ".join(dict.fromkeys([*earlier.kernel.split(", "), kernel]))
            seconds += earlier.seconds
        layers[node] = layer_of(node.steps, kernel, seconds, work)
    return list(layers.values())


def flops(node: "Node", number: Callable[[int], int]) -> int:
    """The multiplications and additions of a node's products. `number` gives a size's value."""
    name = node.kind.name
    if name not in ("Conv", "ConvTranspose", "Dense", "MatMul", "Attention"):
        return 0
    y, x, other = ([*map(number, v.shape)] for v in (node.output, *node.inputs[:2]))
    if name == "Attention":
        return 2 * math.prod(y[:-1]) * other[-1] * (x[-1] + y[-1])
    terms = x[-1] if name == "MatMul" else math.prod(other[1:])
    return 2 * math.prod(x if name == "ConvTranspose" else y) * terms
