"""An ONNX file, and the tensors and attributes in it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from exporter.onnx.types import Unsupported, dtype_of
from netdef.errors import FormatError
from netdef.files import head_of, settled
from netdef.formats.foreign import check_download
from netdef.limits import check_size
from netdef.tensors import Tensor, as_tensor

_TYPE_NAMES = "BOOL DOUBLE FLOAT FLOAT16 INT8 INT16 INT32 INT64 STRING UINT8 UINT16"
_CAFFE2_TYPES = set(map(onnx.TensorProto.DataType.Value, _TYPE_NAMES.split()))


def read_model(path: Path) -> onnx.ModelProto:
    """The model in a file. External data is left where it is, until `read_tensor` wants it."""
    check_download(head_of(path), str(path))
    try:
        model = onnx.ModelProto.FromString(settled(path).read_bytes())
    except DecodeError:
        raise FormatError(f"{path} is not an ONNX model, or is cut short") from None
    if not (model.graph.output and model.opset_import):
        raise FormatError(f"{path} is not a whole ONNX model: it has no outputs, or no opset")
    return model


def caffe2_dtype(code: int) -> np.dtype[Any]:
    if code not in _CAFFE2_TYPES:
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        raise Unsupported(f"Caffe2 has no tensors of {names.get(code, str(code)).lower()}")
    return dtype_of(code)


def read_tensor(tensor: onnx.TensorProto, source: Path | None) -> Tensor:
    """`source` is the model's file, if it came from one."""
    dtype = caffe2_dtype(tensor.data_type)
    try:
        shape = check_size(tensor.dims, dtype)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            return _read_external(tensor, dtype, source).reshape(shape)
        return as_tensor(numpy_helper.to_array(tensor))
    except (ValueError, OverflowError) as error:
        raise FormatError(f"the tensor {tensor.name!r} cannot be read: {error}") from None


def attributes_of(node: onnx.NodeProto, source: Path | None) -> Iterator[tuple[str, Any]]:
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            value = read_tensor(value, source)
        yield attribute.name, value.decode(errors="replace") if isinstance(value, bytes) else value


def _read_external(tensor: onnx.TensorProto, dtype: np.dtype[Any], source: Path | None) -> Tensor:
    place = {entry.key: entry.value for entry in tensor.external_data}
    location = place.get("location", "")
    if source is None:
        raise ValueError(f"it is in the file {location!r}, so give the model by its path")
    path = settled((source.parent / location).resolve())
    # In Hugging Face's cache the model and its data are both links, into one other folder.
    if not any(map(path.is_relative_to, (source.parent.resolve(), source.resolve().parent))):
        raise ValueError(f"it is in {location!r}, which is outside the model's folder")
    if not path.is_file():
        raise ValueError(f"it is in {location!r}, which is not in {source.parent}")
    count, offset = int(np.prod(tensor.dims)), int(place.get("offset", 0))
    if not 0 <= offset <= path.stat().st_size - count * dtype.itemsize:
        raise ValueError(f"{path} is cut short")
    return as_tensor(np.fromfile(path, dtype.newbyteorder("<"), count, offset=offset))
