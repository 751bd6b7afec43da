"""Blobs as TensorProto and BlobProto messages, which is how checkpoints and datasets hold them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from google.protobuf.message import DecodeError

from netdef import wire
from netdef.errors import FormatError, InputError
from netdef.formats.databases import Reader
from netdef.lookups import Index, KeyValueMap
from netdef.proto.caffe2_pb2 import (
    BlobProto,
    DBReaderProto,
    QTensorProto,
    TensorProto,
    TensorProtos,
)
from netdef.tensors import Blob, Int8Tensor, Tensor, as_tensor, code_of, describe, dtype_of

TENSOR, QUANTISED, STRING, READER = "Tensor", "Int8TensorCPU", "std::string", "DBReader"
COUNTER = "std::unique_ptr<Counter<int64_t>>"
INDEX, MAP = "std::unique_ptr<caffe2::IndexBase>", "(std::unordered_map<"

# Every type that is not listed goes in int32_data.
_FIELDS: dict[int, str] = {
    TensorProto.FLOAT: "float_data",
    TensorProto.DOUBLE: "double_data",
    TensorProto.INT64: "int64_data",
    TensorProto.STRING: "string_data",
}


def to_tensor_proto(array: Tensor, name: str | None = None) -> TensorProto:
    """A tensor of any of Caffe2's types as a message."""
    tensor = as_tensor(array)
    return _encode(tensor.reshape(-1), tensor.shape, name)


def from_tensor_proto(proto: TensorProto) -> Tensor:
    """The array that a message holds."""
    try:
        return _join([proto])
    except ValueError as error:
        raise FormatError(f"the tensor {proto.name!r} is damaged: {error}") from None


def serialize_blob(name: object, blob: Blob) -> bytes:
    """A blob as the bytes of one BlobProto."""
    [proto] = to_blob_protos(str(name), blob)
    return proto.SerializeToString()


def deserialize_blob(data: bytes) -> Blob:
    try:
        return from_blob_protos([BlobProto.FromString(data)])
    except (DecodeError, ValueError) as error:
        raise FormatError(f"these bytes are not a serialised blob: {error}") from None


def to_blob_protos(name: str, blob: Blob, chunk_size: int = 0) -> Iterator[BlobProto]:
    """One message, or one for every `chunk_size` elements of a tensor."""
    if isinstance(blob, np.ndarray):
        flat, step = blob.reshape(-1), chunk_size or blob.size or 1
        for begin in range(0, blob.size or 1, step):
            tensor = _encode(flat[begin : begin + step], blob.shape, name)
            tensor.segment.begin, tensor.segment.end = begin, min(begin + step, blob.size)
            yield BlobProto(name=name, type=TENSOR, tensor=tensor)
    elif isinstance(blob, Int8Tensor):
        yield BlobProto(name=name, type=QUANTISED, qtensor=_encode_quantised(blob, name))
    elif isinstance(blob, bytes):
        yield BlobProto(name=name, type=STRING, content=blob)
    elif isinstance(blob, Reader):
        place = DBReaderProto(name=name, source=str(blob.path), db_type=blob.db_type)
        # The field holds text, and Caffe2 refuses it for a database that cannot seek.
        if blob.db_type == "lmdb" and (key := blob.next_key()).isascii():
            place.key = key.decode()
        yield BlobProto(name=name, type=READER, content=place.SerializeToString())
    elif isinstance(blob, Index):
        state = f"{blob.max_elements} {blob.frozen:d}".encode()
        yield BlobProto(name=name, type=INDEX, tensor=to_tensor_proto(blob.keys()), content=state)
    elif isinstance(blob, KeyValueMap):
        kind = f"{MAP}{blob.keys.dtype}_t, {blob.values.dtype}_t>)"
        columns = TensorProtos(protos=map(to_tensor_proto, (blob.keys, blob.values)))
        yield BlobProto(name=name, type=kind, content=columns.SerializeToString())
    elif isinstance(blob, BlobProto):
        renamed = BlobProto()
        renamed.CopyFrom(blob)
        renamed.name = name
        yield renamed
    else:
        raise InputError(f"the blob {name!r} is {describe(blob)}, which cannot be saved")


def from_blob_protos(chunks: Sequence[BlobProto]) -> Blob:
    """Join chunks into a blob. A blob of unknown type is returned as its message."""
    first = chunks[0]
    if first.type in (TENSOR, "TensorCPU", "TensorCUDA"):
        return _join([chunk.tensor for chunk in chunks])
    if len(chunks) > 1:
        raise ValueError(f"it is stored {len(chunks)} times")
    if first.type == QUANTISED:
        stored = first.qtensor
        data = np.array(stored.data, np.int32).astype(dtype_of(stored.data_type))
        if not math.isfinite(stored.bias):
            raise ValueError(f"its zero point is {stored.bias}")
        return Int8Tensor(_shaped(data, stored.dims), stored.scale, int(stored.bias))
    if first.type == STRING:
        return first.content
    if first.type == COUNTER:
        return _join([first.tensor]).reshape(())
    if first.type == READER:
        place = DBReaderProto.FromString(first.content)
        return Reader(str(place.source), str(place.db_type), start=place.key)
    if first.type == INDEX:
        keys, (most, frozen) = _join([first.tensor]), map(int, first.content.split())
        index = Index(keys.dtype, most, bool(frozen))
        index.load(keys)
        return index
    if str(first.type).startswith(MAP):  # protobuf gives bytes for what is not UTF-8
        keys, values = (_join([each]) for each in TensorProtos.FromString(first.content).protos)
        return KeyValueMap(keys, values)
    if not first.type:
        raise ValueError("it has no type")
    return first


def _encode(values: Tensor, shape: Sequence[int], name: str | None) -> TensorProto:
    code = _data_type(values)
    proto = TensorProto(dims=shape, data_type=code, name=name or None)
    if code == TensorProto.FLOAT:
        packed = wire.packed_floats(TensorProto.FLOAT_DATA_FIELD_NUMBER, values)
        proto.MergeFromString(b"".join(packed))
    elif code in _FIELDS:
        getattr(proto, _FIELDS[code]).extend(values.tolist())
    else:
        integers = values.view(np.uint16) if code == TensorProto.FLOAT16 else values
        proto.int32_data.extend(integers.astype(np.int32).tolist())
    return proto


def _encode_quantised(blob: Int8Tensor, name: str) -> QTensorProto:
    return QTensorProto(
        name=name,
        dims=blob.data.shape,
        data_type=_data_type(blob.data),
        data=blob.data.ravel().tolist(),
        scale=blob.scale,
        bias=blob.zero_point,
        precision=8,
        is_signed=False,
    )


def _data_type(tensor: Tensor) -> TensorProto.DataType.ValueType:
    try:
        return TensorProto.DataType.ValueType(code_of(tensor.dtype))
    except ValueError as error:
        raise InputError(str(error)) from None


def _decode(proto: TensorProto) -> Tensor:
    """The values of one chunk, flat."""
    if proto.data_type == TensorProto.UNDEFINED:  # a tensor that was never filled
        return np.zeros(0, np.float32)
    if proto.data_type == TensorProto.BYTE:
        return np.frombuffer(proto.byte_data, np.uint8)
    dtype = dtype_of(proto.data_type)
    if proto.data_type == TensorProto.STRING:
        return np.array(list(proto.string_data), dtype)
    if proto.data_format == TensorProto.FMT_BFLOAT16:
        return from_bfloat16(np.frombuffer(proto.raw_data, "<u2"))
    if raw := proto.byte_data or proto.raw_data:
        return np.frombuffer(raw, dtype.newbyteorder("<"))
    if proto.data_type in _FIELDS:
        return np.array(getattr(proto, _FIELDS[proto.data_type]), dtype)
    integers = np.array(proto.int32_data, np.int32)
    if dtype == np.float16:
        return integers.astype(np.uint16).view(dtype)
    return integers.astype(dtype, copy=False)


def from_bfloat16(bits: Tensor) -> Tensor:
    """Widen bfloat16 bit patterns to float32."""
    return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


def narrow_to_bfloat16(proto: TensorProto) -> None:
    """Keep the upper half of each float32 in it, rounded as Caffe2 does. NaN stays NaN."""
    if proto.float_data:
        values = np.array(proto.float_data, np.float32)
        bits = np.where(np.isnan(values), np.float32(np.nan), values).view(np.uint32)
        proto.raw_data = ((bits + np.uint32(0x8000)) >> np.uint32(16)).astype("<u2").tobytes()
        proto.data_format = TensorProto.FMT_BFLOAT16
        proto.ClearField("float_data")


def _join(chunks: Sequence[TensorProto]) -> Tensor:
    """Join a tensor's chunks. Memory is allocated for the values present, not for `dims`."""
    first, parts, count = chunks[0], list[Tensor](), 0
    for chunk in sorted(chunks, key=lambda chunk: chunk.segment.begin):
        if (chunk.dims, chunk.data_type) != (first.dims, first.data_type):
            raise ValueError("its chunks differ in shape or type")
        if chunk.segment.begin != count:
            raise ValueError(f"a chunk is missing or repeated after {count:,} values")
        parts.append(_decode(chunk))
        count += parts[-1].size
    return _shaped(np.concatenate(parts), first.dims)


def _shaped(values: Tensor, dims: Sequence[int]) -> Tensor:
    if len(dims) > 32 or min(dims, default=0) < 0 or math.prod(dims) != values.size:
        raise ValueError(f"it has {values.size:,} values, but the shape {list(dims)[:32]}")
    return values.reshape(tuple(dims))
