"""How much arithmetic an operator does."""

import math
from collections.abc import Sequence

from interpreter.executor import Step
from netdef.tensors import Blob, shape_of


def flops(step: Step, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> int:
    """Two FLOPs per multiply-add for matrix products; otherwise one per element."""
    operator = step.operator
    if operator.moves or not inputs or not outputs:
        return 0
    x, y = shape_of(inputs[0]), shape_of(outputs[0])
    if operator.layer in ("convolution", "transposed convolution", "dense"):
        return layer_flops(operator.layer, x, shape_of(inputs[1]), y)
    if operator.terms:
        return 2 * math.prod(y) * operator.terms(*inputs, **step.arguments)
    return max(math.prod(x), math.prod(y))


def layer_flops(layer: str, x: Sequence[int], other: Sequence[int], y: Sequence[int]) -> int:
    """A matrix product's FLOPs, from the shapes of its first two operands and its result."""
    match layer:
        case "convolution":
            return 2 * math.prod(y) * math.prod(other[1:])
        case "transposed convolution":
            return 2 * math.prod(x) * math.prod(other[1:])
        case "dense":
            return 2 * math.prod(x) * y[-1]
        case "attention":
            return 2 * math.prod(y[:-1]) * other[-1] * (x[-1] + y[-1])
    return 2 * math.prod(y) * x[-1]
