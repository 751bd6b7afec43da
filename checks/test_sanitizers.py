"""The kernels' tests again, on other builds of the library."""

import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
KERNELS = ROOT / "predictor" / "kernels"
TESTS = ["tests/predictor/kernels", "tests/predictor/runtime/test_native.py"]
TESTS += ["tests/caffe2/test_perfkernels.py"]

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


def build(library, variant, *flags):
    """A library whose only variant is that one."""
    rename = [] if variant == "baseline" else [f"-Dnb_{variant}=nb_baseline"]
    units = [KERNELS / f"{unit}.c" for unit in (f"variant_{variant}", "dispatch", "runner")]
    common = ["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-DNB_BASELINE_ONLY"]
    subprocess.run(["gcc", *common, *rename, *flags, *units, "-o", library, "-lm"], check=True)
    return str(library)


def run_tests(libraries, **environment):
    environment |= {"NETBREW_TEST_LIBRARIES": os.pathsep.join(libraries)}
    command = [sys.executable, "-m", "pytest", "-q", "-x", "--capture=sys", *TESTS]
    subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=True)


def test_under_address_and_undefined_behaviour_sanitizers(tmp_path):
    from predictor.runtime.library import variants

    # Each buffer has its own allocation in these tests, so any access beyond one is caught.
    flags = ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    variant = variants()[0].name.split("_")[0].replace("sdot", "baseline")
    library = build(tmp_path / "sanitized.so", variant, *flags)
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    run_tests([library], LD_PRELOAD=runtime, ASAN_OPTIONS="detect_leaks=0")


def test_portable_forms_at_the_narrowest_and_the_widest(tmp_path):
    """These are WebAssembly's code and AVX-512's tiles, on whatever processor this is."""
    quiet = ["-Wno-psabi"] if platform.machine() == "x86_64" else []

    def portable(lanes):
        flags = ["-O1", "-DNB_PORTABLE", f"-DLANES={lanes}", *quiet]
        return build(tmp_path / f"portable_{lanes}.so", "baseline", *flags)

    with ThreadPoolExecutor() as pool:
        run_tests(list(pool.map(portable, (4, 16))))


def test_clang_builds_the_library_too(tmp_path):
    """An install that fails to compile goes on quietly, so nothing else would show it."""
    build = [sys.executable, "setup.py", "-q", "build_ext", "-b", tmp_path, "-t", tmp_path]
    environment = {"CC": "clang", "CFLAGS": "-Wall -Wextra -Werror"}
    subprocess.run(build, cwd=ROOT, env=os.environ | environment, check=True)
    run_tests([str(tmp_path / "predictor" / "kernels" / "libnetbrew.so")])
