"""Operators that make a tensor from their arguments."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from interpreter.axes import check_rank
from interpreter.executor import Context
from interpreter.gradients import no_gradient, set_rule
from interpreter.registry import ANY_TYPE, operator
from interpreter.schema import Ints
from interpreter.shapes import known, phantom
from netdef.fills import EXACT_VALUES
from netdef.limits import check_size
from netdef.proto import TensorProto
from netdef.tensors import Shape, Tensor, dtype_of


@dataclass(frozen=True)
class Extent:
    """The shape to fill: an argument, or an input's shape or values followed by `extra_shape`."""

    shape: Shape
    extra_shape: Shape
    input_as_shape: bool

    @staticmethod
    def from_arguments(
        *, shape: Ints = (), extra_shape: Ints = (), input_as_shape: bool = False
    ) -> "Extent":
        return Extent(shape, extra_shape, input_as_shape)

    def of(self, like: Tensor | None, dtype: DTypeLike = np.float32) -> Shape:
        if like is None:
            if self.extra_shape or self.input_as_shape:
                raise ValueError("extra_shape and input_as_shape need an input")
            return check_size(self.shape, dtype)
        if self.shape:
            raise ValueError("it takes its shape from an input or from 'shape', not both")
        if self.input_as_shape:
            check_rank(like, 1, "an input that holds a shape")
        leading = known(like).tolist() if self.input_as_shape else like.shape
        return check_size((*leading, *self.extra_shape), dtype)


def filled_shape(like: Tensor | None = None, *bounds: Tensor, extent: Extent) -> Tensor:
    """The shape rule of a float32 fill."""
    return phantom(extent.of(like))


def _constant_type(value: Any, dtype: int | None) -> np.dtype[Any]:
    if dtype is not None:
        return dtype_of(dtype)
    if not isinstance(value, int | float | None):
        raise ValueError("value should be one number, unless dtype says otherwise")
    return np.dtype(np.int64 if isinstance(value, int) else np.float32)


def constant_shape(*inputs: Tensor, extent: Extent, value: Any, dtype: int | None) -> Tensor:
    kind = _constant_type(value, dtype)
    return phantom(extent.of(inputs[0] if inputs else None, kind), kind)


@operator(shape=constant_shape, caffe2_types=ANY_TYPE)
def ConstantFill(
    like: Tensor | None = None,
    given: Tensor | None = None,
    *,
    extent: Extent,
    value: Any = None,
    dtype: int | None = None,
) -> Tensor:
    """One value everywhere. A whole number makes int64, unless dtype says otherwise."""
    kind = _constant_type(value, dtype)
    if given is not None:
        if given.size != 1:
            raise ValueError("its second input should hold one value")
        value = given.item()
    elif value is None:
        value = b"" if kind.kind == "O" else 0
    return np.full(extent.of(like, kind), np.array(value, kind))


def given_tensor(values: Tensor, shape: Shape, dtype: DTypeLike) -> Tensor:
    if values.size != math.prod(shape):
        needed = f"the shape {list(shape)} holds {math.prod(shape):,} values"
        raise ValueError(f"{needed}, but {values.size:,} are given")
    return values.astype(dtype, copy=False).reshape(shape)


_NO_VALUES = np.empty(0)


def _register_given(name: str, code: int) -> None:
    def fill(
        like: Tensor | None = None,
        *,
        extent: Extent,
        values: Tensor = _NO_VALUES,
        dtype: int = code,
    ) -> Tensor:
        kind = dtype_of(dtype if code == TensorProto.FLOAT else code)
        return given_tensor(values, extent.of(like, kind), kind)

    element = TensorProto.DataType.Name(TensorProto.DataType.ValueType(code))
    fill.__doc__ = f"The given values, as {element.lower()}."
    operator(name, shape=given_shape)(fill)


def given_shape(*inputs: Tensor, run: Any) -> Any:
    """The shape rule of a fill that returns a view of its arguments, and so is cheap to run."""
    return run(*inputs)


for _name, _code in {
    "GivenTensorFill": TensorProto.FLOAT,
    "GivenTensorBoolFill": TensorProto.BOOL,
    "GivenTensorInt16Fill": TensorProto.INT16,
    "GivenTensorIntFill": TensorProto.INT32,
    "GivenTensorInt64Fill": TensorProto.INT64,
    "GivenTensorStringFill": TensorProto.STRING,
}.items():
    _register_given(_name, _code)


@operator(shape=given_shape)
def GivenTensorDoubleFill(
    like: Tensor | None = None, *, extent: Extent, values: Tensor = _NO_VALUES, **others: Any
) -> Tensor:
    """The given values, as double. Those that netbrew wrote keep their full precision."""
    if EXACT_VALUES in others:
        exact = np.frombuffer(others[EXACT_VALUES], "<f8")
        if np.array_equal(exact.astype(np.float32), values, equal_nan=True):  # or it was edited
            values = exact
    return given_tensor(values, extent.of(like, np.float64), np.float64)


@operator(shape=given_shape)
def GivenTensorByteStringToUInt8Fill(
    like: Tensor | None = None, *, extent: Extent, values: tuple[bytes, ...] = ()
) -> Tensor:
    """The bytes of the given string, as uint8."""
    data = np.frombuffer(b"".join(values), np.uint8)
    return given_tensor(data, extent.of(like, np.uint8), np.uint8)


def _uniform(context: Context, shape: Shape, low: float, high: float) -> Tensor:
    return np.asarray(context.random.random(shape, np.float32) * (high - low) + low, np.float32)


def _normal(context: Context, shape: Shape, mean: float, std: float) -> Tensor:
    return np.asarray(context.random.standard_normal(shape, np.float32) * std + mean, np.float32)


def _fan(shape: Shape, axis: int) -> int:
    """The number of weights for each index of an axis."""
    if len(shape) <= axis:
        raise ValueError(f"the shape should have more than {axis} axes, but is {list(shape)}")
    return max(math.prod(shape[:axis] + shape[axis + 1 :]), 1)


def _range(bounds: tuple[Tensor, ...], low: float, high: float) -> tuple[Any, Any]:
    """The range's min and max, from the two inputs if they are given."""
    if bounds and [bound.size for bound in bounds] != [1, 1]:
        raise ValueError("min and max should be two inputs of one value each")
    low, high = (bounds[0].item(), bounds[1].item()) if bounds else (low, high)
    if low > high and not bounds:
        raise ValueError(f"min, {low}, is above max, {high}")
    return low, high


@operator(shape=filled_shape, effect="random")
def XavierFill(like: Tensor | None = None, *, extent: Extent, context: Context) -> Tensor:
    """Uniform random weights with a variance of 1 / fan-in."""
    shape = extent.of(like)
    bound = math.sqrt(3 / _fan(shape, 0))
    return _uniform(context, shape, -bound, bound)


@operator(shape=filled_shape, effect="random")
def MSRAFill(like: Tensor | None = None, *, extent: Extent, context: Context) -> Tensor:
    """Normal random weights with a variance of 2 / fan-out."""
    shape = extent.of(like)
    return _normal(context, shape, 0, math.sqrt(2 / _fan(shape, 1)))


@operator(shape=filled_shape, effect="random")
def GaussianFill(
    like: Tensor | None = None,
    *,
    extent: Extent,
    context: Context,
    mean: float = 0.0,
    std: float = 1.0,
) -> Tensor:
    """Normal random values."""
    if std < 0:
        raise ValueError(f"std should not be negative, but is {std}")
    return _normal(context, extent.of(like), mean, std)


def _ranged_shape(extent: Extent, like: Tensor | None, low: float, high: float) -> Shape:
    shape = extent.of(like)
    return shape if low <= high else (0, *shape[1:])  # an empty range gives no rows


def _uniform_shape(like: Tensor | None = None, *bounds: Tensor, extent: Extent) -> Tensor:
    return phantom(_ranged_shape(extent, like, *_range(tuple(map(known, bounds)), 0, 1)))


@operator(shape=_uniform_shape, effect="random")
def UniformFill(
    like: Tensor | None = None,
    *bounds: Tensor,
    extent: Extent,
    context: Context,
    min: float = 0.0,
    max: float = 1.0,
) -> Tensor:
    """Uniform random values from min to max."""
    low, high = _range(bounds, min, max)
    return _uniform(context, _ranged_shape(extent, like, low, high), low, high)


@operator(
    shape=lambda *inputs, extent: phantom(_uniform_shape(*inputs, extent=extent).shape, np.int32),
    effect="random",
)
def UniformIntFill(
    like: Tensor | None = None,
    *bounds: Tensor,
    extent: Extent,
    context: Context,
    min: int = 0,
    max: int = 1,
) -> Tensor:
    """Uniform random integers from min to max, both included."""
    low, high = _range(bounds, min, max)
    shape = _ranged_shape(extent, like, low, high)
    return np.asarray(context.random.integers(low, high, shape, np.int32, endpoint=True))


@operator(effect="random")
def Float16UniformFill(
    *, shape: Ints = (), min: float = 0.0, max: float = 1.0, context: Context
) -> Tensor:
    """Uniform random float16 values from min to max."""
    return _uniform(context, check_size(shape), *_range((), min, max)).astype(np.float16)


# A fill reads only the shape of its input.
set_rule(no_gradient, ConstantFill, XavierFill, MSRAFill, GaussianFill, UniformFill, UniformIntFill)
