"""Building exported C, and running its demo."""

import json
import shutil
import subprocess

import numpy as np
import pytest

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
STRICT = ["-Wall", "-Wextra", "-Werror"]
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


def through_demo(folder, inputs, *demo):
    """The outputs for some arrays. `demo` is the command, if it is not the folder's own."""
    given, made = folder / "input.bin", folder / "output.bin"
    given.write_bytes(b"".join(x.tobytes() for x in inputs))
    made.unlink(missing_ok=True)
    call(*demo or [folder / "demo"], given, made)
    with made.open("rb") as file:
        outputs = [
            np.fromfile(file, port["dtype"], int(np.prod(port["shape"]))).reshape(port["shape"])
            for port in manifest(folder)["outputs"]
        ]
        assert not file.read()
    return outputs
