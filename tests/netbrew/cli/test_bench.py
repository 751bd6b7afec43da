import numpy as np
import pytest
from typer.testing import CliRunner

from exporter.bundling import bundle_inputs
from netbrew.cli.main import app
from predictor.predictor import Predictor
from predictor.profiling import LayerProfile
from tests.support.nets import BACKENDS, model_of, normal, op


@pytest.fixture
def model():
    ops = [op("FC", "x w b", "hidden"), op("Relu", "hidden", "y")]
    return model_of(ops, {"w": normal(4, 5), "b": normal(4)})


def bench(model, folder, *arguments):
    model.save(folder)
    return CliRunner().invoke(app, ["bench", str(folder), "--seconds=0", *arguments])


def test_it_times_each_back_end_and_profiles_the_last(model, tmp_path):
    lines = bench(model, tmp_path).output.splitlines()
    assert lines[0] == "x: float32[1, 5], random"
    rows = {words[0]: words for words in map(str.split, lines) if words}
    assert all(float(rows[backend][1]) > 0 for backend in BACKENDS)
    assert rows["layer"][3:] == ["ms", "share", "GFLOP/s"]
    assert rows["y"][1] == "FC+Relu"


def test_files_and_shapes_come_before_bundled_inputs(model, tmp_path):
    model = bundle_inputs(model, [(np.ones((2, 5), np.float32),)])
    np.save(tmp_path / "x.npy", normal(3, 5))
    assert "[2, 5], bundled" in bench(model, tmp_path).output
    assert "[3, 5], given" in bench(model, tmp_path, str(tmp_path / "x.npy")).output
    assert "[7, 5], random" in bench(model, tmp_path, "--shape", "x=7,5").output


def test_a_stall_is_not_blamed_on_a_layer(model, tmp_path, monkeypatch):
    times = iter([0.5, 0.001, 0.5])
    monkeypatch.setattr(
        Predictor, "profile", lambda *_: [LayerProfile("y", ("FC",), "k", next(times), 0)]
    )
    assert bench(model, tmp_path).output.split()[-5:] == ["y", "FC", "k", "1.000", "100.0%"]


def test_one_back_end(model, tmp_path):
    output = bench(model, tmp_path, "--backend", "reference").output
    assert "on the reference back end" in output
    assert "numpy" not in output


def test_an_unknown_shape_is_asked_for(tmp_path):
    result = bench(model_of([op("Relu", "x", "y")]), tmp_path)
    assert "--shape x=SIZES" in str(result.exception)


def test_an_input_that_the_init_net_fills_is_fed_so_that_there_is_work_to_time(tmp_path):
    output = bench(model_of([op("Tanh", "x", "y")], {"x": normal(2, 3)}), tmp_path).output
    assert "[2, 3], stored" in output
    assert "Tanh" in output
