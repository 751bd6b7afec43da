"""Comparing gradients with finite differences."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from interpreter.workspace import as_net
from netbrew.builder.differences import computed_and_measured
from netdef.proto import OperatorDef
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
        pair = computed_and_measured(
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
        pair = computed_and_measured(as_net(net), blobs, str(input_to_check), outputs, step_size)
        np.testing.assert_allclose(*pair, threshold, threshold, err_msg=f"for {input_to_check}")
