"""A save, an export and a job, killed at each of their file operations. See also checks/."""

import json
from functools import partial

import numpy as np
import pytest

import netbrew
from exporter.c.folder import MANIFEST, write_folder
from exporter.onnx.exporting import writing
from netbrew.batch.classifier import Setup
from netbrew.batch.job import Job
from netdef.formats import pair
from netdef.formats.checkpoints import read_checkpoint, write_checkpoint
from tests.support.killing import contents, killed_at_each_step, needs_fork
from tests.support.versions import version, version_of

pytestmark = needs_fork


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize("form", ["pair", "weights apart", "onnx", "onnx with data"])
def test_a_model_is_the_old_one_or_the_new_and_can_be_written_again(folder, monkeypatch, form):
    monkeypatch.setattr(pair, "PROTOBUF_LIMIT", 3000 if form == "weights apart" else 10**9)
    monkeypatch.setattr(writing, "PROTOBUF_LIMIT", 0 if form == "onnx with data" else 10**9)
    path = folder / "m.onnx" if "onnx" in form else folder
    write = netbrew.export_onnx if "onnx" in form else netbrew.Model.save
    write(new := version(2), path)
    finished = contents(folder)
    assert len(finished) == {"pair": 2, "weights apart": 3, "onnx": 1, "onnx with data": 2}[form]
    write(version(1), path)
    seen = []
    for _ in killed_at_each_step(partial(write, new, path), folder):
        seen.append(version_of(netbrew.Model.load(path)))
        write(new, path)
        assert contents(folder) == finished
    assert seen == sorted(seen) and set(seen) == {1, 2}


def test_a_first_save_is_no_model_or_a_whole_one(folder):
    model, seen = version(1), set()
    for _ in killed_at_each_step(partial(model.save, folder), folder):
        try:
            seen.add(version_of(netbrew.Model.load(folder)))
        except netbrew.FormatError as error:
            seen.add(str(error).split(",")[0])
    assert seen == {1, "there is no predict net"}


@pytest.mark.parametrize("db_type", ["minidb", "lmdb"])
def test_a_checkpoint(folder, db_type):
    def save(value):
        write_checkpoint(folder / "db", db_type, {"a": np.array(value), "b": np.array(value)})

    save(1)
    for _ in killed_at_each_step(partial(save, 2), folder):
        assert list(read_checkpoint(folder / "db", db_type).values()) in ([1, 1], [2, 2])
        save(3)
        assert len(contents(folder)) == 1


@pytest.mark.parametrize(
    ("earlier", "again"), [([], ["Makefile", "src/new.c"]), (["src/old.c"], ["src/other.c"])]
)
def test_a_folder_of_c_takes_any_next_export(folder, earlier, again):
    def export(names):
        manifest = json.dumps({"netbrew_c": 1, "files": names}).encode()
        write_folder(folder, {name: [b"text"] for name in names} | {MANIFEST: [manifest]})

    (folder / "mine.c").write_bytes(b"mine")
    if earlier:
        export(earlier)
    for _ in killed_at_each_step(partial(export, ["Makefile", "src/new.c"]), folder):
        export(again)
        visible = {name for name in contents(folder) if "/." not in f"/{name}"}
        assert visible == {*again, MANIFEST, "mine.c"}


def test_a_job_goes_on_from_where_it_was(folder, tmp_path):
    def run():
        job = Job(setup, tmp_path / "x.npy", folder / "out.csv", batch_size=2)
        return job.run(job.open(), lambda tally, answers: None)

    setup = Setup(version(1), "reference")
    np.save(tmp_path / "x.npy", np.eye(6, 400, dtype=np.float32))
    run()
    finished, resumed = contents(folder), set()
    (folder / "out.csv").write_bytes(b"old")
    for _ in killed_at_each_step(run, folder):
        assert (folder / "out.csv").read_bytes() in (b"old", finished["out.csv"])
        resumed.add(run().resumed)
        assert contents(folder) == finished
    assert resumed == {0, 2, 4, 6}
