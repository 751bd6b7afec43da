"""Quantisation, as arithmetic on floats. Sums of products are exact up to 2**24."""

from typing import Any

import numpy as np

from exporter.onnx.forms.table import forms
from exporter.onnx.importing.arrays import cast, concat, reshape, unsqueeze
from exporter.onnx.importing.graph import Value, call, constant, shaped, unary, unfolded
from exporter.onnx.types import Unsupported
from interpreter.schema import Ints
from interpreter.window import Window
from netdef.proto import TensorProto


@forms
def QuantizeLinear(x: Value, scale: Value, zero_point: Value, *, axis: int) -> Value:
    steps = unary("Round", _with_grid("Div", x, scale, axis))
    steps, limits = (
        _with_grid("Add", steps, _as_float(zero_point), axis),
        np.iinfo(zero_point.dtype),
    )
    return cast(unary("Clip", steps, min=float(limits.min), max=float(limits.max)), limits.dtype)


@forms
def DequantizeLinear(x: Value, scale: Value, zero_point: Value, *, axis: int) -> Value:
    return _with_grid("Mul", _centred(x, zero_point, axis), scale, axis)


@forms
def DynamicQuantizeLinear(x: Value) -> list[Value]:
    values = concat([reshape(x, [-1]), constant([0], np.float32)], 0)
    low, high = (shaped(call(f"Reduce{end}", values, keepdims=0), ()) for end in ("Min", "Max"))
    scale = (high - low) / 255 + cast(high <= low, np.float32)
    zero_point = QuantizeLinear(0 - low, scale, constant(0, np.uint8), axis=0)
    return [QuantizeLinear(x, scale, zero_point, axis=0), scale, zero_point]


@forms
def MatMulInteger(a: Value, b: Value, a_zero: Value, b_zero: Value) -> Value:
    rows = unsqueeze(reshape(_as_float(a_zero), [-1]), 1)
    left, right = _as_float(a) - rows, _as_float(b) - _as_float(b_zero)
    return cast(call("BatchMatMul", left, right, broadcast=1), np.int32)


@forms
def ConvInteger(
    x: Value, w: Value, x_zero: Value, w_zero: Value, *, window: Window, group: int
) -> Value:
    sizes = {"kernels": window.kernel, "strides": window.stride, "dilations": window.dilation}
    given: dict[str, Any] = {
        name: each for name, each in {**sizes, "pads": window.pads}.items() if each
    }
    operands = _centred(x, x_zero, 0), _centred(w, w_zero, 0)
    sums = call("Conv", *operands, group=group, legacy_pad=window.legacy_pad or None, **given)
    return cast(sums, np.int32)


@forms
def Transpose(x: Value, *, axes: Ints) -> Value:
    return cast(call("Transpose", _as_int32(x), axes=axes), x.dtype)


@forms
def Expand(x: Value, shape: Value) -> Value:
    return cast(call("Expand", _as_int32(x), shape), x.dtype)


def _as_int32(x: Value) -> Value:
    if not np.can_cast(x.dtype, np.int32):
        raise Unsupported(f"Caffe2 has no equivalent for inputs such as this {x.dtype}")
    return cast(x, np.int32)


def _as_float(x: Value) -> Value:
    """Cast to float at run time, so that weights stay small in the file."""
    return unfolded("Cast", x, gives=np.float32, to=TensorProto.FLOAT)


def _centred(x: Value, zero_point: Value, axis: int) -> Value:
    if zero_point.array is not None and not zero_point.array.any():
        return _as_float(x)
    return _with_grid("Sub", _as_float(x), _as_float(zero_point), axis)


def _with_grid(kind: str, x: Value, grid: Value, axis: int) -> Value:
    """Arithmetic with a scale or a zero point, which is per tensor or per index of `axis`."""
    return unary(kind, x, grid, broadcast=1, axis=axis + x.rank if axis < -1 else axis)
