"""Functions of several tensors, element by element."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from interpreter.axes import check_alike, sum_to
from interpreter.executor import Context
from interpreter.gradients import Backward, gradient, no_gradient, same_gradient, set_rule
from interpreter.registry import NUMBERS, operator
from interpreter.schema import BoolTensor, FloatTensor, IntTensor
from interpreter.shapes import like_input, like_operands, phantom
from interpreter.symbolic.sizes import broadcast_shapes, same
from netdef.arguments import arguments_of
from netdef.limits import check_size
from netdef.proto import OperatorDef
from netdef.tensors import Shape, Tensor


@dataclass(frozen=True)
class Broadcast:
    """How two shapes broadcast: as in numpy, or with `broadcast=1`, b aligned at an axis of a."""

    legacy: bool = False
    axis: int = -1

    @staticmethod
    def from_arguments(
        *, broadcast: bool = False, axis: int = -1, axis_str: str = "", order: str = "NCHW"
    ) -> "Broadcast":
        if not broadcast:  # Caffe2 then ignores the axis
            return Broadcast()
        if axis_str and (len(axis_str) != 1 or axis_str not in order):
            raise ValueError(f"axis_str should be one letter of {order}, but is {axis_str!r}")
        return Broadcast(broadcast, order.index(axis_str) if axis_str else axis)

    def aligned(self, a: Shape, b: Shape) -> Shape:
        """The shape to give the second operand so that numpy's rule does the same."""
        if not self.legacy:
            return b
        if all(size == 1 for size in b):
            return ()
        start = len(a) - len(b) if self.axis == -1 else self.axis
        facing = a[start : start + len(b)] if start >= 0 else ()
        if len(facing) < len(b) or any(n not in (1, m) for n, m in zip(b, facing, strict=True)):
            raise ValueError(f"the shape {list(b)} does not lie in {list(a)} at axis {start}")
        return b + (1,) * (len(a) - start - len(b))

    def result(self, a: Tensor, b: Tensor) -> Shape:
        if a.dtype != b.dtype:
            raise ValueError("its inputs should have one type")
        aligned = self.aligned(a.shape, b.shape)
        if same(a.shape, b.shape):
            return a.shape
        try:
            shape = broadcast_shapes(a.shape, aligned)
        except ValueError:
            raise ValueError("the shapes of its inputs do not broadcast") from None
        return check_size(shape, a.dtype)

    def apply(self, function: Callable[[Tensor, Tensor], Any], a: Tensor, b: Tensor) -> Any:
        self.result(a, b)
        return function(a, b.reshape(self.aligned(a.shape, b.shape)))

    def undo(self, da: Tensor, db: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        """Sum gradients that have the result's shape down to the shapes of a and b."""
        return sum_to(da, a.shape), sum_to(db, self.aligned(a.shape, b.shape)).reshape(b.shape)


def broadcast_shape(a: Tensor, b: Tensor, *, broadcast: Broadcast) -> Tensor:
    return phantom(broadcast.result(a, b), a.dtype)


def _comparison_shape(a: Tensor, b: Tensor, *, broadcast: Broadcast) -> Tensor:
    return phantom(broadcast.result(a, b), bool)


def _divide(a: Tensor, b: Tensor) -> Any:
    if a.dtype.kind == "f":
        return a / b
    if not b.all():
        raise ValueError("an integer is divided by zero")
    return (a - np.fmod(a, b)) // b  # towards zero, as in C


_ARITHMETIC = {"shape": broadcast_shape, "keeps_type": "all", "caffe2_types": NUMBERS}
_LOGIC = {"shape": broadcast_shape, "caffe2_types": ("bool",)}
_BITWISE = {"shape": broadcast_shape, "caffe2_types": ("int32", "int64", "bool")}
_COMPARISON = {"shape": _comparison_shape, "caffe2_types": (*NUMBERS, "bool")}
_BINARY: dict[str, tuple[Callable[[Tensor, Tensor], Any], Any, dict[str, Any], str]] = {
    "Add": (np.add, Tensor, _ARITHMETIC, "a + b"),
    "Sub": (np.subtract, Tensor, _ARITHMETIC, "a - b"),
    "Mul": (np.multiply, Tensor, _ARITHMETIC, "a * b"),
    "Div": (_divide, Tensor, _ARITHMETIC, "a / b"),
    "And": (np.logical_and, BoolTensor, _LOGIC, "a and b"),
    "Or": (np.logical_or, BoolTensor, _LOGIC, "a or b"),
    "Xor": (np.logical_xor, BoolTensor, _LOGIC, "a or b but not both"),
    "BitwiseAnd": (np.bitwise_and, Tensor, _BITWISE, "The bits in both a and b"),
    "BitwiseOr": (np.bitwise_or, Tensor, _BITWISE, "The bits in a or b"),
    "BitwiseXor": (np.bitwise_xor, Tensor, _BITWISE, "The bits in only one of a and b"),
    "EQ": (np.equal, Tensor, _COMPARISON, "a == b"),
    "NE": (np.not_equal, Tensor, _COMPARISON, "a != b"),
    "LT": (np.less, Tensor, _COMPARISON, "a < b"),
    "LE": (np.less_equal, Tensor, _COMPARISON, "a <= b"),
    "GT": (np.greater, Tensor, _COMPARISON, "a > b"),
    "GE": (np.greater_equal, Tensor, _COMPARISON, "a >= b"),
}


def _register(
    name: str,
    function: Callable[[Tensor, Tensor], Any],
    accepts: Any,
    traits: dict[str, Any],
    meaning: str,
) -> None:
    def apply(a: Tensor, b: Tensor, *, broadcast: Broadcast) -> Any:
        return broadcast.apply(function, a, b)

    apply.__doc__ = f"{meaning}, with broadcasting."
    apply.__annotations__.update(a=accepts, b=accepts)
    operator(name, **traits)(apply)


for _name, _row in _BINARY.items():
    _register(_name, *_row)

set_rule(no_gradient, "EQ", "NE", "LT", "LE", "GT", "GE", "And", "Or", "Xor")


@gradient("Add", gives="a b", shape=like_operands)
def AddGradient(dy: Tensor, a: Tensor, b: Tensor, *, broadcast: Broadcast) -> tuple[Tensor, Tensor]:
    return broadcast.undo(dy, dy, a, b)


@gradient("Sub", gives="a b", shape=like_operands)
def SubGradient(dy: Tensor, a: Tensor, b: Tensor, *, broadcast: Broadcast) -> tuple[Tensor, Tensor]:
    return broadcast.undo(dy, -dy, a, b)


@gradient("Mul", gives="a b", shape=like_operands)
def MulGradient(dy: Tensor, a: Tensor, b: Tensor, *, broadcast: Broadcast) -> tuple[Tensor, Tensor]:
    return broadcast.undo(dy * b.reshape(broadcast.aligned(a.shape, b.shape)), dy * a, a, b)


@gradient("Div", gives="a b")
def DivGradient(
    dy: Tensor, a: Tensor, b: Tensor, y: Tensor | None = None, *, broadcast: Broadcast
) -> tuple[Tensor, Tensor]:
    if y is None:  # older nets give b, y and dy
        b, y, dy = dy, a, b
    da = dy / b.reshape(broadcast.aligned(a.shape, b.shape))
    return broadcast.undo(da, -da * y, a, b)


def _pow_shape(
    x: Tensor, power: Tensor | None = None, *, exponent: float | None, broadcast: Broadcast
) -> Tensor:
    if (power is None) == (exponent is None):
        raise ValueError("it needs either the argument 'exponent' or a second input")
    return like_input(x) if power is None else broadcast_shape(x, power, broadcast=broadcast)


@operator(shape=_pow_shape)
def Pow(
    x: FloatTensor,
    power: FloatTensor | None = None,
    *,
    broadcast: Broadcast,
    exponent: float | None = None,
) -> Any:
    """Raise to a constant exponent, or to a second tensor."""
    _pow_shape(x, power, exponent=exponent, broadcast=broadcast)
    return x ** x.dtype.type(exponent) if power is None else broadcast.apply(np.power, x, power)


@gradient(Pow, gives="x power")
def PowGradient(
    dy: Tensor,
    x: Tensor,
    power: Tensor | None = None,
    *,
    broadcast: Broadcast,
    exponent: float = 1.0,
) -> Any:
    if power is None:
        return dy * exponent * x ** (exponent - 1) if exponent else np.zeros_like(x)
    p = power.reshape(broadcast.aligned(x.shape, power.shape))
    return broadcast.undo(dy * p * x ** (p - 1), dy * x**p * np.log(x), x, power)


@operator(shape=like_input, caffe2_types=("int32", "int64"))
def Mod(x: IntTensor, *, divisor: int, sign_follow_divisor: bool = False) -> Tensor:
    """The remainder after division, with the sign of x or else of the divisor."""
    if not divisor:
        raise ValueError("divisor should not be zero")
    remainder = np.mod if sign_follow_divisor else np.fmod
    return remainder(x, np.int64(divisor)).astype(x.dtype)


def all_alike(*xs: Tensor) -> Tensor:
    """The shape rule of operators whose inputs and output all have one shape."""
    check_alike(xs)
    return like_input(xs[0])


def _fold(function: Callable[[Tensor, Tensor], Tensor], *xs: Tensor) -> Tensor:
    check_alike(xs)
    return reduce(function, xs)


@operator("Sum", "SumInt", shape=all_alike, keeps_type="all", caffe2_types=NUMBERS)
def Sum(x: Tensor, *others: Tensor) -> Tensor:
    """The sum of tensors of one shape."""
    return _fold(np.add, x, *others)


set_rule(same_gradient, Sum)


@operator(shape=all_alike)
def SumRelu(x: Tensor, *others: Tensor) -> Tensor:
    """Sum, then Relu."""
    return np.asarray(np.maximum(Sum(x, *others), x.dtype.type(0)))


@operator(shape=all_alike)
def Mean(x: FloatTensor, *others: FloatTensor) -> Tensor:
    """The mean of tensors of one shape."""
    return np.asarray(Sum(x, *others) / x.dtype.type(1 + len(others)))


@gradient(Mean, gives="x others")
def MeanGradient(dy: Tensor, *, context: Context) -> list[Tensor]:
    return [dy / context.outputs for _ in range(context.outputs)]


@operator(shape=all_alike, keeps_type="all")
def Max(x: Tensor, *others: Tensor) -> Tensor:
    """The elementwise maximum of tensors of one shape."""
    return _fold(np.maximum, x, *others)


@operator(shape=all_alike, keeps_type="all")
def Min(x: Tensor, *others: Tensor) -> Tensor:
    """The elementwise minimum of tensors of one shape."""
    return _fold(np.minimum, x, *others)


@gradient(Max, Min, reads="y dy x others", gives="x others")
def ExtremeGradient(y: Tensor, dy: Tensor, *xs: Tensor) -> list[Tensor]:
    return [dy * (x == y) for x in xs]


@operator(shape=like_input)
def WeightedSum(x: FloatTensor, weight: FloatTensor, *more: FloatTensor) -> Tensor:
    """x0 * w0 + x1 * w1 + ..., where each weight is a tensor of one element."""
    xs, weights = (x, *more[::2]), (weight, *more[1::2])
    if len(xs) != len(weights) or any(w.size != 1 for w in weights):
        raise ValueError("its inputs should be pairs of a tensor and a weight of one element")
    return Sum(*(x * w.reshape(()) for x, w in zip(xs, weights, strict=True)))


@operator
def WeightedSumGradient(dy: Tensor, *pairs: Tensor) -> list[Tensor]:
    """The gradient of each tensor, and then of each weight."""
    xs, weights = pairs[::2], pairs[1::2]
    dws = [np.full_like(w, np.vdot(dy, x)) for x, w in zip(xs, weights, strict=True)]
    return [dy * w.item() for w in weights] + dws


def _weighted_sum_rule(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
    """The weights get gradients only with grad_on_w."""
    given = list(range(0, len(dxs), 2))
    given += range(1, len(dxs), 2) if arguments_of(op).get("grad_on_w") else ()
    found = {position: dxs[position] for position in given}
    kind = "WeightedSumGradient"
    return [OperatorDef(type=kind, input=[*dys, *op.input], output=found.values())], found


set_rule(_weighted_sum_rule, WeightedSum)
