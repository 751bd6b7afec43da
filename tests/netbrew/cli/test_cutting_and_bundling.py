"""`netbrew export --outputs` and `--bundle`."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import netbrew
from netbrew import brew, data
from netbrew.cli.main import app
from netdef import extras
from netdef.errors import InputError, OperatorError
from netdef.proto import NetDef
from tests.support.nets import assert_close, model_of, normal, op
from tests.support.onnx_models import saved
from tests.support.standalone import build_quickly, call, manifest, needs_cc

A, B = normal(4, 6), normal(4, 6, seed=1)
PHOTOS = np.random.default_rng(0).integers(0, 256, (2, 70, 90, 3), np.uint8)


def says(command):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def answers(model, inputs, outputs=None):
    return netbrew.Predictor(model, backend="reference").run(inputs, outputs)


@pytest.fixture(autouse=True)
def inputs_at_hand(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, photo in zip("ab", PHOTOS, strict=True):
        Image.fromarray(photo).save(f"{name}.png")
    np.save("a.npy", A)
    np.save("b.npy", B.astype(np.float64))
    np.savez("both.npz", b=B, a=A)


@pytest.fixture
def classifier():
    """Its init net draws the weights."""
    helper = netbrew.ModelHelper("classifier")
    brew.conv(helper, "data", "spare", 3, 2, kernel=1)
    brew.relu(helper, brew.conv(helper, "data", "conv", 3, 4, kernel=3), "conv")
    brew.average_pool(helper, "conv", "pool", global_pooling=1)
    brew.softmax(helper, brew.fc(helper, "pool", "logits", 4, 4), "prob")
    model = netbrew.Model(helper.param_init_net.Proto(), helper.net.Proto())
    model.predict_net.external_output[:] = ["prob"]
    model.labels = list("wxyz")
    normalise = data.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4], is_hwc=False)
    model.preprocessing = [data.Decode(), data.Resize((64, 64)), data.ToTensor(), normalise]
    model.save("classifier")
    return model


@pytest.fixture
def pair():
    ops = [op("Relu", "a", "left"), op("Mul", "b zero", "none"), op("Add", "b w", "right")]
    ops += [op("Sum", "left right none")]
    weights = {"w": normal(6), "zero": np.zeros(1, np.float32)}
    model = model_of(ops, weights, inputs=["a", "b", "w", "zero"])
    extras.set_input_shapes(model.predict_net, {"a": A.shape, "b": B.shape})
    netbrew.bundle_inputs(model, [[*map(netbrew.bundle_large_tensor, (A, B))]]).save("pair")
    return model


@pytest.mark.parametrize("out", ["cut", "cut.onnx"])
def test_a_cut_gives_the_last_values_and_drops_the_rest(classifier, out):
    with pytest.warns(UserWarning, match="labels are left out"):
        says(f"export classifier {out} --outputs pool,conv")
    cut, x = netbrew.Model.load(out), normal(1, 3, 64, 64)
    assert netbrew.Predictor(cut).outputs == ["pool", "conv"]
    assert_close(answers(cut, [x]), answers(classifier, [x], ["pool", "conv"]))
    assert {name for op in cut.init_net.op for name in op.output} <= {"data", "conv_w", "conv_b"}
    assert cut.labels is None and cut.preprocessing


def test_logits_keep_the_labels(classifier):
    says("export classifier cut --outputs logits --outputs pool")
    assert netbrew.Model.load("cut").labels == classifier.labels


def test_an_unused_input_goes_from_the_shapes_and_the_samples(pair):
    says("export pair cut --outputs none --shape a=4,6")
    cut = netbrew.Model.load("cut")
    assert netbrew.Predictor(cut).inputs == ["b"]
    assert extras.input_shapes(cut.predict_net) == {"b": B.shape}
    assert_close(*cut.get_all_bundled_inputs(), [B])
    assert "DIFFERS" not in says("check cut")
    says("export pair left --outputs left --bundle both.npz")
    assert_close(*netbrew.Model.load("left").get_all_bundled_inputs(), [A])


def test_shrunk_weights_stay_small():
    weights = {"w": normal(64, 256), "b": normal(64)}
    model = model_of([op("FC", "x w b", "h"), op("Relu", "h")], weights)
    netbrew.shrink(model).model.save("small")
    says("export small cut --outputs h")
    assert Path("cut/init_net.pb").stat().st_size < weights["w"].nbytes / 3


def test_a_wrong_name_is_refused(classifier):
    with pytest.raises(InputError, match="no blob 'logit'; did you mean 'logits'"):
        says("export classifier cut --outputs pool,logit")
    assert not Path("cut").exists()


def test_an_onnx_file_is_cut_by_its_own_names_before_what_cannot_be_imported(tmp_path):
    text = """(float[4, 6] a, float[4, 6] b, bool c) => (float[4, 6] y) {
        product = MatMul(a, w) biased = Add(product, bias) same = Identity(biased)
        twice = Add(bias, bias) minus = Neg(a)
        chosen = If(c) <then_branch = t () => (float[4, 6] r) { r = Abs(minus) },
                        else_branch = e () => (float[4, 6] s) { s = Identity(minus) }>
        y = com.example.Odd(same, b, twice, chosen) }"""
    w, bias = normal(6, 6), normal(6)
    saved(tmp_path, text, w=w, bias=bias)
    says("export model.onnx cut --outputs same,product,twice,chosen")
    cut = netbrew.Predictor("cut")
    assert (cut.inputs, cut.outputs) == (["a", "c"], ["same", "product", "twice", "chosen"])
    assert_close(cut.run([A, np.array(False)]), [A @ w + bias, A @ w, 2 * bias, -A])


def test_a_caffe_net_is_cut_by_its_tops_before_a_layer_of_python():
    Path("net.prototxt").write_text("""
        layer { name: "in" type: "Input" top: "data" input_param { shape { dim: 4 dim: 6 } } }
        layer { name: "p" type: "Power" bottom: "data" top: "x" power_param { scale: 2 } }
        layer { name: "r" type: "ReLU" bottom: "x" top: "x" }
        layer { name: "a" type: "AbsVal" bottom: "data" top: "quiet" }
        layer { name: "s" type: "Silence" bottom: "quiet" }
        layer { name: "own" type: "Python" bottom: "x" top: "rois" }""")
    with pytest.raises(OperatorError, match="'own'"):
        says("export net.prototxt cut --outputs rois")
    says("export net.prototxt cut --outputs quiet,x")
    assert_close(answers("cut", [A]), [abs(A), np.maximum(2 * A, 0)])


@pytest.mark.parametrize("flags", ["", "--bake", "--weights int8"])
def test_photos_are_bundled_exactly_in_a_byte_for_each_value(classifier, flags):
    says(f"export --bundle a.png b.png classifier bundled {flags}")
    model = netbrew.Model.load("bundled")
    for (x,), name in zip(model.get_all_bundled_inputs(), "ab", strict=True):
        assert np.array_equal(x[0], model.preprocessing(Path(f"{name}.png").read_bytes()))
    assert Path("bundled/predict_net.pb").stat().st_size < 2 * 1.5 * x.size
    assert "ok: 2 input(s)" in says("check bundled")


@pytest.mark.parametrize(
    "files", ["both.npz both.npz", "a.npy b.npy both.npz", "b=b.npy a=a.npy --bundle=a.npy b.npy"]
)
def test_files_gather_until_every_input_has_a_value(pair, files):
    says(f"export pair bundled --bundle {files}")
    first, second = netbrew.Model.load("bundled").get_all_bundled_inputs()
    assert_close([*first, *second], [A, B, A, B], 0)


def test_a_sample_that_does_not_fit_is_named(pair):
    with pytest.raises(InputError, match=r"--bundle a\.npy: no value was given for the input 'b'"):
        says("export pair bundled --bundle both.npz a.npy")
    with pytest.raises(InputError, match="how it wants images prepared"):
        says("export pair bundled --bundle a.png")


def test_the_comparison_after_an_onnx_export_uses_a_sample_that_fits():
    netbrew.Model(NetDef(), NetDef(op=[op("Relu", "x")])).save("relu")
    np.save("large.npy", np.full((1, 5), 700))
    np.save("narrow.npy", np.full((1, 2), 9))
    shown = says("export relu relu.onnx --shape x=1,5 --bundle narrow.npy large.npy")
    assert "in values up to 700" in shown


@needs_cc
def test_the_demo_checks_the_bundled_photos_at_the_cut(classifier):
    says("export classifier out --to c --outputs logits --bundle a.png b.png")
    assert [port["name"] for port in manifest(Path("out"))["outputs"]] == ["logits"]
    assert "bundled input 1: ok" in call(build_quickly(Path("out").absolute()))
