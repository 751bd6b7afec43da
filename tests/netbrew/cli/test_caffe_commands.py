import shlex

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import netbrew
from netbrew.cli.main import app
from tests.support.caffe import blob_bytes, small_classifier, small_detector
from tests.support.onnx_runtime import assert_same
from tests.support.standalone import build_quickly, needs_cc, through_demo

FLAGS = "--channels bgr --scale 1/64"
PIXELS = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def netbrew_says(command):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_classifier().save("classifier")
    small_detector().save("ssd")
    Image.fromarray(PIXELS).save("photo.png")


@pytest.mark.parametrize(
    "model", ["ssd", "ssd/net.caffemodel", "ssd/net.prototxt ssd/net.caffemodel"]
)
def test_inspect_shows_a_detectors_shapes(model):
    shown = netbrew_says(f"inspect {model}")
    assert "float32[1, 3, 24, 32]" in shown and "float32[1, 1, ?, 7]" in shown


def test_a_mean_image_gives_each_channel_its_average(tmp_path):
    mean = np.arange(3 * 4, dtype=np.float32).reshape(1, 3, 2, 2) * 16
    (tmp_path / "mean.binaryproto").write_bytes(blob_bytes(mean))
    model = "classifier/net.caffemodel classifier/net.prototxt"
    netbrew_says(f"run {model} photo.png {FLAGS} --mean mean.binaryproto -o prob.npy")
    x = (PIXELS[None, :, :, ::-1] - [24, 88, 152]).transpose(0, 3, 1, 2) / 64
    assert_same([np.load("prob.npy")], netbrew.Predictor("classifier").run([x]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (blob_bytes(np.ones((1, 1, 2, 2))), "has 1 channels"),
        (blob_bytes(np.ones(3)), "one image"),
        (blob_bytes(np.ones((3, 2, 2)))[:-1], "cut short"),
    ],
    ids=["grey", "a vector", "cut"],
)
def test_a_wrong_mean_image_is_named(content, cause, tmp_path):
    (tmp_path / "mean.binaryproto").write_bytes(content)
    with pytest.raises(netbrew.NetbrewError, match=f"mean.binaryproto.*{cause}"):
        netbrew_says(f"run classifier photo.png {FLAGS} --mean mean.binaryproto")


def test_run_lists_and_draws_a_detectors_boxes(tmp_path):
    (tmp_path / "labels.txt").write_text("nothing\ncat\ndog")
    Image.fromarray(np.full((96, 128, 3), 100, np.uint8)).save("grey.png")
    flags = "--channels bgr --scale 1 --labels labels.txt"
    small = small_detector("min_size: 60 step: 64", "keep_top_k: 1", boxes=1)
    small.weights["convolution1"][0][:] = small.weights["convolution1"][1][:] = 0
    small.weights["convolution4"] = [np.zeros((3, 3, 4, 4)), np.array([0, 0, 9])]
    small.save("ssd")
    said = netbrew_says(f"run ssd grey.png {flags} --plot boxes.png")
    assert "2  1.000   0.016  0.021  0.484  0.646  dog" in said and "1 of 1 detections" in said
    drawn = np.argwhere((np.asarray(Image.open("boxes.png")) != 100).any(axis=2))
    assert drawn[:, 0].max() in (62, 63) and drawn[drawn[:, 0] > 30, 1].max() in (62, 63)


def test_a_detector_exports_to_onnx():
    assert "ONNX Runtime" in netbrew_says("export ssd ssd/net.onnx")
    assert netbrew.Predictor("ssd").outputs == ["found"]


@needs_cc
def test_a_classifier_exports_to_c(tmp_path):
    netbrew_says("export classifier/net.prototxt classifier/net.caffemodel out --to c")
    build_quickly(tmp_path / "out")
    inputs = small_classifier().inputs()
    assert_same(through_demo(tmp_path / "out", inputs), netbrew.Predictor("classifier").run(inputs))
