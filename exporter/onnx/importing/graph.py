"""A Caffe2 net under construction, in which each value points to the operator that computes it.

An operator whose inputs are all constants is run at once, and gives constants.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from exporter.for_caffe2 import TYPES
from exporter.onnx.types import Dim, Dims, NeedsShape, Unsupported
from exporter.onnx.values import Computed, Subgraph, folded, serials
from interpreter.executor import Step
from interpreter.registry import ANY_TYPE, operators
from netdef.arguments import make_operator
from netdef.errors import OperatorError
from netdef.proto import OperatorDef
from netdef.tensors import Tensor

_COMPARISONS = ("EQ", "NE", "LT", "LE", "GT", "GE")
_MAKE_SEQUENCES = ("SequenceConstruct", "SplitToSequence")


class NeedsValues(NeedsShape):
    """The translation depends on the values of a tensor that is not a constant."""

    def __init__(self, value: "Value") -> None:
        super().__init__(f"its input {value.name!r} should be a constant")
        self.value = value


@dataclass(eq=False)
class Value(Computed):
    """A blob of the net. Python's arithmetic on it makes operators."""

    source: "Call | None" = field(default=None, repr=False)
    sizes: Tensor | None = None
    """If it is computed from shapes: what is known of its elements, as an array of `Dim`s."""
    is_measured: bool = False
    """Whether a translation has read its fixed sizes, and so depends on them."""
    was_half: bool = False
    """Whether it is float16 in the model. It is computed as float32, with no rounding between."""
    default: Tensor | None = None
    """Its stored array, if it is a weight that the caller may replace."""
    readers: int = 0
    """How many of the model's nodes read it."""
    is_sequence: bool = False
    """Whether it is a list of tensors. Its type and shape are then what they have in common."""
    members: "list[Value] | None" = None
    """The sequence's tensors, if they are known at import time."""
    is_vacant: bool = False
    """Whether it is a sequence with no tensor yet, so that its elements' shape is still open."""

    def combined(self, kind: str, other: "Value") -> "Value":
        return binary(kind, self, other)

    @property
    def is_weight(self) -> bool:
        return self.array is not None or self.default is not None or self.codes is not None

    @property
    def codes(self) -> "Value | None":
        """Its stored integers, if it is a DequantizeLinear of constants."""
        source = self.made_by("DequantizeLinear")
        return source.inputs[0] if source and _arrays_of(source.inputs) else None

    def size(self, axis: int) -> int | None:
        self.is_measured |= super().size(axis) is not None
        return super().size(axis)

    def fixed(self, axes: slice = slice(None)) -> tuple[int, ...]:
        self.is_measured = True
        return super().fixed(axes)

    def made_by(self, kind: str) -> "Call | None":
        """The operator that computes this value, if it is of that type."""
        return self.source if self.source and self.source.op.type == kind else None

    def known(self) -> Tensor:
        """The constant's array. Raises NeedsValues if this is not a constant."""
        if self.codes and self.source:
            return _computed(self.source.op, _arrays_of(self.source.inputs))[0]
        if self.array is None:
            raise NeedsValues(self)
        return self.array

    def items(self) -> list[Any]:
        return self.known().ravel().tolist()

    def item(self) -> Any:
        return self.known().item()


@dataclass(eq=False)
class Call:
    """One operator. Its blobs are named when the net is written."""

    op: OperatorDef
    inputs: tuple[Value, ...]
    outputs: list[Value]
    serial: int = field(default_factory=serials.__next__)
    bodies: "dict[str, Body]" = field(default_factory=dict)
    """Its arguments that are nets."""

    def reads(self) -> Sequence[Value]:
        return self.inputs


Body: TypeAlias = Subgraph[Value, Call]
"""A net inside an operator."""


def constant(values: ArrayLike, dtype: DTypeLike | None = None, name: str = "") -> Value:
    array = np.asarray(values, dtype)
    return Value(array.dtype, array.shape, array, name)


def integers(values: ArrayLike) -> Value:
    return constant(values, np.int64)


def call(kind: str, *inputs: Value, gives: DTypeLike | None = None, **arguments: Any) -> Value:
    """The output of a new operator. It has the first input's type, unless it `gives` another."""
    return calls([inputs[0].dtype if gives is None else gives], kind, *inputs, **arguments)[0]


def calls(gives: Sequence[DTypeLike], kind: str, *inputs: Value, **arguments: Any) -> list[Value]:
    """The outputs of a new operator that `gives` several, of these types."""
    operator = operators()[kind]
    for x, parameter in zip(inputs, operator.schema.inputs, strict=False):
        if parameter.elements and x.dtype.char not in parameter.elements.accepted:
            raise Unsupported(f"it is not supported for {x.dtype}")
    op = make_operator(kind, ["input"] * len(inputs), ["output"] * len(gives), **arguments)
    arrays = [value.array for value in inputs if value.array is not None]
    if len(arrays) == len(inputs) and not operator.effect and kind not in _MAKE_SEQUENCES:
        return list(map(constant, _computed(op, arrays)))
    outputs = [Value(np.dtype(dtype)) for dtype in gives]
    source = Call(op, inputs, outputs)
    for output in outputs:
        output.source = source
    types = operator.caffe2_types
    if types is not ANY_TYPE and inputs and inputs[0].dtype.name not in types:
        beyond_caffe2(outputs[0])
    return outputs


def unfolded(kind: str, x: Value, *others: Value, gives: DTypeLike, **arguments: Any) -> Value:
    """Like `unary`, but never constant-folded."""
    y = unary(kind, Value(x.dtype, x.shape), *others, gives=gives, **arguments)
    assert y.source
    y.source.inputs = x, *others
    return y


def _arrays_of(values: Sequence[Value]) -> list[Tensor]:
    """The values' arrays if all are constants, and otherwise an empty list."""
    arrays = [value.array for value in values if value.array is not None]
    return arrays if len(arrays) == len(values) else []


def _computed(op: OperatorDef, arrays: list[Tensor]) -> list[Tensor]:
    try:
        return folded(Step(op), arrays)
    except OperatorError as error:
        # This operator is not in the user's file, so report only the reason.
        raise ValueError(str(error.__cause__)) from None


def beyond_caffe2(value: Value) -> Value:
    """Mark the operator that computes a value as one that the real Caffe2 cannot run."""
    if value.source:
        types = [(x.dtype.name, x.shape) for x in value.source.inputs]
        value.source.op.arg.add(name=TYPES, s=json.dumps(types).encode())
    return value


def unary(kind: str, x: Value, *others: Value, **arguments: Any) -> Value:
    """An operator whose output has the shape of its first input."""
    return shaped(call(kind, x, *others, **arguments), x.shape)


def binary(kind: str, a: Value, b: Value, **arguments: Any) -> Value:
    """An operator that broadcasts as numpy does."""
    result = call(kind, a, b, gives=np.bool_ if kind in _COMPARISONS else None, **arguments)
    return shaped(result, broadcast_dims(a.shape, b.shape))


def shaped(value: Value, shape: Dims | None) -> Value:
    """Record a shape for `value`, unless it is a constant, and return it."""
    if value.array is None and shape is not None:
        value.shape = shape
    return value


def broadcast_dims(*shapes: Dims | None) -> Dims | None:
    if None in shapes:
        return None
    known = [shape or () for shape in shapes]
    rank = max(map(len, known))
    dims: list[Dim] = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in known), strict=True):
        others = {*sizes} - {1} or {1}
        dims.append(others.pop() if len(others) == 1 else None)
    return tuple(dims)
