"""The weights file: a header, and then bare arrays whose places only the exported code knows.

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
    """How to get an array back: a kernel of unpack.c, and where its sources are in the file."""

    kernel: str
    parameters: Parameters
    offsets: tuple[int, ...]


@dataclass
class WeightsFile:
    header: Header
    chunks: list[Chunk]


class WeightsWriter:
    def __init__(self, precision: Precision) -> None:
        self._precision, self.size = precision, _HEADER.size
        self._words: list[Tensor] = []
        self._stored: dict[int, Stored] = {}

    def store(self, array: Tensor) -> Stored:
        """Add an array, unless it is there already. It must outlive this writer."""
        if id(array) not in self._stored:
            self._stored[id(array)] = self._encode(array)
        return self._stored[id(array)]

    def finish(self) -> WeightsFile:
        digest = hashlib.sha256()
        for words in self._words:
            digest.update(words.data)
        header = Header(MAGIC, VERSION, self.size, _checksum(self._words), digest.digest())
        return WeightsFile(header, [_HEADER.pack(*header), *(words.data for words in self._words)])

    def _encode(self, array: Tensor) -> Stored:
        form = compacted(array, self._precision)
        if form is None:
            return Stored("unpack_bytes", {"count": array.nbytes}, (self._append(array),))
        if not isinstance(form, Int8Weight):
            return Stored("unpack_halves", {"count": array.size}, (self._append(form),))
        run = math.prod(array.shape[form.axis + 1 :])
        parameters = {"count": array.size, "run": run, "channels": form.scales.size}
        return Stored("unpack_codes", parameters, tuple(map(self._append, form)))

    def _append(self, array: Tensor) -> int:
        """Each array is in C order, and is padded to whole words."""
        data, offset = np.ravel(array).view(np.uint8), self.size
        if data.size % 4:
            data = np.pad(data, (0, -data.size % 4))
        self._words.append(data.view("<u4"))
        self.size += data.size
        return offset


def _checksum(arrays: list[Tensor]) -> int:
    """The sum of the running sums of the words, modulo 2⁶⁴."""
    running = total = 0
    for words in arrays:
        for start in range(0, words.size, _WORDS_AT_ONCE):
            sums = words[start : start + _WORDS_AT_ONCE].cumsum(dtype=np.uint64)
            total += running * sums.size + int(sums.sum())
            running += int(sums[-1])
    return total % 2**64
