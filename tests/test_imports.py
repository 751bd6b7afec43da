"""What importing does: it leaves all that is slow for later, and notices a hidden package."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import netbrew

ROOT = Path(__file__).parents[1]
SLOW = (
    *("scipy", "onnx", "PIL", "rich", "typer", "matplotlib", "numpy.random", "hashlib", "zipfile"),
    *("exporter.c", "exporter.onnx", "exporter.shrinking", "predictor.ir", "predictor.plan"),
    *("interpreter.ops.conv", "netbrew.data", "netbrew.cli", "netbrew.drawing"),
)
# numpy 1 imports numpy.random itself.
SCRIPT = "import sys, numpy; before = set(sys.modules); {}; print(*set(sys.modules) - before)"


@pytest.mark.parametrize(
    ("statement", "unneeded"),
    [
        ("import netbrew", ("interpreter", "predictor", "exporter", "netdef.formats")),
        ("from netbrew import Model, Predictor", ("netbrew.builder",)),
        ("from caffe2.python import brew, core, workspace", ("predictor", "netdef.model")),
    ],
)
def test_what_is_slow_or_unneeded_is_left_unimported(statement, unneeded):
    command = [sys.executable, "-c", SCRIPT.format(statement)]
    imported = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert "netbrew" in imported
    assert not {*SLOW, *unneeded}.intersection(imported)


@pytest.mark.parametrize(
    ("package", "hidden"), [("netbrew", "predictor"), ("caffe2.python.core", "netdef")]
)
def test_a_script_that_hides_a_package_is_named(tmp_path, package, hidden):
    (tmp_path / f"{hidden}.py").touch()
    path = {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, ROOT)))}
    command = [sys.executable, "-c", f"import {package}"]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | path, stderr=subprocess.PIPE)
    assert f"{hidden}.py hides netbrew's own package".encode() in result.stderr


def test_names_that_wait_are_listed_like_the_others():
    assert set(netbrew.__all__) <= set(dir(netbrew))
    assert not hasattr(netbrew, "shrinks")
