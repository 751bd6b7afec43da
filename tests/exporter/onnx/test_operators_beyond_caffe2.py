"""The operators that Caffe2 never had: imported as one, exported again, and saved."""

import warnings

import numpy as np
import pytest

import netbrew
from exporter.for_caffe2 import is_beyond_caffe2
from netdef.dataflow import all_operators
from netdef.proto import NetDef
from tests.support.onnx_models import RANDOM, agrees, goes_out_again, has_kernels, normal
from tests.support.onnx_runtime import assert_same

CONSTANTS = {
    "one": np.array(1),
    "last": np.int64([-1]),
    "before": np.int64([-100]),
    "far": np.int64([-9]),
    "pads": np.int64([0, 1, 0, -1, 1, 0, 2, 3]),
    "pairs": np.int64([[1, -1], [0, 2]]),
    "elements": RANDOM.integers(-5, 5, (1, 2, 7, 6)),
    "row": normal(6),
    "keep": np.tri(5, dtype=bool)[::-1] & (np.arange(5) > 0),
}
WITH_FORMS = [
    "y = Round(x)",
    "y = CumSum <exclusive = 1, reverse = 1> (x, one)",
    "y = LogSoftmax <axis = 1> (x)",
    "y = ReduceLogSumExp(x, last)",
    "y = ReduceMin(x, last)",
    "y = Max(x, row)",
    "y = Slice(x, far, before, last, last)",
    "y = Slice(x, last, before, last, last)",
    "y = Pad(x, pads)",
    "y = GatherND(x, pairs)",
    "y = GatherElements <axis = 2> (x, elements)",
    "y = Gather <axis = 2> (x, pairs)",
    "y = Attention <is_causal = 1> (x, x, x)",
    "y = Attention <scale = 0.3> (x, x, x, keep)",
]
X = 3 * normal(2, 3, 5, 6)


def model_with(write, nodes, more=""):
    return write(f"(float[n, c, h, w] x {more}) => (y) {{ {nodes} }}", 23, **CONSTANTS)


@pytest.mark.parametrize("nodes", WITH_FORMS)
def test_one_node_is_one_operator_with_kernels(write, nodes):
    path = model_with(write, nodes)
    assert len(agrees(path, X)) == 1
    assert has_kernels(path, X)
    goes_out_again(path, X)


@pytest.mark.parametrize("nodes", WITH_FORMS)
def test_the_saved_file_has_caffe2s_operators_and_loads_as_it_was(write, tmp_path, nodes):
    model = netbrew.Model.load(model_with(write, nodes))
    model.save(tmp_path / "saved")
    stored = NetDef.FromString((tmp_path / "saved" / "predict_net.pb").read_bytes())
    assert not any(map(is_beyond_caffe2, all_operators(stored)))
    assert netbrew.Model.load(tmp_path / "saved").predict_net == model.predict_net
    del stored.arg[:]
    spelled = netbrew.Predictor(netbrew.Model(model.init_net, stored), backend="reference")
    assert_same(spelled.run([X]), netbrew.Predictor(model).run([X]))
    with pytest.raises(netbrew.NetbrewError):
        spelled.run([X[None]])


def test_a_saved_file_that_was_edited_is_read_as_it_is(write, tmp_path):
    netbrew.Model.load(model_with(write, "t = Round(x) y = Neg(t)")).save(tmp_path / "saved")
    file = tmp_path / "saved" / "predict_net.pb"
    stored = NetDef.FromString(file.read_bytes())
    stored.op[-1].type = "Abs"
    file.write_bytes(stored.SerializeToString())
    assert_same(netbrew.Predictor(tmp_path / "saved").run([X]), [np.abs(X.round())])


def test_saving_says_what_caffe2_has_no_equivalent_of(write, tmp_path):
    text = "(double[n] x) => (y) { e = Exp(x) y = NonZero(e) }"
    with pytest.warns(UserWarning, match="real Caffe2 cannot") as caught:
        netbrew.Model.load(write(text)).save(tmp_path / "saved")
    assert str(caught[0].message).splitlines()[1:] == [
        "  Exp (writing 'e'): Caffe2 has no equivalent for inputs such as this float64",
        "  NonZero (writing 'y'): Caffe2 has no equivalent",
    ]
    assert netbrew.Predictor(tmp_path / "saved").run([[0, -np.inf, 1]])[0].tolist() == [[0, 2]]


def test_a_net_that_is_built_by_hand_is_saved_in_caffe2s_operators_too(tmp_path):
    net = netbrew.Net("rounding")
    net.Round("x", "x")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        netbrew.export({}, net).save(tmp_path)
    workspace = netbrew.Workspace()
    workspace["x"] = np.float32([0.5, 1.5, -2.6])
    workspace.run(stored := NetDef.FromString((tmp_path / "predict_net.pb").read_bytes()))
    assert workspace["x"].tolist() == [0, 2, -3]
    assert "Round" not in {op.type for op in stored.op}


@pytest.mark.parametrize(
    ("nodes", "settings"),
    [
        ("y = Pad(x, s)", [[0, 0, 1, 2, 1, 0, 0, -2], [1, 0, 0, 0, 0, 0, 0, 0]]),
        ('y = Pad <mode = "reflect"> (x, s)', [[0, 0, 1, 2, 0, 0, 0, 4], [0, 2, 0, 0, 0, 0, 3, 1]]),
        ('y = Pad <mode = "wrap"> (x, s)', [[0, 0, 1, 2, 0, 0, 0, 4]]),
        ("y = ReduceSum <keepdims = 0> (x, s)", [[1], [-1]]),
        ("y = ReduceL2(x, s)", [[0, 2], [3, 1]]),
        ("u = Unsqueeze(x, s) v = Softmax(u) y = Squeeze(v, s)", [[0, 3], [1, 5]]),
        ("v, y = TopK <largest = 0> (x, s)", [[2], [6], [0]]),
        ("y = Slice(x, last, before, s, last)", [[1], [-1]]),
        ("y = Slice(x, far, last, last, s)", [[1], [2], [-1]]),
        ("y = Tile(x, s)", [[1, 2, 1, 3], [2, 1, 1, 1]]),
        ("y, z = Split <axis = 2> (x, s)", [[1, 4], [5, 0]]),
    ],
)
def test_operands_that_are_known_only_at_run_time(write, nodes, settings):
    path = model_with(write, nodes, f", int64[{len(settings[0])}] s")
    predictor = netbrew.Predictor(path)
    for setting in map(np.int64, settings):
        agrees(path, X, setting)
        assert_same(predictor.run([X, setting]), netbrew.Predictor(path).run([X, setting]))


@pytest.mark.parametrize(
    "nodes",
    [
        "y, z = Split <axis = 2, num_outputs = 2> (x)",
        'y = Conv <auto_pad = "SAME_LOWER", strides = [2, 3]> (x, w)',
        "y = AveragePool <kernel_shape = [2, 3], strides = [3, 2], ceil_mode = 1> (x)",
        "y = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], "
        "ceil_mode = 1, count_include_pad = 1> (x)",
        "y = AveragePool <kernel_shape = [2, 2], dilations = [2, 3], pads = [1, 0, 0, 1]> (x)",
        "v, y = MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1> (x)",
        "v, i = MaxPool <kernel_shape = [1, 2], strides = [1, 2]> (x) "
        "y = MaxUnpool <kernel_shape = [1, 2], strides = [1, 2]> (v, i)",
        "y = LpPool <kernel_shape = [2, 2], p = 3> (x)",
        'y = GridSample <padding_mode = "reflection"> (x, grid)',
        'y = GridSample <padding_mode = "border", mode = "nearest", align_corners = 1> (x, grid)',
        'y = GridSample <mode = "cubic"> (x, grid)',
        "y = RoiAlign <output_height = 2, output_width = 3> (x, regions, images)",
        "p = Relu(x) y = NonZero(p)",
        'y = Einsum <equation = "...ij->...j"> (x)',
        "c = Unsqueeze(x, last) y = DFT <onesided = 1> (c)",
        "y = Mod <fmod = 1> (x, row)",
    ],
)
def test_other_operators_need_no_sizes(write, nodes):
    regions, images = np.float32([[0, 1, 4, 3.5], [2, 2, 7, 4]]), np.int64([1, 0])
    given = {"w": normal(2, 3, 2, 2), "grid": normal(2, 4, 3, 2), "row": normal(6)}
    text = f"(float[n, c, h, width] x) => (y) {{ {nodes} }}"
    path = write(text, 20, last=np.int64([-1]), regions=regions, images=images, **given)
    agrees(path, X)
    goes_out_again(path, X)


@pytest.mark.parametrize("least", [0.3, 2])
@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_and_what_follows_even_if_it_keeps_nothing(write, least, centred):
    text = f"""(float[b, n, 4] boxes, float[b, c, n] scores) => (chosen, kept) {{
        chosen = NonMaxSuppression <center_point_box = {centred}> (boxes, scores, most, iou, least)
        places = Gather <axis = 1> (chosen, two)
        kept = Gather <axis = 1> (boxes, places) }}"""
    settings = {"most": np.int64([9]), "iou": np.float32([0.2]), "least": np.float32([least])}
    boxes = RANDOM.random((2, 40, 4), np.float32)
    boxes[:, :5] = 0
    path, scores = write(text, two=np.array(2), **settings), RANDOM.random((2, 3, 40), np.float32)
    agrees(path, boxes, scores)
    goes_out_again(path, boxes, scores)


@pytest.mark.parametrize("nodes", ["y = GatherND(x, i)", "y = GatherElements <axis = 1> (x, i)"])
@pytest.mark.parametrize("backend", ["reference", "auto"])
def test_an_index_past_its_own_axis_is_refused(write, nodes, backend):
    path = write(f"(float[2, 3] x, int64[1, 2] i) => (y) {{ {nodes} }}")
    with pytest.raises(netbrew.OperatorError, match="index 3 is outside"):
        netbrew.Predictor(path, backend=backend).run([normal(2, 3), [[0, 3]]])


@pytest.mark.parametrize(
    ("nodes", "mean", "deviation"),
    [
        ("y = RandomNormalLike <mean = 1.0, scale = 2.0> (x)", 1, 2),
        ("y = RandomUniform <low = 1.0, high = 13.0, shape = [20000], dtype = 11> ()", 7, 12**0.5),
        ("y = Bernoulli(x)", 0.1, 0.3),
        ("y = Multinomial <sample_size = 20000> (logits)", 0.9, 0.3),
    ],
)
def test_random_operators_draw_again_in_each_run(write, nodes, mean, deviation):
    path = write(f"(float[n] x) => (y) {{ {nodes} }}", logits=np.log(np.float32([[1, 9]])))
    predictor = netbrew.Predictor(path)
    [first], [second] = (predictor.run([np.full(20_000, 0.1)]) for _ in range(2))
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=deviation / 10)
    assert (first != second).any()


def test_a_seed_gives_the_same_draws_after_each_load(write):
    path = write("(float[n] x) => (y) { y = RandomNormalLike <seed = 3.0> (x) }")
    assert_same(*(netbrew.Predictor(path).run([normal(9)]) for _ in range(2)))


def test_caffe2s_own_operators_as_detectron2_writes_them(write):
    own = "org.pytorch._caffe2"
    text = f"""(float[1, 1, 4, 4] x, float[n, 5] rois) => (y) {{
        data = {own}.AliasWithName <name = "data", is_backward = 0> (x)
        fine, coarse, order = {own}.DistributeFpnProposals <roi_max_level = 3> (rois)
        pooled = {own}.RoIAlign <pooled_w = 2, sampling_ratio = 2, aligned = 1> (data, fine)
        sorted = {own}.BatchPermutation(pooled, order)
        y = Flatten <axis = -1> (sorted) }}"""
    inputs = [np.arange(16).reshape(1, 1, 4, 4), [[0, 0, 0, 4, 4]]]
    np.testing.assert_allclose(netbrew.Predictor(write(text)).run(inputs)[0], [[6.5, 8.5]])
    with pytest.raises(netbrew.OperatorError, match="does not import"):
        netbrew.Model.load(write(f"(float[1] x) => (y) {{ y = {own}.Load(x) }}"))
