import numpy as np
import pytest

import netbrew
from tests.support.caffe import small_detector
from tests.support.onnx_runtime import assert_same, session
from tests.support.single import f32, run_operator
from tests.support.standalone import build_quickly, call, needs_cc

SETTINGS = [
    {},
    {"prior": "min_size: 7 step: 5 img_size: 30 clip: true", "boxes": 1},
    {"output": "code_type: CORNER_SIZE clip: true", "suppression": "nms_threshold: 0.1"},
    {"output": "keep_top_k: 300 variance_encoded_in_target: true", "background": -1},
    {"output": "code_type: CENTER_SIZE keep_top_k: 40", "box_sets": 3, "background": 2},
    {"output": "confidence_threshold: 1"},
]


def overlap(a, b):
    width, height = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    shared = max(width, 0) * max(height, 0)
    return shared and shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


@pytest.mark.parametrize(("top_k", "keep_top_k"), [(-1, -1), (150, 90), (20, -1), (-1, 0)])
def test_suppression_is_caffes_greedy_one(top_k, keep_top_k):
    random = np.random.default_rng(0)
    corners, scores = random.random((300, 2), "f"), random.random((300, 3), "f")
    boxes = np.hstack([corners, corners + random.uniform(-0.02, 0.4, (300, 2)).astype("f")])
    rows = []
    for label in 1, 2:
        kept = []
        for place in np.argsort(-scores[:, label])[: top_k if top_k > 0 else None]:
            if scores[place, label] > 0.1 and all(overlap(boxes[place], b) <= 0.3 for b in kept):
                kept.append(boxes[place])
                rows.append([0, label, scores[place, label], *boxes[place]])
    rows = sorted(rows, key=lambda row: -row[2])[: keep_top_k if keep_top_k >= 0 else None]
    expected = f32(rows or [[0, *[-1] * 6]])
    found = run_operator(
        "DetectionOutput",
        *(np.zeros((1, 1200), "f"), scores.reshape(1, -1), boxes.reshape(1, 1, -1).repeat(2, 1)),
        num_classes=3,
        confidence_threshold=0.1,
        top_k=top_k,
        keep_top_k=keep_top_k,
    )
    np.testing.assert_array_equal(found, expected[None, None])


def test_priors_lie_around_each_place_in_caffes_order(tmp_path):
    net = small_detector("min_size: 4 max_size: 9 aspect_ratio: [4, 1, 0.25]")
    [priors] = netbrew.Predictor(*net.save(tmp_path)).run(net.inputs(), ["priors"])
    boxes, variances = priors.reshape(2, 6, 8, 4, 4)
    around_second = [[4, 0, 8, 4], [3, -1, 9, 5], [2, 1, 10, 3], [5, -2, 7, 6]]
    np.testing.assert_allclose(boxes[0, 1] * [32, 24, 32, 24], around_second, atol=1e-5)
    assert (variances == f32([0.1, 0.1, 0.2, 0.2])).all()


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_a_detector_finds_the_same_everywhere_at_any_size(settings, tmp_path):
    model = netbrew.Model.load(*small_detector(**settings).save(tmp_path))
    reference, *others = (
        netbrew.Predictor(model, backend=b) for b in ("reference", "numpy", "native")
    )
    for shape in (1, 3, 24, 32), (2, 3, 40, 16):
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        expected = reference.run([x])
        assert {*expected[0][0, 0, :, 0]} == {*range(len(x))}
        for predictor in others:
            assert_same(predictor.run([x]), expected)
        netbrew.export_onnx(model, tmp_path / "net.onnx", shapes={"data": shape})
        assert_same(session(tmp_path / "net.onnx").run(None, {"data": x}), expected)
        assert_same(netbrew.Predictor(tmp_path / "net.onnx").run([x]), expected)


def test_saving_says_that_caffe2_lacks_a_detectors_layers(tmp_path):
    model = netbrew.Model.load(*small_detector().save(tmp_path))
    with pytest.warns(UserWarning, match="(?s)real Caffe2 cannot.*PriorBox.*DetectionOutput"):
        model.save(tmp_path / "saved")


@needs_cc
def test_c_has_all_of_a_detector(tmp_path):
    netbrew.export_c(netbrew.Model.load(*small_detector().save(tmp_path)), tmp_path / "c")
    assert "made-up input 0: ok" in call(build_quickly(tmp_path / "c"))
