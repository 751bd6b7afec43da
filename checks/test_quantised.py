"""Quantised models beside ONNX Runtime, in OpenVINO and in the real Caffe2."""

import logging
import subprocess
import sys

import numpy as np
import pytest

import netbrew
from benchmarks.engines import Subject, openvino
from benchmarks.shared import inputs_in, modern_calls, modern_file, modern_group
from checks.test_shrinking import IN_CAFFE2
from exporter.metrics import distance
from tests.support.nets import BACKENDS, normal
from tests.support.onnx_models import saved
from tests.support.onnx_runtime import session

IMAGE = (2, 16, 9, 10)
LAYERS = {
    "dense": ("y = Conv <pads = [1, 1, 1, 1]> (x, w, b)", (24, 16, 3, 3)),
    "pointwise": ("c = Conv <strides = [2, 2]> (x, w, b) y = Relu(c)", (24, 16, 1, 1)),
    "grouped": ("y = Conv <group = 4, dilations = [2, 1]> (x, w, b)", (24, 4, 3, 3)),
    "depthwise": ("y = Conv <group = 16, pads = [2, 1, 2, 1]> (x, w)", (16, 1, 5, 3)),
    "transposed": ("y = ConvTranspose <strides = [2, 2]> (x, w, b)", (16, 24, 4, 4)),
    "product": ("y = MatMul(x, w)", (10, 24)),
    "gemm": ("f = Flatten(x) y = Gemm <transB = 1> (f, w, b)", (24, 1440)),
}
OTHERS = [
    "y = Add(x, z)",
    "y = Mul(x, z)",
    "y = Concat <axis = 1> (x, z)",
    "y = Sigmoid(x)",
    "y = LeakyRelu(x)",
    "y = Softmax(x)",
    "y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)",
    "y = GlobalAveragePool(x)",
    "p = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (x) y = Tanh(p)",
]
FEEDS = {"x": normal(*IMAGE) + 0.5, "z": 3 * normal(*IMAGE, seed=1)}


@pytest.mark.parametrize("name", modern_group("int8"))
def test_the_int8_group_is_right_and_has_kernels(name):
    [feeds], model = modern_calls(name), netbrew.Model.load(modern_file(name))
    exact, theirs = (session(modern_file(name), each).run(None, feeds)[0] for each in (False, True))
    for backend in BACKENDS:
        predictor = netbrew.Predictor(model, backend=backend)
        assert distance(predictor.run(feeds)[0], exact) <= max(0.05, 3 * distance(theirs, exact))
    assert predictor.backend == "native"
    assert not {"reference", "numpy"} & {layer.kernel for layer in predictor.profile(feeds)}


def by_their_quantiser(folder, nodes, form, signed, per_channel=False, **weights):
    from onnxruntime import quantization as q

    class Reader(q.CalibrationDataReader):
        calls = iter([FEEDS])

        def get_next(self):
            return next(self.calls, None)

    ports = f"(float{list(IMAGE)} x, float{list(IMAGE)} z) => (float[] y)"
    source, target = saved(folder, f"{ports} {{ {nodes} }}", **weights), folder / "int8.onnx"
    kind = q.QuantType.QInt8 if signed else q.QuantType.QUInt8
    # Without VNNI, their own kernels saturate on signed weights of the full range. Their
    # QLinearConv's are signed whenever each channel has a scale.
    narrow = signed or (per_channel and form == "QOperator")
    options = {"weight_type": kind, "per_channel": per_channel, "reduce_range": narrow}
    logging.disable(logging.WARNING)
    if form == "dynamic":
        q.quantize_dynamic(source, target, **options)
    else:
        q.quantize_static(
            source, target, Reader(), q.QuantFormat[form], activation_type=kind, **options
        )
    logging.disable(logging.NOTSET)
    return target


def assert_within_a_step(path):
    [wanted], model = session(path, optimised=False).run(None, FEEDS), netbrew.Model.load(path)
    last = model.predict_net.op[-1]
    for backend in BACKENDS:
        predictor = netbrew.Predictor(model, backend=backend)
        [y] = predictor.run(FEEDS)
        if last.type == "DequantizeLinear":
            [step] = predictor.run(FEEDS, [last.input[1]])
            assert np.rint(np.abs(y - wanted) / step).max() <= 1, backend
        else:
            assert distance(y, wanted) < 1e-5, backend


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_is_within_one_step(tmp_path, layer, form, signed, per_channel):
    nodes, shape = LAYERS[layer]
    weights = {"w": normal(*shape) + 0.2, "b": normal(24)}
    assert_within_a_step(by_their_quantiser(tmp_path, nodes, form, signed, per_channel, **weights))


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("nodes", OTHERS)
def test_an_operator_without_weights_is_within_one_step(tmp_path, nodes, form, signed):
    assert_within_a_step(by_their_quantiser(tmp_path, nodes, form, signed))


def test_the_reported_dynamic_model_runs(shared):
    reports = shared / "faults" / "test_reports.py"
    subprocess.run([sys.executable, "-m", "pytest", "-q", reports, "-k", "quantised"], check=True)


def in_caffe2(oracle, model, feeds, folder):
    model.save(folder)
    np.savez(folder / "inputs.npz", **feeds)
    (folder / "output").write_text(netbrew.Predictor(model).outputs[0])
    subprocess.run([oracle, "-c", IN_CAFFE2], cwd=folder, check=True)
    return np.load(folder / "y.npy")


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_caffe2_runs_each_form(oracle, tmp_path, form):
    nodes = """c = Conv(x, w) p = MaxPool <kernel_shape = [2, 2]> (c)
        t = Transpose <perm = [0, 2, 3, 1]> (p) y = MatMul(t, m)"""
    weights = {"w": normal(24, 16, 3, 3), "m": normal(24, 8)}
    model = netbrew.Model.load(by_their_quantiser(tmp_path, nodes, form, True, True, **weights))
    [wanted] = netbrew.Predictor(model).run(FEEDS)
    assert distance(in_caffe2(oracle, model, FEEDS, tmp_path / "saved"), wanted) < 0.02


def test_what_we_quantise_runs_elsewhere(zoo, oracle, tmp_path):
    model, feeds = netbrew.Model.load(zoo("squeezenet")), inputs_in(zoo("squeezenet"))
    [(name, x)] = feeds.items()
    result = netbrew.quantize(model, calibrate=[[np.roll(x, 9 * n, -1)] for n in range(1, 7)])
    assert not result.kept and result.size_after < 0.27 * result.size_before
    path, [exact] = tmp_path / "int8.onnx", netbrew.Predictor(model).run(feeds)
    netbrew.export_onnx(result.model, path)
    for y in (
        netbrew.Predictor(result.model).run(feeds)[0],
        session(path, optimised=False).run(None, feeds)[0],
        session(path).run(None, feeds)[0],
        openvino(Subject("", str(path), {name: x.shape}), 1)(feeds)[0],
        in_caffe2(oracle, result.model, feeds, tmp_path / "saved"),
    ):
        assert distance(y, exact) < 0.05
