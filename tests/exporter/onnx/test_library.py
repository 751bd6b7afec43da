"""A model is read with two parts of the onnx package alone, and as the whole would read it."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from exporter.onnx.importing.reading import read_model, read_tensor, value_of
from exporter.onnx.type_inference import infer_types
from exporter.onnx.types import Typed, code_of
from netdef.errors import FormatError

DTYPES = ["bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8"]


def saved(path, *weights):
    x, y = (helper.make_tensor_value_info(name, 1, [2]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "g", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


def test_the_package_waits_and_is_whole_when_it_is_asked_for(tmp_path):
    script = f"""
import sys, netbrew
netbrew.Predictor({str(saved(tmp_path / "m.onnx"))!r})
assert "onnx.helper" not in sys.modules
import onnx.version_converter
onnx.checker.check_model(onnx.load({str(tmp_path / "m.onnx")!r}))
assert onnx.onnx_ml_pb2.ModelProto is onnx.ModelProto and onnx.onnx_cpp2py_export.defs
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("dtype", DTYPES)
def test_tensors_of_every_type_form_and_size(tmp_path, dtype):
    arrays = [(np.arange(size) % 7 - 3).astype(dtype).reshape(2, -1) for size in (6, 40_000)]
    raw = [numpy_helper.from_array(x, f"raw {x.size}") for x in arrays]
    typed = [helper.make_tensor(f"typed {x.size}", code_of(dtype), x.shape, x) for x in arrays]
    model, weights = read_model(saved(tmp_path / "m.onnx", *raw, *typed))
    assert list(weights) == ["raw 40000"]
    for tensor, array in zip(model.graph.initializer, arrays * 2, strict=True):
        found = weights[tensor.name] if tensor.name in weights else read_tensor(tensor, None)
        np.testing.assert_array_equal(found, array, strict=True)


def test_a_large_tensor_of_the_wrong_length_is_named(tmp_path):
    tensor = numpy_helper.from_array(np.zeros(40_000, np.float32), "w")
    tensor.dims[0] += 1
    model, _ = read_model(saved(tmp_path / "m.onnx", tensor))
    with pytest.raises(FormatError, match="'w' cannot be read"):
        read_tensor(model.graph.initializer[0], None)


@pytest.mark.parametrize(
    "value",
    [1, 0.5, b"a", [1, 2], [0.5], [b"a"], onnx.TensorProto(name="t"), onnx.GraphProto(name="g")],
)
def test_attributes(value):
    assert value_of(helper.make_attribute("a", value)) == value


def test_types_are_those_that_the_public_function_infers():
    node, sizes = helper.make_node("Reshape", ["x", "sizes"], ["y"]), np.array([0, 6, 0])
    x = Typed(np.dtype("float32"), ("n", 6, None))
    found = infer_types(node, 13, {"x": x, "sizes": Typed(sizes.dtype, (3,), sizes)})
    types = {"x": (1, x.shape), "sizes": (7, [3])}
    assert found == onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema("Reshape", 13),
        node,
        {name: helper.make_tensor_type_proto(*kind) for name, kind in types.items()},
        {"sizes": numpy_helper.from_array(sizes)},
    )
