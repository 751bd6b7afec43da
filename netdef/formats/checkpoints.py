"""Named blobs in a database, as the Save and Load operators keep them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from google.protobuf.message import DecodeError

from netdef.errors import FormatError
from netdef.files import PathLike
from netdef.formats.blobs import TENSOR, from_blob_protos, to_blob_protos
from netdef.formats.databases import read_records, write_records
from netdef.formats.minidb import Record
from netdef.proto.caffe2_pb2 import BlobProto
from netdef.tensors import Blob

CHUNK_SIZE = 1_000_000
_CHUNK_MARK = "#%"


def write_checkpoint(
    path: PathLike, db_type: str, blobs: Mapping[str, Blob], chunk_size: int = CHUNK_SIZE
) -> None:
    """Replace the database. Tensors are cut into chunks, unless `chunk_size` is 0."""
    write_records(path, db_type, _records(blobs, chunk_size))


def read_checkpoint(
    path: PathLike, db_type: str, wanted: Callable[[str], bool] = lambda name: True
) -> dict[str, Blob]:
    return parse_checkpoint(read_records(path, db_type), str(path), wanted)


def parse_checkpoint(
    records: Iterable[Record], source: str, wanted: Callable[[str], bool] = lambda name: True
) -> dict[str, Blob]:
    stored: dict[str, list[bytes]] = defaultdict(list)
    for key, value in records:
        name = key.decode(errors="replace").partition(_CHUNK_MARK)[0]
        if wanted(name):
            stored[name].append(value)
    blobs = {}
    for name in list(stored):
        try:
            blobs[name] = from_blob_protos(list(map(BlobProto.FromString, stored.pop(name))))
        except (DecodeError, ValueError) as error:
            raise FormatError(f"{source} does not hold a whole blob {name!r}: {error}") from None
    return blobs


def _records(blobs: Mapping[str, Blob], chunk_size: int) -> Iterator[Record]:
    for name, blob in blobs.items():
        if _CHUNK_MARK in name:
            raise FormatError(f"{name!r} cannot be saved: {_CHUNK_MARK!r} marks a chunk")
        for index, proto in enumerate(to_blob_protos(name, blob, chunk_size)):
            key = f"{name}{_CHUNK_MARK}{index}" if proto.type == TENSOR else name
            yield key.encode(), proto.SerializeToString()
