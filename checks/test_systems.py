"""From a photo to labels on each system that can be run here, and builds for the others."""

import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import netbrew
from netbrew import data
from netdef.arguments import make_operator
from tests.support.nets import assert_close
from tests.support.standalone import STRICT, call

ZIG = f"{sys.executable} -m ziglang"
RUNNERS = {
    "x86_64-windows-gnu": ["wine"],
    "arm-linux-musleabihf": ["qemu-arm"],
    "aarch64-linux-musl": ["qemu-aarch64"],
    "wasm32-wasi -msimd128": ["node", Path(__file__).with_name("apps") / "wasi.mjs"],
}
STEPS = [
    data.Decode(to_pil=True),
    data.Resize(256, data.Inter.BICUBIC),
    data.CenterCrop(224),
    data.RgbToBgr(),
    data.Normalize([104, 117, 123], [1, 1, 1]),
    data.HWC2CHW(),
]


@pytest.fixture(scope="module")
def app(zoo, shared, tmp_path_factory):
    """SqueezeNet, which also gives back its input: its export, with a photo, and the answers."""
    model, folder = netbrew.Model.load(zoo("squeezenet")), tmp_path_factory.mktemp("app")
    model.preprocessing, model.labels = STEPS, [f"größe {number}" for number in range(1000)]
    model.predict_net.op.append(make_operator("Copy", ["data"], ["prepared"]))
    model.predict_net.external_output.append("prepared")
    netbrew.export_c(model, folder, shapes={"data": (1, 3, 224, 224)})

    cup = np.load(shared / "zoo" / "photo.npy")[::-1].transpose(1, 2, 0).astype(np.uint8)
    Image.fromarray(cup).save(folder / "cup.ppm")
    x = model.preprocessing((folder / "cup.ppm").read_bytes())[None]
    return folder, netbrew.Predictor(model, backend="reference").run([x])


def build(folder, compiler, has_threads=True):
    settings = [f"CC={compiler}", f"AR={ZIG} ar", f"CFLAGS={' '.join(STRICT)}"]
    call("make", "-C", folder, *settings, "EMBED=1", f"POOL={int(has_threads)}")
    return folder / ("demo.exe" if "windows" in compiler else "demo")


def assert_weights_are_aligned(demo, folder):
    """Each format loads a section at an address that is as aligned as its place in the file."""
    assert demo.read_bytes().index((folder / "model.weights").read_bytes()) % 64 == 0


def assert_answers(app, *demo):
    folder, (scores, prepared) = app
    call(*demo, folder / "cup.ppm", folder / "out.bin")
    got = np.fromfile(folder / "out.bin", np.float32)
    np.testing.assert_array_equal(got[scores.size :], prepared.ravel())
    assert_close([got[: scores.size].reshape(scores.shape)], [scores])


@pytest.mark.parametrize("target", RUNNERS)
def test_a_photo_on_other_systems(app, wine, target):
    folder, has_threads = app[0], "wasm" not in target
    demo = build(folder, f"{ZIG} cc -target {target}", has_threads)
    assert_answers(app, *RUNNERS[target], demo, "--threads", 3 if has_threads else 1)
    if has_threads:
        assert_weights_are_aligned(demo, folder)


@pytest.mark.parametrize("processor", ["aarch64", "x86_64"])
def test_macos_links(app, processor):
    demo = build(app[0], f"{ZIG} cc -target {processor}-macos")
    assert demo.read_bytes()[:4] == b"\xcf\xfa\xed\xfe"
    assert_weights_are_aligned(demo, app[0])


def test_the_pool_under_the_thread_sanitizer(app):
    sources = ["demo.c", "src/runtime.c", "src/pool.c", "src/kernels/variant_baseline.c"]
    flags = ["-O1", "-fsanitize=thread", "-DNB_BASELINE_ONLY", "-DMODEL_HAS_POOL", "-pthread"]
    call("gcc", *STRICT, *flags, *sources, "-lm", "-o", "demo", cwd=app[0])
    assert_answers(app, app[0] / "demo", "--threads", 4)
    best = app[1][0].argmax()
    assert call(app[0] / "demo", app[0] / "cup.ppm").splitlines()[0].endswith(f"größe {best}")
