"""Conversions between Python's values and Caffe2's messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from netbrew.builder import optimizer_base
from netdef.arguments import argument_value, make_argument
from netdef.formats.blobs import from_tensor_proto, to_tensor_proto
from netdef.proto import Argument, TensorProto
from netdef.tensors import Tensor

OPTIMIZER_ITERATION_NAME = optimizer_base.ITERATION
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
