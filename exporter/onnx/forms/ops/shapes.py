"""Checks on shapes, and shapes that are known only at run time."""

import numpy as np

from exporter.onnx.forms.table import forms
from exporter.onnx.importing.arrays import as_number, cast, reshape
from exporter.onnx.importing.graph import Value, call
from interpreter.schema import Ints


def sizes_checked(x: Value, shape: Ints | None = None) -> Value:
    """A Split into one part changes nothing, and fails unless that part is the whole axis."""
    for axis, size in enumerate(x.dims if shape is None else shape):
        if isinstance(size, int) and size >= 0:
            x = call("Split", x, axis=axis, split=[size])
    return x


@forms
def CheckShape(x: Value, *, shape: Ints) -> list[Value]:
    if not shape:
        return [reshape(x, [])]
    return [sizes_checked(x, shape), sizes_checked(call("Shape", x, gives=np.int64), (len(shape),))]


@forms
def ReshapeTo(x: Value, *, shape: Ints) -> Value:
    return reshape(x, shape)


@forms
def BroadcastTo(x: Value, shape: Value) -> Value:
    return cast(call("Expand", as_number(x), shape), x.dtype)
