"""Importing costs little more than numpy and protobuf do, because all that is slow waits."""

import subprocess
import sys
from pathlib import Path

import pytest

import netbrew

SLOW = (
    *("scipy", "onnx", "PIL", "rich", "typer", "matplotlib", "numpy.random", "hashlib", "zipfile"),
    *("exporter.c", "exporter.onnx", "exporter.shrinking", "predictor.graph", "predictor.plan"),
    *("interpreter.ops.conv", "netbrew.data", "netbrew.cli", "netbrew.drawing"),
)
# numpy 1 imports numpy.random itself.
SCRIPT = "import sys, numpy; before = set(sys.modules); {}; print(*set(sys.modules) - before)"


@pytest.mark.parametrize(
    "statement", ["import netbrew", "from caffe2.python import brew, core, model_helper, workspace"]
)
def test_what_is_slow_is_left_unimported(statement):
    command = [sys.executable, "-c", SCRIPT.format(statement)]
    imported = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True).split()
    assert "netbrew" in imported
    assert not set(SLOW).intersection(imported)


def test_names_that_wait_are_listed_like_the_others():
    assert set(netbrew.__all__) <= set(dir(netbrew))
    assert not hasattr(netbrew, "shrinks")
