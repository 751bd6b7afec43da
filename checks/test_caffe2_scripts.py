"""Scripts in Caffe2's API build the same nets here as on the real Caffe2, and get its numbers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

CHECKS = Path(__file__).parent


def results_of(python, script, folder, path):
    folder.mkdir()
    command = [python, CHECKS / script, "results.json"]
    subprocess.run(command, cwd=folder, env={**os.environ, "PYTHONPATH": path}, check=True)
    return json.loads((folder / "results.json").read_text())


@pytest.mark.parametrize("script", ["caffe2_scripts.py", "caffe2_tutorials.py"])
def test_scripts_do_what_they_did(script, oracle, tmp_path):
    ours = results_of(sys.executable, script, tmp_path / "ours", str(CHECKS.parent))
    real = results_of(oracle, script, tmp_path / "real", "")
    for name, built in real["built"].items():
        assert ours["built"][name] == built, name
    for name, numbers in real["numbers"].items():
        np.testing.assert_allclose(ours["numbers"][name], numbers, 1e-3, 1e-5, err_msg=name)
