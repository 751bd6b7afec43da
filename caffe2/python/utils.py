"""Conversions between Python's values and Caffe2's messages."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import Message

from interpreter.executor import ITERATION
from netbrew.builder import optimizer_base
from netdef.arguments import argument_value, make_argument
from netdef.formats.blobs import from_tensor_proto, to_tensor_proto
from netdef.proto import Argument, TensorProto
from netdef.tensors import Tensor

Proto = TypeVar("Proto", bound=Message)
Function = TypeVar("Function", bound=Callable[..., Any])

OPTIMIZER_ITERATION_NAME = ITERATION
ITERATION_MUTEX_NAME = optimizer_base.ITERATION_MUTEX
BuildUniqueMutexIter = optimizer_base.iteration_counter

Caffe2TensorToNumpyArray = from_tensor_proto


def NumpyArrayToCaffe2Tensor(arr: Tensor, name: str | None = None) -> TensorProto:
    return to_tensor_proto(arr, name)


def MakeArgument(key: str, value: Any) -> Argument:
    return make_argument(key, value)


def ArgsToDict(args: Iterable[Argument]) -> dict[str, Any]:
    values = {argument.name: argument_value(argument) for argument in args}
    return {name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in values.items()}


def NHWC2NCHW(tensor: Tensor) -> Tensor:
    return np.moveaxis(tensor, -1, 1)


def NCHW2NHWC(tensor: Tensor) -> Tensor:
    return np.moveaxis(tensor, 1, -1)


def CaffeBlobToNumpyArray(blob: Any) -> Tensor:
    """The array in a Caffe BlobProto, such as a mean image."""
    shape = (blob.num, blob.channels, blob.height, blob.width) if blob.num else blob.shape.dim
    return np.array(blob.data, np.float32).reshape(shape)


def TryReadProtoWithClass(cls: type[Proto], s: str | bytes) -> Proto:
    """A message from its text or from its bytes."""
    try:
        return text_format.Parse(s, cls())
    except (text_format.ParseError, UnicodeDecodeError):
        return cls.FromString(s.encode() if isinstance(s, str) else s)


def GetGPUMemoryUsageStats() -> dict[str, Any]:
    """All zeros. The arrays are not empty, because scripts take their maximum."""
    none = np.zeros(1, np.int64)
    return {"total_by_gpu": none, "max_by_gpu": none.copy(), "total": 0, "max_total": 0}


def debug(f: Function) -> Function:
    """Return `f` as it is. Caffe2 opened a debugger if it failed; use `python -m pdb` for that."""
    return f
