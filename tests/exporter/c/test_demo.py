"""Exported models, compiled and run."""

import json
import shutil

import numpy as np
import pytest

import netbrew
from exporter.shrinking.forms import Int8Weight
from netdef import extras
from netdef.arguments import make_operator
from netdef.tensors import Int8Tensor
from predictor.plan import bottlenecks
from tests.support.nets import assert_close, model_of, normal, op
from tests.support.standalone import (
    attempt,
    build_quickly,
    call,
    manifest,
    needs_cc,
    through_demo,
)

pytestmark = needs_cc


def exported(model, folder, inputs, *flags, **options):
    """Checks that the demo gives the reference's outputs."""
    netbrew.export_c(model, folder, shapes={n: x.shape for n, x in inputs.items()}, **options)
    build_quickly(folder, *flags)
    expected = netbrew.Predictor(model, backend="reference").run(inputs)
    assert_close(through_demo(folder, inputs.values()), expected)
    return folder


def test_layers_that_run_as_one_keep_their_own_activations(tmp_path, monkeypatch):
    monkeypatch.setattr(bottlenecks, "CACHED", 0)
    ops = [op("Conv", "x e", "y", kernel=1), op("Tanh", "y", "y")]
    ops += [op("Conv", "y d", "y", kernel=3, group=16), op("Swish", "y", "y")]
    ops += [op("Conv", "y p", "y", kernel=1), op("Sigmoid", "y", "y")]
    weights = {"e": normal(16, 4, 1, 1), "d": normal(16, 1, 3, 3), "p": normal(4, 16, 1, 1)}
    exported(model_of(ops, weights), tmp_path, {"x": normal(1, 4, 7, 7)})
    assert (tmp_path / "src" / "kernels" / "bottleneck.c").exists()


def test_a_made_up_sample_suits_a_small_table(tmp_path):
    model = model_of([op("Gather", "table x")], {"table": normal(3, 8)})
    extras.set_input_dtypes(model.predict_net, {"x": np.dtype(np.int64)})
    exported(model, tmp_path, {"x": np.array([2, 0, 1, 2])})


FLOATS, BYTES = normal(2, 3), np.arange(6, dtype=np.uint8).reshape(2, 3) * 50


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two inputs and two outputs, with bundled inputs."""
    ops = [op("Cast", "b", "c", to=1), op("Add", "a c", "s"), op("FC", "s w bias", "y")]
    ops += [op("Transpose", "b", "t")]
    model = model_of(ops, {"w": normal(4, 3), "bias": normal(4)}, ["y", "t"], ["a", "b"])
    model = netbrew.bundle_inputs(model, [(FLOATS, BYTES), (-FLOATS, BYTES)])
    return exported(model, tmp_path_factory.mktemp("pair"), {"a": FLOATS, "b": BYTES})


def test_each_tensor_may_have_a_file_of_its_own(pair, tmp_path):
    FLOATS.tofile(tmp_path / "a")
    BYTES.tofile(tmp_path / "b")
    call(pair / "demo", "a", "b", "y", "t", cwd=tmp_path)
    y, t = through_demo(pair, [FLOATS, BYTES])
    assert (tmp_path / "y").read_bytes() == y.tobytes()
    assert (tmp_path / "t").read_bytes() == t.tobytes() == BYTES.T.tobytes()


@pytest.mark.parametrize("size", [0, 29, 31, 158])
def test_an_input_of_the_wrong_size_is_refused(pair, tmp_path, size):
    (tmp_path / "x").write_bytes(bytes(size))
    result = attempt(pair / "demo", "x", "y", cwd=tmp_path)
    assert result.returncode == 1 and not (tmp_path / "y").exists()
    assert f"x has {size} bytes, but should have 30" in result.stderr
    assert "'a' as float32[2, 3]\n  'b' as uint8[2, 3]" in result.stderr


def test_a_missing_file_and_a_wrong_number_of_them(pair, tmp_path):
    assert "nowhere: No such file" in attempt(pair / "demo", "nowhere", "y", cwd=tmp_path).stderr
    assert "2 input(s) and 2 output(s)\nusage:" in attempt(pair / "demo", "x").stderr


def test_with_no_arguments_it_checks_the_bundled_inputs(pair, tmp_path):
    first, second, latency = call(pair / "demo").splitlines()
    assert (first, second) == ("bundled input 0: ok", "bundled input 1: ok")
    assert latency.startswith("latency: ")

    copy = shutil.copytree(pair, tmp_path / "copy")
    with (copy / "samples.bin").open("r+b") as file:
        file.seek(-10, 2)
        file.write(np.float32("nan").tobytes())
    result = attempt(copy / "demo")
    assert result.returncode == 1 and "bundled input 1: 'y' differs" in result.stderr


def test_weights_that_changed_since_bundling_fail_the_check(tmp_path):
    model = model_of([op("Mul", "x w", "y")], {"w": normal(2, 3)})
    model = netbrew.bundle_inputs(model, [(FLOATS,)])
    model.init = model_of([], {"w": normal(2, 3, seed=1)}).init
    netbrew.export_c(model, tmp_path)
    assert "bundled input 0: 'y' differs" in attempt(build_quickly(tmp_path)).stderr


def test_outputs_that_are_inputs_constants_or_repeated(tmp_path):
    ops = [op("Concat", "x x", "y sizes", axis=1), op("Alias", "y", "same")]
    weights = {"w": np.array([7, -8, 1 << 40])}
    model = model_of(ops, weights, ["y", "x", "same", "w", "y"], ["x"])
    exported(model, tmp_path, {"x": FLOATS})
    assert call(tmp_path / "demo").startswith("made-up input 0: ok")


def test_a_quantised_output_is_bytes_with_a_grid(tmp_path):
    grid = {"Y_scale": 0.5, "Y_zero_point": 3}
    weights = {"q": Int8Tensor(BYTES, 0.5, 3)}
    ops = [op("Int8Sum", "q q", "y", **grid), op("Alias", "x", "z")]
    netbrew.export_c(model_of(ops, weights, ["y", "z"]), tmp_path, shapes={"x": [1]})
    build_quickly(tmp_path)
    y, _ = through_demo(tmp_path, [normal(1)])
    assert y.tolist() == [[0, 97, 197], [255, 255, 255]]
    assert "_OUTPUT_0_SCALE 0.5f\n" in (tmp_path / "model.h").read_text()


def test_names_stay_text(tmp_path):
    names = ['a"b\\', "*/ #error /*", "$(shell touch made)", "??/\n", "größe 🐈", "@prefix@ %s%n"]
    ops = [make_operator("Relu", [names[0]], [name]) for name in names[1:]]
    model = model_of(ops, outputs=names[1:])
    model.predict_net.name = "".join(names)
    exported(model, tmp_path, {names[0]: FLOATS}, "-trigraphs", prefix="faces")
    assert [port["name"] for port in manifest(tmp_path)["outputs"]] == names[1:]
    assert "touch" not in (tmp_path / "Makefile").read_text()
    assert "touch" not in (tmp_path / "CMakeLists.txt").read_text()

    macros = ["FACES_INPUT_0_NAME", *(f"FACES_OUTPUT_{i}_NAME" for i in range(5))]
    prints = "".join(f"fputs({macro}, stdout);" for macro in macros)
    main = f'#include <stdio.h>\n#include "faces.h"\nint main(void) {{ {prints} }}'
    (tmp_path / "names.c").write_text(main)
    call("cc", "-trigraphs", "names.c", "-o", "names", cwd=tmp_path)
    assert call(tmp_path / "names") == "".join(names)


@pytest.mark.parametrize(("precision", "share"), [("int8", 0.3), ("fp16", 0.55)])
def test_shrunk_weights_are_stored_small_and_widened(tmp_path, precision, share):
    def shrunk(weight, axis):
        if precision == "int8":
            return Int8Weight.nearest(weight, axis).expanded()
        return weight.astype(np.float16).astype(np.float32)

    weights = {"c": shrunk(normal(15, 3, 3, 7), 0), "t": shrunk(normal(15, 3, 3, 5), 3)}
    weights |= {"f": shrunk(normal(9, 125), 0), "b": normal(9)}
    ops = [
        op("Conv", "x c", "h", kernel=3, order="NHWC"),
        op("ConvTranspose", "h t", "i", kernel=3, stride=2, order="NHWC"),
        op("FC", "i f b", "y"),
    ]
    model = model_of(ops, weights)
    extras.set_json(model.predict_net, "weights", precision)
    exported(model, tmp_path, {"x": normal(1, 4, 4, 7)})
    floats = sum(weight.nbytes for weight in weights.values())
    assert (tmp_path / "model.weights").stat().st_size < share * floats


def test_every_half_is_widened_exactly(tmp_path):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    table = halves[~np.isnan(halves)].astype(np.float32).reshape(2, -1)
    model = model_of([op("Alias", "x", "y")], {"table": table}, ["table", "y"])
    extras.set_json(model.predict_net, "weights", "fp16")
    netbrew.export_c(model, tmp_path, shapes={"x": [1]})
    build_quickly(tmp_path)
    assert manifest(tmp_path)["weights_bytes"] == 64 + table.size * 2
    assert through_demo(tmp_path, [normal(1)])[0].tobytes() == table.tobytes()


def test_baked_preprocessing_takes_pixels_and_is_described(tmp_path):
    plain = model_of([op("AveragePool", "x", "y", global_pooling=1)], inputs=["x"])
    model = netbrew.Model(plain.init, plain.predict_net)
    data = netbrew.data
    model.labels = ["blue", "grün", "red"]
    model.preprocessing = [
        data.CenterCrop(40),
        data.RgbToBgr(is_hwc=True),
        data.Normalize([1, 2, 3], [4, 5, 6]),
        data.HWC2CHW(),
    ]
    pixels = np.random.default_rng(0).integers(0, 256, (1, 40, 40, 3), np.uint8)
    exported(model.bake_preprocessing(), tmp_path, {"pixels": pixels})
    about = json.loads((tmp_path / "model.json").read_bytes())
    assert about["inputs"] == [{"name": "pixels", "dtype": "uint8", "shape": [1, 40, 40, 3]}]
    assert about["labels"] == model.labels
    assert about["preprocessing"] == [{"name": "CenterCrop", "arguments": {"size": 40}}]


def test_tables_that_are_too_long_for_16_bits(tmp_path):
    weights = {f"w{width}": normal(width + 1, width, 1, 1) / width**0.5 for width in range(1, 150)}
    ops = [op("Conv", f"y {name}", "y", kernel=1) for name in weights]
    exported(model_of(ops, weights), tmp_path, {"y": normal(1, 1, 2, 2)})
    assert "#define NB_PLACE int32_t" in (tmp_path / "src" / "runtime.c").read_text()
