"""Comparing gradients with finite differences."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from interpreter.backward import add_backward_pass, dense_value
from interpreter.executor import Program
from interpreter.workspace import Workspace, as_net
from netbrew.builder.cloning import copy_of
from netdef.errors import OperatorError
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, Tensor


def _agree(computed: Tensor, measured: Tensor, threshold: float) -> bool:
    return bool(np.allclose(computed, measured, threshold, threshold))


@dataclass
class GradientChecker:
    stepsize: float
    threshold: float
    device_option: object = None
    workspace_name: str = "gradient_check"

    def CheckSimple(
        self,
        op: OperatorDef,
        inputs: Sequence[Blob],
        input_to_check: int,
        outputs_with_grads: Iterable[int],
    ) -> tuple[bool, Tensor, Tensor]:
        """Whether the two agree; the gradient; and its estimate."""
        blobs = dict(zip(op.input, inputs, strict=True))
        outputs = [op.output[position] for position in outputs_with_grads]
        pair = _computed_and_measured(
            as_net(op), blobs, op.input[input_to_check], outputs, self.stepsize
        )
        return _agree(*pair, self.threshold), *pair


class NetGradientChecker:
    @staticmethod
    def Check(
        net: Any,
        outputs_with_grad: Iterable[object],
        input_values: Mapping[Any, Blob],
        input_to_check: object,
        step_size: float = 1e-4,
        threshold: float = 0.05,
        print_net: bool = True,
    ) -> None:
        blobs = {str(name): value for name, value in input_values.items()}
        outputs = list(map(str, outputs_with_grad))
        pair = _computed_and_measured(as_net(net), blobs, str(input_to_check), outputs, step_size)
        np.testing.assert_allclose(*pair, threshold, threshold, err_msg=f"for {input_to_check}")


def _computed_and_measured(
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
