"""Each kind of node as a function of arrays. None writes to its inputs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from interpreter.executor import Environment
from interpreter.ops.activations import Gelu
from interpreter.ops.elementwise import erf
from interpreter.ops.normalization import standardise
from interpreter.window import Geometry
from netdef.tensors import Tensor, array_of
from predictor.backends import numpy_conv
from predictor.graph import kinds
from predictor.graph.ir import Node
from predictor.graph.kinds import UNBOUNDED, Bounds


class Kernel(NamedTuple):
    name: str
    function: Callable[..., Any]
    """Takes the node's inputs. Returns its output or, for a `Reference`, a list of them."""


_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "prelu": lambda x, slope: _leaky(x, slope),
}
_UNARY: dict[str, Callable[[Tensor, float], Tensor]] = {
    "leaky_relu": lambda x, alpha: _leaky(x, alpha),
    "elu": lambda x, alpha: np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0)),
    "sigmoid": lambda x, _: 1 / (1 + np.exp(-x)),
    "tanh": lambda x, _: np.tanh(x),
    "exp": lambda x, _: np.exp(x),
    "abs": lambda x, _: np.abs(x),
    "sqrt": lambda x, _: np.sqrt(x),
    "erf": lambda x, _: erf(x),
    "gelu": lambda x, _: Gelu(x),
}


def prepare(node: Node) -> Callable[..., Any]:
    return choose(node).function


def choose(node: Node) -> Kernel:
    shape = node.output.shape
    match kind := node.kind:
        case kinds.Conv():
            name, convolve = numpy_conv.choose(kind, node.inputs[0].shape)
            return Kernel(name, _finished(convolve, kind.bias, kind.clamp))
        case kinds.ConvTranspose():
            return Kernel("col2im", _finished(numpy_conv.transposed(kind), kind.bias, kind.clamp))
        case kinds.Dense(weight, bias, clamp):
            return Kernel("gemm", _finished(lambda x: x @ weight.T, bias, clamp))
        case kinds.MatMul():
            return Kernel("gemm", np.matmul)
        case kinds.Affine(scale, bias, clamp):
            return Kernel("affine", _finished(lambda x: x * scale, bias, clamp))
        case kinds.Binary(function, clamp):
            return Kernel(function, lambda a, b: _clamp(_BINARY[function](a, b), clamp))
        case kinds.Unary(function, alpha):
            return Kernel(function, lambda x: _UNARY[function](x, alpha))
        case kinds.Clamp(clamp):
            return Kernel("clamp", lambda x: x.clip(*clamp))
        case kinds.Select():
            return Kernel("select", lambda test, a, b: np.where(test > 0, a, b))
        case kinds.Cast():
            return Kernel("cast", lambda x: x.astype(node.output.dtype))
        case kinds.MaxPool(geometry):
            return Kernel("max pool", partial(_pool, np.maximum, -math.inf, geometry))
        case kinds.AveragePool(geometry):
            areas = _window_areas(kind, node)
            return Kernel("average pool", lambda x: _pool(np.add, 0, geometry, x) / areas)
        case kinds.LRN():
            return Kernel("lrn", partial(_lrn, kind))
        case kinds.InstanceNorm():
            return Kernel("instance norm", partial(_instance_norm, kind))
        case kinds.Standardise(epsilon):
            return Kernel("standardise", lambda x: standardise(x, epsilon)[0])
        case kinds.Softmax():
            return Kernel("softmax", _softmax)
        case kinds.Pad():
            return Kernel("pad", partial(_pad, kind))
        case kinds.ChannelShuffle(group):
            grouped = (*shape[:3], group, -1)
            return Kernel("shuffle", lambda x: x.reshape(grouped).swapaxes(3, 4).reshape(shape))
        case kinds.Concat(axis):
            return Kernel("concat", lambda *xs: np.concatenate(xs, axis))
        case kinds.Slice(starts):
            block = tuple(slice(at, at + size) for at, size in zip(starts, shape, strict=True))
            return Kernel("view", lambda x: x[block])
        case kinds.Take(indices, axis):
            return Kernel("take", lambda x: x.take(indices, axis))
        case kinds.Transpose(axes):
            return Kernel("view", lambda x: x.transpose(axes))
        case kinds.Reshape():
            return Kernel("reshape", lambda x: x.reshape(shape))
        case kinds.Reference(step):

            def refer(*arrays: Tensor) -> list[Tensor]:
                blobs = [value.as_blob(x) for value, x in zip(node.inputs, arrays, strict=True)]
                return [array_of(blob) for blob in step.compute(blobs, Environment())]

            return Kernel("reference", refer)


def _finished(
    product: Callable[[Tensor], Tensor], bias: Tensor | None, clamp: Bounds
) -> Callable[..., Tensor]:
    """`product`, which makes a new array, followed in place by the rest of a fused node."""

    def run(x: Tensor, residual: Tensor | None = None) -> Tensor:
        y = product(x)
        if bias is not None:
            y += bias
        if residual is not None:
            y += residual
        return _clamp(y, clamp)

    return run


def _clamp(y: Tensor, clamp: Bounds) -> Tensor:
    return y if clamp == UNBOUNDED else y.clip(*clamp, out=y)


def _leaky(x: Tensor, slope: Tensor | float) -> Tensor:
    y: Tensor = x.clip(-math.inf, 0)  # several times faster than np.where or np.minimum
    y *= slope
    y += x.clip(0, math.inf)
    return y


def _pool(combine: np.ufunc, neutral: float, geometry: Geometry, x: Tensor) -> Tensor:
    """Down the columns, then along the rows: a kernel costs its side, not its area."""
    x = geometry.pad(x, 1, neutral)
    axes = zip(geometry.kernel, geometry.stride, geometry.output, strict=True)
    for kernel, stride, count in axes:
        if count == 1 or kernel == 1:
            x = combine.reduce(x[:, :kernel], 1, keepdims=True) if count == 1 else x[:, ::stride]
        else:
            span = (count - 1) * stride + 1
            y = combine(x[:, :span:stride], x[:, 1 : span + 1 : stride])
            for tap in range(2, kernel):
                combine(y, x[:, tap : span + tap : stride], out=y)
            x = y
        x = x.swapaxes(1, 2)
    return x


def _window_areas(pool: kinds.AveragePool, node: Node) -> Tensor:
    if pool.count_padding:
        return np.array(math.prod(pool.geometry.kernel), np.float32)
    return _pool(np.add, 0, pool.geometry, np.ones((1, *node.inputs[0].shape[1:3], 1), np.float32))


def _lrn(lrn: kinds.LRN, x: Tensor) -> Tensor:
    squares = np.square(x)
    sums = squares.copy("K")
    for shift in range(1, min(lrn.size // 2 + 1, x.shape[3])):
        sums[..., shift:] += squares[..., :-shift]
        sums[..., :-shift] += squares[..., shift:]
    y: Tensor = x * (sums * (lrn.alpha / lrn.size) + lrn.bias) ** -lrn.beta
    return y


def _instance_norm(norm: kinds.InstanceNorm, x: Tensor) -> Tensor:
    def mean(images: Tensor) -> Any:  # in two rounds, since one long float32 sum would drift
        return images.mean(1, keepdims=True).mean(2, np.float64, keepdims=True).astype(np.float32)

    y: Tensor = x - mean(x)
    y *= norm.scale / np.sqrt(mean(np.square(y)) + norm.epsilon)
    y += norm.bias
    return y


def _softmax(x: Tensor) -> Tensor:
    y: Tensor = np.exp(x - np.maximum.reduce(x, 1, keepdims=True))
    y /= np.add.reduce(y, 1, keepdims=True)
    return y


def _pad(pad: kinds.Pad, x: Tensor) -> Tensor:
    widths = [(0, 0), *zip(pad.before, pad.after, strict=True), (0, 0)]
    if pad.mode == "constant":
        return np.pad(x, widths, constant_values=pad.value)
    return np.pad(x, widths, pad.mode)
