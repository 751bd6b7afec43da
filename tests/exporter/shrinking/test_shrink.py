from pathlib import Path

import numpy as np
import onnx
import pytest
from scipy.ndimage import gaussian_filter

import netbrew
from exporter.bundled_answers import check
from exporter.bundling import bundled_samples
from exporter.shrinking.forms import Int8Weight, compacted
from interpreter.weights import weights_of
from tests.support.colours import LABELS, STEPS, model_of
from tests.support.nets import BACKENDS, assert_close, normal, op
from tests.support.onnx_runtime import session

STORED = Path(__file__).parent / "stored"
IMAGE = normal(1, 3, 8, 8)
NHWC = {"order": "NHWC"}
# The operator, its input's shape, its weight's, the weight's axis of outputs, and its arguments.
LAYERS = [
    ("Conv", (2, 40, 6, 6), (6, 40, 3, 3), 0, {"kernel": 3, "pad": 1}),
    ("Conv", (2, 6, 6, 8), (6, 3, 3, 4), 0, {"kernel": 3, "stride": 2, "group": 2, **NHWC}),
    ("Conv", (1, 16, 5, 5), (16, 1, 3, 3), 0, {"kernel": 3, "group": 16}),
    ("Conv", (1, 9, 12), (6, 9, 3), 0, {"kernels": [3], "dilations": [2]}),
    ("ConvTranspose", (1, 8, 3, 3), (8, 6, 2, 2), 1, {"kernel": 2, "stride": 2}),
    ("ConvTranspose", (1, 3, 3, 8), (8, 2, 2, 6), 3, {"kernel": 2, **NHWC}),
    ("FC", (3, 601), (6, 601), 0, {}),
    ("FC", (3, 2, 4, 8), (6, 32), 0, {"axis": 2}),
    ("FC", (3, 32), (1, 1, 6, 32), 2, {"axis_w": 3}),
    ("FCTransposed", (3, 32), (32, 6), 1, {}),
    ("MatMul", (3, 32), (32, 6), 1, {}),
    ("MatMul", (3, 32), (6, 32), 0, {"trans_b": 1}),
]


def run(model, *inputs, backend="reference"):
    return netbrew.Predictor(model, backend=backend).run(inputs)


def dense(weight):
    bias = np.zeros(len(weight), np.float32)
    return model_of([op("FC", "data w b", "y")], w=weight, b=bias)


def classifier():
    ops = [
        op("Conv", "data conv_w", "conv", kernel=3),
        op("SpatialBN", "conv scale bias mean var", "conv", is_test=1),
        op("Relu", "conv", "conv"),
        op("FC", "conv fc_w fc_b", "scores"),
    ]
    vectors = {name: normal(16, seed=i) for i, name in enumerate(["scale", "bias", "mean"])}
    weights = {"conv_w": normal(16, 3, 3, 3), "fc_w": normal(3, 576), "fc_b": normal(3)}
    model = model_of(ops, var=1 + normal(16) ** 2, **vectors, **weights)
    model.labels, model.preprocessing = LABELS, STEPS
    return netbrew.bundle_inputs(model, [(netbrew.bundle_randn(1, 3, 8, 8),)])


@pytest.mark.parametrize(("kind", "x_shape", "w_shape", "axis", "arguments"), LAYERS)
@pytest.mark.parametrize("samples", [0, 4])
def test_int8_is_per_output_channel(kind, x_shape, w_shape, axis, arguments, samples, tmp_path):
    sizes = np.geomspace(1e-3, 1e3, w_shape[axis], dtype=np.float32)
    weight = np.moveaxis(np.moveaxis(normal(*w_shape), axis, -1) * sizes, -1, axis)
    bias = {"b": np.zeros(6, np.float32)} if kind.startswith("FC") else {}
    model = model_of([op(kind, " ".join(["data w", *bias]), "y", **arguments)], w=weight, **bias)
    inputs = [normal(*x_shape, seed=seed) for seed in range(samples)]
    netbrew.shrink(model, calibrate=inputs or None).model.save(tmp_path)

    shrunk = netbrew.Model.load(tmp_path)
    form = compacted(weights_of(shrunk)["w"], "int8")
    assert form.axis == axis
    assert (np.abs(form.expanded() - weight) <= form.scales).all()
    assert_close(run(shrunk, normal(*x_shape)), run(model, normal(*x_shape)), 0.02)


def test_an_embedding_table_has_a_scale_for_each_row():
    table = normal(100, 32) * np.geomspace(1e-3, 1e3, 100, dtype=np.float32)[:, None]
    shrunk = netbrew.shrink(model_of([op("Gather", "table data", "y")], table=table)).model
    np.testing.assert_allclose(run(shrunk, [0])[0], table[:1], atol=2e-5)


@pytest.mark.parametrize("calibrated", [False, True])
def test_errors_cancel_on_inputs_like_an_images(calibrated):
    weight = normal(16, 8, 3, 3)
    model = model_of([op("Conv", "data w", "y", kernel=3)], w=weight)
    x, *others = gaussian_filter(normal(9, 1, 8, 12, 12), 1, axes=(3, 4)).clip(0)
    shrunk = netbrew.shrink(model, calibrate=others if calibrated else None).model
    plain = model_of(model.predict_net.op, w=Int8Weight.nearest(weight, 0).expanded())
    [exact], [ours], [theirs] = (run(each, x) for each in (model, shrunk, plain))
    assert np.linalg.norm(ours - exact) < 0.65 * np.linalg.norm(theirs - exact)


def test_calibration_learns_what_cannot_be_guessed():
    model, mixing = dense(normal(16, 64)), normal(4, 64)
    x, *others = normal(9, 200, 4) @ mixing
    [exact] = run(model, x)
    guessed, tuned = (run(netbrew.shrink(model, calibrate=c).model, x)[0] for c in (None, others))
    assert np.linalg.norm(tuned - exact) < 0.5 * np.linalg.norm(guessed - exact)


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_all_that_a_model_carries_is_kept(precision, tmp_path):
    model = classifier()
    before = model.predict_net.SerializeToString(), run(model, IMAGE)[0].tolist()
    netbrew.shrink(model, precision).model.save(tmp_path)
    assert (model.predict_net.SerializeToString(), run(model, IMAGE)[0].tolist()) == before

    shrunk = netbrew.Model.load(tmp_path)
    assert (shrunk.labels, list(shrunk.preprocessing.transforms)) == (LABELS, STEPS)
    assert list(shrunk.predict_net.op) == list(model.predict_net.op)
    assert netbrew.Predictor(shrunk).inputs == ["data"]
    np.testing.assert_array_equal(shrunk.get_all_bundled_inputs(), model.get_all_bundled_inputs())
    for backend in BACKENDS:
        assert [v.fault for v in check(shrunk, bundled_samples(shrunk), backend, 1e-5)] == [""]


def test_the_report_says_what_was_measured():
    model, inputs = classifier(), list(normal(10, 2, 3, 8, 8))
    result = netbrew.shrink(model, calibrate=inputs)
    floats = 4 * 16 + 3
    assert result.size_before == 4 * (432 + 1728 + floats)
    assert result.size_after < 432 + 1728 + 4 * (floats + 16 + 3) + 1
    pairs = [(run(model, x)[0], run(result.model, x)[0]) for x in inputs[1::2]]
    largest = max(np.abs(new - old).max() / np.abs(old).max() for old, new in pairs)
    assert result.changes == {"scores": pytest.approx(largest, rel=0.01)}
    assert "On 5 inputs other than the 5 that tuned" in str(result)
    same = sum((old.argmax(1) == new.argmax(1)).sum() for old, new in pairs)
    assert f"top class agreement: {same / 10:.1%} ({same} of 10)" in str(result)
    assert "On 1 bundled input" in str(netbrew.shrink(model))


def test_a_changed_top_class_is_counted():
    weight = np.ones((2, 64), np.float32)
    weight[:, 0] = 0.9999, 0.99991  # the same in float16
    result = netbrew.shrink(dense(weight), "fp16", calibrate=[np.eye(64)[:4]])
    assert result.agreement == 0.75
    assert netbrew.shrink(dense(weight)).agreement is None


def test_a_layer_that_suffers_stays_in_float_and_is_named():
    spiky, x = normal(16, 64), normal(5, 64)
    spiky[:, 0], x[:, 0] = 3000, 0
    ops = [op("FC", "data spiky b", "h"), op("FC", "h tame b", "y")]
    model = model_of(ops, spiky=spiky, tame=normal(16, 16), b=normal(16))
    for inputs, reason in [([x], "output would change by"), (None, "would become zero")]:
        result = netbrew.shrink(model, calibrate=inputs)
        assert list(result.kept) == ["spiky"]
        assert f"'spiky' stays in float: {result.kept['spiky']}" in str(result)
        assert reason in result.kept["spiky"]
        np.testing.assert_array_equal(weights_of(result.model)["spiky"], spiky)
    assert not netbrew.shrink(model, calibrate=[x], tolerance=100).kept


def test_where_errors_add_up_a_small_layer_stays_in_float_if_there_is_room():
    shapes = {"small": (64, 4), "a": (256, 64), "b": (256, 256), "c": (256, 256)}
    ops = [op("MatMul", f"data {name}", "data", trans_b=1) for name in shapes]
    model = model_of(ops, **{name: normal(*shape) for name, shape in shapes.items()})
    assert not netbrew.shrink(model).kept
    result = netbrew.shrink(model, tolerance=0.005)
    assert list(result.kept) == ["small"]
    assert result.size_after <= 0.268 * result.size_before


@pytest.mark.parametrize(
    ("precision", "value"), [("fp16", 1e5), ("int8", np.inf), ("int8", np.nan)]
)
def test_a_value_out_of_range_keeps_its_layer_in_float(precision, value):
    weight = normal(4, 64)
    weight[0, 0] = value
    result = netbrew.shrink(dense(weight), precision)
    assert "out of range" in result.kept["w"]
    np.testing.assert_array_equal(weights_of(result.model)["w"], weight)


def test_heavy_batch_norms_are_stored_as_two_vectors():
    vectors = {name: 1 + normal(256, seed=i) ** 2 for i, name in enumerate("sbmv")}
    ops = [op("SpatialBN", "data s b m v", "h", is_test=1), op("Conv", "h w", "y", kernel=1)]
    model, x = model_of(ops, w=normal(8, 256, 1, 1), **vectors), normal(1, 256, 2, 2)
    result = netbrew.shrink(model)
    assert result.size_after == 8 * 256 + 4 * 8 + 2 * 4 * 256
    assert sum(map(len, result.model.init.chunks())) < result.size_after + 600
    assert_close(run(result.model, x, backend="auto"), run(model, x), 0.02)


def test_blobs_that_are_not_tensors_are_kept():
    model = dense(normal(4, 64))
    model.init_net.op.append(op("CreateCounter", "", "counter", init_count=5))
    model.predict_net.op.append(op("RetrieveCount", "counter", "count"))
    model.predict_net.external_output.append("count")
    assert run(netbrew.shrink(model).model, normal(1, 64))[1] == 5


def test_shrinking_again_or_expanding_loses_nothing_more():
    once = netbrew.shrink(classifier()).model
    again, expanded = (netbrew.shrink(once, precision).model for precision in ("int8", "fp32"))
    assert "Cast" not in {each.type for each in expanded.init_net.op}
    assert again.init_net.ByteSize() == once.init_net.ByteSize()
    for model in (again, expanded):
        np.testing.assert_array_equal(run(model, IMAGE), run(once, IMAGE))


@pytest.mark.parametrize(("precision", "stored"), [("int8", "INT8"), ("fp16", "FLOAT16")])
def test_onnx_holds_the_small_weights(precision, stored, tmp_path):
    shrunk, path = netbrew.shrink(classifier(), precision).model, tmp_path / "model.onnx"
    netbrew.export_onnx(shrunk, path)
    onnx.checker.check_model(path, full_check=True)
    large = [t for t in onnx.load(path).graph.initializer if np.prod(t.dims) > 100]
    assert [onnx.TensorProto.DataType.Name(t.data_type) for t in large] == [stored] * 2
    assert_close(session(path).run(None, {"data": IMAGE}), run(shrunk, IMAGE))
    assert_close(run(netbrew.Model.load(path), IMAGE), run(shrunk, IMAGE))


def test_a_stored_int8_model_still_gives_its_answers():
    model = netbrew.Model.load(STORED)
    assert [verdict.fault for verdict in check(model, bundled_samples(model), "auto")] == [""]
    assert compacted(weights_of(model)["fc_w"], "int8").codes.shape == (3, 576)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "int4"}, "one of fp32, fp16, int8"),
        ({"calibrate": []}, "no inputs to calibrate with"),
        ({"calibrate": [normal(1, 5)]}, "do not fit"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(netbrew.NetbrewError, match=message):
        netbrew.shrink(classifier(), **options)
