"""The nodes that read or write quantised values, in numpy. They round as the kernels do."""

from typing import Any

import numpy as np

from interpreter.ops.int8.grid import requantise, shift
from interpreter.ops.onnx.quantised import levels
from netdef.tensors import Tensor
from predictor.ir import kinds, quantised
from predictor.ir.graph import UINT8, Node
from predictor.ir.quantised import centred, grid_of
from predictor.ir.sharing import shared


def _on_grid(node: Node, steps: Tensor) -> Tensor:
    grid = grid_of(node.output)
    return np.asarray(
        np.clip(steps + grid.zero_point, *quantised.level_range(node.kind, grid)), UINT8
    )


def converted(node: Node, x: Tensor, *grid: Tensor) -> Tensor:
    if isinstance(node.kind, kinds.Dequantize):
        return quantised.dequantised(x, grid_of(node.inputs[0]))
    scale, zero_point, *_ = grid or grid_of(node.output)
    return levels(x, np.asarray(scale, np.float32), zero_point, UINT8)


def factors(node: Node, x: Tensor, weight: Tensor, zero_point: Tensor | None) -> list[Tensor]:
    """A layer's operands minus their zero points, in a type that holds its sums exactly."""
    largest = quantised.largest_sum(node.inputs[1], node.output.shape[-1])
    exact = np.float32 if largest <= quantised.LARGEST_EXACT_FLOAT else np.float64
    x_grid, weight_grid = map(grid_of, node.inputs[:2])
    if zero_point is not None:
        x_grid = x_grid._replace(zero_point=zero_point.item())
    return [centred(x, x_grid, exact), shared(centred, weight, weight_grid, exact)]


def scaled_sums(node: Node, sums: Tensor, offsets: Any) -> Any:
    """Scale a layer's integer sums to its output: requantised, raw int32, or real numbers."""
    y = node.output
    y_scale = y.quantisation.scale if y.quantisation else 1
    x_grid, weight_grid = map(grid_of, node.inputs[:2])
    steps = quantised.multipliers(x_grid, weight_grid, y_scale, sums.shape[-1])
    if not y.quantisation:
        return sums.astype(y.dtype) * steps.astype(y.dtype)
    whole = sums.astype(np.int32) + offsets
    if getattr(node.kind, "as_qnnpack", False):
        return _on_grid(node, requantise(whole, float(steps[0])))
    return _on_grid(node, np.rint(whole.astype(np.float32) * steps))


def arithmetic(node: Node, *xs: Tensor) -> Tensor:
    (first, second), y = map(grid_of, node.inputs), grid_of(node.output)
    a, b = centred(xs[0], first, np.int64), centred(xs[1], second, np.int64)
    if node.kind.name == "mul":
        [step] = quantised.multipliers(first, second, y.scale, 1)
        return _on_grid(node, np.rint((a * b).astype(np.float32) * step))
    (m, n), bits = quantised.fixed_point_terms([first.scale, second.scale], y)
    return _on_grid(node, shift(np.asarray(a * m + b * n), bits))


def mean(node: Node, sums: Tensor, counts: Any) -> Tensor:
    x_scale, y_scale = (np.float32(grid_of(v).scale) for v in (node.inputs[0], node.output))
    steps = sums * np.asarray(x_scale / (y_scale * np.float32(counts)), np.float64)
    return _on_grid(node, np.rint(steps * (1 + 2**-50 * getattr(node.kind, "as_qnnpack", 0))))
