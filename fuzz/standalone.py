"""Fuzz the check of an exported weights file: python -m fuzz.standalone [-max_total_time=600]

It is C, so this needs clang with libFuzzer. An input that fails is left in the current folder.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import netbrew
from netdef.arguments import make_operator
from netdef.init_net import InitNet
from netdef.model import Model
from netdef.proto import NetDef

SHAPES = {"x": [1, 3]}
FLAGS = ["-O1", "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]


def tiny_model(bias: float = 0.5) -> Model:
    weight = np.arange(6, dtype=np.float32).reshape(2, 3)
    init = InitNet.from_blobs({"w": weight, "b": np.array([bias, -1], np.float32)})
    return Model(init, NetDef(op=[make_operator("FC", ["x", "w", "b"], ["y"])]))


def main(*options: str) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder, target = Path(name), Path(__file__).with_suffix(".c").resolve()
        netbrew.export_c(tiny_model(), folder, shapes=SHAPES)
        sources = [target, "src/runtime.c", "src/kernels/variant_baseline.c"]
        command = ["clang", *FLAGS, "-DNB_BASELINE_ONLY", "-I.", *sources, "-o", "fuzzer"]
        subprocess.run(command, cwd=folder, check=True)
        (corpus := folder / "corpus").mkdir()
        shutil.copy(folder / "model.weights", corpus)
        defaults = ["-max_total_time=600", "-use_value_profile=1"]
        return subprocess.call([folder / "fuzzer", corpus, *defaults, *options])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
