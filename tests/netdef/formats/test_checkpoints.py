import errno

import numpy as np
import pytest

from netdef.errors import FormatError, NetbrewError
from netdef.formats import minidb
from netdef.formats.blobs import (
    deserialize_blob,
    from_tensor_proto,
    serialize_blob,
    to_tensor_proto,
)
from netdef.formats.checkpoints import parse_checkpoint, read_checkpoint, write_checkpoint
from netdef.formats.databases import read_records, write_records
from netdef.formats.db_api import Mode, create_db
from netdef.proto.caffe2_pb2 import BlobProto, TensorProto
from netdef.tensors import Int8Tensor
from tests.support.stored import EVERY_TYPE, assert_same_blobs

TENSORS = {**EVERY_TYPE, "strings": np.array([[b"cat"], [b"\xff\0"]], object)}
every_db_type = pytest.mark.parametrize("db_type", ["minidb", "lmdb"])


def test_tensors_round_trip_through_messages():
    assert_same_blobs(
        {k: from_tensor_proto(to_tensor_proto(v)) for k, v in TENSORS.items()}, TENSORS
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"data_type": "BYTE", "byte_data": b"ab"}, np.uint8([97, 98])),
        ({"data_type": "FLOAT16", "int32_data": [48128, 0]}, np.float16([-1, 0])),
        ({"data_type": "FLOAT16", "byte_data": b"\0\xbc\0\0"}, np.float16([-1, 0])),
        ({"data_format": 1, "raw_data": b"\xc0\xbf\0\0"}, np.float32([-1.5, 0])),
    ],
)
def test_caffe2_s_other_encodings(fields, expected):
    tensor = from_tensor_proto(TensorProto(dims=[2], **fields))
    np.testing.assert_array_equal(tensor, expected, strict=True)


def test_blobs_that_are_not_tensors_round_trip():
    def again(blob):
        return deserialize_blob(serialize_blob("x", blob))

    quantised = again(Int8Tensor(np.uint8([[1, 242]]), 0.5, 3))
    assert (quantised.data.tolist(), quantised.scale, quantised.zero_point) == ([[1, 242]], 0.5, 3)
    assert again(b"\xff") == b"\xff"
    unknown = BlobProto(name="x", type="SomeIndex", content=b"abc")
    assert again(unknown) == unknown


@every_db_type
@pytest.mark.parametrize("chunk_size", [0, 1, 4])
def test_checkpoints_round_trip(tmp_path, db_type, chunk_size):
    tensors = {**TENSORS, "long": np.arange(30)}
    write_checkpoint(tmp_path / "db", db_type, {"stale": np.ones(1)})
    write_checkpoint(tmp_path / "db", db_type, tensors, chunk_size)
    assert_same_blobs(read_checkpoint(tmp_path / "db", db_type), tensors)


@pytest.mark.parametrize("kept", [[0, 1], [0, 2], [1, 2], [0, 1, 1], [0, 1, 2, 2]])
def test_a_missing_or_repeated_chunk_is_refused(tmp_path, kept):
    write_checkpoint(tmp_path / "db", "minidb", {"w": np.arange(6)}, chunk_size=2)
    records = list(read_records(tmp_path / "db", "minidb"))
    with pytest.raises(FormatError, match="file does not hold a whole blob 'w'"):
        parse_checkpoint([records[index] for index in kept], "file")["w"]


def test_a_claimed_shape_is_not_allocated():
    with pytest.raises(FormatError, match="1 values"):
        from_tensor_proto(TensorProto(dims=[10**6, 10**6], float_data=[1]))


@every_db_type
def test_a_failed_save_leaves_the_old_checkpoint(tmp_path, db_type):
    write_checkpoint(tmp_path / "db", db_type, EVERY_TYPE)
    with pytest.raises(NetbrewError, match="'odd' is object, which cannot be saved"):
        write_checkpoint(tmp_path / "db", db_type, {"w": np.ones(1), "odd": object()})
    assert_same_blobs(read_checkpoint(tmp_path / "db", db_type), EVERY_TYPE)


def test_a_failed_addition_leaves_no_half_record(tmp_path):
    def failing():
        yield b"b", b"2"
        raise OSError(errno.ENOSPC, "No space left on device")

    write_records(tmp_path / "db", "minidb", [(b"a", b"1")])
    with pytest.raises(OSError, match=r"No space left.*db'"):
        minidb.append(tmp_path / "db", failing())
    assert list(read_records(tmp_path / "db", "minidb")) == [(b"a", b"1")]


@every_db_type
def test_transactions_add_and_cursors_walk(tmp_path, db_type):
    for mode, key in [(Mode.write, "old"), (Mode.new, "a"), (Mode.write, "b")]:
        create_db(db_type, tmp_path / "db", mode).new_transaction().put(key, key.upper())
    cursor, seen = create_db(db_type, tmp_path / "db", Mode.read).new_cursor(), []
    while cursor.valid():
        seen.append((cursor.key(), cursor.value()))
        cursor.next()
    assert seen == [(b"a", b"A"), (b"b", b"B")]
