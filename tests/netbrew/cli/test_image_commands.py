import json
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

import netbrew
from netbrew.cli.inputs import one_run_each
from netbrew.cli.main import app
from netdef.errors import FormatError, InputError
from tests.support.colours import FLAGS, LABELS, colour_model, model_of, plain
from tests.support.nets import op
from tests.support.photos import encoded, photo, write_folder


def netbrew_says(command, status=0):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def ranking(output):
    return [line.split()[-1] for line in output.split("top 3:\n")[1].splitlines()]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    colour_model().save("described")
    colour_model(described=False).save("bare")
    labels = "\r\n".join(LABELS).encode("utf-8-sig")
    write_folder(tmp_path, {"red.JPG": encoded(plain("red"), "JPEG"), "labels.txt": labels})


def test_run_prints_labels_from_the_model_or_from_flags():
    stored = netbrew_says("run described red.JPG")
    assert ranking(stored)[0] == "red"
    assert netbrew_says(f"run bare data=red.JPG {FLAGS} --labels labels.txt") == stored
    swapped = netbrew_says(f"run described red.JPG {FLAGS.replace('bgr', 'RGB')}")
    assert ranking(swapped)[0] == "blue"


def test_run_answers_for_each_photo(tmp_path):
    (tmp_path / "blue.png").write_bytes(encoded(plain("blue"), "PNG"))
    alone = [netbrew_says(f"run described {name}") for name in ("red.JPG", "blue.png")]
    both = netbrew_says("run described red.JPG blue.png")
    assert both == "== red.JPG\n{}== blue.png\n{}".format(*alone)
    with pytest.raises(InputError, match="--out is for one run, but the images make 2"):
        netbrew_says("run described red.JPG blue.png --out scores.npy")


def test_further_photos_share_the_other_inputs():
    given = ["a.png", "b.png", "gain.npy", "c.png", "d.png"]
    runs = [["a.png", "b.png", "gain.npy"], ["c.png", "d.png", "gain.npy"]]
    assert one_run_each(given, 3) == runs
    with pytest.raises(InputError, match="takes 2 images at a time, but 3 were given"):
        one_run_each(given[:-1], 3)


@pytest.mark.parametrize("command", ["run", "predict", "inspect", "bench", "check", "export"])
def test_help_shows_no_type_beside_a_flag(command):
    assert "bool" not in netbrew_says(f"{command} --help")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", r"red\.JPG is an image, but the model does not say"),
        ("--labels labels.txt", "does not say"),
        ("--crop 8 --channels rgb", "give both --channels"),
        ("--channels rgb --scale 1/0", "--scale should be one number"),
        ("--channels rgb --scale 1 --mean 1,2", "--mean should be one number or 3"),
        ("--channels rgb --scale 1 --std 0", "above zero"),
        ("--channels rgb --scale 1 --resize big", "--resize should be a size"),
    ],
)
def test_run_never_guesses(flags, message):
    with pytest.raises(InputError, match=message):
        netbrew_says(f"run bare red.JPG {flags}")


def test_a_broken_image_is_named(tmp_path):
    write_folder(tmp_path, {"cut.png": encoded(photo())[:90]})
    with pytest.raises(FormatError, match=r"cut\.png: the image is damaged"):
        netbrew_says("run described cut.png")


@pytest.mark.parametrize("out", ["out", "out.onnx"])
@pytest.mark.parametrize("bake", ["", "--bake"])
def test_export_stores_the_flags(out, bake):
    netbrew_says(f"export bare {out} {FLAGS} --labels labels.txt {bake}")
    netbrew_says(f"run {out} red.JPG -o got.npz")
    netbrew_says("run described red.JPG -o expected.npz")
    np.testing.assert_allclose(np.load("got.npz")["prob"], np.load("expected.npz")["prob"], 1e-5)

    found = json.loads(netbrew_says(f"inspect {out} --json"))
    assert found["labels"] == LABELS
    assert found["inputs"][0]["shape"] == ([1, 8, 8, 3] if bake else [1, 3, 8, 8])
    assert "RgbToBgr(is_hwc=True)" in found["baked_preprocessing" if bake else "preprocessing"]
    assert "Normalize(mean=(100.0, 110.0, 120.0)" in netbrew_says(f"inspect {out}")


def test_export_refuses_flags_that_do_not_fit():
    with pytest.raises(InputError, match="1 channels"):
        netbrew_says("export bare out --crop 8 --channels grey --scale 1/255")
    netbrew_says("export described baked --bake")
    with pytest.raises(InputError, match="baked in"):
        netbrew_says(f"run baked red.JPG {FLAGS}")


def test_export_refuses_another_models_labels(tmp_path):
    (tmp_path / "two.txt").write_text("cat\ndog\n")
    with pytest.raises(InputError, match=r"two\.txt has 2 labels, but the model has 3 classes"):
        netbrew_says("export described out --labels two.txt")
    assert not (tmp_path / "out").exists()


def test_a_mistyped_scheduler_is_named():
    with pytest.raises(InputError, match="scheduler 'no-port', which should be like tcp://"):
        netbrew_says("predict described red.JPG -o out.csv --scheduler no-port")


def test_check():
    with pytest.raises(InputError, match="no bundled inputs"):
        netbrew_says("check bare")
    netbrew.bundle_inputs(colour_model(), [(netbrew.bundle_randn(1, 3, 8, 8),)]).save("bundled")
    assert "numpy      ok" in netbrew_says("check bundled")

    changed = colour_model(fc_b=np.float32([0.1, 0, 0]))
    changed.predict_net = netbrew.Model.load("bundled").predict_net
    changed.save("changed")
    assert "is FC (operator 3, writing 'fc')" in netbrew_says("check changed", status=1)
    netbrew_says("check changed --tolerance 0.5")


def test_predict(tmp_path):
    images = {"red/1.png": plain("red"), "red/2.png": plain("blue"), "blue/[bold].png": b""}
    write_folder(tmp_path / "photos", images)
    output = netbrew_says(f"predict bare photos -o out.csv {FLAGS} --labels labels.txt")
    assert "'blue/[bold].png': not an image" in output
    assert "Wrote 3 rows to out.csv; 1 failed" in output
    assert "Accuracy: 50.00% (1 of 2)" in output
    assert (tmp_path / "out.csv").read_text().splitlines()[2].startswith("red/1.png,2,red,0.8")


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_detector_is_told_the_size_of_its_photo(layout):
    ops = [op("Copy", "data", "copy"), op("BBoxTransform", "rois deltas im_info", "boxes")]
    rois, stored = np.float32([[0, 0, 99, 99]]), np.float32([[50, 50, 1]])
    model_of(ops, rois=rois, deltas=0 * rois, im_info=stored).save("detector")
    command = f"run detector red.JPG --channels bgr --scale 1 --layout {layout} -o boxes.npy"
    assert "top" not in netbrew_says(command)
    assert np.load("boxes.npy").tolist() == [[0, 0, 15, 11]]

    flags = f"--channels bgr --scale 1 --layout {layout} --weights int8 --calibrate red.JPG"
    assert "On 1 given input" in netbrew_says(f"export detector small {flags}")

    np.save("info.npy", [[5, 7, 1]])  # it comes second, though the net declares it last
    netbrew_says(f"{command} info.npy")
    assert np.load("boxes.npy").tolist() == [[0, 0, 6, 4]]


def test_a_style_net_gets_bgra(tmp_path):
    model_of([op("Copy", "data", "copy")]).save("style")
    write_folder(tmp_path, {"red.png": encoded(plain("red"))})
    netbrew_says("export style style --channels bgra --scale 1 --layout nhwc")
    netbrew_says("run style red.png -o y.npy")
    assert np.load("y.npy")[0, 0, 0].tolist() == [40, 40, 220, 255]


def test_a_predictor_takes_an_onnx_file_or_its_folder():
    netbrew_says("export described alone/colours.onnx")
    assert netbrew.Predictor("alone/colours.onnx").outputs == ["prob"]
    assert netbrew.Predictor("alone").outputs == ["prob"]


def test_a_back_end_given_by_position_is_not_ignored():
    with pytest.raises(TypeError, match="by name"):
        netbrew.Predictor(colour_model(), "numpy")


def test_scores_are_found_behind_a_declared_mask(tmp_path):
    model = colour_model()
    model.predict_net.op.insert(0, op("Dropout", "data", "data mask", is_test=1))
    model.predict_net.external_output.insert(0, "mask")  # as Caffe2's exporter has it
    model.save("masked")
    assert ranking(netbrew_says("run masked red.JPG"))[0] == "red"
    netbrew_says("export masked masked.onnx")
    for source in ("masked", "masked.onnx"):
        netbrew_says(f"predict {source} red.JPG -o out.csv")
        assert "red.JPG,2,red" in (tmp_path / "out.csv").read_text()
    (tmp_path / "two.txt").write_text("a\nb")
    with pytest.raises(InputError, match="has 3 classes"):
        netbrew_says(f"export masked other {FLAGS} --labels two.txt")
    assert netbrew.shrink(model, "int8", calibrate=[[np.ones((1, 3, 8, 8))]]).agreement == 1


def test_inspect_uses_the_shapes_of_a_bundled_input():
    netbrew.bundle_inputs(colour_model(), [(netbrew.bundle_randn(5, 3, 8, 8),)]).save("bundled")
    assert "prob: float32[5, 3]" in netbrew_says("inspect bundled")
    with pytest.raises(InputError, match="no input 'pool'"):
        netbrew_says("inspect bundled --shape pool=1,3")
