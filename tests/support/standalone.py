"""Building exported C, and running its demo."""

import json
import math
import re
import shutil
import subprocess

import numpy as np
import pytest

import netbrew
from netdef.tensors import array_of
from tests.support.nets import assert_close

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
STRICT = ["-Wall", "-Wextra", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
LIBRARY = ["-DNB_BASELINE_ONLY", "src/runtime.c", "src/kernels/variant_baseline.c", "-lm"]


def call(*command, cwd=None):
    """What a command prints. It must succeed."""
    result = attempt(*command, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def attempt(*command, cwd=None):
    words = list(map(str, command))
    return subprocess.run(words, cwd=cwd, capture_output=True, text=True, errors="replace")


def build_quickly(folder, *flags):
    """The demo, with one variant of the kernels and no optimisation."""
    call("cc", *STRICT, *flags, "demo.c", *LIBRARY, "-o", "demo", cwd=folder)
    return folder / "demo"


def manifest(folder):
    return json.loads((folder / "model.json").read_text())


def attempt_demo(folder, inputs, *demo):
    """`demo` is the command, if it is not the folder's own."""
    inputs, given, made = list(inputs), folder / "input.bin", folder / "output.bin"
    given.write_bytes(b"".join(x.tobytes() for x in inputs))
    made.unlink(missing_ok=True)
    flags = []
    for port, x in zip(manifest(folder)["inputs"], inputs, strict=False):
        if "min_shape" in port:
            flags += "--shape", f"{port['name']}={','.join(map(str, x.shape))}"
    return attempt(*demo or [folder / "demo"], *flags, given, made)


def through_demo(folder, inputs, *demo):
    """The outputs for some arrays."""
    result, ports = attempt_demo(folder, inputs, *demo), manifest(folder)["outputs"]
    assert result.returncode == 0, result.stdout + result.stderr
    reported = [json.loads(x) for x in re.findall(r" as \w+(\[.*\])$", result.stderr, re.M)]
    shapes = reported or [port["shape"] for port in ports]
    with (folder / "output.bin").open("rb") as file:
        outputs = [
            np.fromfile(file, port["dtype"], math.prod(shape)).reshape(shape)
            for port, shape in zip(ports, shapes, strict=True)
        ]
        assert not file.read()
    return outputs


def assert_agrees(model, folder, inputs, *demo, tolerance=1e-5):
    """The demo gives the reference's outputs for a dict of arrays."""
    ports = manifest(folder)
    names = [port["name"] for port in ports["outputs"]]
    expected = map(array_of, netbrew.Predictor(model, backend="reference").run(inputs, names))
    arrays = [np.asarray(inputs[port["name"]], port["dtype"]) for port in ports["inputs"]]
    outputs = through_demo(folder, arrays, *demo)
    padded = [np.array(y, ndmin=got.ndim) for y, got in zip(expected, outputs, strict=True)]
    assert_close(outputs, padded, tolerance)
