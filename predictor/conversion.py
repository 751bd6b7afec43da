"""Converting what a caller gives to the type that the net needs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from interpreter.registry import operators
from interpreter.schema import FLOATS, INTEGERS
from netdef import extras
from netdef.errors import InputError
from netdef.proto import NetDef
from netdef.tensors import Blob, Int8Tensor, Tensor, as_tensor, describe

_FLOAT32 = np.dtype(np.float32)
ANY_INTEGER = np.dtype(np.longlong)
# These need all their inputs in one type.
_ONE_TYPE = frozenset({"Add", "Sub", "Mul", "Div", "Sum", "Max", "Min", "Concat", "DepthConcat"})
# These give their first input's type to their results.
_KEEP_TYPE = _ONE_TYPE | {
    *("Abs", "Alias", "AliasWithName", "ChannelShuffle", "Clip", "Copy", "CopyCPUToGPU"),
    *("CopyFromCPUInput", "CopyGPUToCPU", "EnsureCPUOutput", "ExpandDims", "Flatten"),
    *("FlattenToVec", "Gather", "NCHW2NHWC", "Negative", "NHWC2NCHW", "PadImage", "Reshape"),
    *("ResizeNearest", "Slice", "Split", "Sqr", "Squeeze", "StopGradient", "Tile", "Transpose"),
}


def needed_type(net: NetDef, name: str, weights: Mapping[str, Blob]) -> np.dtype[Any] | None:
    """The type of the blob that an input replaces, or the first that an operator demands of it."""
    if replaced := _types_of([name], weights):
        return replaced[0]
    stored = _stored_type(net, name)
    carriers = {name}  # the blobs that have the input's type
    for op in net.op:
        places = [place for place, blob in enumerate(op.input) if blob in carriers]
        if places and op.type in operators():
            beside = _types_of(op.input, weights)
            if op.type in _ONE_TYPE and beside:
                return beside[0]
            for parameter in map(operators()[op.type].schema.input_at, places):
                elements = parameter.elements if parameter else None
                if elements is FLOATS:
                    return next((t for t in beside if t.kind == "f"), _FLOAT32)
                if elements:
                    return ANY_INTEGER if elements is INTEGERS else np.dtype(elements.usual)
        carriers.difference_update(op.output)
        if places and (op.type in _ONE_TYPE or (op.type in _KEEP_TYPE and places[0] == 0)):
            carriers.update(op.output if op.type == "Split" else op.output[:1])
    return stored


def convert(name: str, value: Any, dtype: np.dtype[Any] | None) -> Blob:
    """`value` as a tensor of `dtype`. Without one, only float64 changes, to float32."""
    if type(value) is np.ndarray and value.dtype is dtype:
        return value
    if isinstance(value, Int8Tensor):
        return value
    try:
        array = as_tensor(value)
    except ValueError as error:
        raise InputError(f"the input {name!r} is not an array: {error}") from None
    if dtype is None:
        dtype = _FLOAT32 if array.dtype == np.float64 else array.dtype
    if array.dtype == dtype or (dtype is ANY_INTEGER and array.dtype.char in "ilq"):
        return array
    return _cast(name, array, np.dtype(dtype.str))


def _cast(name: str, array: Tensor, dtype: np.dtype[Any]) -> Tensor:
    if array.dtype.kind in "biuf" and dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        if dtype.kind == "f" or (converted == array).all():
            return converted
    raise InputError(
        f"the input {name!r} should be {'strings' if dtype.kind == 'O' else dtype}, "
        f"but is {describe(array)}, with values that this type cannot hold"
    )


def _types_of(names: Iterable[str], weights: Mapping[str, Blob]) -> list[np.dtype[Any]]:
    return [weight.dtype for weight in map(weights.get, names) if isinstance(weight, np.ndarray)]


def _stored_type(net: NetDef, name: str) -> np.dtype[Any] | None:
    stored = extras.input_dtypes(net).get(name)
    return np.dtype(stored) if stored in np.sctypeDict else None
