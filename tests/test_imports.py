"""What importing does: it leaves all that is slow for later, and notices a hidden package."""

import os
import pickle
import shutil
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
    "exporter.caffe",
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


def test_a_distribution_that_has_overwritten_a_package_is_named(tmp_path):
    for package in ("netbrew", "netdef", "interpreter"):
        (tmp_path / package).mkdir()
    shutil.copy(ROOT / "netbrew/__init__.py", tmp_path / "netbrew")
    shutil.copy(ROOT / "netbrew/_hiding.py", tmp_path / "netbrew")
    shutil.copy(ROOT / "netdef/__init__.py", tmp_path / "netdef")
    (tmp_path / "interpreter/__init__.py").write_text("from .core import chat")
    (tmp_path / "chatty-1.dist-info").mkdir()
    (tmp_path / "chatty-1.dist-info/METADATA").write_text("Name: chatty")
    (tmp_path / "chatty-1.dist-info/top_level.txt").write_text("interpreter")
    command = [sys.executable, "-c", "import netbrew"]
    result = subprocess.run(command, cwd=tmp_path, stderr=subprocess.PIPE)
    assert b"chatty has overwritten netbrew's own package 'interpreter'" in result.stderr


@pytest.mark.parametrize("module", [netbrew, netbrew.data, netbrew.optimizer])
def test_public_classes_print_and_pickle_under_their_public_names(module):
    for name in set(module.__all__) - {"Tensor"}:
        if isinstance(kind := getattr(module, name), type):
            assert f"{kind.__module__}.{kind.__qualname__}" == f"{module.__name__}.{name}"
            assert pickle.loads(pickle.dumps(kind)) is kind


def test_names_that_wait_are_listed_like_the_others():
    assert set(netbrew.__all__) <= set(dir(netbrew))
    assert not hasattr(netbrew, "shrinks")
