"""A Caffe2 net in the making: values that know the operator that computes them.

An operator whose inputs are all constants is run at once, and gives constants.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from exporter.onnx.types import Dims, NeedsShape, Typed, Unsupported
from interpreter.executor import Environment, Step
from interpreter.registry import ANY_TYPE, operators
from netdef.arguments import make_operator
from netdef.proto import OperatorDef
from netdef.tensors import Tensor

_COMPARISONS = ("EQ", "NE", "LT", "LE", "GT", "GE")
_serials = count()


class NeedsValues(NeedsShape):
    """The translation depends on the values of a tensor that is not a constant."""

    def __init__(self, value: "Value") -> None:
        super().__init__(f"its input {value.name!r} should be a constant")
        self.value = value


def _arithmetic(kind: str, swap: bool = False) -> Callable[["Value", Any], "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        other = other if isinstance(other, Value) else self.like(other)
        return binary(kind, other, self) if swap else binary(kind, self, other)

    return method


@dataclass(eq=False)
class Value(Typed):
    """A blob of the net. Python's arithmetic on it makes operators."""

    source: "Call | None" = field(default=None, repr=False)
    sizes: Tensor | None = None
    """If it is made from shapes: an array of `Dim`s, which is what is known of its elements."""
    is_measured: bool = False
    """Whether a translation has asked for its fixed sizes."""
    was_half: bool = False
    """Whether it comes from float16, which is computed as float32 and not rounded on the way."""

    __add__, __radd__ = _arithmetic("Add"), _arithmetic("Add", swap=True)
    __sub__, __rsub__ = _arithmetic("Sub"), _arithmetic("Sub", swap=True)
    __mul__, __rmul__ = _arithmetic("Mul"), _arithmetic("Mul", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("Div"), _arithmetic("Div", swap=True)
    __lt__, __le__ = _arithmetic("LT"), _arithmetic("LE")
    __gt__, __ge__ = _arithmetic("GT"), _arithmetic("GE")
    __and__, __or__ = _arithmetic("And"), _arithmetic("Or")

    def size(self, axis: int) -> int | None:
        self.is_measured |= super().size(axis) is not None
        return super().size(axis)

    def fixed(self, axes: slice = slice(None)) -> tuple[int, ...]:
        self.is_measured = True
        return super().fixed(axes)

    def made_by(self, kind: str) -> "Call | None":
        """The operator that computes this value, if it is of that type."""
        return self.source if self.source and self.source.op.type == kind else None

    def like(self, values: ArrayLike) -> "Value":
        """A constant of this value's type."""
        return constant(values, self.dtype)

    def known(self) -> Tensor:
        """The values, for a translation that cannot do without them."""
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
    serial: int = field(default_factory=_serials.__next__)


def constant(values: ArrayLike, dtype: DTypeLike | None = None, name: str = "") -> Value:
    array = np.asarray(values, dtype)
    return Value(array.dtype, array.shape, array, name)


def integers(values: ArrayLike) -> Value:
    return constant(values, np.int64)


def call(kind: str, *inputs: Value, gives: DTypeLike | None = None, **arguments: Any) -> Value:
    """The output of a new operator. It has the first input's type, unless it `gives` another."""
    return calls([gives or inputs[0].dtype], kind, *inputs, **arguments)[0]


def calls(gives: Sequence[DTypeLike], kind: str, *inputs: Value, **arguments: Any) -> list[Value]:
    """The outputs of a new operator that `gives` several, of these types."""
    types = operators()[kind].caffe2_types
    if types is not ANY_TYPE and inputs[0].dtype.name not in types:
        raise Unsupported(f"Caffe2's {kind} does not take {inputs[0].dtype}")
    names = [value.name or "input" for value in inputs]
    op = make_operator(kind, names, ["output"] * len(gives), **arguments)
    arrays = [value.array for value in inputs if value.array is not None]
    if len(arrays) == len(inputs):
        with np.errstate(all="ignore"):
            return [constant(result) for result in Step(op).compute(arrays, Environment())]
    outputs = [Value(np.dtype(dtype)) for dtype in gives]
    source = Call(op, inputs, outputs)
    for output in outputs:
        output.source = source
    return outputs


def unary(kind: str, x: Value, *others: Value, **arguments: Any) -> Value:
    """An operator whose output has the shape of its first input."""
    return shaped(call(kind, x, *others, **arguments), x.shape)


def binary(kind: str, a: Value, b: Value) -> Value:
    """An operator that broadcasts as numpy does."""
    result = call(kind, a, b, gives=np.bool_ if kind in _COMPARISONS else None)
    return shaped(result, broadcast_dims(a, b))


def shaped(value: Value, shape: Dims | None) -> Value:
    """`value`, now known to have this shape."""
    if value.array is None and shape is not None:
        value.shape = shape
    return value


def broadcast_dims(a: Value, b: Value) -> Dims | None:
    if a.shape is None or b.shape is None:
        return None
    rank = max(a.rank, b.rank)
    pairs = zip(*((1,) * (rank - x.rank) + x.dims for x in (a, b)), strict=True)
    return tuple(i if j in (1, i) else j if i == 1 else None for i, j in pairs)


def calls_for(values: Iterable[Value]) -> list[Call]:
    """The operators on which `values` depend, in an order in which they can run."""
    found: set[Call] = set()
    pending = list(values)
    while pending:
        source = pending.pop().source
        if source and source not in found:
            found.add(source)
            pending += source.inputs
    return sorted(found, key=lambda source: source.serial)
