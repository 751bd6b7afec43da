"""ONNX's quantised operators and ONNX Runtime's: imported, exported again, and saved."""

import re

import numpy as np
import pytest

import netbrew
from exporter.for_caffe2 import is_beyond_caffe2
from interpreter.weights import weights_of
from netdef.proto import NetDef
from tests.support.nets import BACKENDS
from tests.support.onnx_runtime import session

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(256, size=(2, 4, 6, 8), dtype=np.uint8)
CONSTANTS = {
    **{name: np.array(scale, np.float32) for name, scale in {"s": 0.02, "t": 0.11}.items()},
    **{name: np.array(level, np.uint8) for name, level in {"z": 120, "u": 99, "top": 200}.items()},
    "w": RANDOM.integers(-64, 64, (6, 2, 3, 3), np.int8),
    "m": RANDOM.integers(-64, 64, (8, 6), np.int8),
    "ws": RANDOM.uniform(0.005, 0.01, 6).astype(np.float32),
    "wz": np.zeros(6, np.int8),
    "b": RANDOM.integers(-5000, 5000, 6, np.int32),
    "bias": RANDOM.standard_normal(6, np.float32),
    "row": RANDOM.integers(256, size=8, dtype=np.uint8),
    "fine": np.array(1 / 256, np.float32),
    "none": np.array(0, np.uint8),
    "mask": RANDOM.random((6, 8)) < 0.5,
    "pads": np.int64([0, 0, 1, 2, 0, 0, 0, 1]),
    "twice": np.float32([1, 1, 2, 2]),
    "places": np.int64([[1, 0], [3, 3]]),
}
REAL, ROWS = "r = DequantizeLinear(x, s, z)", "f = Flatten <axis = 3> (x)"
MS = "y = com.microsoft."
WINDOW = "group = 2, pads = [1, 0, 1, 2], strides = [2, 1]"
LAYERS = [
    f"y = QLinearConv <{WINDOW}> (x, s, z, w, ws, wz, t, u, b)",
    'y = QLinearConv <group = 2, auto_pad = "SAME_LOWER"> (x, s, z, w, ws, wz, t, u)',
    "y = QLinearMatMul(x, s, z, m, ws, wz, t, u)",
    f"{ROWS} {MS}QGemm <alpha = 0.5> (f, s, z, m, ws, wz, b, t, u)",
    f"{MS}QLinearAdd(x, s, z, row, t, u, t, z)",
    f"{MS}QLinearMul(x, s, z, x, s, u, t, z)",
    f"{MS}QLinearSigmoid(x, s, z, fine, none)",
    f"{MS}QLinearLeakyRelu <alpha = 0.3> (x, t, z, t, u)",
    f"{MS}QLinearSoftmax <axis = 1, opset = 13> (x, s, z, fine, none)",
    f"{MS}QLinearSoftmax <axis = 2, opset = 11> (x, s, z, fine, none)",
    f"{MS}QLinearAveragePool <kernel_shape = [3, 2], pads = [1, 0, 1, 1]> (x, s, z, s, u)",
    f"{MS}QLinearGlobalAveragePool <channels_last = 1> (x, s, z, s, u)",
    f"{MS}QLinearConcat <axis = 1> (t, u, x, s, z, x, t, u)",
    f"{MS}QLinearWhere(mask, x, s, z, row, t, u, t, z)",
    f"r = com.microsoft.DequantizeLinear(x, s, z) {MS}QuantizeLinear(r, t, u)",
    f"{REAL} v = DequantizeLinear <axis = 1> (m, ws) p = MatMul(r, v) y = QuantizeLinear(p, t, u)",
]
SUMS = [
    "y = MatMulInteger(x, m, z)",
    "y = MatMulInteger(row, m, z)",
    "y = ConvInteger <group = 2, dilations = [2, 1], pads = [1, 0, 1, 2]> (x, w, z)",
]
FLOATS = [
    f"{MS}MatMulIntegerToFloat(x, m, s, ws, z, wz, bias)",
    f"{REAL} {MS}DynamicQuantizeMatMul(r, m, ws, wz, bias)",
    f"{ROWS} {MS}QGemm(f, s, z, m, ws, wz, b)",
    f"{REAL} q, k, l = DynamicQuantizeLinear(r) y = DequantizeLinear(q, k, l)",
    "g = Gather(m, places) y = DequantizeLinear(g, s)",
]
MOVES = [
    "y = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)",
    "y = Pad(x, pads, z)",
    'y = Resize <mode = "nearest"> (x, , twice)',
    "y = Clip(x, u, top)",
    "y = Concat <axis = 1> (x, x)",
    "y = Flatten(x)",
    "y = Transpose <perm = [0, 2, 3, 1]> (x)",
    "y = DepthToSpace <blocksize = 2> (x)",
]
CASES = [
    *((nodes, "uint8", 1) for nodes in LAYERS),
    *((nodes, "int32", 0) for nodes in SUMS),
    *((nodes, "float", 1e-4) for nodes in FLOATS),
    *((nodes, "uint8", 0) for nodes in MOVES),
]


def file_of(write, nodes, gives):
    used = {name: each for name, each in CONSTANTS.items() if name in re.findall(r"\w+", nodes)}
    return write(f"(uint8[2, 4, 6, 8] x) => ({gives}[] y) {{ {nodes} }}", **used)


@pytest.mark.parametrize(("nodes", "gives", "step"), CASES)
def test_it_agrees_with_onnx_runtime_in_every_form(write, tmp_path, nodes, gives, step):
    path = file_of(write, nodes, gives)
    [wanted], model = session(path, optimised=False).run(None, {"x": X}), netbrew.Model.load(path)
    results = [netbrew.Predictor(model, backend=backend).run([X]) for backend in BACKENDS]

    netbrew.export_onnx(model, tmp_path / "again.onnx")
    results.append(session(tmp_path / "again.onnx", optimised=False).run(None, {"x": X}))

    model.save(tmp_path / "saved")
    assert netbrew.Model.load(tmp_path / "saved").predict_net.op == model.predict_net.op
    stored = NetDef.FromString((tmp_path / "saved" / "predict_net.pb").read_bytes())
    assert not any(map(is_beyond_caffe2, stored.op))
    del stored.arg[:]
    results.append(
        netbrew.Predictor(netbrew.Model(model.init, stored), backend="reference").run([X])
    )
    for [y] in results:
        assert (y.dtype, y.shape) == (wanted.dtype, wanted.shape)
        assert np.abs(y.astype(float) - wanted).max() <= step


@pytest.mark.parametrize("nodes", [*LAYERS, *MOVES])
def test_bytes_are_not_widened(write, nodes):
    model = netbrew.Model.load(file_of(write, nodes, "uint8"))
    assert "Cast" not in [op.type for op in model.predict_net.op]
    assert not [w for w in weights_of(model).values() if w.ndim > 1 and w.dtype.kind == "f"]


def test_a_transposed_convolution_has_a_scale_for_each_output(write):
    weights = {
        **CONSTANTS,
        "w": RANDOM.integers(-64, 64, (4, 6, 2, 2), np.int8),
        "bs": CONSTANTS["ws"] * CONSTANTS["s"],
    }
    ports = "(uint8[2, 4, 6, 8] x) => (uint8[] y)"
    spelled = f"""{REAL} v = DequantizeLinear(w, ws) c = DequantizeLinear <axis = 0> (b, bs)
        p = ConvTranspose <strides = [2, 2]> (r, v, c) y = QuantizeLinear(p, t, u)"""
    [wanted] = session(write(f"{ports} {{ {spelled} }}", **weights), False).run(None, {"x": X})
    whole = f"{MS}QLinearConvTranspose <strides = [2, 2]> (x, s, z, w, ws, wz, t, u, b)"
    [y] = netbrew.Predictor(write(f"{ports} {{ {whole} }}", **weights)).run([X])
    assert np.abs(y.astype(int) - wanted).max() <= 1


def test_an_attribute_that_is_not_known_is_refused(write):
    path = file_of(write, f"{MS}QLinearLeakyRelu <beta = 0.3> (x, t, z, t, u)", "uint8")
    with pytest.raises(netbrew.OperatorError, match=r"QLinearLeakyRelu .*beta"):
        netbrew.Model.load(path)
