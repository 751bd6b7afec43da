"""The operators that the optimiser understands, each as nodes.

A translation takes the step's data as values, and its weights and settings as arrays. The shape
rule has checked them all. It returns the first outputs, or None to leave the step as it is.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from interpreter.axes import as_matrix, split_shape
from interpreter.executor import Step
from interpreter.ops.joining import joined_axis, slice_ranges
from interpreter.ops.reshaping import IDENTITIES
from interpreter.window import Geometry, channels_first
from netdef.tensors import Shape, Tensor
from predictor.graph import kinds
from predictor.graph.emitter import Emitter, constant
from predictor.graph.ir import Value
from predictor.graph.kinds import Binary, Bounds, Clamp, Unary
from predictor.graph.sharing import shared

Result: TypeAlias = Value | list[Value] | None
Function = TypeVar("Function", bound=Callable[..., Result])

_RELU = Clamp(Bounds(low=0.0))
_WIDEST_PAD = 256  # wider ones are left to the reference, which checks the padded image's size
_BINARY: dict[str, Any] = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div"}
_FOLDS: dict[str, Any] = {"Sum": "add", "SumRelu": "add", "Max": "max", "Min": "min"}
_UNARY: dict[str, Any] = {
    "Abs": "abs",
    "Elu": "elu",
    "Exp": "exp",
    "LeakyRelu": "leaky_relu",
    "Sigmoid": "sigmoid",
    "Sqrt": "sqrt",
    "Tanh": "tanh",
}


class Translation(NamedTuple):
    function: Callable[..., Result]
    data: int | None
    """How many of the inputs are data, or None for all. The rest must be constants."""
    computes: bool
    """False if it only moves elements about."""


_TRANSLATIONS: dict[str, Translation] = {}


def translation_of(step: Step) -> Translation | None:
    """There is none for an operator of the user's, even under a name that we know."""
    is_ours = step.operator.function.__module__.startswith("interpreter.ops.")
    return _TRANSLATIONS.get(step.op.type) if is_ours and step.outputs else None


def _translates(
    *names: str, data: int | None = 1, computes: bool = True
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _TRANSLATIONS.update(dict.fromkeys(names, Translation(function, data, computes)))
        return function

    return register


@_translates("Conv", "Conv2D", "ConvRelu")
def _conv(e: Emitter, x: Value, w: Tensor, bias: Tensor | None = None) -> Result:
    weight = shared(channels_first, w, e["order"])
    geometry = e["window"].on(_image(e, x), weight.shape[2:])
    if not _is_usual(geometry):
        return None
    y = e.on_channels_last(kinds.Conv(weight, geometry, e["group"], bias=bias), x)
    return e.node(_RELU, y) if e.step.op.type == "ConvRelu" else y


@_translates("ConvTranspose")
def _conv_transpose(e: Emitter, x: Value, w: Tensor, bias: Tensor | None = None) -> Result:
    weight = shared(channels_first, w, e["order"])
    geometry = e["window"].transposed_on(_image(e, x), weight.shape[2:], e["adj"].sizes)
    if not _is_usual(geometry):
        return None
    return e.on_channels_last(kinds.ConvTranspose(weight, geometry, e["group"], bias=bias), x)


@_translates("MaxPool", "MaxPool2D", "AveragePool", "AveragePool2D")
def _pool(e: Emitter, x: Value) -> Result:
    image = _image(e, x)
    g = e["window"].on(image)
    for size, kernel, stride, before, count in zip(
        image, g.kernel, g.stride, g.before, g.output, strict=True
    ):
        if before >= kernel or (count - 1) * stride - before >= size:
            return None  # some window holds only padding
    if not _is_usual(g):
        return None
    if e.step.op.type.startswith("Max"):
        return e.on_channels_last(kinds.MaxPool(g), x)
    return e.on_channels_last(kinds.AveragePool(g, e["count_include_pad"]), x)


@_translates("PadImage")
def _pad(e: Emitter, x: Value) -> Result:
    image = _image(e, x)
    g = e["window"].border(image)
    too_wide = e["mode"] == "reflect" and max(g.before + g.after) >= min(image)
    if too_wide or not _is_usual(g):
        return None
    return e.on_channels_last(kinds.Pad(g.before, g.after, e["mode"], e["value"]), x)


@_translates("FC", "FCTransposed")
def _dense(e: Emitter, x: Value, w: Tensor, bias: Tensor) -> Result:
    weight = shared(as_matrix, w, e["axis_w"])
    if e.step.op.type == "FCTransposed":
        weight = shared(np.transpose, weight)
    rows = _as_matrix(e, x)
    dense = kinds.Dense(weight, shared(np.ravel, bias))
    return e.reshaped(e.node(dense, rows, shape=(rows.shape[0], len(weight))), e.shapes[0])


@_translates("Softmax")
def _softmax(e: Emitter, x: Value) -> Result:
    rows = _as_matrix(e, x)
    return e.reshaped(e.node(kinds.Softmax(), rows, shape=rows.shape), x.shape)


@_translates("AffineChannel")
def _affine(e: Emitter, x: Value, scale: Tensor, bias: Tensor) -> Result:
    return e.on_channels_last(kinds.Affine(shared(np.ravel, scale), shared(np.ravel, bias)), x)


@_translates("SpatialBN")
def _batch_norm(
    e: Emitter, x: Value, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
) -> Result:
    if not e["is_test"]:
        return None
    gain = shared(_gain, scale, variance, e["epsilon"])
    return e.on_channels_last(kinds.Affine(gain, shared(_offset, gain, bias, mean)), x)


def _gain(scale: Tensor, variance: Tensor, epsilon: float) -> Any:
    return scale.ravel() * (1 / np.sqrt(variance.ravel() + epsilon))


def _offset(gain: Tensor, bias: Tensor, mean: Tensor) -> Any:
    return bias.ravel() - mean.ravel() * gain


@_translates("InstanceNorm")
def _instance_norm(e: Emitter, x: Value, scale: Tensor, bias: Tensor) -> Result:
    norm = kinds.InstanceNorm(shared(np.ravel, scale), shared(np.ravel, bias), e["epsilon"])
    return e.on_channels_last(norm, x) if len(x.shape) == 4 else None


@_translates("LRN")
def _lrn(e: Emitter, x: Value) -> Result:
    return e.on_channels_last(kinds.LRN(e["size"], e["alpha"], e["beta"], e["bias"]), x)


@_translates("NormalizePlanarYUV")
def _normalise(e: Emitter, x: Value, mean: Tensor, std: Tensor) -> Result:
    centred = e.node(Binary("sub"), x, _per_channel(e, mean, "NCHW"))
    return e.node(Binary("div"), centred, _per_channel(e, std, "NCHW"))


@_translates("Relu", "ReluN", "Clip")
def _clamp(e: Emitter, x: Value) -> Result:
    given = e.step.arguments
    bounds = Bounds(given.get("min", 0.0), given.get("max", given.get("n", math.inf)))
    return e.node(Clamp(bounds), x) if bounds.low < bounds.high else None


@_translates(*_UNARY)
def _unary(e: Emitter, x: Value) -> Result:
    alpha = e.step.arguments.get("alpha", 0.0)
    return e.node(Unary(_UNARY[e.step.op.type], alpha), x) if math.isfinite(alpha) else None


@_translates("PRelu")
def _prelu(e: Emitter, x: Value, slope: Tensor) -> Result:
    return e.node(Binary("prelu"), x, _per_channel(e, slope, e["order"]))


@_translates("Swish")
def _swish(e: Emitter, x: Value) -> Result:
    return e.node(Binary("mul"), x, e.node(Unary("sigmoid"), x))


@_translates("HardSigmoid")
def _hard_sigmoid(e: Emitter, x: Value) -> Result:
    scaled = e.node(Binary("mul"), x, e.number(e["alpha"]))
    return e.node(Binary("add", Bounds(0.0, 1.0)), scaled, e.number(e["beta"]))


@_translates("Scale")
def _scale(e: Emitter, x: Value) -> Result:
    return e.node(Binary("mul"), x, e.number(e["scale"]))


@_translates(*_BINARY, data=None)
def _binary(e: Emitter, a: Value, b: Value) -> Result:
    a, b = e.aligned(a, a.shape), e.aligned(b, e["broadcast"].aligned(a.shape, b.shape))
    return e.node(Binary(_BINARY[e.step.op.type]), a, b)


@_translates(*_FOLDS, data=None)
def _fold(e: Emitter, *xs: Value) -> Result:
    y = reduce(lambda a, b: e.node(Binary(_FOLDS[e.step.op.type]), a, b), xs)
    return e.node(_RELU, y) if e.step.op.type == "SumRelu" else y


@_translates(*IDENTITIES, "Dropout", computes=False)
def _identity(e: Emitter, x: Value) -> Result:
    return x if e.step.arguments.get("is_test", True) else None


@_translates("Reshape", "Flatten", "FlattenToVec", "ExpandDims", "Squeeze", computes=False)
def _reshape(e: Emitter, x: Value, *sizes: Tensor) -> Result:
    return e.reshaped(x, e.shapes[0])


@_translates("Transpose", "NCHW2NHWC", "NHWC2NCHW", computes=False)
def _transpose(e: Emitter, x: Value) -> Result:
    axes = tuple(range(len(x.shape)))
    if e.step.op.type == "NCHW2NHWC":
        return e.transposed(x, (0, *axes[2:], 1))
    if e.step.op.type == "NHWC2NCHW":
        return e.transposed(x, (0, axes[-1], *axes[1:-1]))
    return e.transposed(x, e["axes"] or axes[::-1])


@_translates("ChannelShuffle", computes=False)
def _shuffle(e: Emitter, x: Value) -> Result:
    return e.on_channels_last(kinds.ChannelShuffle(e["group"]), x) if len(x.shape) == 4 else None


@_translates("Concat", "DepthConcat", data=None, computes=False)
def _concat(e: Emitter, *xs: Value) -> Result:
    axis = joined_axis(e["axis"], e["order"], len(e.shapes[0]))
    if e["add_axis"]:
        xs = tuple(e.reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in xs)
    return e.node(kinds.Concat(axis), *xs)


@_translates("Split", "DepthSplit", computes=False)
def _split(e: Emitter, x: Value, *lengths: Tensor) -> Result:
    axis = joined_axis(e["axis"], e["order"], len(x.shape))
    starts, parts = [0] * len(x.shape), []
    for shape in e.shapes:
        block = (*shape[:axis], 1, *shape[axis:]) if e["add_axis"] else shape
        parts.append(e.reshaped(e.node(kinds.Slice(tuple(starts)), x, shape=block), shape))
        starts[axis] += block[axis]
    return parts


@_translates("Slice", computes=False)
def _slice(e: Emitter, x: Value, *bounds: Tensor) -> Result:
    starts, ends = [tuple(b.ravel().tolist()) for b in bounds] or (e["starts"], e["ends"])
    firsts = [part.start for part in slice_ranges(x.shape, starts, ends)]
    return e.node(kinds.Slice((*firsts, *[0] * (len(x.shape) - len(firsts)))), x)


def _image(e: Emitter, x: Value) -> Shape:
    return x.shape[2:] if e["order"] == "NCHW" else x.shape[1:-1]


def _is_usual(geometry: Geometry) -> bool:
    pads = geometry.before + geometry.after
    return len(geometry.kernel) == 2 and 0 <= min(pads) <= max(pads) <= _WIDEST_PAD


def _as_matrix(e: Emitter, x: Value) -> Value:
    return e.reshaped(x, tuple(map(math.prod, split_shape(x.shape, e["axis"]))))


def _per_channel(e: Emitter, values: Tensor, order: str) -> Value:
    trailing = len(e.shapes[0]) - 2 if order == "NCHW" else 0
    return e.aligned(constant(values), (values.size, *[1] * trailing))
