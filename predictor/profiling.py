"""Where a run's time goes."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from interpreter.costs import layer_flops
from interpreter.executor import Step

if TYPE_CHECKING:
    from predictor.ir.graph import Node

_PRODUCTS = {
    "Conv": "convolution",
    "ConvTranspose": "transposed convolution",
    "Dense": "dense",
    "MatMul": "matrices",
    "Attention": "attention",
}


class LayerProfile(NamedTuple):
    """One line of a profile."""

    name: str
    """The name of the blob that the layer writes."""
    operators: tuple[str, ...]
    """The operators' types: more than one where they were fused."""
    kernel: str
    seconds: float
    flops: int
    """For a convolution, matrix product or attention, the direct method's count. Otherwise zero."""


class Timing(NamedTuple):
    """One kernel's share of a node."""

    node: "Node"
    kernel: str
    seconds: float
    flops: int
    """The count for the whole node."""


def layer_of(steps: Sequence[Step], kernel: str, seconds: float, flops: int = 0) -> LayerProfile:
    name = next((name for step in steps[-1:] for name in step.outputs), "")
    return LayerProfile(name, tuple(step.op.type for step in steps), kernel, seconds, flops)


def layers_of(timings: Iterable[Timing]) -> list[LayerProfile]:
    """One profile line for each node, however many kernels it takes."""
    layers: dict[Node, LayerProfile] = {}
    for node, kernel, seconds, work in timings:
        if earlier := layers.get(node):
            kernel = ", ".join(dict.fromkeys([*earlier.kernel.split(", "), kernel]))
            seconds += earlier.seconds
        layers[node] = layer_of(node.steps, kernel, seconds, work)
    return list(layers.values())


def flops(node: "Node", number: Callable[[int], int]) -> int:
    """The multiplications and additions of a node's products. `number` gives a size's value."""
    if node.kind.name not in _PRODUCTS:
        return 0
    shapes = ([*map(number, value.shape)] for value in (*node.inputs[:2], node.output))
    return layer_flops(_PRODUCTS[node.kind.name], *shapes)
