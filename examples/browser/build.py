"""Make a web page that classifies photos in the browser, with WebAssembly.

    pip install ziglang
    python examples/timm_resnet.py resnet18
    python examples/browser/build.py resnet18 site
    python -m http.server --directory site

The model must carry its preprocessing: see `netbrew export --help`.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import netbrew
from netbrew.preprocessing import fixed_shape

HERE = Path(__file__).parent
COMPILER = [sys.executable, "-m", "ziglang", "cc", "-target", "wasm32-wasi", "-msimd128"]
FLAGS = ["-O2", "-fPIC", "-fno-asynchronous-unwind-tables"]  # the Makefile's: zig reuses its libc
LINK = ["-mexec-model=reactor", *(f"-Wl,--export=model_{f}" for f in ("init", "run", "explain"))]


def build(model: netbrew.Model, site: Path) -> None:
    # With the arithmetic in the net, the page only has to resize and crop.
    baked = model if model.baked_preprocessing else model.bake_preprocessing()
    shape = fixed_shape(baked.preprocessing)
    shapes = {netbrew.Predictor(baked).inputs[0]: shape} if shape else {}
    with tempfile.TemporaryDirectory() as folder:
        netbrew.export_c(baked, folder, shapes=shapes, threads=1)
        sources = ["src/runtime.c", "src/kernels/variant_baseline.c"]
        command = [*COMPILER, *FLAGS, *LINK, *sources, "-o", "model.wasm"]
        subprocess.run(command, cwd=folder, check=True)
        site.mkdir(parents=True, exist_ok=True)
        for name in "model.wasm", "model.weights", "model.json":
            shutil.copy(Path(folder, name), site)
    for name in "index.html", "page.js", "model.js":
        shutil.copy(HERE / name, site)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", type=Path, help="a classifier, as netbrew.Model.load takes it")
    parser.add_argument("site", type=Path, help="the folder to write")
    arguments = parser.parse_args()
    try:
        build(netbrew.Model.load(arguments.model), arguments.site)
    except netbrew.NetbrewError as error:
        sys.exit(str(error))
    print(f"Now: python -m http.server --directory {arguments.site}")
