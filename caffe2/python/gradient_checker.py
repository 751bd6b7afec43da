"""Comparing gradients with finite differences, and with those of other nets."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from caffe2.python import core, workspace
from caffe2.python._shape_inference import shapes_and_types
from interpreter.backward import dense_value
from interpreter.executor import Program
from interpreter.gradients import Gradient
from interpreter.workspace import Workspace, as_net
from netbrew.builder.scopes import require
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, Tensor


def getGradientForOp(op: OperatorDef) -> tuple[list[OperatorDef], list[Gradient | None]]:
    return core.GradientRegistry.GetGradientForOp(op, [f"{name}_grad" for name in op.output])


@dataclass
class GradientChecker:
    stepsize: float
    threshold: float
    device_option: object = None
    workspace_name: str = "gradient_check"
    input_device_options: object = None

    def CheckSimple(
        self,
        op: OperatorDef,
        inputs: Sequence[Blob],
        input_to_check: int,
        outputs_with_grads: Iterable[int],
        grad_ops: Sequence[OperatorDef] | None = None,
        input_device_options: object = None,
        ensure_outputs_are_inferred: bool = False,
    ) -> tuple[bool, Tensor, Tensor]:
        """Check the gradient of half the outputs' sum of squares: (passed, computed, estimated).

        As in Caffe2, only the first and last three elements are perturbed, unless the environment
        has CAFFE2_FULL_GRAD_CHECK=1.
        """
        varied, x = op.input[input_to_check], np.asarray(inputs[input_to_check])
        outputs = [op.output[position] for position in outputs_with_grads]
        dys = [f"{name}_grad" if name in outputs else None for name in op.output]
        gradient: Gradient | None = f"{varied}_grad"
        if grad_ops is None:
            grad_ops, found = core.GradientRegistry.GetGradientForOp(op, dys)
            gradient = found[input_to_check]
        if gradient is None:
            raise AssertionError(f"{op.type} gives its input {varied!r} no gradient")
        ws, forward = Workspace(), Program(as_net(op))

        def loss(x: Tensor) -> float:
            ws.update(zip(op.input, inputs, strict=False))
            ws[varied] = x
            ws.run(forward)
            return sum(float(np.square(ws[name], dtype=float).sum()) for name in outputs) / 2

        loss(x)
        ws.update({f"{name}_grad": ws[name] for name in outputs})
        backward = NetDef(op=grad_ops)
        inferred = shapes_and_types([backward], ws)[0] if ensure_outputs_are_inferred else None
        ws.run(backward)
        for name in (name for op in grad_ops for name in op.output if inferred is not None):
            shape = list(ws[name].shape)
            require(
                inferred and inferred.get(name) == shape, f"{name!r} is not inferred as {shape}"
            )
        computed = dense_value(gradient, ws, x)
        require(computed.shape == x.shape, f"the gradient is {computed.shape}, not {x.shape}")
        places = list(range(x.size))
        if os.environ.get("CAFFE2_FULL_GRAD_CHECK") != "1":
            del places[3:-3]
        measured = computed.copy()
        measured.flat[places] = _slopes(loss, x, places, self.stepsize)
        agree = np.allclose(computed, measured, self.threshold, self.threshold)
        return bool(agree), computed, measured


class NetGradientChecker:
    """Checks the gradient of the outputs' sum, in the current workspace."""

    @staticmethod
    def Check(
        net: Any,
        outputs_with_grad: Sequence[Any],
        input_values: Mapping[Any, Blob],
        input_to_check: Any,
        step_size: float = 1e-4,
        threshold: float = 0.05,
        print_net: bool = True,
    ) -> tuple[float, float]:
        """Assert that the gradient matches its estimate; return the mean and maximum error."""
        [computed] = _run_both_ways(net, outputs_with_grad, input_values, [input_to_check])
        ws, forward = workspace.current(), Program(as_net(net))

        def loss(x: Tensor) -> float:
            ws[input_to_check] = x
            ws.run(forward)
            return sum(float(ws[name].sum(dtype=float)) for name in outputs_with_grad)

        x = np.asarray(input_values[input_to_check])
        measured = np.reshape(_slopes(loss, x, range(x.size), step_size), x.shape)
        np.testing.assert_allclose(computed, measured, threshold, threshold, err_msg=f"in {net}")
        errors = np.abs(computed - measured)
        return float(errors.mean()), float(errors.max())

    @staticmethod
    def CompareNets(
        nets: Sequence[Any],
        outputs: Sequence[Sequence[Any]],
        outputs_with_grad_ids: Sequence[int],
        inputs_with_grads: Sequence[Any],
        input_values: Mapping[Any, Blob] | None = None,
        threshold: float = 1e-7,
    ) -> None:
        """Assert that every net gives the first one's outputs and gradients."""
        results = []
        for net, names in zip(nets, outputs, strict=True):
            ys = [names[position] for position in outputs_with_grad_ids]
            gradients = _run_both_ways(net, ys, input_values or {}, inputs_with_grads)
            results.append([*workspace.FetchBlobs(names), *gradients])
        labels = [*map(str, outputs[0]), *(f"the gradient of {x}" for x in inputs_with_grads)]
        for other in results[1:]:
            for label, first, second in zip(labels, results[0], other, strict=True):
                np.testing.assert_allclose(first, second, threshold, threshold, err_msg=label)


def _run_both_ways(
    net: Any, outputs: Sequence[Any], values: Mapping[Any, Blob], inputs: Sequence[Any]
) -> list[Tensor]:
    """Run the net forwards and backwards, and return the gradients of `inputs`."""
    both, ws = core.Net(as_net(net)), workspace.current()
    gradients = both.AddGradientOperators(outputs)
    for name in inputs:
        require(name in gradients, f"no gradient reaches {str(name)!r}")
    ws.update(values)
    ws.run(both)
    return [dense_value(gradients[name], ws, ws[name]).copy() for name in inputs]


def _slopes(
    loss: Callable[[Tensor], float], x: Tensor, places: Iterable[int], step: float
) -> list[float]:
    """Central differences, at these flat indices of x."""
    slopes = []
    for place in places:
        move = np.zeros_like(x)
        move.flat[place] = step
        slopes.append((loss(x + move) - loss(x - move)) / (2 * step))
    return slopes
