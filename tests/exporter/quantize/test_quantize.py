"""The quantiser, on small seeded nets."""

import numpy as np
import onnx
import pytest

import netbrew
from interpreter.weights import weights_of
from netdef.proto import NetDef
from tests.support.nets import BACKENDS, normal, op
from tests.support.onnx_models import saved
from tests.support.onnx_runtime import session
from tests.support.standalone import build_quickly, needs_cc, through_demo


def model_of(ops, inputs=("x",), outputs=("y",), **weights):
    return netbrew.export(weights, NetDef(op=ops, external_output=outputs), inputs)


def weight(*shape, seed=0):
    return normal(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))


def draws(*shapes, count=16, seed=1):
    return [
        [normal(*s, seed=1000 * seed + 10 * n + i) for i, s in enumerate(shapes)]
        for n in range(count)
    ]


def residual_net(order="NCHW"):
    """As Caffe2's are written: in place wherever it can be."""

    def filters(*shape):
        return weight(*shape) if order == "NCHW" else np.moveaxis(weight(*shape), 1, -1)

    window = {"kernel": 3, "pad": 1, "order": order}
    ops = [
        op("Conv", "x w1", "a", **window),
        op("SpatialBN", "a gain shift mean var", "a", is_test=1, order=order),
        op("Mul", "a gain", "a", broadcast=1, axis=order.index("C")),
        op("Relu", "a", "a"),
        op("MaxPool", "a", "a2", kernel=2, stride=2, order=order),
        op("Conv", "a2 w2 b2", "b", group=16, **window),
        op("Sigmoid", "b", "s"),
        op("Mul", "b s", "b"),
        op("Conv", "b w3", "c", kernel=1, order=order),
        op("Sum", "c a2", "c"),
        op("Relu", "c", "c"),
        op("Concat", "c a2", "d sizes", order=order),
        op("AveragePool", "d", "e", kernel=2, stride=2, order=order),
        op("FC", "e w4 b4", "y"),
    ]
    vectors = {name: weight(16, seed=i) / 4 for i, name in enumerate(("shift", "mean", "b2"))}
    return model_of(
        ops,
        w1=filters(16, 3, 3, 3),
        w2=filters(16, 1, 3, 3),
        w3=filters(16, 16, 1, 1),
        w4=weight(40, 128),
        b4=weight(40),
        gain=1 + weight(16) / 4,
        var=np.abs(weight(16, seed=5)) + 0.5,
        **vectors,
    )


def perceptron(**changed):
    ops = [op("FC", "x w1 b1", "h"), op("Relu", "h", "h"), op("FC", "h w2 b2", "y")]
    weights = {"w1": weight(64, 32), "b1": weight(64), "w2": weight(10, 64), "b2": weight(10)}
    return model_of(ops, **weights | changed)


def error(got, exact):
    return np.linalg.norm(got - exact) / np.linalg.norm(exact)


def change(quantised, model, inputs, backend="auto"):
    runs = (netbrew.Predictor(each, backend=backend).run(inputs)[0] for each in (quantised, model))
    return error(*runs)


def kinds(model):
    return [each.type for each in model.predict_net.op]


IMAGES = {"NCHW": (2, 3, 8, 8), "NHWC": (2, 8, 8, 3)}


@pytest.mark.parametrize("order", IMAGES)
def test_a_convolutional_net_runs_in_integers_wherever_it_goes(order, tmp_path):
    model, [unseen] = residual_net(order), draws(IMAGES[order], count=1, seed=2)
    before = model.predict_net.SerializeToString()
    result = netbrew.quantize(model, calibrate=draws(IMAGES[order]))
    assert model.predict_net.SerializeToString() == before
    assert not result.kept and "SpatialBN" not in kinds(result.model)
    assert {w.dtype.name for w in weights_of(result.model).values() if w.size > 99} == {"uint8"}
    for backend in BACKENDS:
        assert 0 < change(result.model, model, unseen, backend) < 0.04
    result.model.save(tmp_path / "saved")
    assert change(tmp_path / "saved", result.model, unseen) == 0

    netbrew.export_onnx(result.model, tmp_path / "a.onnx", shapes={"x": IMAGES[order]})
    onnx.checker.check_model(tmp_path / "a.onnx", full_check=True)
    [exact] = netbrew.Predictor(result.model).run(unseen)
    for optimised in False, True:  # only the optimised session computes in integers
        [theirs] = session(tmp_path / "a.onnx", optimised).run(None, {"x": unseen[0]})
        assert error(theirs, exact) < 0.01
    assert change(tmp_path / "a.onnx", result.model, unseen) < 0.01


@pytest.mark.skipif("native" not in BACKENDS, reason="needs the kernels")
def test_nothing_between_the_layers_is_in_float():
    inputs = draws(IMAGES["NCHW"])
    predictor = netbrew.Predictor(netbrew.quantize(residual_net(), calibrate=inputs).model)
    kernels = [name for layer in predictor.profile(inputs[0]) for name in layer.kernel.split(", ")]
    assert kernels.count("quantize") == 1 and not {"dequantize", "reference"} & {*kernels}


@needs_cc
def test_it_ships_as_c(tmp_path):
    inputs = draws(IMAGES["NCHW"])
    quantised = netbrew.quantize(residual_net(), calibrate=inputs).model
    netbrew.export_c(quantised, tmp_path / "c", shapes={"x": IMAGES["NCHW"]})
    build_quickly(tmp_path / "c")
    [y] = through_demo(tmp_path / "c", inputs[0])
    assert error(y, netbrew.Predictor(quantised).run(inputs[0])[0]) < 1e-5


def test_products_of_every_kind_and_several_inputs():
    ops = [
        op("MatMul", "x m", "p"),
        op("Add", "p b", "p"),
        op("FCTransposed", "z m b", "q"),
        op("Concat", "p q", "both sizes", axis=1),
        op("BatchMatMul", "both n", "x", trans_b=1),
        op("Reshape", "x", "image old", shape=[-1, 4, 2, 2]),
        op("ConvTranspose", "image t", "y", kernel=2, stride=2),
        op("AffineChannel", "y gain gain", "y"),
    ]
    weights = {"m": weight(24, 32), "b": weight(32), "n": weight(16, 64), "t": weight(4, 6, 2, 2)}
    model = model_of(ops, ["x", "z"], gain=weight(6), **weights)
    result = netbrew.quantize(model, calibrate=draws((4, 24), (4, 24)))
    assert not result.kept and "AffineChannel" not in kinds(result.model)
    assert netbrew.Predictor(result.model).inputs == ["x", "z"]
    assert change(result.model, model, draws((3, 24), (3, 24), seed=2)[0]) < 0.04


def test_a_blob_that_is_still_needed_is_not_overwritten_by_folding():
    ops = [
        op("Relu", "x", "y"),
        op("FC", "x w b", "h"),
        op("Tanh", "y", "other"),
        op("Mul", "h b", "y"),
        op("Add", "y other", "y"),
    ]
    model, inputs = model_of(ops, w=weight(32, 32), b=weight(32)), draws((4, 32))
    assert (
        change(netbrew.quantize(model, calibrate=inputs, tolerance=9).model, model, inputs[0])
        < 0.04
    )


def test_a_transformer_finds_its_ranges_at_run_time(tmp_path):
    text = """(int64[1, n] ids) => (float[1, n, 32] y) {
        e = Gather(table, ids) q = MatMul(e, wq) k = MatMul(e, wk)
        t = Transpose <perm = [0, 2, 1]> (k) s = MatMul(q, t) p = Softmax(s)
        a = MatMul(p, e) o = MatMul(a, wo) y = Add(o, b)
    }"""
    weights = {name: weight(32, 32, seed=i) / 2 for i, name in enumerate(("wq", "wk", "wo"))}
    model = netbrew.Model.load(saved(tmp_path, text, table=normal(99, 32), b=weight(32), **weights))
    calls = [{"ids": np.random.default_rng(n).integers(99, size=(1, n))} for n in range(3, 12)]
    result = netbrew.quantize(model, calibrate=calls[1:])
    assert kinds(result.model).count("DynamicQuantizeLinear") == 2
    assert "QuantizeLinear" not in kinds(result.model)
    assert result.size_after < 0.31 * result.size_before
    for backend in BACKENDS:
        assert change(result.model, model, calls[0], backend) < 0.03
    netbrew.export_onnx(result.model, tmp_path / "a.onnx")
    [theirs] = session(tmp_path / "a.onnx", False).run(None, calls[0])
    assert error(theirs, netbrew.Predictor(model).run(calls[0])[0]) < 0.03


def test_outliers_do_not_spoil_the_ranges():
    model, inputs, [unseen] = perceptron(), draws((8, 32)), draws((64, 32), count=1, seed=2)
    clean = change(netbrew.quantize(model, calibrate=inputs).model, model, unseen)
    for number, [batch] in enumerate(inputs):
        batch[number % 8, number] = 1e4
    result = netbrew.quantize(model, calibrate=inputs)
    assert not result.kept and change(result.model, model, unseen) < 1.2 * clean < 0.04


def test_a_dead_channel_keeps_its_bias(tmp_path):
    w1 = weight(64, 32) * np.resize(np.float32([1, 0, 1e-12]), (64, 1))
    model, inputs = perceptron(w1=w1), draws((8, 32))
    result = netbrew.quantize(model, calibrate=inputs)
    netbrew.export_onnx(result.model, tmp_path / "a.onnx")
    [y] = session(tmp_path / "a.onnx").run(None, {"x": inputs[0][0]})
    assert not result.kept and error(y, netbrew.Predictor(model).run(inputs[0])[0]) < 0.03


def test_the_layer_that_suffers_stays_in_float():
    """One input is so much larger than the rest that no grid serves them all."""
    sizes = np.float32([1000] + [1] * 31)
    model, inputs = perceptron(w1=weight(64, 32) / sizes), [[x * sizes] for [x] in draws((8, 32))]
    result = netbrew.quantize(model, calibrate=inputs)
    assert list(result.kept) == ["w1"] and change(result.model, model, inputs[0]) < 0.03
    assert str(result).endswith("1 layer(s) in int8; 1 in float: 'w1'")
    assert not netbrew.quantize(model, calibrate=inputs, tolerance=9).kept
    assert len(netbrew.quantize(model, calibrate=inputs, tolerance=1e-4).kept) == 2


def test_an_error_counts_for_what_the_rest_of_the_net_makes_of_it():
    """The second layer's own output hardly changes, since most of it is an offset."""
    ops = [op("FC", "x w1 b1", "g"), op("FC", "g w2 b2", "h"), op("FC", "x w3 b1", "k")]
    ops += [op("Sum", "h k", "s"), op("FC", "s w4 b4", "y")]
    weights = {f"w{n}": weight(32, 32, seed=n) for n in range(1, 5)}
    offset = np.full(32, 300, np.float32)
    model = model_of(ops, b1=weight(32), b2=offset, b4=-weights["w4"] @ offset, **weights)
    inputs = draws((8, 32))
    result = netbrew.quantize(model, calibrate=inputs, tolerance=0.05)
    assert {*result.kept} <= {"w2", "w4"} and change(result.model, model, inputs[0]) < 0.05


def test_a_model_that_gives_classes_is_judged_by_their_scores():
    model = perceptron()
    model.predict_net.op.append(op("ArgMax", "y", "class"))
    model.predict_net.external_output[:] = ["class"]
    assert not netbrew.quantize(model, calibrate=draws((8, 32))).kept
    assert netbrew.quantize(model, calibrate=draws((8, 32)), tolerance=1e-4).kept


def test_the_report_leads_with_size_speed_and_agreement():
    result = netbrew.quantize(perceptron(), calibrate=[normal(80, 32)])
    size, speed, inputs, agreement, *_, layers = str(result).splitlines()
    assert size.startswith("Size of the weights: 11.0 kB before, 3.") and "the speed" in speed
    assert inputs == "On 20 input(s) other than the 60 that it calibrated on:"
    assert "top class" in agreement and result.agreement >= 0.9 and layers == "2 layer(s) in int8"


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (None, "needs inputs to calibrate"),
        ([], "no inputs to calibrate"),
        (draws((1, 32), count=3), "at least 4 different inputs .* got 3"),
        (draws((1, 32), count=1) * 9, "got 1"),
        ([*draws((1, 32)), [np.full((1, 32), np.nan)]], "'x' has NaN or infinity in input 16"),
        (draws((1, 31)), "do not fit"),
    ],
)
def test_bad_calibration_is_refused(inputs, message):
    with pytest.raises(netbrew.NetbrewError, match=message):
        netbrew.quantize(perceptron(), calibrate=inputs)


def test_a_quantised_model_has_nothing_left_to_quantise():
    quantised = netbrew.quantize(perceptron(), calibrate=draws((2, 32))).model
    with pytest.raises(netbrew.InputError, match="no layer with float32 weights"):
        netbrew.quantize(quantised, calibrate=draws((2, 32)))
