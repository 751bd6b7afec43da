import json

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

from netbrew.cli.main import app
from tests.support.nets import model_of, normal, op
from tests.support.onnx_models import saved


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_inspect_shows_a_file_that_cannot_run(tmp_path):
    text = "(float[n, 2] x) => (float[n, 3] y) { h = MatMul(x, w) [odd] y = com.example.Odd(h) }"
    path = saved(tmp_path, text, w=np.ones((2, 3), np.float32))
    shown = command("inspect", path)
    assert shown.exit_code == 0
    for line in ("input  x: float32[?, 2]", "output y: float32[?, 3]", "Odd 'odd' (writing 'y')"):
        assert line in shown.output
    found = json.loads(command("inspect", path, "--json").output)
    layers = [(x["type"], x["outputs"][0]["shape"], x["parameters"]) for x in found["layers"]]
    assert layers == [("MatMul", [None, 3], 6), ("com.example.Odd", [None, 3], 0)]
    assert found["unsupported"] == ["com.example.Odd"]


@pytest.fixture
def lookup(tmp_path):
    model_of([op("Gather", "table ids", "y")], {"table": normal(5, 2)}).save(tmp_path / "lookup")
    return tmp_path / "lookup"


def test_dtype_sets_an_inputs_type(lookup, tmp_path):
    flags = "--shape", "ids=3", "--dtype", "ids=int32"
    assert command("export", lookup, tmp_path / "m.onnx", *flags).exit_code == 0
    [ids] = onnx.load(tmp_path / "m.onnx").graph.input
    assert ids.type.tensor_type.elem_type == onnx.TensorProto.INT32
    assert "ids: int32[3]" in command("inspect", lookup, *flags).output
    assert "ids: int32[3]" in command("bench", lookup, "--seconds", 0, *flags).output


@pytest.mark.parametrize(("flag", "says"), [("ids=int3", "int32"), ("idz=int32", "no input 'idz'")])
def test_a_wrong_dtype_is_refused(lookup, tmp_path, flag, says):
    result = command("export", lookup, tmp_path / "m.onnx", "--dtype", flag)
    assert result.exit_code and says in f"{result.output}{result.exception}"
    assert not (tmp_path / "m.onnx").exists()
