"""The weights file: a header, and then raw arrays whose offsets only the exported code knows.

The header is 64 bytes, little-endian: `MAGIC`, the version in 4 bytes, the file's size and a
checksum in 8 each, and a SHA-256. The last two cover all that follows the header.
"""

import hashlib
import math
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from exporter.shrinking.forms import Int8Weight, Precision, compacted
from netdef.tensors import Tensor
from netdef.wire import Chunk
from predictor.plan.steps import Parameters

MAGIC, VERSION = b"netbrew-c\r\n\x1a", 1
_HEADER = struct.Struct("<12sIQQ32s")
_WORDS_AT_ONCE = 1 << 16


class Header(NamedTuple):
    magic: bytes
    version: int
    size: int
    checksum: int
    identity: bytes


class Stored(NamedTuple):
    """How to restore an array: a kernel of unpack.c, and the arrays that it reads from the file."""

    kernel: str
    parameters: Parameters
    sources: tuple[Tensor, ...]

    @classmethod
    def of(cls, array: Tensor, precision: Precision) -> "Stored":
        form = compacted(array, precision)
        if form is None:
            return cls("unpack_bytes", {"count": array.nbytes}, (array,))
        if not isinstance(form, Int8Weight):
            return cls("unpack_halves", {"count": array.size}, (form,))
        run = math.prod(array.shape[form.axis + 1 :])
        parameters = {"count": array.size, "run": run, "channels": form.scales.size}
        return cls("unpack_codes", parameters, form)


@dataclass
class WeightsFile:
    header: Header
    chunks: list[Chunk]


class WeightsWriter:
    def __init__(self, alignment: int = 4) -> None:
        self._alignment, self.size = alignment, _HEADER.size
        self._words: list[Tensor] = []
        self._stored: dict[int, tuple[int, Tensor]] = {}

    def offset_of(self, array: Tensor) -> int:
        """Add an array in C order, unless it is there already."""
        if id(array) not in self._stored:
            self._stored[id(array)], data = (self.size, array), np.ravel(array).view(np.uint8)
            if data.size % self._alignment:
                data = np.pad(data, (0, -data.size % self._alignment))
            self._words.append(data.view("<u4"))
            self.size += data.size
        return self._stored[id(array)][0]

    def finish(self) -> WeightsFile:
        digest = hashlib.sha256()
        for words in self._words:
            digest.update(words.data)
        header = Header(MAGIC, VERSION, self.size, _checksum(self._words), digest.digest())
        return WeightsFile(header, [_HEADER.pack(*header), *(words.data for words in self._words)])


def _checksum(arrays: list[Tensor]) -> int:
    """The sum of the running sums of the words, modulo 2⁶⁴."""
    running = total = 0
    for words in arrays:
        for start in range(0, words.size, _WORDS_AT_ONCE):
            sums = words[start : start + _WORDS_AT_ONCE].cumsum(dtype=np.uint64)
            total += running * sums.size + int(sums.sum())
            running += int(sums[-1])
    return total % 2**64
