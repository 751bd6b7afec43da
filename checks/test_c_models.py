"""Detectors, sequence models, Caffe's models and today's ONNX files, as C.

The zoo's classifiers are in test_targets.py.
"""

import sys
from pathlib import Path

import numpy as np
import pytest

import netbrew
from benchmarks import shared
from benchmarks.standalone import code_bytes
from checks.seeded_faster_rcnn import faster_rcnn
from exporter.bundled_answers import tolerance_for
from tests.support.standalone import (
    SANITIZERS,
    STRICT,
    assert_agrees,
    attempt_demo,
    build_quickly,
    call,
    manifest,
)

ZOO = ["mask_rcnn2go_fp32", "mask_rcnn2go_int8", "lstm", "dlrm"]
CAFFE = sorted(path.parent.name for path in shared.SHARED.glob("caffe/*/case.npz"))
MODERN = shared.modern_group("plain", "float", "varying", "control", "int8")
MODERN.remove("piper")  # it draws random numbers
PORTABLE = ["mask_rcnn2go_fp32", "mask_rcnn2go_int8", "lstm", "minilm", "mobilenet_v2_qdq"]

ZIG = f"{sys.executable} -m ziglang cc -target"
CROSS = {
    "aarch64": (f"{ZIG} aarch64-linux-musl", ["qemu-aarch64"]),
    "wasm": (f"{ZIG} wasm32-wasi -msimd128", ["node", Path(__file__).parent / "apps/wasi.mjs"]),
}


def model_and_calls(name):
    if name == "faster_rcnn":
        model, inputs = faster_rcnn()
        return model, [inputs]
    if name in CAFFE:
        model = netbrew.Model.load(shared.SHARED / "caffe" / name)
        x = np.load(shared.SHARED / "caffe" / name / "case.npz")["input"].astype(np.float32)
        return model, [{netbrew.Predictor(model).inputs[0]: x}]
    if name in MODERN:
        calls = sorted(shared.modern_calls(name), key=lambda c: sum(x.size for x in c.values()))
        some = sorted({0, len(calls) // 3, len(calls) - 1})
        return netbrew.Model.load(shared.modern_file(name)), [calls[index] for index in some]
    others = ["mask_rcnn2go_nothing"] if name.startswith("mask_rcnn2go") else []
    calls = [shared.inputs_in(shared.zoo_folder(each)) for each in (name, *others)]
    return netbrew.Model.load(shared.zoo_folder(name)), calls


def exported(name, folder, **options):
    """The model, and a function that checks a demo of it on each of its calls."""
    model, calls = model_and_calls(name)
    shapes = {
        blob: [range(min(n), max(n) + 1) for n in zip(*(c[blob].shape for c in calls), strict=True)]
        for blob in calls[0]
    }
    netbrew.export_c(model, folder, shapes=shapes, **options)

    def check(*demo):
        for inputs in calls:
            tolerance = max(tolerance_for(model.predict_net) if name in MODERN else 0, 1e-4)
            assert_agrees(model, folder, inputs, *demo, tolerance=tolerance)

    return calls, check


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    (tmp_path / "model.weights").unlink(missing_ok=True)


@pytest.mark.parametrize("name", sorted({*ZOO, "faster_rcnn", *CAFFE, *MODERN} - {*PORTABLE}))
def test_it_gives_the_reference_s_answers(name, folder):
    _, check = exported(name, folder)
    check(build_quickly(folder, "-O1"))


@pytest.mark.parametrize("name", ["mask_rcnn2go_fp32", "mask_rcnn2go_int8"])
def test_a_detector_s_code_is_small(name, folder):
    _, check = exported(name, folder)
    call("make", "-C", folder, f"CFLAGS={' '.join(STRICT)}")
    check()
    assert code_bytes(folder) <= 250_000


@pytest.mark.parametrize("target", CROSS)
@pytest.mark.parametrize("name", PORTABLE)
def test_on_other_processors(name, target, folder):
    (_, check), (compiler, runner) = exported(name, folder), CROSS[target]
    call("make", "-C", folder, f"CC={compiler}", f"CFLAGS={' '.join(STRICT)}", "demo")
    check(*runner, folder / "demo")


@pytest.mark.parametrize(
    ("name", "memory"),
    [*((name, "default") for name in PORTABLE), ("lstm", "low"), ("mobilenet_v2_qdq", "low")],
)
def test_under_sanitizers_at_and_past_the_bounds(name, memory, folder):
    calls, check = exported(name, folder, memory=memory)
    check(build_quickly(folder, "-O1", *SANITIZERS))
    smallest = min(calls, key=lambda inputs: sum(x.size for x in inputs.values()))
    for port in manifest(folder)["inputs"]:
        limits = (np.finfo if port["dtype"] == "float32" else np.iinfo)(port["dtype"])
        for value in limits.min, limits.max, *([np.nan] if port["dtype"] == "float32" else []):
            wild = {**smallest, port["name"]: np.full(smallest[port["name"]].shape, value)}
            arrays = [wild[p["name"]].astype(p["dtype"]) for p in manifest(folder)["inputs"]]
            result = attempt_demo(folder, arrays)
            assert result.returncode == 0 or result.stderr.startswith("demo: "), result.stderr
