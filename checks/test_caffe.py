"""Caffe's models beside OpenCV 4, ONNX Runtime and the real Caffe2."""

import json
import runpy
import subprocess

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

import netbrew
from benchmarks.caffe import TOLERANCE, difference, opencv, prepared
from benchmarks.caffe_nets import SEEDED
from tests.support.caffe import blob_bytes, field, small_classifier, small_detector
from tests.support.caffe_layers import COMMON, RARE
from tests.support.onnx_runtime import assert_same, session

TRAINED = ("mtcnn_pnet", "mtcnn_rnet", "qr_detector", "ultraface_rfb")


def assert_as_opencv(folder, inputs):
    ours, theirs = netbrew.Predictor(folder).run(inputs), opencv(folder)(inputs)
    assert len(ours) == len(theirs)
    assert max(map(difference, ours, theirs)) <= TOLERANCE
    return ours


@pytest.mark.parametrize("backend", ["reference", "numpy", "native"])
def test_trained_models_give_the_recorded_answers(shared, backend, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["run.py", "--backend", backend])
    with pytest.raises(SystemExit) as ending:
        runpy.run_path(str(shared / "caffe" / "run.py"))
    assert not ending.value.code, capsys.readouterr().out


@pytest.mark.parametrize("name", TRAINED)
def test_trained_models_run_in_onnx_runtime(name, tmp_path):
    folder, [x] = prepared(name, tmp_path)
    predictor = netbrew.Predictor(model := netbrew.Model.load(folder))
    [blob] = predictor.inputs
    netbrew.export_onnx(model, tmp_path / "net.onnx", shapes={blob: x.shape})
    assert_same(session(tmp_path / "net.onnx").run(None, {blob: x}), predictor.run([x]), TOLERANCE)


@pytest.mark.parametrize("name", SEEDED)
def test_well_known_nets_agree_with_opencv(name, tmp_path):
    assert_as_opencv(*prepared(name, tmp_path))


@pytest.mark.parametrize("case", COMMON, ids=str)
def test_a_layer_agrees_with_opencv(case, tmp_path):
    net = case.net()
    for top in range(case.tops):  # OpenCV makes only the tops that something reads
        net.add("Dropout", bottoms=[f"top{top}"])
    net.save(tmp_path)
    assert_as_opencv(tmp_path, case.inputs())


@pytest.mark.parametrize("shape", [(1, 3, 24, 32), (3, 3, 44, 20)])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"prior": "min_size: [5.5, 9] aspect_ratio: [2, 3] flip: false clip: true", "boxes": 6},
        {"prior": "min_size: 7 clip: false step: 5 offset: 0.2", "boxes": 1},
        {"prior": "width: [4, 9] height: [8, 3] clip: false step_h: 3 step_w: 5", "boxes": 2},
        {"output": "code_type: CORNER keep_top_k: 50 confidence_threshold: 0.5"},
        {"output": "code_type: CENTER_SIZE keep_top_k: 9 clip: true", "background": 2},
        {"output": "code_type: CENTER_SIZE keep_top_k: 99", "box_sets": 3},
        {"output": "code_type: CENTER_SIZE keep_top_k: 999", "suppression": "nms_threshold: 0.2"},
    ],
    ids=lambda settings: " ".join(map(str, settings.values())),
)
def test_a_detector_agrees_with_opencv(settings, shape, tmp_path):
    small_detector(**settings).save(tmp_path)
    [found] = assert_as_opencv(tmp_path, [np.random.default_rng(2).standard_normal(shape, "f")])
    assert found.shape[2] > 5


def test_weights_that_opencv_has_halved_are_read(tmp_path):
    net = small_classifier()
    _, weights = net.save(tmp_path)
    size = weights.stat().st_size
    typed = b"".join(
        field(
            100,
            field(1, name.encode()),
            field(2, b"Convolution"),
            *(field(7, blob_bytes(a)) for a in arrays),
        )
        for name, arrays in net.weights.items()
    )
    weights.write_bytes(typed)
    cv2.dnn.shrinkCaffeModel(weights, weights)
    assert weights.stat().st_size < 0.8 * size
    assert_as_opencv(tmp_path, net.inputs())


def test_a_trained_detector_finds_the_face_in_a_photo(shared):
    """The place with the best score is on her face."""
    photo = np.asarray(Image.fromarray(data.astronaut()).resize((64, 64), Image.Resampling.BOX))
    x = (photo.transpose(2, 1, 0)[None] - 127.5) / 128  # MTCNN was trained in MATLAB
    [scores] = netbrew.Predictor(shared / "caffe" / "mtcnn_pnet").run([x], ["prob1"])
    centre = (np.argwhere(scores[0, 1] == scores[0, 1].max())[0] * 2 + 6) * 8
    assert scores[0, 1].max() > 0.9 and np.abs(centre - (224, 120)).max() < 24


IN_CAFFE2 = """
import json, sys, numpy as np
from caffe2.python import workspace
for folder in json.loads(sys.argv[1]):
    nets = [open(f"{folder}/{name}_net.pb", "rb").read() for name in ("init", "predict")]
    inputs = list(np.load(folder + "/inputs.npz").values())
    np.savez(folder + "/outputs.npz", *workspace.Predictor(*nets).run(inputs))
"""


def test_saved_layers_run_in_the_real_caffe2(oracle, tmp_path):
    """All but those for which it has no operators."""
    cases = [case for case in (*COMMON, *RARE) if case.kind not in ("Interp", "SPP")]
    cases = [case for case in cases if (case.kind, case.tops) != ("Pooling", 2)]
    folders = [tmp_path / str(place) for place in range(len(cases))]
    for case, folder in zip(cases, folders, strict=True):
        netbrew.Model.load(*case.net().save(folder)).save(folder)
        np.savez(folder / "inputs.npz", *case.inputs())
    command = [oracle, "-c", IN_CAFFE2, json.dumps(list(map(str, folders)))]
    subprocess.run(command, cwd=tmp_path, check=True)
    for case, folder in zip(cases, folders, strict=True):
        assert_same(np.load(folder / "outputs.npz").values(), case.expected())
