import onnx
import pytest
from onnx import numpy_helper, parser


@pytest.fixture
def write(tmp_path):
    """Saves a graph, and any functions after it, that are given in ONNX's own text form."""

    def write(text, opset=17, **weights):
        opsets = f'["": {opset}, "own": 1]' if "own." in text else f'["": {opset}]'
        model = parser.parse_model(f"<ir_version: 9, opset_import: {opsets}> g {text}")
        model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write
