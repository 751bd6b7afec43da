import csv
import os
import shutil

import numpy as np
import pytest

from netbrew import data
from netbrew.batch.classifier import Setup
from netbrew.batch.examples import Features
from netbrew.batch.job import Job
from netdef import extras
from netdef.arguments import make_operator
from netdef.errors import InputError
from tests.support.colours import LABELS, STEPS, colour_model, model_of, plain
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
        (None, ["0", "2"], ["0", "2"]),
        (None, ["10", "2"], ["", ""]),
        (None, ["a", "b", "c"], ["0", "1", "2"]),
        (None, ["a", "b"], ["", ""]),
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


@pytest.mark.parametrize("change", ["rewritten", "swapped for an older one", "linked"])
def test_a_row_is_kept_only_for_the_very_same_input(folder, tmp_path, change):
    older = shutil.copytree(folder, tmp_path / "older")
    write_folder(older, {"03.png": plain("green", 15)})
    interrupted(folder)
    if change == "rewritten":
        shutil.copy2(older / "03.png", folder)
    elif change == "linked":
        (folder / "03.png").unlink()
        (folder / "03.png").symlink_to(older / "03.png")
    else:
        shutil.rmtree(folder)
        older.rename(folder)
    rows, tally = run(folder)
    assert (tally.resumed, column(rows, "label")) == (3, [*COLOURS[:3], "green", *COLOURS[4:]])


def test_an_input_that_changes_while_its_job_runs_is_read_again(tmp_path):
    def change_then_stop(tally, answers):
        if tally.rows == 3:
            np.lib.format.open_memmap(tmp_path / "x.npy", "r+")[1] = plain("red")
        if tally.rows == 6:
            raise KeyboardInterrupt

    np.save(tmp_path / "x.npy", [plain("blue")] * 7)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "x.npy", report=change_then_stop)
    rows, tally = run(tmp_path / "x.npy")
    assert (tally.resumed, column(rows, "label")) == (1, ["blue", "red", *["blue"] * 5])


@pytest.mark.parametrize(("score", "age", "kept"), [("1", 0, 3), ("nan", 0, 2), ("1", 100, 0)])
def test_a_draft_of_the_first_release_resumes(folder, score, age, kept):
    draft = interrupted(folder)
    draft.write_text(
        "input,class,label,score,truth,error\n"
        f"00.png,0,blue,1,,\n01.png,1,green,1,,\n02.png,1,green,{score},,\n"
    )
    os.utime(draft, (0, draft.stat().st_mtime + 1 - age))
    rows, tally = run(folder)
    assert (tally.resumed, column(rows, "label")) == (kept, COLOURS)


def test_a_second_job_on_one_output_is_refused(folder):
    def start_others(tally, answers):
        for model in (colour_model(), colour_model(fc_b=np.ones(3, np.float32))):
            with pytest.raises(InputError, match=r"another netbrew predict is writing .*out\.csv"):
                run(folder, model)

    assert column(run(folder, report=start_others)[0], "label") == COLOURS


@pytest.mark.parametrize("batch_size", [1, 4])
def test_scores_that_are_not_numbers_give_no_class(tmp_path, batch_size):
    model = model_of([make_operator("Copy", ["data"], ["scores"])])
    np.save(tmp_path / "x.npy", np.float32([[np.nan, 1], [1, np.inf], [-np.inf, 1], [2, 1]]))
    rows, tally = run(tmp_path / "x.npy", model, batch_size=batch_size)
    assert (column(rows, "class"), tally.failed) == (["", "", "1", "0"], 2)
    assert "scores include nan" in rows[0]["error"]


@pytest.mark.parametrize("labels", [LABELS, None])
def test_records_that_count_classes_from_1(tmp_path, labels):
    def record(number, name):
        about = {"image/class/label": [number], "image/class/text": [name.encode()]}
        return example(**{"image/encoded": [encoded(plain(name))]}, **about)

    model = colour_model()
    model.labels = labels
    (tmp_path / "val").write_bytes(records(record(*each) for each in enumerate(LABELS, 1)))
    rows, tally = run(tmp_path / "val", model)
    assert (column(rows, "truth"), tally.correct) == (["0", "1", "2"], 3)


def test_image_raw_holds_pixels_or_a_file(tmp_path):
    green, size = plain("green"), {"height": [12], "width": [16]}
    (tmp_path / "r").write_bytes(
        records(
            [
                example(image_raw=[green.tobytes()], depth=[3], **size),
                example(image_raw=[np.dstack([green, green[..., 0]]).tobytes()], **size),
                example(image_raw=[green[..., 1].tobytes()], depth=[1], **size),
                example(image_raw=[encoded(green)], depth=[3], **size),
                example(image_raw=[green.tobytes()]),
            ]
        )
    )
    rows, _ = run(tmp_path / "r")
    assert column(rows, "label") == ["green", "green", "blue", "green", ""]
    assert "height, width and depth are not given" in rows[4]["error"]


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


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*/0[12].png", ["photos/01.png", "photos/02.png"]),
        ("**/01.png", ["01.png", "deep/er/01.png", "photos/01.png"]),
        ("d*", ["deep/er/01.png"]),
        ("**/*.tfrecord", ["deep/r.tfrecord:0", "r.tfrecord:0"]),
    ],
)
def test_a_pattern(folder, tmp_path, pattern, names):
    more = ["01.png", "deep/er/01.png", "r.tfrecord", "deep/r.tfrecord"]
    write_folder(tmp_path, dict.fromkeys(more, records([example(x=[1])])))
    job = Job(Setup(colour_model()), tmp_path / pattern, tmp_path / "out.csv")
    assert [entry.name for entry in job.open().entries] == names


def test_a_detector_and_an_npz_are_refused_at_once(folder, tmp_path):
    with pytest.raises(InputError, match=r"as an \.npy"):
        run(tmp_path / "rows.npz")
    model = colour_model()
    model.predict_net.op.append(make_operator("BBoxTransform", ["fc", "fc", "info"], ["boxes"]))
    with pytest.raises(InputError, match="is a detector"):
        run(folder, model)
