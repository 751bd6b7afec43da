"""The kinds of node that `ir/evaluation.py` leaves out, as functions of arrays.

None of them writes to its inputs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from interpreter.axes import check_indices
from interpreter.ops import embeddings, selection
from interpreter.ops.int8.elementwise import softmax_shares
from interpreter.ops.normalization import standardise
from interpreter.ops.onnx.gathering import ScatterND
from interpreter.ops.onnx.reductions import running
from interpreter.window import Geometry
from netdef.tensors import Shape, Tensor
from predictor.ir import kinds
from predictor.ir.evaluation import SIMPLE, evaluate
from predictor.ir.functions import BINARY, apply
from predictor.ir.graph import Node
from predictor.ir.quantised import centred, grid_of
from predictor.runtime import numpy_quantised
from predictor.runtime.numpy_conv import Convolver

_SCORES_AT_ONCE = 1 << 20


class Kernels:
    def __init__(self, winograd: bool) -> None:
        self._winograd = winograd
        self._convolvers: dict[Node, Convolver] = {}

    def run(
        self, node: Node, operands: list[Any], shape: Shape, number: Callable[[int], int]
    ) -> tuple[str, list[Tensor]]:
        """The name of the method, and the outputs. Raises ValueError for an index out of range."""
        kind, name = node.kind, node.kind.name.lower()
        if 0 in shape:
            return name, [np.empty(shape, y.dtype) for y in node.outputs]
        if isinstance(kind, kinds.OfBoxes):
            from predictor.runtime.numpy_detection import results

            return name, results(node, *operands)
        if isinstance(kind, kinds.NonZero):
            places = np.flatnonzero(operands[0])
            return name, [np.array([len(places)], np.int64), places]
        if isinstance(kind, kinds.Quantize | kinds.Dequantize):
            return name, [numpy_quantised.converted(node, *operands)]
        if isinstance(kind, kinds.Binary | kinds.Pool) and node.output.quantisation:
            return name, [_in_integers(node, number, *operands)]
        if isinstance(kind, SIMPLE):
            return name, [evaluate(kind, shape, node.output.dtype, *operands, number=number)]
        if isinstance(kind, kinds.TopK):
            return name, [*selection.TopK(operands[0], k=shape[kind.axis], axis=kind.axis)[:2]]
        if isinstance(kind, kinds.Linear):
            name, y = self._linear(node, kind, number, *operands)
        else:
            y = _computed(kind, number, *operands)
        return name, [np.asarray(y, node.output.dtype)]

    def _linear(
        self, node: Node, kind: kinds.Linear, number: Callable[[int], int], *operands: Any
    ) -> tuple[str, Tensor]:
        filled: Sequence[Any] = kinds.LinearOperands(*operands)
        x, weight, scale, bias, residual, gate, slopes, zero_point = filled
        if node.inputs[0].quantisation:
            factors = numpy_quantised.factors(node, x, weight, zero_point)
            name, y = self._product(node, kind, number, *factors, None, winograd=False)
            y = numpy_quantised.scaled_sums(node, y, bias)
            if node.output.dtype != np.float32:
                return name, y
            y = y if scale is None else y * scale
        else:
            x = x if gate is None else x * gate
            name, y = self._product(node, kind, number, x, weight, scale, winograd=self._winograd)
        for term in bias, None if kind.residual_last else residual:
            if term is not None:
                y += term
        y = _activated(kind, y) if slopes is None else BINARY["prelu"](y, slopes)
        return name, y + residual if kind.residual_last else y

    def _product(
        self,
        node: Node,
        kind: kinds.Linear,
        number: Callable[[int], int],
        *operands: Any,
        winograd: bool,
    ) -> tuple[str, Tensor]:
        x, weight, scale = operands
        if isinstance(kind, kinds.Conv | kinds.ConvTranspose):
            folded = node.operands[1 : 2 if scale is None else 3]
            is_constant = all(value and value.constant is not None for value in folded)
            convolver = self._convolvers.get(node) or Convolver(
                weight, scale, kind.group, is_constant
            )
            if is_constant:
                self._convolvers[node] = convolver
            geometry = _evaluated(kind.geometry, number)
            if isinstance(kind, kinds.Conv):
                name, y = convolver.convolve(x, geometry, winograd)
            else:
                name, y = "col2im", convolver.transposed(x, geometry)
        else:
            name, y = "gemm", (x.reshape(-1, x.shape[-1]) @ weight.T).reshape(*x.shape[:-1], -1)
            if scale is not None:
                y *= scale
        return name, y


def _in_integers(node: Node, number: Callable[[int], int], x: Tensor, *others: Tensor) -> Tensor:
    if not isinstance(node.kind, kinds.Pool):
        return numpy_quantised.arithmetic(node, x, *others)
    g = _evaluated(node.kind.geometry, number)
    if node.kind.function == "max":
        return _pool(np.maximum, 0, g, x)
    sums = _pool(np.add, 0, g, centred(x, grid_of(node.inputs[0]), np.int64))
    return numpy_quantised.mean(node, sums, _pixels_under(g, x, node.kind.count_padding))


def _pixels_under(g: Geometry, x: Tensor, count_padding: bool) -> Any:
    ones = np.ones((1, *x.shape[1:-1], 1), np.float32)
    return math.prod(g.kernel) if count_padding else _pool(np.add, 0, g, ones)


def _activated(kind: kinds.Activated, y: Tensor) -> Tensor:
    """Apply the activation. y must be a new array, since it may be overwritten."""
    name, low, high = kind.activation
    return y.clip(low, high, out=y) if name == "clamp" else apply(kind.activation, y)


def _evaluated(geometry: Geometry, number: Callable[[int], int]) -> Geometry:
    sizes = {name: getattr(geometry, name) for name in ("kernel", "before", "after", "output")}
    return replace(geometry, **{name: tuple(map(number, sizes[name])) for name in sizes})


def _computed(kind: kinds.Kind, number: Callable[[int], int], x: Tensor, *others: Any) -> Any:
    match kind:
        case kinds.MatMul():
            return x @ others[0]
        case kinds.Attention():
            return _attention(kind, x, *others)
        case kinds.Pool("max", geometry):
            return _pool(np.maximum, -math.inf, _evaluated(geometry, number), x)
        case kinds.Pool(_, geometry, count_padding):
            g = _evaluated(geometry, number)
            return _pool(np.add, 0, g, x) / _pixels_under(g, x, count_padding)
        case kinds.Reduce(function, axes):
            for axis in axes:  # one at a time, since one long float32 sum would drift
                x = getattr(np, function)(x, axis, keepdims=True)
            return x
        case kinds.ArgReduce(function, axis):
            return getattr(np, f"arg{function}")(x, axis, keepdims=True)
        case kinds.CumSum(axis, exclusive, reverse):
            return running(np.add, x, axis, exclusive, reverse)
        case kinds.Softmax(axis):
            return _softmax(x, axis)
        case kinds.ByteSoftmax():
            return softmax_shares(x, others[0])
        case kinds.Scatter(function):
            indices, rows = others
            check_indices(indices, len(x))
            return ScatterND(x, indices[:, None], rows, reduction=function or "none")
        case kinds.LayerNorm(epsilon, centred):
            if centred:
                y = standardise(x, epsilon)[0]
            else:
                y = x / np.sqrt(np.square(x).mean(-1, keepdims=True) + epsilon)
            return _activated(kind, _scaled(y, *others))
        case kinds.GroupNorm():
            return _activated(kind, _scaled(_group_norm(kind, x), *others))
        case kinds.LRN():
            return _lrn(kind, x)
        case kinds.Resize(axes):
            for axis, indices, weights in zip(axes, others[::2], others[1::2], strict=True):
                x = _blend(x, axis, indices, weights)
            return x
        case kinds.Bags(mean):
            indices, lengths, *weights = others
            if weights:
                return embeddings.SparseLengthsWeightedSum(x, weights[0], indices, lengths)
            pooled = embeddings.SparseLengthsMean if mean else embeddings.SparseLengthsSum
            return pooled(x, indices, lengths)
    raise NotImplementedError(kind.name)


def _scaled(y: Tensor, scale: Tensor | None, bias: Tensor | None) -> Tensor:
    if scale is not None:
        y *= scale
    if bias is not None:
        y += bias
    return y


def _attention(
    kind: kinds.Attention,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    """Takes a block of queries at a time, so that their scores stay in the cache."""
    rows, parts = queries.shape[-2], []
    count = max(_SCORES_AT_ONCE // (math.prod(queries.shape[:-2]) * keys.shape[-1]), 64)
    for first in range(0, rows, count):

        def own(x: Tensor, chosen: slice = slice(first, first + count)) -> Tensor:
            return x[..., chosen, :] if x.shape[-2] == rows else x

        scores = own(queries) * np.float32(kind.scale) @ keys
        if mask is not None:
            scores = np.where(own(mask) == kind.mask_keeps, scores, np.float32(kind.fill))
        weights = _softmax(scores if bias is None else scores + own(bias), -1)
        parts.append((np.nan_to_num(weights) if kind.zeroes_nan else weights) @ values)
    return np.concatenate(parts, -2)


def _pool(combine: np.ufunc, neutral: float, geometry: Geometry, x: Tensor) -> Tensor:
    """Pool along each axis in turn, so the cost grows with the window's side, not its area."""
    x = geometry.pad(x, 1, neutral)
    axes = zip(geometry.kernel, geometry.stride, geometry.output, strict=True)
    for axis, (kernel, stride, count) in enumerate(axes, 1):
        x, span = x.swapaxes(1, axis), (count - 1) * stride + 1
        if count == 1 or kernel == 1:
            y = (
                combine.reduce(x[:, :kernel], 1, keepdims=True)
                if count == 1
                else x[:, :span:stride]
            )
        else:
            y = combine(x[:, :span:stride], x[:, 1 : span + 1 : stride])
            for tap in range(2, kernel):
                combine(y, x[:, tap : span + tap : stride], out=y)
        x = y.swapaxes(1, axis)
    return x


def _lrn(lrn: kinds.LRN, x: Tensor) -> Tensor:
    squares = np.square(x)
    sums = squares.copy("K")
    for shift in range(1, min(lrn.size // 2 + 1, x.shape[3])):
        sums[..., shift:] += squares[..., :-shift]
        sums[..., :-shift] += squares[..., shift:]
    y: Tensor = x * (sums * (lrn.alpha / lrn.size) + lrn.bias) ** -lrn.beta
    return y


def _group_norm(norm: kinds.GroupNorm, x: Tensor) -> Tensor:
    def mean(groups: Tensor) -> Any:  # in rounds, since one long float32 sum would drift
        return (
            groups.mean(1, keepdims=True).mean((2, 4), np.float64, keepdims=True).astype(np.float32)
        )

    rows = x.shape[1] if x.ndim > 2 else 1
    groups = x.reshape(len(x), rows, -1, norm.groups, x.shape[-1] // norm.groups)
    y: Tensor = groups - mean(groups)
    y /= np.sqrt(mean(np.square(y)) + norm.epsilon)
    return y.reshape(x.shape)


def _softmax(x: Tensor, axis: int) -> Tensor:
    y: Tensor = np.exp(x - np.maximum.reduce(x, axis, keepdims=True))
    y /= np.add.reduce(y, axis, keepdims=True)
    return y


def _blend(x: Tensor, axis: int, indices: Tensor, weights: Tensor | None) -> Any:
    check_indices(indices, x.shape[axis])
    if weights is None:
        return x.take(indices[0], axis)
    along = (-1, *[1] * (x.ndim - 1 - axis))
    return sum(x.take(at, axis) * w.reshape(along) for at, w in zip(indices, weights, strict=True))
