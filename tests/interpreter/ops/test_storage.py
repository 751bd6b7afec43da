import numpy as np
import pytest

from interpreter.executor import Environment, Program
from interpreter.workspace import Workspace
from netdef.arguments import make_operator
from netdef.errors import OperatorError
from netdef.formats.blobs import to_tensor_proto
from netdef.formats.checkpoints import read_checkpoint, write_checkpoint
from netdef.formats.databases import Reader, read_records, write_records
from netdef.proto.caffe2_pb2 import NetDef, SerializationOptions, TensorProtos

ONE = np.ones(1, np.float32)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(folder=tmp_path)


def file_op(kind, inputs, outputs, db="db", **arguments):
    return make_operator(kind, inputs, outputs, **{"db": db, "db_type": "minidb", **arguments})


def run_confined(folder, *ops):
    environment = Environment(folder=folder)
    Program(NetDef(op=ops)).run(environment)
    return environment.blobs


@pytest.mark.parametrize(
    ("arguments", "stored"),
    [({}, "a/gpu/w"), ({"strip_prefix": "gpu/"}, "w"), ({"blob_name_overrides": ["v"]}, "v")],
)
def test_save_names_its_blobs(workspace, tmp_path, arguments, stored):
    workspace["a/gpu/w"] = ONE
    workspace.run(file_op("Save", ["a/gpu/w"], [], **arguments))
    assert list(read_checkpoint(tmp_path / "db", "minidb")) == [stored]


@pytest.mark.parametrize(
    ("outputs", "arguments", "loaded"),
    [
        (["gpu/b"], {}, {"gpu/b": 2}),
        ([], {"load_all": 1, "strip_prefix": "gpu/", "add_prefix": "m/"}, {"m/a": 1, "m/b": 2}),
        (["x"], {"source_blob_names": ["gpu/b"]}, {"x": 2}),
        (["gpu/a", "absent"], {"allow_incomplete": True}, {"gpu/a": 1}),
        (["gpu/a", "c"], {"dbs": ["db", "more"]}, {"gpu/a": 1, "c": 3}),
    ],
)
def test_load_chooses_and_renames(workspace, tmp_path, outputs, arguments, loaded):
    write_checkpoint(tmp_path / "db", "minidb", {"gpu/a": ONE, "gpu/b": 2 * ONE})
    write_checkpoint(tmp_path / "more", "minidb", {"c": 3 * ONE})
    workspace.run(file_op("Load", [], outputs, **arguments))
    assert {name: blob.item() for name, blob in workspace.items()} == loaded


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (file_op("Load", [], ["w", "absent"]), "there is no 'absent' in"),
        (file_op("Load", [], ["w"], db="absent"), "there is no minidb at"),
        (file_op("Load", [], ["w"], dbs=["db", "db"]), "a second blob for 'w'"),
        (file_op("Load", [], ["w"], db_type="leveldb"), "'leveldb'; netbrew has 'minidb', 'lmdb'"),
        (file_op("Save", ["w", "w"], []), "more than one blob as 'w'"),
    ],
)
def test_a_failure_says_why_and_changes_no_blob(workspace, tmp_path, op, message):
    write_checkpoint(tmp_path / "db", "minidb", {"w": 2 * ONE})
    workspace["w"] = ONE
    with pytest.raises(OperatorError, match=message):
        workspace.run(op)
    assert workspace["w"].item() == 1


def test_checkpoint_saves_every_nth_iteration(workspace, tmp_path):
    for step in range(1, 6):
        workspace["step"] = np.array([step])
        workspace.run(file_op("Checkpoint", ["step"], [], db="at_%03ld", every=2))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["at_002", "at_004"]
    workspace.run(make_operator("DBExists", [], ["there"], db_name="at_004"))
    assert workspace["there"].item() is True


@pytest.mark.parametrize("db_type", ["minidb", "lmdb"])
@pytest.mark.parametrize(
    ("shards", "batch_size", "batches"),
    [
        ({}, 3, [[0, 1, 2], [3, 4, 0]]),
        ({}, 0, [0, 1]),
        ({"num_shards": 2, "shard_id": 1}, 3, [[1, 3, 1], [3, 1, 3]]),
    ],
)
def test_a_dataset_is_read_in_batches(workspace, tmp_path, db_type, shards, batch_size, batches):
    rows = [TensorProtos(protos=[to_tensor_proto(np.array(i))]) for i in range(5)]
    records = [(b"%d" % i, row.SerializeToString()) for i, row in enumerate(rows)]
    write_records(tmp_path / "db", db_type, records)
    workspace.run(file_op("CreateDB", [], ["r"], str(tmp_path / "db"), db_type=db_type, **shards))
    for batch in batches:
        workspace.run(make_operator("TensorProtosDBInput", ["r"], ["x"], batch_size=batch_size))
        assert workspace["x"].tolist() == batch


def test_an_empty_dataset_is_an_error(workspace, tmp_path):
    write_records(tmp_path / "db", "minidb", [])
    workspace.run(file_op("CreateDB", [], ["r"], str(tmp_path / "db")))
    with pytest.raises(OperatorError, match="no record"):
        workspace.run(make_operator("TensorProtosDBInput", ["r"], ["x"], batch_size=1))


def test_a_model_reads_inside_its_folder_and_writes_nothing(tmp_path):
    write_checkpoint(tmp_path / "db", "minidb", {"w": ONE})
    load = file_op("Load", [], ["w"])
    assert run_confined(tmp_path, load)["w"].item() == 1
    with pytest.raises(OperatorError, match="may not write"):
        run_confined(tmp_path, load, file_op("Save", ["w"], [], db="copy"))
    with pytest.raises(OperatorError, match="not loaded from a folder"):
        run_confined(None, load)


def test_a_model_reads_nothing_outside_its_folder(tmp_path):
    folder, outside = tmp_path / "model", tmp_path / "model_other"
    write_checkpoint(outside, "minidb", {"w": ONE})
    write_checkpoint(folder / "db", "minidb", {"r": Reader(outside, "minidb")})
    (folder / "link").symlink_to(outside)
    (folder / "lmdb").mkdir()
    (folder / "lmdb" / "data.mdb").symlink_to(outside)
    for ops in [
        [file_op("Load", [], ["w"], db="../model_other")],
        [file_op("Load", [], ["w"], db=str(outside), absolute_path=1)],
        [file_op("Load", [], ["w"], db="link")],
        [file_op("CreateDB", [], ["r"], db="lmdb", db_type="lmdb")],
        [make_operator("DBExists", [], ["there"], db_name=str(outside))],
        [file_op("Load", [], ["r"]), make_operator("Load", ["r"], ["w"])],
    ]:
        with pytest.raises(OperatorError, match="outside the model's folder"):
            run_confined(folder, *ops)


def test_a_saved_reader_of_an_lmdb_goes_on_where_it_was(tmp_path):
    write_records(tmp_path / "data", "lmdb", [(key, b"") for key in (b"a", b"b", b"c")])
    reader = Reader(tmp_path / "data", "lmdb")
    reader.take(2)
    write_checkpoint(tmp_path / "db", "minidb", {"reader": reader})
    resumed = read_checkpoint(tmp_path / "db", "minidb")["reader"]
    assert resumed.take(3) == reader.take(3) == [(b"c", b""), (b"a", b""), (b"b", b"")]


def test_save_has_options_for_each_blob(workspace, tmp_path):
    values = np.float32([1 + 2**-8, 1 + 2**-9, -3, np.nan])
    workspace.update(small=values, smaller=values, rough=values)
    by_name = [
        {"blob_name_regex": "small", "chunk_size": 3},
        {"blob_name_regex": "r.*", "chunk_size": -1, "float_format": "FLOAT_BFLOAT16"},
    ]
    options = SerializationOptions(options=by_name)
    workspace.run(file_op("Save", list(workspace), [], chunk_size=1, options=options))
    names = [key.partition(b"#")[0] for key, _ in read_records(tmp_path / "db", "minidb")]
    assert names == [b"small"] * 2 + [b"smaller"] * 4 + [b"rough"]
    saved = read_checkpoint(tmp_path / "db", "minidb")
    np.testing.assert_array_equal(saved["small"], values)
    np.testing.assert_array_equal(saved["rough"], [1 + 2**-7, 1, -3, np.nan])
