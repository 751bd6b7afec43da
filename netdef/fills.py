"""An array as operators that real Caffe2 can run to recreate it."""

from typing import Any

import numpy as np

from netdef.arguments import make_operator
from netdef.errors import InputError
from netdef.proto import OperatorDef
from netdef.tensors import Blob, Int8Tensor, Tensor, code_of, describe

EXACT_VALUES = "netbrew.exact_values"
"""GivenTensorDoubleFill's `values` have float32's precision, so this holds the true bytes."""

_FILLS = {
    "float32": "GivenTensorFill",
    "int16": "GivenTensorInt16Fill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
    "object": "GivenTensorStringFill",
}
# Caffe2 has no fill for these types. Each is stored as one that converts back exactly.
_STORED_AS = {"float16": np.float32, "int8": np.uint8, "uint16": np.int32}


def fill_operators(name: str, blob: Blob) -> list[OperatorDef]:
    """One or two operators that leave exactly this tensor in the blob `name`."""
    if isinstance(blob, Int8Tensor):
        return [_quantised_fill(name, blob)]
    dtype = blob.dtype.name if isinstance(blob, np.ndarray) else None
    if dtype in _FILLS:
        return [_fill(_FILLS[dtype], name, blob, values=blob)]
    if dtype == "uint8":
        return [_fill("GivenTensorByteStringToUInt8Fill", name, blob, values=[blob.tobytes()])]
    if dtype == "float64":
        with np.errstate(over="ignore"):
            values = {"values": blob.astype(np.float32), EXACT_VALUES: blob.astype("<f8").tobytes()}
        return [_fill("GivenTensorDoubleFill", name, blob, **values)]
    if dtype in _STORED_AS:
        stored = f"{name}.stored"
        if dtype == "float16":
            convert = make_operator("FloatToHalf", [stored], [name])
        else:
            convert = make_operator("Cast", [stored], [name], to=code_of(blob.dtype))
        return [*fill_operators(stored, blob.astype(_STORED_AS[dtype])), convert]
    raise InputError(f"the blob {name!r} is {describe(blob)}, which an init net cannot hold")


def _quantised_fill(name: str, blob: Int8Tensor) -> OperatorDef:
    data = blob.data
    grid = {"Y_scale": float(blob.scale), "Y_zero_point": int(blob.zero_point)}
    if data.dtype == np.uint8:
        return _fill("Int8GivenTensorFill", name, data, values=data.tobytes(), **grid)
    return _fill("Int8GivenIntTensorFill", name, data, values=data, **grid)


def _fill(kind: str, name: str, tensor: Tensor, **arguments: Any) -> OperatorDef:
    return make_operator(kind, [], [name], shape=tensor.shape, **arguments)
