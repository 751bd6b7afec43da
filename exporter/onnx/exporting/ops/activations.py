"""Activations."""

from functools import partial

import numpy as np

from exporter.onnx.exporting.arrays import (
    as_matrix,
    clip,
    full,
    per_channel,
    reshape_like,
    sizes,
)
from exporter.onnx.exporting.graph import Value, node, nodes
from exporter.onnx.exporting.table import exports
from exporter.onnx.tables import require
from interpreter.axes import axis_index
from interpreter.schema import Order


def _with_alpha(kind: str, x: Value, *, alpha: float) -> Value:
    return node(kind, x, alpha=alpha)


for name in ("Mish", "Relu", "Sigmoid", "Softplus", "Softsign"):
    exports.named(name)(partial(node, name))
for name in ("Elu", "LeakyRelu", "ThresholdedRelu"):
    exports.named(name)(partial(_with_alpha, name))


@exports
def ReluN(x: Value, *, n: float) -> Value:
    return clip(x, 0, n)


@exports
def PRelu(x: Value, slope: Value, *, order: Order) -> Value:
    return node("PRelu", x, per_channel(slope, x, order))


@exports
def Selu(x: Value, *, alpha: float, scale: float) -> Value:
    return node("Selu", x, alpha=alpha, gamma=scale)


@exports
def HardSigmoid(x: Value, *, alpha: float, beta: float) -> Value:
    return node("HardSigmoid", x, alpha=alpha, beta=beta)


@exports
def Swish(x: Value) -> Value:
    return x * node("Sigmoid", x)


@exports
def Gelu(x: Value, *, fast_gelu: bool) -> Value:
    return node("Gelu", x, approximate="tanh" if fast_gelu else "none")


@exports
def Glu(x: Value, *, dim: int) -> Value:
    values, gates = nodes(2, "Split", x, axis=dim, num_outputs=2)
    return values * node("Sigmoid", gates)


@exports
def Softmax(x: Value, *, axis: int) -> Value:
    """Caffe2's Softmax covers all the axes from `axis` on, whereas ONNX's covers one."""
    axis = axis_index(axis, x.rank)
    if all(size == 1 for size in x.dims[axis + 1 :]):
        return node("Softmax", x, axis=axis)
    return reshape_like(node("Softmax", as_matrix(x, axis), axis=1), x)


@exports
def Dropout(x: Value, *, ratio: float, is_test: bool) -> list[Value]:
    require(is_test or not ratio, "training (is_test=0)")
    return [x, full(sizes(x), True, np.bool_)] if x.shape is not None else [x]
