"""numpy's archives. Arrays that are not compressed are mapped, which `np.load` does not do."""

import math
import struct
import zlib
from pathlib import Path
from tokenize import TokenError
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from netdef.errors import FormatError, NetbrewError
from netdef.files import mapped
from netdef.limits import check_size
from netdef.tensors import Tensor, as_tensor

_MEMBER_HEADER = struct.Struct("<26xHH")  # ends with the lengths of a name and an extra field
MALFORMED = (
    *(BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError),
    *(SyntaxError, TokenError, TypeError, ValueError),
)


def read(path: Path) -> dict[str, Tensor]:
    data = mapped(path)
    try:
        with ZipFile(path) as archive:
            return {
                member.filename.removesuffix(".npy"): _tensor(archive, member, data)
                for member in archive.infolist()
                if member.filename.endswith(".npy")
            }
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
