"""Caffe2's own database: a run of records, each two lengths, a key and a value."""

import io
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, TypeAlias

from netdef.errors import FormatError, LimitError
from netdef.files import blaming, replacing

Record: TypeAlias = tuple[bytes, bytes]

_LENGTHS = struct.Struct("<ii")
_LONGEST = 2**31 - 1


def resembles(head: bytes) -> bool:
    """Whether a file starts with a short key and then a message, as Caffe2's databases do."""
    if len(head) < _LENGTHS.size:
        return False
    key_size, value_size = _LENGTHS.unpack_from(head)
    value = head[_LENGTHS.size + key_size :]
    return key_size > 0 and value_size > 0 and value.startswith(b"\n")


def read(path: Path) -> Iterator[Record]:
    with path.open("rb") as stream:
        yield from parse(stream, str(path))


def parse(stream: BinaryIO, name: str) -> Iterator[Record]:
    end = stream.seek(0, io.SEEK_END)
    start = stream.seek(0)
    while start < end:
        key_size, value_size = _LENGTHS.unpack(stream.read(_LENGTHS.size).ljust(_LENGTHS.size))
        size = _LENGTHS.size + key_size + value_size
        if min(key_size, value_size) < 0 or start + size > end:
            raise FormatError(
                f"{name} is cut short, or is not a minidb: "
                f"the record at byte {start:,} does not fit in its {end:,} bytes"
            )
        yield stream.read(key_size), stream.read(value_size)
        start += size


def write(path: Path, records: Iterable[Record]) -> None:
    with replacing(path) as file:
        file.writelines(_encode(records))


def append(path: Path, records: Iterable[Record]) -> None:
    """Append records. On failure, truncate the file to its old size, to leave no partial one."""
    size = path.stat().st_size if path.exists() else 0
    with blaming(path), ExitStack() as on_failure:
        on_failure.callback(os.truncate, path, size)
        with path.open("ab") as file:
            file.writelines(_encode(records))
        on_failure.pop_all()


def _encode(records: Iterable[Record]) -> Iterator[bytes]:
    for key, value in records:
        if len(value) > _LONGEST:
            raise LimitError(f"the record {key!r} is over 2 GB, which a minidb cannot hold")
        yield from (_LENGTHS.pack(len(key), len(value)), key, value)
