import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

import netbrew
from netbrew.cli.main import app
from tests.support.colours import LABELS, STEPS, model_of
from tests.support.nets import normal, op
from tests.support.photos import photo, write_folder


def netbrew_says(command, status=0):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.replace("│", "").split())


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ops = [op("FC", "data w b", "h"), op("FC", "h w2 b2", "y")]
    model = model_of(ops, w=normal(64, 192), b=normal(64), w2=normal(3, 64), b2=normal(3))
    model.labels, model.preprocessing = LABELS, STEPS
    netbrew.bundle_inputs(model, [(netbrew.bundle_randn(1, 3, 8, 8),)]).save("model")
    write_folder(tmp_path, {f"photos/{i}.png": photo(seed=i) for i in range(6)})


def test_int8_is_reported_checked_and_a_quarter_of_the_size(tmp_path):
    output = netbrew_says("export model small --weights INT8")
    assert "50.2 kB before, 13.0 kB after" in output
    assert "On 1 bundled input(s): 'y' changes by" in output
    big, small = ((tmp_path / name / "init_net.pb").stat().st_size for name in ("model", "small"))
    assert small < 0.28 * big
    netbrew_says("check small")
    assert "netbrew.codes" not in netbrew_says("inspect small --json")
    assert "red" in netbrew_says("run small photos/0.png")


def test_calibration_takes_photos_and_passes_over_a_broken_one(tmp_path):
    write_folder(tmp_path, {"photos/cut.png": b"\x89PNG"})
    with pytest.warns(UserWarning, match=r"passed over 'cut\.png'"):
        output = netbrew_says("export model small --weights int8 --calibrate photos")
    assert "On 3 inputs other than the 3 that tuned" in output


def test_calibration_takes_arrays():
    np.save("rows.npy", normal(600, 3, 8, 8))
    np.savez("named.npz", data=normal(5, 3, 8, 8))
    assert "On 168 inputs" in netbrew_says("export model a --weights int8 --calibrate rows.npy")
    assert "5 of 5" in netbrew_says("export model b.onnx --weights fp16 --calibrate named.npz")


@pytest.mark.filterwarnings("ignore:the baked model")
def test_a_baked_model_stays_small(tmp_path):
    netbrew_says("export model small --weights int8 --bake")
    assert (tmp_path / "small" / "init_net.pb").stat().st_size < 14_000
    netbrew_says("export small again --weights int8 --calibrate photos")


def test_a_model_stays_small_through_onnx(tmp_path):
    netbrew_says("export model small.onnx --weights int8")
    netbrew_says("export small.onnx back")
    assert (tmp_path / "back" / "init_net.pb").stat().st_size < 14_000
    netbrew_says("check back")


@pytest.mark.parametrize("out", ["small", "small.onnx"])
def test_a_quantised_model_keeps_what_travels_with_it(out, tmp_path):
    output = netbrew_says(f"export model {out} --quantize --calibrate photos")
    assert "top class agreement" in output and "2 layer(s) in int8" in output
    weights = tmp_path / out if out.endswith(".onnx") else tmp_path / out / "init_net.pb"
    assert weights.stat().st_size < (tmp_path / "model" / "init_net.pb").stat().st_size / 3
    netbrew_says(f"check {out}")
    assert "red" in netbrew_says(f"run {out} photos/0.png")


@pytest.mark.filterwarnings("ignore:the baked model")
def test_a_quantised_model_is_baked_and_written_as_c(tmp_path):
    np.savez("named.npz", data=normal(9, 3, 8, 8))
    netbrew_says("export model c --to c --bake --quantize --calibrate named.npz")
    assert 12_000 < sum(file.stat().st_size for file in tmp_path.glob("c/*.weights")) < 20_000


def test_nan_in_the_calibration_writes_nothing(tmp_path):
    np.save("rows.npy", np.where(normal(9, 3, 8, 8) > 2, np.nan, 1))
    with pytest.raises(netbrew.InputError, match="NaN"):
        netbrew_says("export model small --quantize --calibrate rows.npy")
    assert not (tmp_path / "small").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--weights int4", "not one of fp32, fp16, int8"),
        ("--weights fp16", "cannot hold fp16"),
        ("--quantize", "needs --calibrate"),
        ("--quantize --calibrate photos --weights int8", "give no --weights"),
        ("--calibrate photos", "--calibrate needs --weights"),
    ],
)
def test_mistaken_flags_write_nothing(flags, message, tmp_path):
    assert message in netbrew_says(f"export model small {flags}", status=2)
    assert not (tmp_path / "small").exists()
