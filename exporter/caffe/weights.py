"""The arrays in a .caffemodel or a .binaryproto.

Only layers' names and blobs are read, since forks give their other fields clashing numbers.
"""

import io
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from exporter.caffe.caffe_pb2 import BlobProto
from netdef import wire
from netdef.errors import FormatError
from netdef.files import HEAD_SIZE
from netdef.formats import foreign
from netdef.tensors import Tensor

_LAYER, _OLD_LAYER, _OLDEST_LAYER = 100, 2, 1  # fields; the oldest is nested in the old
_NAME_AND_BLOBS = {_LAYER: (1, 7), _OLD_LAYER: (4, 6), _OLDEST_LAYER: (1, 50)}
_RAW_TYPES = {BlobProto.DOUBLE: "<f8", BlobProto.FLOAT: "<f4", BlobProto.FLOAT16: "<f2"}


@dataclass(frozen=True)
class Caffemodel:
    layers: dict[str, list[list[Tensor]]]
    """The blobs of each layer of that name. Some nets use a name twice."""
    origin: str


def read_caffemodel(path: Path) -> Caffemodel:
    with path.open("rb") as stream:
        return parse_caffemodel(stream, str(path))


def parse_caffemodel(stream: BinaryIO, origin: str) -> Caffemodel:
    head, layers = wire.read(stream, 0, HEAD_SIZE), dict[str, list[list[Tensor]]]()
    foreign.check_download(head, origin)
    if head.startswith(b"\x89HDF"):
        raise FormatError(f"{origin} is HDF5: save it again with Caffe's `net.save`")
    try:
        for name, blobs in _layers(stream):
            place = f"{origin}: a blob of the layer {name!r:.80}"
            layers.setdefault(name, []).append([_read_blob(stream, *at, place) for at in blobs])
    except DecodeError as error:
        size = stream.seek(0, io.SEEK_END)
        raise FormatError(
            f"{origin} ({size:,} bytes) is cut short or damaged, or is not a .caffemodel: {error}"
        ) from None
    return Caffemodel(layers, origin)


def trained_layers(path: Path) -> set[str]:
    """The names of the layers that have weights, up to any damage in the file."""
    names = set[str]()
    with path.open("rb") as stream, suppress(DecodeError):
        names.update(name for name, _ in _layers(stream))
    return names


def read_mean(path: Path) -> list[float]:
    """The average of each channel of a mean image, as Caffe's own classifier takes it."""
    with path.open("rb") as stream:
        foreign.check_download(stream.read(HEAD_SIZE), str(path))
        try:
            image = _read_blob(stream, 0, stream.seek(0, io.SEEK_END), str(path))
        except DecodeError as error:
            raise FormatError(f"{path} is cut short, or is not a .binaryproto: {error}") from None
    if image.shape[:-3] not in ((), (1,)) or image.ndim < 3 or not image.size:
        raise FormatError(f"{path} should hold one image, but its shape is {list(image.shape)}")
    return list(image.mean(axis=(-2, -1), dtype=np.float64).ravel().tolist())


def array_of(blob: BlobProto, place: str, values: Tensor | None = None) -> Tensor:
    """A BlobProto as a float32 array. `values` are its floats, if they were parsed separately."""
    if values is None and blob.raw_data and blob.raw_data_type in _RAW_TYPES:
        dtype = np.dtype(_RAW_TYPES[blob.raw_data_type])
        values = np.frombuffer(blob.raw_data, dtype, len(blob.raw_data) // dtype.itemsize)
    elif values is None:
        values = np.array(blob.data or blob.double_data, np.float64)
    old = [blob.num, blob.channels, blob.height, blob.width]
    shape = old if any(old) else list(blob.shape.dim) or [values.size]
    if len(shape) > 32 or min(shape) < 1 or math.prod(shape) != values.size:
        raise FormatError(f"{place} has the shape {shape!s:.80}, but {values.size:,} values")
    with np.errstate(all="ignore"):
        return values.astype(np.float32, copy=False).reshape(shape)


def _layers(stream: BinaryIO) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """Each layer that has blobs: its name, and where they start and end."""
    for layer in _messages(stream, 0, stream.seek(0, io.SEEK_END)):
        if layer.number not in (_LAYER, _OLD_LAYER):
            continue
        parts = _messages(stream, layer.body, layer.end)
        if layer.number == _OLD_LAYER and parts and parts[0].number == _OLDEST_LAYER:
            layer, parts = parts[0], _messages(stream, parts[0].body, parts[0].end)
        names, blobs = (
            [(part.body, part.end) for part in parts if part.number == number]
            for number in _NAME_AND_BLOBS[layer.number]
        )
        if names and blobs:
            yield wire.read(stream, *names[-1]).decode(errors="replace"), blobs


def _messages(stream: BinaryIO, start: int, end: int) -> list[wire.Field]:
    return [part for part in wire.fields(stream, start, end) if part.kind == wire.SIZED]


def _read_blob(stream: BinaryIO, start: int, end: int, place: str) -> Tensor:
    """Parse a BlobProto. Its floats are read directly, which is far quicker than protobuf."""
    for part in wire.first_fields(stream, start, end, 8):
        if part[:2] == (BlobProto.DATA_FIELD_NUMBER, wire.SIZED):
            rest = wire.read(stream, start, part.start) + wire.read(stream, part.end, end)
            values = wire.read_floats(stream, part, part.end)
            return array_of(BlobProto.FromString(rest), place, values)
    return array_of(BlobProto.FromString(wire.read(stream, start, end)), place)
