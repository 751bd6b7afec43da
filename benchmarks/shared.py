"""The model zoo, today's ONNX models and the real Caffe2, all from ../shared."""

import fcntl
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

import netbrew
from netbrew import brew

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
CLASSIFIERS = ("lenet", "squeezenet", "mobilenet_v2", "resnet50", "vgg19")
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}


@cache
def caffe2_python() -> str:
    """A Python with the real Caffe2, installed on first use."""
    setup = ["sh", str(SHARED / "oracle" / "setup")]
    return subprocess.check_output(setup, text=True, cwd=tempfile.gettempdir()).split()[-1]


def zoo_folder(name: str) -> Path:
    """A folder with a zoo model's two nets and its inputs."""

    def write(folder: Path) -> None:
        command = [sys.executable, str(SHARED / "zoo" / "run.py"), name, "--write", str(folder)]
        subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": str(ROOT)})

    return _kept(name, write)


def model_folder(name: str) -> Path:
    """As `zoo_folder`, which lacks a LeNet."""
    return _kept(name, _write_lenet) if name == "lenet" else zoo_folder(name)


def modern_group(*groups: str) -> list[str]:
    """The names of those ONNX models in ../shared/modern."""
    listed = json.loads((SHARED / "modern" / "models.json").read_text())
    return [name for name, model in listed.items() if model["group"] in groups]


def modern_file(name: str) -> Path:
    def write(folder: Path) -> None:
        command = [sys.executable, str(SHARED / "modern" / "write.py"), str(folder), name]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    return _kept(f"modern-{name}", write, last=f"{name}.npz") / f"{name}.onnx"


def modern_calls(name: str) -> list[dict[str, np.ndarray]]:
    """The inputs of each of its calls: one, or many of different sizes."""
    calls: dict[int, dict[str, np.ndarray]] = {}
    with np.load(modern_file(name).with_suffix(".npz")) as arrays:
        for key, array in arrays.items():
            number, _, blob = key.partition("/")
            calls.setdefault(int(number), {})[blob] = array
    return [calls[number] for number in sorted(calls)]


def _kept(name: str, write: Callable[[Path], None], last: str = "inputs.json") -> Path:
    """A folder that is written once, by whichever process asks first, and kept for later runs."""
    folder = Path(tempfile.gettempdir(), "netbrew-zoo", name)
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / last).exists():
            write(folder)
    return folder


def _write_lenet(folder: Path) -> None:
    model = netbrew.ModelHelper("lenet")
    top = brew.conv(model, "data", "conv1", dim_in=1, dim_out=20, kernel=5)
    top = brew.max_pool(model, top, "pool1", kernel=2, stride=2)
    top = brew.conv(model, top, "conv2", dim_in=20, dim_out=50, kernel=5)
    top = brew.max_pool(model, top, "pool2", kernel=2, stride=2)
    top = brew.relu(model, brew.fc(model, top, "fc3", dim_in=800, dim_out=500), "relu3")
    brew.softmax(model, brew.fc(model, top, "fc4", dim_in=500, dim_out=10), "softmax")
    workspace = netbrew.Workspace(seed=0)
    workspace.run(model.param_init_net)
    workspace["data"] = np.random.default_rng(0).random((1, 1, 28, 28), np.float32)
    netbrew.export(workspace, model.net, inputs=["data"]).save(folder)
    np.save(folder / "input.npy", workspace["data"])
    (folder / "inputs.json").write_text(json.dumps({"data": "input.npy"}))


def inputs_in(folder: Path) -> dict[str, np.ndarray]:
    files = json.loads((folder / "inputs.json").read_text())
    return {name: np.load(folder / file) for name, file in files.items()}
