"""The shapes that a model's inputs need, and what is likely wrong with those that were given."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np

from interpreter.registry import traits_of
from interpreter.shapes import infer, phantom
from netdef.arguments import arguments_of
from netdef.errors import InputError, NetbrewError
from netdef.proto import OperatorDef
from netdef.tensors import Blob, Shape, describe, shape_of
from predictor.signature import Signature

# Strides make a net fit several neighbouring sizes, so the likeliest are tried first.
_USUAL_SIDES = (224, 227, 299, 256, 32, 28, 64, 96, 112, 128, 320, 384, 416, 512, 640)
_ALL_SIDES = range(1, 4096)
_MOST_SUSPECTS = 64  # inputs; each takes a pass over the net


def example_shape(signature: Signature, name: str) -> Shape | None:
    """A shape that the input can have: the one stored with the model, or one that fits."""
    if stored := signature.stored_shapes.get(name):
        return stored
    if isinstance(default := signature.weights.get(name), np.ndarray):
        return tuple(default.shape)
    if name in signature.image_info:
        return (1, 3)
    layer = _first_layer(signature, name)
    if layer is None:
        return None
    filters = shape_of(signature.weights[layer.input[1]])
    kind = traits_of(layer.type).layer
    if kind == "dense" or len(filters) < 3:
        shapes = (1, math.prod(filters[1:])), (1, *filters[:1])
        return next((shape for shape in shapes if _fits(signature, name, shape)), None)
    arguments = arguments_of(layer)
    channels = filters[-1 if arguments.get("order") == b"NHWC" else 1] * arguments.get("group", 1)
    channels = filters[0] if kind == "transposed convolution" else channels
    return next(_fitting_images(signature, name, channels, len(filters) - 2), None)


def summary(signature: Signature) -> str:
    """The model's inputs, for a message."""
    shown = signature.inputs[:8] or signature.positional[:1]
    described = [f"{name!r}{_wording(example_shape(signature, name))}" for name in shown]
    rest = len(signature.inputs) - len(shown)
    more = f" and {rest} more" if rest > 0 else ""
    return f"the model takes {', '.join(described) or 'no input'}{more}"


def explain(signature: Signature, feeds: Mapping[str, Blob], error: NetbrewError) -> NetbrewError:
    """An InputError if an input's shape explains the operator's error, and otherwise that error."""
    shapes = {name: x.shape for name, x in feeds.items() if isinstance(x, np.ndarray)}
    if _inferred(signature, signature.net.op, shapes) is not None:
        return error  # the values are at fault, such as an index
    for name, given in islice(feeds.items(), _MOST_SUSPECTS):
        is_weight = name in signature.weights and name in signature.positional[1:]
        is_weight &= name not in signature.image_info
        if not isinstance(given, np.ndarray):
            continue
        if not is_weight and _fits(signature, name, given.shape):
            continue
        needed = example_shape(signature, name)
        if needed is None or needed == given.shape:
            continue
        cause = _likely_cause(given.shape, needed)
        if is_weight:
            cause = f"That is a weight; {summary(signature)}: are there too many inputs?"
        return InputError(
            f"the input {name!r} is {describe(given)}, but the model needs a shape like "
            f"{list(needed)}. {cause}\n  {error}"
        )
    return error


def _wording(shape: Shape | None) -> str:
    return "" if shape is None else f" with a shape like {list(shape)}"


def _likely_cause(given: Shape, needed: Shape) -> str:
    if len(needed) != 4:
        if len(given) == len(needed) - 1:
            return "The batch axis seems to be missing: give x[None]."
        return "Its size is wrong." if len(given) == len(needed) else "Its number of axes is wrong."
    channels_first = needed[1] <= needed[3]
    own, other = (-3, -1) if channels_first else (-1, -3)
    channels = needed[own]
    if len(given) not in (3, 4):
        return "The model takes a batch of images, with a batch axis and a channel axis."
    batch = "[None]" if len(given) == 3 else ""
    if given[own] != channels and given[other] == channels:
        found, wanted = ("HWC", "NCHW") if channels_first else ("CHW", "NHWC")
        axes = "0, 3, 1, 2" if channels_first else "0, 2, 3, 1"
        also = ", and the batch axis is missing" if batch else ""
        return (
            f"Its channels seem to be {'last' if channels_first else 'first'} "
            f"({'' if batch else 'N'}{found}) where the model wants {wanted}"
            f"{also}: give x{batch}.transpose({axes})."
        )
    if batch:
        return "The batch axis (or the channel axis) seems to be missing: give x[None]."
    if given[own] != channels:
        return f"It has {given[own]} channels, where the model wants {channels}."
    return "The image's size is wrong: resize or crop it."


def _first_layer(signature: Signature, name: str) -> OperatorDef | None:
    """The first convolution or FC that takes the input, after steps that only prepare it."""
    reached = {name}
    for op in signature.net.op:
        if op.input and op.input[0] in reached:
            if traits_of(op.type).layer in ("convolution", "transposed convolution", "dense"):
                return op if len(op.input) > 1 and op.input[1] in signature.weights else None
            rest_known = all(other in signature.weights for other in op.input[1:])
            if rest_known and traits_of(op.type).shape:
                reached.update(op.output[:1])
    return None


def _fitting_images(signature: Signature, name: str, channels: int, rank: int) -> Iterator[Shape]:
    layouts: list[Callable[[int], Shape]] = [
        lambda side: (1, channels, *(side,) * rank),
        lambda side: (1, *(side,) * rank, channels),
        lambda side: (1, *(side,) * rank, 4),  # for nets that drop the alpha of BGRA themselves
    ]
    usual = (layout(side) for side in _USUAL_SIDES for layout in layouts)
    solved = (shape for layout in layouts for shape in _filling_dense(signature, name, layout))
    return (shape for shape in chain(usual, solved) if _fits(signature, name, shape))


def _filling_dense(signature: Signature, name: str, layout: Callable[[int], Shape]) -> list[Shape]:
    """The smallest image that gives the first FC enough values: rounded up to 8, and exact."""
    ops = signature.net.op
    dense = (at for at, op in enumerate(ops) if traits_of(op.type).layer == "dense")
    at = next((at for at in dense if len(ops[at].input) > 1), None)
    if at is None:
        return []
    features, weight = ops[at].input[:2]

    def count(side: int) -> int:
        blobs = _inferred(signature, ops[:at], {name: layout(side)}) or {}
        return math.prod(shape_of(blobs.get(features)))

    needed = math.prod(shape_of(signature.weights.get(weight))[1:])
    side = _ALL_SIDES.start + bisect_left(_ALL_SIDES, needed, key=count)
    return [layout(side + -side % 8), layout(side)]


def _fits(signature: Signature, name: str, shape: Shape) -> bool:
    return _inferred(signature, signature.net.op, {name: shape}) is not None


def _inferred(
    signature: Signature, ops: Sequence[OperatorDef], shapes: Mapping[str, Shape]
) -> dict[str, Blob] | None:
    """The blobs that follow from inputs of these shapes, unless an operator refuses them."""
    try:
        given = {n: phantom(shape, signature.dtype(n) or np.float32) for n, shape in shapes.items()}
        return infer(ops, {**signature.weights, **given})
    except (NetbrewError, ValueError):
        return None
