"""TFRecord files, and the `tf.train.Example` in each record.

A record is its length (8 bytes), the length's checksum (4), the payload, and its checksum (4).
"""

import gzip
import struct
import zlib
from collections.abc import Iterator
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from netbrew.data.rows import Array
from netdef.errors import FormatError
from netdef.limits import check_limit

Feature: TypeAlias = Array | list[bytes]

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_MOST_PER_READ = 1 << 24


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Record(NamedTuple):
    """One record, not yet verified, so that a reader can report a bad one and go on."""

    payload: bytes
    checksum: int
    origin: str

    def features(self) -> dict[str, Feature]:
        """Verify the record and parse it as an Example."""
        if masked_checksum(self.payload) != self.checksum:
            raise FormatError(f"{self.origin}: the checksum does not match, so it is damaged")
        try:
            return parse_example(self.payload)
        except FormatError as error:
            raise FormatError(f"{self.origin}: {error}") from None


def read_record_file(path: Path, compressed: bool = False) -> Iterator[Record]:
    """The records of a file, which is compressed with gzip if so marked or named."""
    compressed = compressed or path.suffix.lower() == ".gz"
    with gzip.open(path) if compressed else path.open("rb") as file:
        try:
            yield from read_records(file, str(path))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FormatError(f"{path}: not a whole gzip file ({error})") from None


def read_records(file: _Readable, name: str) -> Iterator[Record]:
    """The records of an open file. Whatever its bytes, the only errors are netbrew's own."""
    for number in count():
        origin = f"{name}, record {number}"
        if not (first_byte := file.read(1)):
            return
        header = first_byte + _read_exactly(file, _HEADER.size - 1, origin)
        length, checksum = _HEADER.unpack(header)
        if masked_checksum(header[:8]) != checksum:
            cause = "it is damaged" if number else _why_not_records(header)
            raise FormatError(f"{origin}: the checksum of its length does not match; {cause}")
        check_limit("tensor_bytes", length, f"the bytes of {origin}")
        payload = _read_exactly(file, length, origin)
        [checksum] = _CHECKSUM.unpack(_read_exactly(file, _CHECKSUM.size, origin))
        yield Record(payload, checksum, origin)


def parse_example(payload: bytes) -> dict[str, Feature]:
    """Each feature of an Example: a list of bytes, or an array of float32 or int64."""
    try:
        entries = _example_type().FromString(payload).features.feature
        return {entry.key.decode(): _values(entry.value) for entry in entries}
    except (DecodeError, UnicodeDecodeError) as error:
        raise FormatError(f"not a tf.train.Example ({error})") from None


def masked_checksum(data: bytes) -> int:
    """CRC-32C, rotated and offset as TFRecord stores it."""
    import google_crc32c

    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _read_exactly(file: _Readable, size: int, origin: str) -> bytes:
    """Read in pieces, so that a false length allocates no more than the file holds."""
    pieces = []
    while size:
        piece = file.read(min(size, _MOST_PER_READ))
        if not piece:
            raise FormatError(f"{origin}: the file is cut short, by {size:,} bytes or more")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _why_not_records(start: bytes) -> str:
    if start.startswith(b"\x1f\x8b"):
        return "the file is compressed: pass compression_type='GZIP', or name it .gz"
    return f"the file starts with {start!r} and does not look like a TFRecord file"


def _values(feature: Any) -> Feature:
    if feature.HasField("float_list"):
        return np.array(feature.float_list.value, np.float32)
    if feature.HasField("int64_list"):
        return np.array(feature.int64_list.value, np.int64)
    return list(feature.bytes_list.value)


@cache
def _example_type() -> Any:
    """TensorFlow's Example, in a pool of its own so that it loads beside TensorFlow."""
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    messages: dict[str, list[tuple[Any, Any, str]]] = {
        "Example": [(one, "Features", "features")],
        "Features": [(many, "Entry", "feature")],
        "Entry": [(one, field.TYPE_BYTES, "key"), (one, "Feature", "value")],
        "Feature": [
            (one, "Bytes", "bytes_list"),
            (one, "Floats", "float_list"),
            (one, "Ints", "int64_list"),
        ],
        "Bytes": [(many, field.TYPE_BYTES, "value")],
        "Floats": [(many, field.TYPE_FLOAT, "value")],
        "Ints": [(many, field.TYPE_INT64, "value")],
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for number, (label, kind, name) in enumerate(fields, 1):
            declared = message.field.add(name=name, number=number, label=label)
            if isinstance(kind, str):
                declared.type, declared.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                declared.type = kind
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
