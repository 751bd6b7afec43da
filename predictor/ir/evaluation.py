"""Nodes that work element by element or only move elements, in numpy.

This is how constants are folded. The numpy back end has the other kinds.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from interpreter.axes import check_indices
from netdef.tensors import Shape, Tensor
from predictor.ir import kinds
from predictor.ir.functions import BINARY, apply

SIMPLE = (
    *(kinds.Unary, kinds.Binary, kinds.Affine, kinds.Where, kinds.Cast, kinds.Range, kinds.Sizes),
    *(kinds.Gather, kinds.Pad, kinds.Concat, kinds.Slice, kinds.Transpose, kinds.Reshape),
    *(kinds.Expand, kinds.Table),
)


def evaluate(
    kind: kinds.Kind,
    shape: Shape,
    dtype: np.dtype[Any],
    *operands: Any,
    number: Callable[[int], int] = int,
) -> Tensor:
    """The output of a `SIMPLE` kind. `number` gives the value of a size in the kind."""
    y: Any
    x, *others = operands or cast(Any, [None])
    match kind:
        case kinds.Unary(function):
            y = apply(function, x)
        case kinds.Binary(name, activation=activation):
            y = BINARY[name](*operands)
            y = y if activation == kinds.IDENTITY else apply(activation, np.asarray(y))
        case kinds.Affine(activation=activation):
            scale, bias = others
            y = apply(activation, np.asarray(x * scale + bias))
        case kinds.Where():
            y = np.where(*operands)
        case kinds.Cast():
            y = x.astype(dtype)
        case kinds.Table(levels):
            y = np.frombuffer(levels, dtype).take(x.view(np.uint8))
        case kinds.Gather(axis, wraps):
            [indices] = others
            check_indices(indices, x.shape[axis], least=-x.shape[axis] if wraps else 0)
            y = x.take(indices, axis)
        case kinds.Pad(before, mode, value):
            heads = zip(map(number, before), x.shape, shape, strict=True)
            widths = [(head, size - own - head) for head, own, size in heads]
            fill: Any = {"constant_values": value} if mode == "constant" else {}
            y = np.pad(x, widths, mode, **fill)
        case kinds.Concat(axis):
            y = np.concatenate(operands, axis)
        case kinds.Slice(starts):
            firsts = zip(map(number, starts), shape, strict=True)
            y = x[tuple(slice(first, first + size) for first, size in firsts)]
        case kinds.Transpose(axes):
            y = x.transpose(axes)
        case kinds.Reshape():
            y = x.reshape(shape)
        case kinds.Expand():
            y = x
        case kinds.Range(start, step):
            y = np.arange(shape[0]) * number(step) + number(start)
        case kinds.Sizes(sizes):
            y = np.reshape([number(size) for size in sizes], shape)
    result = np.asarray(y, dtype)
    return result if result.shape == shape else np.broadcast_to(result, shape)
