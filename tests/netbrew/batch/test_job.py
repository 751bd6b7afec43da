import csv
import os

import numpy as np
import pytest

from netbrew import data
from netbrew.batch.classifier import Setup
from netbrew.batch.job import Job
from netbrew.batch.samples import Features
from netdef import extras
from netdef.arguments import make_operator
from netdef.errors import InputError
from tests.support.colours import LABELS, STEPS, colour_model, plain
from tests.support.photos import encoded, example, records, write_folder

COLOURS = [LABELS[i * i % 7 % 3] for i in range(11)]


def run(dataset, model=None, report=lambda tally, answers: None, **options):
    output = dataset.parent / "out.csv"
    job = Job(Setup(model or colour_model()), dataset, output, **{"batch_size": 3, **options})
    tally = job.run(job.open(), report)
    with output.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file)), tally


def column(rows, name):
    return [row[name] for row in rows]


@pytest.fixture
def folder(tmp_path):
    images = {f"{i:02}.png": plain(colour, 12 + i) for i, colour in enumerate(COLOURS)}
    return write_folder(tmp_path / "photos", images)


@pytest.mark.parametrize("model", [colour_model(), colour_model().bake_preprocessing()])
def test_rows_are_in_order_and_a_bad_file_is_one_of_them(folder, model):
    (folder / "04.png").write_bytes(b"<html>")
    rows, tally = run(folder, model, workers=3)
    assert column(rows, "input") == [f"{i:02}.png" for i in range(11)]
    assert column(rows, "label") == [*COLOURS[:4], "", *COLOURS[5:]]
    assert "not an image" in rows[4]["error"]
    assert (tally.rows, tally.failed, tally.labelled) == (11, 1, 0)
    assert sorted(os.listdir(folder.parent)) == ["out.csv", "photos"]


@pytest.mark.parametrize(
    ("labels", "folders", "truths"),
    [
        (LABELS, ["Red", "other"], ["2", ""]),
        (["n00000001 a", "n00000003 b", "n00000002 c"], ["n00000002"], ["2"]),
        (["a", "b", "n00000003 café, coffee"], ["cafe\u0301"], ["2"]),
        (None, ["10", "2"], ["10", "2"]),
        (None, ["a", "b"], ["0", "1"]),
        (LABELS, ["2023", "2024"], ["", ""]),
    ],
)
def test_folders_give_the_true_classes(tmp_path, labels, folders, truths):
    model = colour_model()
    model.labels = labels
    write_folder(tmp_path / "photos", {f"{name}/a.png": plain("red") for name in folders})
    rows, tally = run(tmp_path / "photos", model)
    assert column(rows, "truth") == truths
    assert (tally.correct, tally.labelled) == (truths.count("2"), len(truths) - truths.count(""))


def test_tfrecords_with_a_damaged_record_and_a_cut_file(tmp_path):
    each = [records([example(image=[encoded(plain(c))], label=[2], n=[5])]) for c in LABELS]
    damaged = each[1][:-9] + b"?" + each[1][-8:]
    files = {"a.tfrecord": each[0] + damaged + each[2] + each[0][:50], "b.tfrecord": each[2]}
    rows, tally = run(write_folder(tmp_path / "records", files | {"schema.json": b"{}"}))
    assert column(rows, "label") == ["blue", "", "red", "", "red"]
    assert "record 1: the checksum" in rows[1]["error"]
    assert "cut short" in rows[3]["error"]
    assert (tally.correct, tally.labelled) == (2, 3)


def test_arrays_as_pixels_as_inputs_and_as_flat_features(tmp_path, monkeypatch):
    monkeypatch.setattr("netbrew.batch.samples._MAPPED_BYTES", 2000)
    pixels = np.stack([plain(colour) for colour in COLOURS])
    inputs = np.stack([data.Compose(STEPS[1:])(image) for image in pixels])
    for array in (pixels, inputs, inputs.astype(np.float64)):
        np.save(tmp_path / "x.npy", array)
        assert column(run(tmp_path / "x.npy")[0], "label") == COLOURS

    model = colour_model()
    extras.set_input_shapes(model.predict_net, {"data": (1, 3, 8, 8)})
    (tmp_path / "x").write_bytes(records(example(x=x.ravel().tolist(), y=[0]) for x in inputs))
    rows, _ = run(tmp_path / "x", model, features=Features(label="y"))
    assert column(rows, "label") == COLOURS


def test_a_net_that_takes_one_image_at_a_time(folder):
    model = colour_model()
    model.predict_net.op.insert(3, make_operator("Reshape", ["pool"], ["pool", "_"], shape=[1, 3]))
    assert column(run(folder, model)[0], "label") == COLOURS


def test_a_job_that_cannot_work_stops_at_once_and_keeps_the_old_file(folder):
    (folder.parent / "out.csv").write_text("old")
    model = colour_model(described=False)
    with pytest.raises(InputError, match="does not say how it wants images prepared"):
        run(folder, model)
    model.preprocessing = STEPS[:-1]
    with pytest.raises(InputError, match=r"00\.png: .*channels seem to be last"):
        run(folder, model)
    model.preprocessing, model.labels = STEPS, ["one", "two"]
    with pytest.raises(InputError, match=r"2 labels, but .* 3 scores"):
        run(folder, model)
    assert (folder.parent / "out.csv").read_text() == "old"
    assert sorted(os.listdir(folder.parent)) == ["out.csv", "photos"]


def interrupted(folder):
    def interrupt(tally, answers):
        if tally.rows >= 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(folder, report=interrupt)
    [draft] = folder.parent.glob("*.partial")
    return draft


@pytest.mark.parametrize(("torn", "kept"), [(0, 6), (1, 5), (9, 5), (10**6, 0)])
def test_an_interrupted_job_resumes(folder, torn, kept):
    expected, _ = run(folder, batch_size=1)
    draft = interrupted(folder)
    os.truncate(draft, max(draft.stat().st_size - torn, 0))
    rows, tally = run(folder)
    assert (tally.resumed, tally.rows) == (kept, 11)
    for name in ("input", "label"):
        assert column(rows, name) == column(expected, name)


def test_only_the_same_job_on_the_same_files_resumes(folder):
    interrupted(folder)
    assert run(folder, colour_model(fc_b=np.float32([0, 0, 1])))[1].resumed == 0
    (folder / "02.png").unlink()
    rows, tally = run(folder)
    assert (tally.resumed, column(rows, "label")) == (2, COLOURS[:2] + COLOURS[3:])


def test_a_file_that_changed_since_the_interruption_is_read_again(folder):
    draft = interrupted(folder)
    while (folder / "03.png").stat().st_ctime_ns <= draft.stat().st_mtime_ns:  # clocks are coarse
        write_folder(folder, {"03.png": plain("red" if COLOURS[3] != "red" else "blue")})
    rows, tally = run(folder)
    assert tally.resumed == 3
    assert rows[3]["label"] != COLOURS[3]


def test_names_stay_text(tmp_path):
    model = colour_model()
    model.labels = ["a", "b", '@x,"y"\nz']
    rows, _ = run(write_folder(tmp_path / "photos", {"=1+1,é.png": plain("red")}), model)
    assert (rows[0]["input"], rows[0]["label"]) == ("'=1+1,é.png", '\'@x,"y" z')


def test_linked_folders_are_followed_once_and_heic_is_reported(tmp_path):
    write_folder(tmp_path, {"elsewhere/a.png": plain("red"), "photos/b.HEIC": b"\0\0\0 ftypheic"})
    (tmp_path / "photos/red").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "photos")
    rows, tally = run(tmp_path / "photos")
    assert (column(rows, "input"), tally.failed) == (["b.HEIC", "red/a.png"], 1)


def test_a_link_is_written_through_and_a_pipe_is_refused(folder, tmp_path):
    (tmp_path / "out.csv").symlink_to("kept.csv")
    run(folder)
    assert (tmp_path / "out.csv").is_symlink() and (tmp_path / "kept.csv").is_file()
    (tmp_path / "kept.csv").unlink()
    os.mkfifo(tmp_path / "kept.csv")
    with pytest.raises(InputError, match="a CSV file of its own"):
        run(folder)


def test_a_pattern_of_images(folder, tmp_path):
    job = Job(Setup(colour_model()), tmp_path / "*" / "0[12].png", tmp_path / "out.csv")
    assert [entry.name for entry in job.open().entries] == ["photos/01.png", "photos/02.png"]


def test_a_detector_and_an_npz_are_refused_at_once(folder, tmp_path):
    with pytest.raises(InputError, match=r"as an \.npy"):
        run(tmp_path / "rows.npz")
    model = colour_model()
    model.predict_net.op.append(make_operator("BBoxTransform", ["fc", "fc", "info"], ["boxes"]))
    with pytest.raises(InputError, match="is a detector"):
        run(folder, model)
