"""The shapes of a model's inputs. ONNX needs at least their ranks, and Caffe2's files have none.

The net is walked backwards: each operator's rule infers the shapes of its inputs from its
arguments, its weights, and the shape that later operators expect of its output.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from exporter.onnx.types import Dims
from interpreter.ops.arithmetic import all_alike, broadcast_shape
from interpreter.ops.reshaping import IDENTITIES
from interpreter.registry import operators, traits_of
from interpreter.shapes import like_input
from netdef.arguments import arguments_of
from netdef.dataflow import sub_nets
from netdef.proto import OperatorDef
from netdef.tensors import Blob, Shape, array_of

BATCH, STEPS = "batch", "steps"
_IMAGES = (BATCH, None, None, None)
_CONVERSIONS = "Int8Quantize", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"
_SETTING = (None,)  # a vector, such as a shape, that has no batch axis

Wants: TypeAlias = Sequence[Dims | None]


@dataclass(frozen=True)
class Use:
    """One operator, as a rule sees it."""

    arguments: dict[str, Any]
    weights: list[Shape | None]
    """For each input, its shape if it is a weight."""
    wanted: Dims | None
    """The shape that later operators expect of the first output."""


def implied_shapes(ops: Sequence[OperatorDef], weights: Mapping[str, Blob]) -> dict[str, Dims]:
    """The shapes that the operators imply for their external inputs."""
    wanted: dict[str, Dims] = {}
    codes = {op.output[0]: op.input[0] for op in ops if op.type == "DequantizeLinear"}
    weights = {
        **weights,
        **{name: weights[codes[name]] for name in codes if codes[name] in weights},
    }
    for op in reversed(ops):
        for net in sub_nets(op) if op.type == "If" else ():
            wanted.update(implied_shapes(net.op, weights))
        first, *_ = *(wanted.pop(name, None) for name in op.output), None
        if rule := _rule_for(op.type):
            use = Use(arguments_of(op), [_shape_of(weights.get(name)) for name in op.input], first)
            wanted.update((n, dims) for n, dims in zip(op.input, rule(use), strict=False) if dims)
    return wanted


def declared_shape(implied: Dims | None, given: Sequence[int] | None) -> Dims | None:
    """Merge a given shape with the implied one. Batch and sequence axes and -1 stay open."""
    if given is None:
        return implied
    sizes = [size if isinstance(size, int) and size >= 0 else None for size in given]
    if implied is None or len(implied) != len(sizes):
        return (BATCH, *sizes[1:]) if sizes else ()
    return tuple(a if isinstance(a, str) else b for a, b in zip(implied, sizes, strict=True))


def _shape_of(blob: Blob) -> Shape | None:
    return getattr(array_of(blob), "shape", None)


def _same(use: Use) -> Wants:
    return [use.wanted] * len(use.weights)


def _cut(use: Use) -> Wants:
    return [_joined(use)[0], _SETTING, _SETTING]


def _filled(use: Use) -> Wants:
    return [_SETTING if use.arguments.get("input_as_shape") else None]


def _joined(use: Use) -> Wants:
    varying = use.wanted and tuple(dim if isinstance(dim, str) else None for dim in use.wanted)
    return [varying] * len(use.weights)


def _first_same(use: Use) -> Wants:
    return [use.wanted]


def _checked(use: Use) -> Wants:
    shape = list(map(int, use.arguments.get("shape", ())))
    is_told = use.wanted and len(use.wanted) == len(shape)
    others = use.wanted if use.wanted and is_told else (BATCH, *[None] * len(shape))
    return [tuple(size if size >= 0 else other for size, other in zip(shape, others, strict=False))]


def _images(use: Use) -> Wants:
    rank = len(use.arguments.get("kernels", (1, 1)))
    return [(BATCH, *[None] * (rank + 1))]


def _scaled(use: Use) -> Wants:
    return [use.wanted or _IMAGES]


def _vectors(use: Use) -> Wants:
    return [use.wanted or (BATCH, None)]


def _convolved(use: Use) -> Wants:
    filters = use.weights[1] if len(use.weights) > 1 else None
    if filters is None or len(filters) < 3:
        return _images(use)
    image, group = [None] * (len(filters) - 2), use.arguments.get("group", 1)
    if use.arguments.get("order") == b"NHWC":
        return [(BATCH, *image, filters[-1] * group)]
    return [(BATCH, filters[1] * group, *image)]


def _rows(use: Use) -> Wants:
    axis, weights = use.arguments.get("axis", 1), use.weights[-2]
    leading = {1: (BATCH,), 2: (STEPS, BATCH)}.get(axis) or (use.wanted or (BATCH, None))[:-1]
    return [(*leading, weights[1] if weights and len(weights) == 2 else None)]


def _looked_up(use: Use) -> Wants:
    table = use.weights[0]
    return [None, use.wanted and table and use.wanted[: len(use.wanted) - len(table) + 1]]


def _bags(use: Use) -> Wants:
    return [None, *[("lookups",)] * (len(use.weights) - 2), (BATCH,)]


def _recurrent(use: Use) -> Wants:
    states = {*use.arguments.get("initial_recurrent_state_ids", ())}
    others = [(1, BATCH, None) if i in states else (BATCH,) for i in range(1, len(use.weights))]
    return [(STEPS, BATCH, None), *others]


_RULES: dict[Callable[[Use], Wants], Sequence[str]] = {
    _images: ("AveragePool", "ChannelShuffle", "LRN", "MaxPool", "PadImage"),
    _looked_up: ("Gather",),
    _recurrent: ("RecurrentNetwork",),
    _checked: ("CheckShape",),
    _joined: ("Concat",),
    _cut: ("Slice", "Split"),
    _filled: [name for name in operators() if name.endswith("Fill")],
    lambda use: [None, _SETTING]: ("Expand", "NumpyTile", "Reshape"),
    lambda use: [_IMAGES, _SETTING]: ("ResizeNearest", "UpsampleBilinear"),
    _first_same: (*IDENTITIES, "Cast", "Dropout", "HalfToFloat", "PRelu", *_CONVERSIONS),
    _vectors: ("Softmax",),
    _scaled: ("NormalizePlanarYUV",),
    lambda use: [use.wanted and (BATCH, use.wanted[-1], *use.wanted[1:-1])]: ("NCHW2NHWC",),
    lambda use: [use.wanted and (BATCH, *use.wanted[2:], use.wanted[1])]: ("NHWC2NCHW",),
    lambda use: [(BATCH, None, None, 4)]: ("PackedInt8BGRANHWCToNCHWCStylizerPreprocess",),
    lambda use: [_IMAGES, _IMAGES]: ("GenerateProposals", "GenerateProposalsCPP"),
}
_RULE_OF = {kind: rule for rule, kinds in _RULES.items() for kind in kinds}
_BY_TRAIT: dict[object, Callable[[Use], Wants]] = {
    "convolution": _convolved,
    "transposed convolution": _images,
    "dense": _rows,
    "lookup": _bags,
    like_input: _first_same,
    broadcast_shape: _first_same,
    all_alike: _same,
}


def _rule_for(kind: str) -> Callable[[Use], Wants] | None:
    traits = traits_of(kind)
    if traits.layer == "scaling" and kind not in _RULE_OF:
        return _scaled if any(each.name == "order" for each in traits.schema.keywords) else _vectors
    return _RULE_OF.get(kind) or _BY_TRAIT.get(traits.layer or traits.shape)
