"""Exported C on real compilers and processors, against Caffe2's recorded answers."""

import json
import os
import runpy
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import netbrew
from benchmarks.shared import SHARED, inputs_in
from benchmarks.standalone import code_bytes
from exporter.c import kernels
from netdef import extras
from tests.support.nets import assert_close, model_of, normal, op
from tests.support.qdq import Net
from tests.support.standalone import STRICT, build_quickly, call, through_demo

APPS = Path(__file__).with_name("apps")
MANIFESTS = {p.parent.name: json.loads(p.read_text()) for p in SHARED.glob("zoo/*/manifest.json")}
MODELS = sorted(name for name, m in MANIFESTS.items() if m["group"] in ("classify", "style"))
COMPILERS = {
    "squeezenet": "gcc",
    "shufflenet": "gcc",
    "mobilenet_v2": "clang",
    "style_crayon": "clang",
}
ZIG = f"{sys.executable} -m ziglang"
CROSS = {
    "aarch64": (["CC=" + ZIG + " cc -target aarch64-linux-musl"], ["qemu-aarch64"]),
    "wasm": (["CC=" + ZIG + " cc -target wasm32-wasi -msimd128"], ["node", APPS / "wasi.mjs"]),
}


def make(folder, *settings):
    call("make", "-C", folder, f"CFLAGS={' '.join(STRICT)}", *settings)


@pytest.fixture(scope="module")
def exported(zoo, tmp_path_factory):
    """A function from a zoo model's name to its export."""

    @cache
    def export(name):
        folder = tmp_path_factory.mktemp(name)
        shapes = {blob: x.shape for blob, x in inputs_in(zoo(name)).items()}
        netbrew.export_c(netbrew.Model.load(zoo(name)), folder, shapes=shapes)
        return folder

    return export


def assert_recorded_answers(name, outputs):
    compare = runpy.run_path(str(SHARED / "zoo" / "run.py"))["compare"]
    specs = [spec for spec in MANIFESTS[name]["outputs"] if "index" in spec]
    assert len(specs) == len(outputs) > 0
    with np.load(SHARED / "zoo" / name / "expected.npz") as expected:
        for spec in specs:
            assert compare(spec, outputs[spec["index"]], expected[spec["key"]]) <= 1


@pytest.mark.parametrize("name", [name for name in MODELS if name not in COMPILERS])
def test_the_zoo_with_the_baseline_kernels(exported, zoo, name):
    """Compiling is most of the time, and this is a quarter of what `make` compiles."""
    folder = exported(name)
    build_quickly(folder, "-O1")
    assert_recorded_answers(name, through_demo(folder, inputs_in(zoo(name)).values()))
    (folder / "model.weights").unlink()


@pytest.mark.parametrize(("name", "compiler"), COMPILERS.items())
def test_the_zoo_as_make_builds_it(exported, zoo, name, compiler):
    folder = exported(name)
    make(folder, f"CC={compiler}")
    assert_recorded_answers(name, through_demo(folder, inputs_in(zoo(name)).values()))

    symbols = [line.split()[-2:] for line in call("nm", folder / "libmodel.a").splitlines()]
    kinds = {symbol[1]: symbol[0] for symbol in symbols if len(symbol) == 2}
    assert set(kinds.values()) <= set("TtRrU"), "something can be written to"
    assert all(symbol.startswith("model_") for symbol, kind in kinds.items() if kind in "TR")
    assert not {"malloc", "calloc", "realloc", "pthread_create"} & set(kinds)
    if name == "squeezenet":
        assert code_bytes(folder) < 115_000


@pytest.mark.parametrize("target", CROSS)
@pytest.mark.parametrize("name", ["squeezenet", "mobilenet_v2"])
def test_other_processors(exported, zoo, name, target):
    folder, (settings, runner) = exported(name), CROSS[target]
    make(folder, *settings, f"EMBED={int(name == 'squeezenet')}")
    outputs = through_demo(folder, inputs_in(zoo(name)).values(), *runner, folder / "demo")
    assert_recorded_answers(name, outputs)


@pytest.mark.parametrize("target", CROSS)
def test_quantised_results_are_the_same_bytes_on_other_processors(tmp_path, target):
    net = Net(0)
    net.input("y", 1, 3, 19, 21)
    layers = [(3, 40, 3, 1), (1, 40, 3, 40), (40, 70, 1, 1), (70, 33, 3, 1), (33, 33, 1, 1)] * 2
    for index, (inputs, outputs, side, group) in enumerate(layers):
        net.weight(outputs, 33 if index == 5 else inputs, side, side, name=f"w{index}")
        net.weights[f"w{index}_s"] *= 1.7  # so that the signal keeps its strength
        net.add("Conv", f"y w{index}", "z", kernel=side, pad=side // 2, group=group)
        net.requantise("z")
        net.add(*(("Add", "y z") if inputs == outputs else ("Copy", "z")))
        net.requantise("y")
    for kind in "MaxPool", "AveragePool":
        net.add(kind, "y", kernel=2)
        net.requantise("y")
    model = model_of(net.ops, net.weights)
    extras.set_input_dtypes(model.predict_net, {"y_q": np.dtype(np.uint8)})
    netbrew.export_c(model, tmp_path, shapes={"y_q": net.inputs["y_q"].shape})
    [expected], (settings, runner) = netbrew.Predictor(model).run(net.inputs), CROSS[target]
    assert len(np.unique(expected)) > 30
    make(tmp_path, *settings)
    # With sdot, and without it.
    for processor in (["-cpu", "max"], ["-cpu", "cortex-a53"]) if target == "aarch64" else ([],):
        demo = *runner, *processor, tmp_path / "demo"
        np.testing.assert_array_equal(
            through_demo(tmp_path, net.inputs.values(), *demo), [expected]
        )


@pytest.mark.parametrize("name", kernels.includes(kernels.source("catalog.h")))
def test_each_file_of_kernels_compiles_without_the_others(name):
    call("gcc", *STRICT, "-fsyntax-only", "-include", kernels.SOURCES / name, "-xc", os.devnull)


def test_under_sanitizers(exported):
    """The first has many kinds of kernel, and the second the oddest views."""
    for name in "shufflenet", "style_crayon":
        folder = exported(name)
        demo = build_quickly(folder, "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
        assert "made-up input 0: ok" in call(demo)


def test_two_models_in_one_cpp_app_built_by_cmake(tmp_path):
    weights = {"w": normal(32, 16, 3, 3), "b": normal(32)}
    edges = model_of([op("Conv", "x w b", "y", kernel=3, pad=1)], weights)
    scores = model_of([op("AveragePool", "x", "p", global_pooling=1), op("Softmax", "p", "y")])
    x = normal(1, 16, 32, 32) / 10
    netbrew.export_c(edges, tmp_path / "edges", shapes={"x": x.shape}, prefix="edges")
    netbrew.export_c(scores, tmp_path / "scores", shapes={"x": (1, 32, 32, 32)}, prefix="scores")

    build = tmp_path / "build"
    options = [f"-DEXPORTS={tmp_path}", "-DEDGES_EMBED=ON", "-DSCORES_EMBED=ON"]
    flags = [f"-DCMAKE_{language}_FLAGS={' '.join(STRICT)}" for language in ("C", "CXX")]
    call("cmake", "-S", APPS, "-B", build, *options, *flags)
    call("cmake", "--build", build)
    x.tofile(tmp_path / "x")
    parts, *printed = call(build / "two_models", tmp_path / "x").split()

    expected = netbrew.Predictor(scores).run(netbrew.Predictor(edges).run([x]))
    assert_close([np.array(printed, np.float32).reshape(1, 32, 1, 1)], expected)
    assert int(parts) == 3


def test_cmake_builds_the_demo_by_itself(tmp_path):
    netbrew.export_c(model_of([op("Relu", "x", "y")]), tmp_path / "a folder", shapes={"x": [5]})
    call("cmake", "-S", tmp_path / "a folder", "-B", tmp_path / "build")
    call("cmake", "--build", tmp_path / "build")
    assert "made-up input 0: ok" in call(tmp_path / "build" / "demo")
