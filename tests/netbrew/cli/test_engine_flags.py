import numpy as np
import pytest
from typer.testing import CliRunner

from netbrew.cli.main import app
from netdef import extras
from tests.support.kernels import needs_library
from tests.support.nets import model_of, normal, op

pytestmark = needs_library
SHAPE = "--shape=x=1,32,24,24"


def netbrew(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def folder(tmp_path):
    ops = [op("Conv", "x w", "h", kernel=3), op("Relu", "h", "y")]
    model_of(ops, {"w": normal(32, 32, 3, 3)}).save(tmp_path / "model")
    return tmp_path / "model"


def test_the_plan_has_open_sizes_fused_layers_and_their_kernels(folder):
    [line] = [
        x for x in netbrew("inspect", folder, "--plan", SHAPE).output.splitlines() if "Conv(" in x
    ]
    assert "float32[s0, s2 - 2, s3 - 2, 32]" in line
    assert "# Conv+Relu 'y', by " in line and "winograd_4_3" in line
    assert "winograd" not in netbrew("inspect", folder, "--plan", SHAPE, "--no-winograd").output


def test_the_plan_says_why_a_node_runs_on_the_reference(tmp_path):
    model = model_of([op("Unique", "x", "y")])
    extras.set_json(model.predict_net, "open_shapes", {"x": [-1]})
    extras.set_input_dtypes(model.predict_net, {"x": np.dtype("int32")})
    model.save(tmp_path)
    assert "Reference(%0) because it has no kernel" in netbrew("inspect", tmp_path, "--plan").output


def test_run_without_winograd_keeps_a_huge_value_to_its_windows(folder, tmp_path):
    x = normal(1, 32, 24, 24)
    results = []
    for x[0, :, 0, 0] in 0, -1e9:
        np.save(tmp_path / "x.npy", x)
        netbrew("run", folder, tmp_path / "x.npy", "-o", tmp_path / "y.npy", "--no-winograd")
        results.append(np.load(tmp_path / "y.npy").reshape(32, -1)[:, 1:])
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("flags", [[], ["--no-winograd"]])
def test_bench_and_the_c_export(folder, tmp_path, flags):
    profile = netbrew("bench", folder, SHAPE, "--seconds=0", "--backend=native", *flags).output
    netbrew("export", folder, tmp_path / "c", "--to=c", SHAPE, *flags)
    assert ("winograd" in profile) == any((tmp_path / "c").rglob("winograd.c")) == (not flags)


def test_other_exports_have_no_such_switch(folder, tmp_path):
    assert "only for --to c" in netbrew("export", folder, tmp_path / "m", "--no-winograd").output
