"""Named blobs in a database, as the Save and Load operators keep them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain

from google.protobuf.message import DecodeError

from netdef.errors import FormatError
from netdef.files import PathLike
from netdef.formats.blobs import TENSOR, from_blob_protos, narrow_to_bfloat16, to_blob_protos
from netdef.formats.databases import read_records, write_records
from netdef.formats.minidb import Record
from netdef.formats.stored import StoredBlobs
from netdef.proto.caffe2_pb2 import BlobProto, BlobSerializationOptions
from netdef.tensors import Blob

CHUNK_SIZE = 1_000_000
_CHUNK_MARK = "#%"


def write_checkpoint(
    path: PathLike,
    db_type: str,
    blobs: Mapping[str, Blob],
    chunk_size: int = CHUNK_SIZE,
    options: Sequence[BlobSerializationOptions] = (),
) -> None:
    """Replace the database. Tensors are cut into chunks, unless `chunk_size` is 0.

    For each blob, the first of `options` that matches its name overrides `chunk_size`.
    """
    records = (_records(name, blob, chunk_size, options) for name, blob in blobs.items())
    write_records(path, db_type, chain.from_iterable(records))


def read_checkpoint(
    path: PathLike, db_type: str, wanted: Callable[[str], bool] = lambda name: True
) -> Mapping[str, Blob]:
    return parse_checkpoint(read_records(path, db_type), str(path), wanted)


def is_checkpoint(path: PathLike, db_type: str) -> bool:
    """Whether a database holds blobs, and not a dataset's rows."""
    key, value = next(read_records(path, db_type), (b"", b""))
    try:
        first = BlobProto.FromString(value)
    except DecodeError:
        return _CHUNK_MARK.encode() in key
    return bool(first.type)


def parse_checkpoint(
    records: Iterable[Record], source: str, wanted: Callable[[str], bool] = lambda name: True
) -> Mapping[str, Blob]:
    stored: dict[str, list[bytes]] = defaultdict(list)
    for key, value in records:
        name = key.decode(errors="replace").partition(_CHUNK_MARK)[0]
        if wanted(name):
            stored[name].append(value)

    @cache
    def decode(name: str) -> Blob:
        try:
            blob = from_blob_protos(list(map(BlobProto.FromString, stored[name])))
        except (DecodeError, ValueError) as error:
            raise FormatError(f"{source} does not hold a whole blob {name!r}: {error}") from None
        del stored[name]  # so that no weight is held twice
        return blob

    return StoredBlobs({name: partial(decode, name) for name in stored})


def _records(
    name: str, blob: Blob, chunk_size: int, options: Sequence[BlobSerializationOptions]
) -> Iterator[Record]:
    if _CHUNK_MARK in name:
        raise FormatError(f"{name!r} cannot be saved: {_CHUNK_MARK!r} marks a chunk")
    own = next((o for o in options if re.fullmatch(o.blob_name_regex or "(?s).*", name)), None)
    if own is not None:
        chunk_size = max(own.chunk_size or CHUNK_SIZE, 0)
    for index, proto in enumerate(to_blob_protos(name, blob, chunk_size)):
        if own is not None and own.float_format == own.FLOAT_BFLOAT16:
            narrow_to_bfloat16(proto.tensor)
        key = f"{name}{_CHUNK_MARK}{index}" if proto.type == TENSOR else name
        yield key.encode(), proto.SerializeToString()
