"""Checks on shapes, and shapes that are known only at run time."""

from exporter.onnx.forms.table import forms
from exporter.onnx.importing.arrays import as_number, cast, reshape
from exporter.onnx.importing.graph import Value, call
from interpreter.registry import NUMBERS
from interpreter.schema import Ints


def sizes_checked(x: Value, shape: Ints | None = None) -> Value:
    """Check x's sizes at run time: a one-part Split fails unless it covers the whole axis."""
    for axis, size in enumerate(x.dims if shape is None else shape):
        if isinstance(size, int) and size >= 0:
            x = call("Split", x, axis=axis, split=[size])
    return x


@forms
def CheckShape(x: Value, *, shape: Ints) -> Value:
    """The rank is checked by an identity Transpose, which fails on any other rank."""
    if not shape:
        return reshape(x, [])
    if x.dtype.name in NUMBERS:
        x = call("Transpose", x, axes=range(len(shape)))
    return sizes_checked(x, shape)


@forms
def ReshapeTo(x: Value, *, shape: Ints) -> Value:
    return reshape(x, shape)


@forms
def BroadcastTo(x: Value, shape: Value) -> Value:
    return cast(call("Expand", as_number(x), shape), x.dtype)
