"""Small ONNX models, held to ONNX Runtime."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

import netbrew
from tests.support.onnx_runtime import assert_same, session

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def saved(folder, text, opset=17, **weights):
    """The file of a graph, and any functions after it, that are given in ONNX's own text form."""
    others = (f', "{domain}": 1' for domain in ("own", "com.microsoft") if f"{domain}." in text)
    opsets = f'["": {opset}{"".join(others)}]'
    model = parser.parse_model(f"<ir_version: 9, opset_import: {opsets}> g {text}")
    model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def agrees(path, *inputs):
    """Checks every back end, and returns the kinds of operator that the model became."""
    runtime = session(path)
    named = {port.name: x for port, x in zip(runtime.get_inputs(), inputs, strict=True)}
    model, wanted = netbrew.Model.load(path), runtime.run(None, named)
    for backend in ("reference", "numpy", "auto"):
        assert_same(netbrew.Predictor(model, backend=backend).run(inputs), wanted)
    return [op.type for op in model.predict_net.op if op.type != "CheckShape"]


def goes_out_again(path, *inputs):
    runtime, again = session(path), path.with_name("again.onnx")
    named = {port.name: x for port, x in zip(runtime.get_inputs(), inputs, strict=True)}
    netbrew.export_onnx(netbrew.Model.load(path), again)
    assert_same(session(again).run(None, named), runtime.run(None, named))


def has_kernels(path, *inputs):
    layers = netbrew.Predictor(path, backend="numpy").profile(inputs)
    return "reference" not in {layer.kernel for layer in layers}
