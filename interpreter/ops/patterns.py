"""Tensors that follow a pattern: ranges, diagonals and position encodings."""

import math
from typing import Any

import numpy as np

from interpreter.axes import check_alike, check_rank
from interpreter.gradients import no_gradient, set_rule
from interpreter.ops.fills import ConstantFill, Extent, constant_shape, filled_shape
from interpreter.registry import NUMBERS, operator
from interpreter.schema import IntTensor
from interpreter.shapes import Count, DependsOnData, known, phantom
from interpreter.symbolic.sizes import maximum
from netdef.limits import check_size
from netdef.proto import TensorProto
from netdef.tensors import Tensor


def _progression(*bounds: Tensor) -> tuple[Any, Any, Tensor]:
    """A range's start and step, and a phantom of it."""
    if len(bounds) > 3 or any(bound.size != 1 for bound in bounds):
        raise ValueError("it takes up to three inputs of one value each")
    check_alike([bound.reshape(()) for bound in bounds])
    kind, given = bounds[0].dtype.type, [known(bound).item() for bound in bounds]
    start, stop, step = [0, *given, 1] if len(given) == 1 else [*given, 1][:3]
    if step == 0:
        raise ValueError("the step should not be zero")
    if issubclass(kind, np.integer):
        count = maximum(-((start - stop) // step), 0)
    else:
        count = max(math.ceil((kind(stop) - kind(start)) / kind(step)), 0)
    return start, step, phantom((count,), kind)


def _range_shape(*bounds: Tensor, count: Count) -> Tensor:
    try:
        return _progression(*bounds)[2]
    except DependsOnData:
        if bounds[0].dtype.kind != "f":  # integer bounds can be traced as symbols instead
            raise
    return phantom((count(),), bounds[0].dtype)


@operator(shape=_range_shape, caffe2_types=NUMBERS)
def Range(first: Tensor, *others: Tensor) -> Tensor:
    """Evenly spaced values, from inputs like the arguments of Python's range."""
    start, step, result = _progression(first, *others)
    return np.asarray(np.arange(result.size).astype(result.dtype) * step + start, result.dtype)


@operator(shape=filled_shape)
def RangeFill(like: Tensor | None = None, *, extent: Extent) -> Tensor:
    """0, 1, 2 and so on, as float32."""
    shape = extent.of(like)
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


@operator(shape=lambda *, extent: phantom(extent.of(None, np.float16), np.float16))
def Float16ConstantFill(*, extent: Extent, value: float = 0.0) -> Tensor:
    """One value everywhere, as float16."""
    return ConstantFill(extent=extent, value=value, dtype=TensorProto.FLOAT16)


@operator(shape=constant_shape)
def DiagonalFill(
    like: Tensor | None = None, *, extent: Extent, value: Any = None, dtype: int | None = None
) -> Tensor:
    """One value on the diagonal, and zeros elsewhere."""
    values = ConstantFill(like, extent=extent, value=value, dtype=dtype)
    result = np.zeros_like(values)
    np.fill_diagonal(result, values.flat[:1], wrap=True)
    return result


@operator(shape=lambda positions, *, embedding_size: phantom((*positions.shape, embedding_size)))
def SinusoidPositionEncoding(
    positions: IntTensor,
    *,
    embedding_size: int = 100,
    alpha: float = 10_000.0,
    amplitude: float = 1.0,
) -> Tensor:
    """Sines and cosines of positions [steps, batch]. The first column serves the whole batch."""
    check_rank(positions, 2)
    shape = check_size((*positions.shape, embedding_size))
    index = np.arange(embedding_size)
    angles = positions[:, :1, None] / alpha ** (index / embedding_size) + index % 2 * math.pi / 2
    return np.broadcast_to(amplitude * np.sin(angles), shape).astype(np.float32)


set_rule(no_gradient, Range, RangeFill)
