"""The values that blobs hold, and Caffe2's codes for their element types."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from netdef.proto import TensorProto

Tensor: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Blob: TypeAlias = Any
"""Nearly always a Tensor. Otherwise an Int8Tensor, bytes, a handle such as a reader, or None."""


@dataclass(frozen=True, eq=False)
class Int8Tensor:
    """Integers that stand for the real values `scale * (data - zero_point)`."""

    data: Tensor
    scale: float
    zero_point: int


_DTYPES: dict[int, np.dtype[Any]] = {
    TensorProto.FLOAT: np.dtype(np.float32),
    TensorProto.INT32: np.dtype(np.int32),
    TensorProto.STRING: np.dtype(object),
    TensorProto.BOOL: np.dtype(np.bool_),
    TensorProto.UINT8: np.dtype(np.uint8),
    TensorProto.INT8: np.dtype(np.int8),
    TensorProto.UINT16: np.dtype(np.uint16),
    TensorProto.INT16: np.dtype(np.int16),
    TensorProto.INT64: np.dtype(np.int64),
    TensorProto.FLOAT16: np.dtype(np.float16),
    TensorProto.DOUBLE: np.dtype(np.float64),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def dtype_of(code: int) -> np.dtype[Any]:
    """The numpy type for one of TensorProto's codes. Strings are objects."""
    if code not in _DTYPES:
        raise ValueError(f"{code} is not the code of a tensor's data type")
    return _DTYPES[code]


def code_of(dtype: DTypeLike) -> int:
    """TensorProto's code for a numpy type."""
    if np.dtype(dtype) not in _CODES:
        raise ValueError(f"Caffe2 has no tensors of {np.dtype(dtype)}")
    return _CODES[np.dtype(dtype)]


def as_tensor(value: ArrayLike) -> Tensor:
    """`value` as an array in native byte order. Text becomes an object array of bytes."""
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        return string_tensor(array.ravel().tolist()).reshape(array.shape)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def string_tensor(items: list[Any]) -> Tensor:
    """A vector of byte strings."""
    for item in items:
        if not isinstance(item, str | bytes):
            raise ValueError(f"a tensor holds numbers or strings, not {type(item).__name__}")
    encoded = [item.encode() if isinstance(item, str) else item for item in items]
    return np.array(encoded, dtype=object)


def array_of(blob: Blob) -> Tensor:
    """A quantised tensor's integers, or any other blob as it is."""
    array: Tensor = blob.data if isinstance(blob, Int8Tensor) else blob
    return array


def shape_of(blob: Blob) -> Shape:
    """A tensor's shape, quantised or not; `()` for any other blob."""
    return tuple(getattr(array_of(blob), "shape", ()))


def values_of(blob: Blob) -> Tensor:
    """A blob's values, dequantised if need be. A blob that is not a tensor gives an empty one."""
    if isinstance(blob, Int8Tensor):
        return (blob.data.astype(np.float32) - blob.zero_point) * np.float32(blob.scale)
    return as_tensor(blob) if isinstance(blob, np.ndarray) else np.zeros(0, np.float32)


def read_only(array: Tensor) -> Tensor:
    """A view that nobody can write through."""
    view = array.view()
    view.flags.writeable = False
    return view


def detached(blob: Blob) -> Blob:
    """A copy that shares no memory with the original."""
    if isinstance(blob, Int8Tensor):
        return Int8Tensor(blob.data.copy(), blob.scale, blob.zero_point)
    return blob.copy() if isinstance(blob, np.ndarray) else blob


def describe(blob: Blob) -> str:
    """A blob's type for a message, such as `float32[1, 3, 224, 224]`."""
    if isinstance(blob, Int8Tensor):
        return f"quantised {describe(blob.data)}"
    if hasattr(blob, "dtype") and hasattr(blob, "shape"):
        return f"{'string' if blob.dtype == object else blob.dtype}{list(blob.shape)}"
    return "not filled" if blob is None else type(blob).__name__
