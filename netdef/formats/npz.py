"""numpy's archives. Arrays that are not compressed are mapped, which `np.load` does not do."""

import math
import re
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO, cast
from urllib.parse import quote, unquote
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from netdef.errors import FormatError, InputError, NetbrewError, listing
from netdef.files import mapped, replacing
from netdef.formats.stored import StoredBlobs
from netdef.limits import check_size
from netdef.tensors import Tensor, as_tensor

_MEMBER_HEADER = struct.Struct("<26xHH")  # ends with the lengths of a name and an extra field
# Names that would escape the folder in which they are unpacked, or that zipfile would alter.
_UNSAFE_NAME = re.compile(r"^(/|\w:)|(^|/)\.\.?(/|$)|[\\\x00-\x1f\x7f]")
MALFORMED = (
    *(BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError),
    *(SyntaxError, TokenError, TypeError, ValueError),
)


def read(path: Path) -> Mapping[str, Tensor]:
    path.stat()  # raises if the path does not exist
    with _blaming(path):
        archive = ZipFile(path)  # it closes when the last decoder is dropped
    data = mapped(cast(BinaryIO, archive.fp))

    def decode(member: ZipInfo) -> Tensor:
        with _blaming(path):
            return _tensor(archive, member, data)

    members = (member for member in archive.infolist() if member.filename.endswith(".npy"))
    return StoredBlobs({_name_of(member): partial(decode, member) for member in members})


def write(path: Path, arrays: Mapping[str, Tensor]) -> None:
    """Write an .npz. np.savez takes names as keywords, so it cannot save a blob called "file"."""
    if alike := [name for name in arrays if _key_of(name) != name and _key_of(name) in arrays]:
        raise InputError(f"{path} cannot hold both {listing([alike[0], _key_of(alike[0])])}")
    with replacing(path) as file, ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{_key_of(name)}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def _key_of(name: str) -> str:
    return quote(name, safe="") if _UNSAFE_NAME.search(name) else name


def _name_of(member: ZipInfo) -> str:
    key = member.filename.removesuffix(".npy")
    return unquote(key) if _key_of(unquote(key)) == key else key


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except NetbrewError:
        raise
    except MALFORMED as error:
        raise FormatError(f"{path} is cut short, or is not an .npz of arrays: {error}") from None


def _tensor(archive: ZipFile, member: ZipInfo, data: memoryview) -> Tensor:
    with archive.open(member) as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds pickled objects, which are not admitted")
        size = math.prod(shape) * dtype.itemsize
        if size != member.file_size - file.tell() or not dtype.itemsize:
            raise ValueError(f"{member.filename} does not have the values of shape {list(shape)}")
        if member.compress_type == ZIP_STORED:
            lengths = _MEMBER_HEADER.unpack_from(data, member.header_offset)
            start = member.header_offset + _MEMBER_HEADER.size + sum(lengths) + file.tell()
            values = np.frombuffer(data[start : start + size], dtype)
        else:
            check_size(shape, dtype)
            values = np.frombuffer(file.read(size), dtype)
    return as_tensor(values.reshape(shape, order="F" if fortran else "C"))
