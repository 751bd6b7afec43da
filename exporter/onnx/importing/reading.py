"""An ONNX file, and the tensors and attributes in it."""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from exporter.onnx.library import proto
from exporter.onnx.types import Unsupported, dtype_of
from netdef import wire
from netdef.errors import FormatError
from netdef.files import head_of, settled
from netdef.formats.foreign import check_download
from netdef.limits import check_size
from netdef.tensors import Tensor, as_tensor

_TYPE_NAMES = "BOOL DOUBLE FLOAT FLOAT16 INT8 INT16 INT32 INT64 STRING UINT8 UINT16"
_CAFFE2_TYPES = set(map(proto.TensorProto.DataType.Value, _TYPE_NAMES.split()))
_WORTH_LIFTING = 1 << 14  # bytes
_TYPED_FIELDS = {"float32": "float_data", "float64": "double_data", "int64": "int64_data"}
_SINGLE_FIELDS = {"TYPE_PROTO": "tp", "SPARSE_TENSOR": "sparse_tensor"}


def read_model(path: Path) -> tuple[proto.ModelProto, dict[str, Tensor]]:
    """The model in a file, and its large initialisers, whose values are kept out of the message.

    External data is left where it is, until `read_tensor` wants it.
    """
    model, weights = proto.ModelProto(), dict[str, Tensor]()
    check_download(head_of(path), str(path))
    try:
        with settled(path).open("rb") as file:
            for part in wire.fields(file, 0, file.seek(0, io.SEEK_END)):
                if part[:2] == (model.GRAPH_FIELD_NUMBER, wire.SIZED):
                    weights.update(_read_graph(file, part, model.graph))
                else:
                    model.MergeFromString(wire.read(file, part.start, part.end))
    except DecodeError:
        raise FormatError(f"{path} is not an ONNX model, or is cut short") from None
    if not (model.graph.output and model.opset_import):
        raise FormatError(f"{path} is not a whole ONNX model: it has no outputs, or no opset")
    return model, weights


def _read_graph(
    file: BinaryIO, where: wire.Field, graph: proto.GraphProto
) -> Iterator[tuple[str, Tensor]]:
    """Parse a graph, yielding large weights as arrays. A message would copy them twice."""
    taken = where.body
    for part in wire.fields(file, where.body, where.end):
        is_large = part.end - part.body >= _WORTH_LIFTING
        if part.number == graph.INITIALIZER_FIELD_NUMBER and is_large:
            graph.MergeFromString(wire.read(file, taken, part.start))
            taken = part.start
            if lifted := _lift(file, part):
                graph.initializer.append(lifted[0])
                taken = part.end
                yield lifted[0].name, lifted[1]
    graph.MergeFromString(wire.read(file, taken, where.end))


def _lift(file: BinaryIO, where: wire.Field) -> tuple[proto.TensorProto, Tensor] | None:
    """Parse a tensor as (message without values, array), or None to leave it to `read_tensor`."""
    tensor, raw = proto.TensorProto(), None
    for part in wire.fields(file, where.body, where.end):
        if part[:2] == (tensor.RAW_DATA_FIELD_NUMBER, wire.SIZED):
            raw = part
        elif not raw and part.end - where.body >= _WORTH_LIFTING:  # values not in raw_data
            return None
        else:
            tensor.MergeFromString(wire.read(file, part.start, part.end))
    if not raw or tensor.data_type not in _CAFFE2_TYPES - {tensor.STRING} or tensor.data_location:
        return None
    dtype, shape = dtype_of(tensor.data_type).newbyteorder("<"), tuple(tensor.dims)
    if min(shape, default=0) < 1 or math.prod(shape) * dtype.itemsize != raw.end - raw.body:
        return None
    values = np.empty(check_size(shape, dtype), dtype)
    file.seek(raw.body)
    file.readinto(values.data)  # type: ignore[attr-defined]
    return tensor, as_tensor(values)


def caffe2_dtype(code: int) -> np.dtype[Any]:
    if code not in _CAFFE2_TYPES:
        names = {number: name for name, number in proto.TensorProto.DataType.items()}
        raise Unsupported(f"netbrew has no tensors of {names.get(code, str(code)).lower()}")
    return dtype_of(code)


def read_tensor(tensor: proto.TensorProto | proto.SparseTensorProto, source: Path | None) -> Tensor:
    """A tensor as an array. `source` is the model's file, if any, for external data."""
    if isinstance(tensor, proto.SparseTensorProto):
        return _read_sparse(tensor, source)
    dtype = caffe2_dtype(tensor.data_type)
    try:
        shape = check_size(tensor.dims, dtype)
        if tensor.data_location == proto.TensorProto.EXTERNAL:
            return _read_external(tensor, dtype, source).reshape(shape)
        return as_tensor(_values(tensor, dtype).reshape(shape))
    except (ValueError, OverflowError) as error:
        raise FormatError(f"the tensor {tensor.name!r} cannot be read: {error}") from None


def _read_sparse(tensor: proto.SparseTensorProto, source: Path | None) -> Tensor:
    """A sparse tensor as a dense array. Its indices are flat, or are rows of coordinates."""
    values, indices = read_tensor(tensor.values, source), read_tensor(tensor.indices, source)
    try:
        dense = np.zeros(check_size(tensor.dims, values.dtype), values.dtype)
        shape = dense.shape if indices.ndim == 2 else (dense.size,)
        dense.flat[np.ravel_multi_index(tuple(np.atleast_2d(indices.T)), shape)] = values.reshape(
            len(indices)
        )
    except (ValueError, TypeError) as error:
        raise FormatError(f"the tensor {tensor.values.name!r} cannot be read: {error}") from None
    return dense


def attributes_of(node: proto.NodeProto, source: Path | None) -> Iterator[tuple[str, Any]]:
    for attribute in node.attribute:
        value = value_of(attribute)
        if isinstance(value, proto.TensorProto | proto.SparseTensorProto):
            value = read_tensor(value, source)
        yield attribute.name, value.decode(errors="replace") if isinstance(value, bytes) else value


def value_of(attribute: proto.AttributeProto) -> Any:
    if attribute.ref_attr_name or not attribute.type:
        raise ValueError(f"the attribute {attribute.name!r} has no value")
    kind = proto.AttributeProto.AttributeType.Name(attribute.type)
    if kind.endswith("S"):
        return list(getattr(attribute, kind.lower()))
    return getattr(attribute, _SINGLE_FIELDS.get(kind, kind[0].lower()))


def _values(tensor: proto.TensorProto, dtype: np.dtype[Any]) -> Tensor:
    if tensor.data_type == tensor.STRING:
        return np.array(tensor.string_data[:], object)
    if tensor.HasField("raw_data"):
        return np.frombuffer(tensor.raw_data, dtype.newbyteorder("<"))
    if field := _TYPED_FIELDS.get(dtype.name):
        return np.array(getattr(tensor, field), dtype)
    # Narrower types store each value's bits in one int32.
    bits = np.array(tensor.int32_data, np.int32).astype(f"i{dtype.itemsize}")
    return bits.astype(bool) if dtype.kind == "b" else bits.view(dtype)


def _read_external(tensor: proto.TensorProto, dtype: np.dtype[Any], source: Path | None) -> Tensor:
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
