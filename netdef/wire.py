"""Protobuf's wire format, for the one job its library is slow at: long runs of floats."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from netdef.tensors import Tensor

Chunk: TypeAlias = bytes | memoryview

VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5
_TAGGED_FLOAT = np.dtype([("tag", "u1"), ("value", "<f4")])
_FLOATS_PER_READ = 1 << 16


class Field(NamedTuple):
    """Where a field lies in a stream: its tag at `start`, its value from `body` to `end`."""

    number: int
    kind: int
    start: int
    body: int
    end: int


def fields(stream: BinaryIO, start: int, end: int) -> Iterator[Field]:
    """Locate the fields of the message between two positions, without reading their values."""
    while start < end:
        stream.seek(start)
        number, kind = divmod(_read_varint(stream), 8)
        if kind == SIZED:
            size = _read_varint(stream)
        elif kind in (FIXED32, FIXED64):
            size = 4 if kind == FIXED32 else 8
        elif kind == VARINT:
            _read_varint(stream)
            size = 0
        else:
            raise DecodeError(f"no field starts at byte {start:,}")
        body = stream.tell()
        if body + size > end:
            raise DecodeError(f"it ends {body + size - end:,} bytes before its last field does")
        yield Field(number, kind, start, body, body + size)
        start = body + size


def first_fields(stream: BinaryIO, start: int, end: int, most: int | None) -> list[Field]:
    """Up to `most` fields of a message, stopping at the first one that is damaged."""
    found: list[Field] = []
    with suppress(DecodeError):
        found.extend(islice(fields(stream, start, end), most))
    return found


def read(stream: BinaryIO, start: int, end: int) -> bytes:
    stream.seek(start)
    return stream.read(end - start)


def read_floats(stream: BinaryIO, first: Field, end: int) -> Tensor | None:
    """The repeated floats from `first` to `end`, packed or not; None if anything else is there."""
    if first.kind == SIZED and first.end == end:
        record, start = np.dtype([("value", "<f4")]), first.body
    elif first.kind == FIXED32:
        record, start = _TAGGED_FLOAT, first.start
    else:
        return None
    count, rest = divmod(end - start, record.itemsize)
    if rest:
        return None
    values = np.empty(count, np.float32)
    stream.seek(start)
    for at in range(0, count, _FLOATS_PER_READ):
        part = values[at : at + _FLOATS_PER_READ]
        block = np.frombuffer(stream.read(part.size * record.itemsize), record)
        if first.kind == FIXED32 and (block["tag"] != first.number << 3 | FIXED32).any():
            return None
        part[:] = block["value"]
    return values


def sized_field(number: int, *parts: Chunk) -> list[Chunk]:
    """A length-delimited field whose value is the concatenated parts. They are not copied."""
    return [_varint(number << 3 | SIZED) + _varint(sum(map(len, parts))), *parts]


def packed_floats(number: int, values: Tensor) -> list[Chunk]:
    flat = np.ascontiguousarray(values, "<f4").reshape(-1)
    return sized_field(number, flat.view(np.uint8).data)


def _read_varint(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)
        if not byte:
            raise DecodeError("it ends inside a field")
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise DecodeError("a number is longer than ten bytes")


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    return bytes([*encoded, value])
