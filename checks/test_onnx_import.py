"""Imported models beside ONNX Runtime: trained ones from Hugging Face, and in the real Caffe2."""

from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image

import netbrew
from benchmarks.shared import ROOT, modern_calls, modern_file, modern_group
from checks.test_real_caffe2 import caffe2_predicts
from examples import timm_resnet
from tests.exporter.onnx.test_operators_beyond_caffe2 import CONSTANTS, WITH_FORMS, X
from tests.support.nets import BACKENDS
from tests.support.onnx_models import saved
from tests.support.onnx_runtime import assert_same, session

PYTORCH = sorted((ROOT / "tests" / "exporter" / "onnx" / "pytorch").glob("*.onnx"))
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def resnet18(tmp_path_factory):
    """CI has no PyTorch, so the example builds the graph around timm's weights."""
    path = tmp_path_factory.mktemp("timm") / "resnet18.onnx"
    model = timm_resnet.download("timm/resnet18.a1_in1k")
    model.predict_net.external_output.append("logits")
    netbrew.export_onnx(model, path)
    return path


def test_a_trained_resnet_names_a_cat_and_runs_wholly_in_kernels(resnet18, shared, tmp_path):
    astronaut_cat_and_cup = np.load(shared / "zoo" / "photo.npy")[::-1].transpose(1, 2, 0)
    Image.fromarray(astronaut_cat_and_cup[:160, 240:]).save(tmp_path / "cat.png")
    model = netbrew.Model.load(resnet18)
    image = model.preprocessing((tmp_path / "cat.png").read_bytes())[None]
    predictor = netbrew.Predictor(model, backend="native")
    results = predictor.run([image])
    assert_same(results, session(resnet18).run(None, {"image": image}), 1e-4)
    assert model.labels[results[0].argmax()] in ("tabby", "tiger cat", "Egyptian cat")
    assert "reference" not in {layer.kernel for layer in predictor.profile([image])}


def test_minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    runtime, model = session(Path(path)), netbrew.Model.load(path)
    predictor = netbrew.Predictor(model)
    for lengths in ([7], [19, 4, 11]):
        mask = (np.arange(max(lengths)) < np.c_[lengths]).astype(np.int64)
        tokens = RANDOM.integers(1000, 30000, mask.shape) * mask
        inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * mask}
        assert_same(predictor.run(inputs), runtime.run(None, inputs), 1e-4)


def agrees_in_caffe2(oracle, path, folder, x):
    runtime = session(path)
    wanted = runtime.run(None, {runtime.get_inputs()[0].name: x})
    assert_same(caffe2_predicts(oracle, netbrew.Model.load(path), folder, x), wanted, 1e-4)


def test_caffe2_runs_the_imported_resnet(oracle, resnet18, tmp_path):
    agrees_in_caffe2(oracle, resnet18, tmp_path, RANDOM.random((1, 3, 224, 224), np.float32))


@pytest.mark.parametrize("path", PYTORCH, ids=lambda path: path.stem)
def test_caffe2_runs_what_pytorch_exports(oracle, path, tmp_path):
    tokens, images = RANDOM.integers(1, 50, (2, 9)), RANDOM.random((2, 3, 32, 32), np.float32)
    agrees_in_caffe2(oracle, path, tmp_path, tokens if "encoder" in path.name else images)


def test_caffe2_runs_the_forms_of_operators_that_it_never_had_and_loops(oracle, tmp_path):
    nodes = [text.replace("y = ", f"y{i} = ") for i, text in enumerate(WITH_FORMS)]
    text = f"""(float[n, c, h, w] x) => ({", ".join(f"y{i}" for i in range(len(nodes)))}, z) {{
        {" ".join(nodes)}
        steps = Gather <axis = 1> (x, one)
        peak = ReduceMax <keepdims = 0> (x)
        go = Cast <to = 9> (peak)
        z = If(go) <else_branch = e () => (p) {{ p = Neg(x) }}, then_branch = t () => (p) {{
            p = GRU <hidden_size = 6, direction = "bidirectional"> (steps, gates, gates) }}> }}"""
    path = saved(tmp_path, text, 23, gates=RANDOM.random((2, 18, 6), np.float32), **CONSTANTS)
    agrees_in_caffe2(oracle, path, tmp_path / "saved", X)


@pytest.mark.parametrize("name", modern_group("control"))
def test_models_with_loops_branches_and_sizes_that_depend_on_the_data(name):
    model, [feeds] = netbrew.Model.load(modern_file(name)), modern_calls(name)
    wanted = session(modern_file(name)).run(None, feeds)
    for backend in BACKENDS:
        assert_same(netbrew.Predictor(model, backend=backend).run(feeds), wanted, 1e-3)
