"""netbrew, installed as users install it, and used from outside the checkout."""

import ast
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = ROOT / "pyproject.toml"

USE = """
import numpy as np, netbrew
from caffe2.python import brew, model_helper, workspace

model = model_helper.ModelHelper("tiny")
brew.relu(model, brew.conv(model, "x", "conv", 3, 4, kernel=3), "y")
workspace.RunNetOnce(model.param_init_net)
workspace.FeedBlob("x", x := np.random.rand(1, 3, 8, 8).astype(np.float32))
workspace.RunNetOnce(model.net)
weights = {name: workspace.FetchBlob(name) for name in workspace.Blobs()}
netbrew.export(weights, model.net, inputs=["x"]).save("tiny")

predictor = netbrew.Predictor("tiny")
np.testing.assert_allclose(predictor.run([x])[0], weights["y"], atol=1e-5)
print(predictor.backend)
"""


def run(*command, cwd, check=True, **environment):
    environment = os.environ | {"PYTHONPATH": ""} | environment
    done = subprocess.run(
        command, cwd=cwd, env=environment, input="", capture_output=True, text=True
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def new_environment(folder):
    venv.create(folder / "env", with_pip=True)
    return folder / "env" / "bin"


def test_a_wheel_built_from_the_source_archive(tmp_path):
    run("git", "clone", ROOT, "clone", cwd=tmp_path)
    run(sys.executable, "-m", "uv", "build", "--out-dir", "dist", "clone", cwd=tmp_path)
    [wheel], programs = tmp_path.glob("dist/*-py3-none-*.whl"), new_environment(tmp_path)
    run(programs / "pip", "install", "--no-compile", wheel, cwd=tmp_path)

    assert run(programs / "python", "-c", USE, cwd=tmp_path).stdout == "native\n"
    export = [programs / "netbrew", "export", "tiny", "--shape", "x=1,3,8,8"]
    run(*export, "in_c", "--to", "c", cwd=tmp_path)
    assert (tmp_path / "in_c" / "Makefile").exists()
    assert "[onnx]" in run(*export, "tiny.onnx", cwd=tmp_path, check=False).stderr


def test_from_git_with_no_compiler_and_the_oldest_dependencies(tmp_path):
    [needs] = re.findall(r"^dependencies = (\[.*?\])", PROJECT.read_text("utf-8"), re.M | re.S)
    oldest = [f"{need.replace('>=', '==')}.*" for need in ast.literal_eval(needs)]
    programs = new_environment(tmp_path)
    install = [programs / "pip", "install", "--no-compile", f"git+{ROOT.as_uri()}"]
    run(*install, *oldest, cwd=tmp_path, CC="no-such-compiler")

    assert run(programs / "python", "-c", USE, cwd=tmp_path).stdout == "native\n"
    assert "Conv" in run(programs / "netbrew", "inspect", "tiny", cwd=tmp_path).stdout

    run(*install, "--force-reinstall", "--no-deps", cwd=tmp_path, NETBREW_PLATFORM="any")
    assert run(programs / "python", "-c", USE, cwd=tmp_path).stdout == "numpy\n"
    bench = [programs / "netbrew", "bench", "tiny", "--shape", "x=1,3,8,8", "--backend", "native"]
    assert "install gcc or clang" in run(*bench, cwd=tmp_path, check=False).stderr
