"""How much arithmetic an operator does."""

import math
from collections.abc import Sequence

from interpreter.executor import Step
from netdef.tensors import Blob, shape_of


def flops(step: Step, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> int:
    """Two for each multiply-add of a product; for other arithmetic, one for each element."""
    operator = step.operator
    if operator.moves or not inputs or not outputs:
        return 0
    read, made = math.prod(shape_of(inputs[0])), math.prod(shape_of(outputs[0]))
    match operator.layer:
        case "convolution":
            return 2 * made * math.prod(shape_of(inputs[1])[1:])
        case "transposed convolution":
            return 2 * read * math.prod(shape_of(inputs[1])[1:])
        case "dense":
            return 2 * read * shape_of(outputs[0])[-1]
    if operator.terms:
        return 2 * made * operator.terms(*inputs, **step.arguments)
    return max(read, made)
