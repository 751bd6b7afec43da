"""Make a web page that classifies photos in the browser, with WebAssembly.

    pip install ziglang
    python examples/timm_resnet.py resnet18
    python examples/browser/build.py resnet18 site --weights int8
    python -m http.server --directory site

The model must carry its preprocessing. Other flags go to `netbrew export`, such as these:

    --weights int8 or fp16          a smaller download
    --quantize --calibrate PHOTOS   the same, computing in integers
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
EXPORT = [sys.executable, "-m", "netbrew", "export"]
COMPILER = [sys.executable, "-m", "ziglang", "cc", "-target", "wasm32-wasi", "-msimd128"]
FLAGS = ["-O2", "-fPIC", "-fno-asynchronous-unwind-tables"]  # the Makefile's: zig reuses its libc
CALLS = "init", "prepare", "run", "explain"
LINK = ["-s", "-mexec-model=reactor", *(f"-Wl,--export=model_{name}" for name in CALLS)]


def build(model: Path, site: Path, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*EXPORT, model, folder, "--to", "c", "--threads", "1", *flags], check=True)
        if "model_prepare(" not in Path(folder, "model.h").read_text():
            sys.exit("The page needs fixed shapes, and preprocessing: see netbrew export --help.")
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
    parser.add_argument("model", type=Path, help="a classifier's folder or file")
    parser.add_argument("site", type=Path, help="the folder to write")
    arguments, flags = parser.parse_known_args()
    try:
        build(arguments.model, arguments.site, *flags)
    except subprocess.CalledProcessError as error:  # it has said why
        sys.exit(error.returncode)
    print(f"Now: python -m http.server --directory {arguments.site}")
