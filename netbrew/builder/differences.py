"""Checking a net's gradients against finite differences."""

from collections.abc import Mapping, Sequence

import numpy as np

from interpreter.backward import add_backward_pass, dense_value
from interpreter.executor import Program
from interpreter.workspace import Workspace
from netbrew.builder.cloning import copy_of
from netdef.errors import OperatorError
from netdef.proto import NetDef
from netdef.tensors import Blob, Tensor


def computed_and_measured(
    net: NetDef, blobs: Mapping[str, Blob], varied: str, outputs: Sequence[str], step: float
) -> tuple[Tensor, Tensor]:
    """The gradient of half the outputs' squares: by the rules, and by moving each element."""
    ws, both, forward = Workspace(), copy_of(net), Program(net)
    gradients = add_backward_pass(both, {name: f"_{name}_seed" for name in outputs})
    if varied not in gradients:
        raise OperatorError(f"no gradient reaches {varied!r}")

    def loss(x: Tensor) -> float:
        ws.update({**blobs, varied: x})
        ws.run(forward)
        return sum(float(np.square(ws[name], dtype=float).sum()) for name in outputs) / 2

    x = np.asarray(blobs[varied])
    measured = np.zeros_like(x)
    for place in np.ndindex(x.shape):
        move = np.zeros_like(x)
        move[place] = step
        measured[place] = (loss(x + move) - loss(x - move)) / (2 * step)
    loss(x)
    ws.update({f"_{name}_seed": ws[name] for name in outputs} | dict(blobs))
    ws.run(both)
    return dense_value(gradients[varied], ws, x), measured
