"""The compact forms of a weight, and how an exporter recovers them.

A shrunk model's weights are ordinary float32 arrays, so every back end runs it unchanged. But each
holds only values that its compact form can represent, and so converts back exactly, even after a
transposition.
"""

from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from netdef import extras
from netdef.errors import FormatError
from netdef.proto import NetDef
from netdef.tensors import Tensor

Precision: TypeAlias = Literal["fp32", "fp16", "int8"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
TOP = 127
LEAST_VALUES = 128  # in a smaller weight, the scales and operators cost what the codes save

# A scale keeps 16 significant bits, so that its product with a 7-bit code is exact in float32.
_SCALE_BITS = np.uint32(0xFFFFFF00)


class Int8Weight(NamedTuple):
    """`codes * scales`. In each channel that is not all zero, the largest code is ±127."""

    codes: Tensor
    scales: Tensor
    """float32, with the rank of `codes`. Every axis has size 1 except the output channels'."""

    @classmethod
    def nearest(cls, weight: Tensor, axis: int) -> "Int8Weight":
        others = tuple(set(range(weight.ndim)) - {axis % weight.ndim})
        largest = np.maximum(weight.max(others, keepdims=True), -weight.min(others, keepdims=True))
        scales = ((largest / np.float32(TOP)).view(np.uint32) & _SCALE_BITS).view(np.float32)
        scales[scales < np.finfo(np.float32).tiny] = 0
        steps = weight / np.where(scales > 0, scales, np.float32(1))
        return cls(np.rint(steps, out=steps).astype(np.int8), scales)

    @property
    def axis(self) -> int:
        return int(np.argmax(self.scales.shape))

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.scales.nbytes

    def expanded(self) -> Tensor:
        weight: Tensor = self.codes * self.scales
        return weight


Small: TypeAlias = Int8Weight | Tensor
"""A weight as int8, or as an array of float16."""


def expanded(form: Small) -> Tensor:
    return form.expanded() if isinstance(form, Int8Weight) else form.astype(np.float32)


def compacted(weight: Tensor, precision: Precision) -> Small | None:
    """The int8 or float16 form of a shrunk weight. None for an array that was left in float."""
    if precision == "fp32" or weight.dtype != np.float32 or weight.ndim < 2 or not weight.size:
        return None
    with np.errstate(all="ignore"):
        if precision == "fp16":
            halves = weight.astype(np.float16)
            return halves if np.array_equal(halves, weight) else None
        axes = [axis for axis, size in enumerate(weight.shape) if 4 * size < 3 * weight.size]
        forms = (Int8Weight.nearest(weight, axis) for axis in axes)
        return next((form for form in forms if np.array_equal(form.expanded(), weight)), None)


def precision_of(predict_net: NetDef) -> Precision:
    """What the model's weights were shrunk to."""
    stored = extras.get_json(predict_net, "weights", "fp32")
    if stored not in PRECISIONS:
        raise FormatError(f"'{extras.PREFIX}weights' should be one of {', '.join(PRECISIONS)}")
    return PRECISIONS[PRECISIONS.index(stored)]
