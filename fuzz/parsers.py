"""Checks of our own parsers, and well-formed files for each."""

import io
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from netbrew.data.records import parse_example, read_records
from netdef.arguments import make_operator
from netdef.errors import NetbrewError
from netdef.formats import lmdb, lmdb_pages, minidb, npz
from netdef.formats.checkpoints import parse_checkpoint, write_checkpoint
from netdef.formats.metanet import Keys, describe_model, unpack_model
from netdef.init_net import InitNet
from netdef.model import Model, explain_missing
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Int8Tensor
from tests.support.photos import example, records

WEIGHTS = {
    "w": np.arange(6, dtype=np.float32).reshape(2, 3),
    "b": np.array([1, -1], np.float16),
    "ids": np.array([[7], [-8]], np.int64),
}
NET = NetDef(
    name="seed",
    op=[make_operator("FC", ["x", "w", "b"], ["y"], axis=1)],
    external_input=["x", "w", "b"],
    external_output=["y"],
)


def check_weight_reader(data: bytes) -> None:
    """Whatever the fast reader accepts, protobuf's own parser reads as the same operators."""
    try:
        ours = InitNet.read(io.BytesIO(data)).to_proto()
    except DecodeError:
        return
    theirs = NetDef.FromString(data)
    skimmed = InitNet.skim(io.BytesIO(data)).outline
    assert [list(op.output) for op in skimmed.op] == [list(op.output) for op in theirs.op]
    assert list(map(_canonical, ours.op)) == list(map(_canonical, theirs.op))


def _canonical(op: OperatorDef) -> tuple[bytes, list[bytes]]:
    arguments = sorted(argument.SerializePartialToString() for argument in op.arg)
    del op.arg[:]
    return op.SerializePartialToString(), arguments


def init_nets() -> list[bytes]:
    values = np.arange(260, dtype=np.float32).reshape(2, 130)
    packed = b"".join(InitNet.from_blobs({**WEIGHTS, "large": values}).chunks())
    return [packed, NetDef.FromString(packed).SerializeToString()]


def check_nets(data: bytes) -> None:
    """The bytes as either net of a model."""
    with suppress(NetbrewError):
        explain_missing(Model(InitNet.from_blobs(WEIGHTS), data))
    explain_missing(Model(data, NET))


def either_nets() -> list[bytes]:
    return [*init_nets(), NET.SerializeToString(), str(NET).encode()]


def check_minidb(data: bytes) -> None:
    blobs = dict(parse_checkpoint(minidb.parse(io.BytesIO(data), "fuzzed"), "fuzzed"))
    if Keys.META_NET_DEF in blobs:
        Model(*unpack_model(blobs, "fuzzed"))


def minidbs() -> list[bytes]:
    meta = describe_model(NET, ["w", "b"], ["x"], ["y"], {"x": [1, 3], "y": [1, 2]})
    others = {"q": Int8Tensor(np.ones(2, np.uint8), 0.5, 3), "s": np.array([b"a"], object)}
    contents = [{**WEIGHTS, **others}, {Keys.META_NET_DEF: meta.SerializeToString(), **WEIGHTS}]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(index)) for index in range(len(contents))]
        for path, blobs in zip(paths, contents, strict=True):
            write_checkpoint(path, "minidb", blobs, chunk_size=4)
        return [path.read_bytes() for path in paths]


def check_lmdb(data: bytes) -> None:
    list(lmdb_pages.parse(io.BytesIO(data), "fuzzed"))


def lmdbs() -> list[bytes]:
    """A branch, two leaves, and a value with pages of its own."""
    with tempfile.TemporaryDirectory() as folder:
        lmdb.write(Path(folder), [(b"%d" % n, bytes(900 + 5000 * (n == 3))) for n in range(7)])
        return [Path(folder, lmdb.DATA_FILE).read_bytes()]


def check_npz(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "fuzzed.npz").write_bytes(data or b"\0")
        dict(npz.read(Path(folder, "fuzzed.npz")))


def archives() -> list[bytes]:
    stored, compressed = io.BytesIO(), io.BytesIO()
    np.savez(stored, **WEIGHTS)
    np.savez_compressed(compressed, **WEIGHTS)
    return [stored.getvalue(), compressed.getvalue()]


def check_tfrecord(data: bytes) -> None:
    """The bytes as a record's payload too, since no mutation gets past a checksum."""
    with suppress(NetbrewError):
        parse_example(data)
    for record in read_records(io.BytesIO(data), "fuzzed"):
        record.features()


def tfrecords() -> list[bytes]:
    payload = example(label=[3, -1], box=[0.5, 2.0], image=[b"pixels"])
    return [payload, records([payload, payload])]
