"""Builds the native kernels: a plain shared library that ctypes loads, so it suits every Python.

The system's compiler builds it, or else zig, which is fetched for the purpose. If neither can, the
install goes on without it. In a checkout, `python setup.py build_ext --inplace` builds it again.

NETBREW_PLATFORM=win_amd64, or another wheel's tag, builds for that platform. `any` builds nothing.
"""

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

KERNELS = Path("predictor/kernels")
# The variants include the other files.
UNITS = ["variant_avx2", "variant_avx512", "variant_baseline", "dispatch", "runner", "photos"]
FLAGS = ["-O2", "-g0", "-fPIC", "-pthread"]
# On Skylake and its kin, a loop whose branch happens to cross 32 bytes is a tenth slower.
# This is GCC's spelling of the remedy, then Clang's.
ALIGN_BRANCHES = ["-Wa,-mbranches-within-32B-boundaries", "-mbranches-within-32B-boundaries"]

# Zig's name for each platform that a wheel's tag names.
PROCESSORS = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
SYSTEMS = {
    "manylinux_2_17": "linux-gnu.2.17",
    "musllinux_1_2": "linux-musl",
    "macosx_11_0": "macos.11.0",
    "win": "windows-gnu",
}
ZIG_TARGETS = {
    f"{system}_{processor}": f"{PROCESSORS[processor]}-{SYSTEMS[system]}"
    for system in SYSTEMS
    for processor in PROCESSORS
}


def this_platform() -> str:
    if sys.platform == "darwin":
        return f"macosx_11_0_{platform.machine()}"
    system, _, processor = sysconfig.get_platform().partition("-")
    if system == "linux":
        system = "manylinux_2_17" if platform.libc_ver()[0] == "glibc" else "musllinux_1_2"
    return f"{system}_{processor}"


def compiles(*command: str) -> bool:
    with TemporaryDirectory() as folder:
        probe = [*command, "-c", f"{KERNELS}/photos.c", "-o", f"{folder}/probe.o"]
        try:
            return subprocess.run(probe, capture_output=True).returncode == 0
        except OSError:
            return False


def words_of(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))


def system_compiler() -> list[str]:
    """None of Windows's: Microsoft's has no vectors, and gcc misaligns AVX's there."""
    usual = [] if sys.platform == "win32" else [["cc"], ["gcc"], ["clang"]]
    chosen = [words_of("CC")] if words_of("CC") else usual
    return next((command for command in chosen if compiles(*command)), [])


def zig_compiler(tag: str) -> list[str]:
    target = ZIG_TARGETS.get(tag)
    return [sys.executable, "-m", "ziglang", "cc", "-target", target] if target else []


TAG = os.environ.get("NETBREW_PLATFORM")
if TAG and TAG not in (*ZIG_TARGETS, "any"):
    sys.exit(f"NETBREW_PLATFORM={TAG} should be `any`, or {' or '.join(SYSTEMS)} and a processor")
SYSTEM = (TAG or sys.platform).partition("_")[0]
COMPILER = zig_compiler(TAG) if TAG else system_compiler() or zig_compiler(this_platform())


class BuildKernels(build_ext):
    """Compiles the units side by side. Python's own flags are for extensions, and this is none."""

    def get_ext_filename(self, fullname: str) -> str:
        suffix = ".dll" if SYSTEM in ("win", "win32") else ".so"
        return str(Path(*fullname.split("."))) + suffix

    def build_extension(self, ext: Extension) -> None:
        library = Path(self.get_ext_fullpath(ext.name))
        self.make_file([*ext.depends, "setup.py"], str(library), self.build, (ext, library))

    def build(self, ext: Extension, library: Path) -> None:
        command = [*COMPILER, *FLAGS, *words_of("CFLAGS")]
        aligning = [*islice((f for f in ALIGN_BRANCHES if compiles(*command, "-Werror", f)), 1)]
        with TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            objects = [f"{folder}/{Path(source).stem}.o" for source in ext.sources]
            pairs = zip(ext.sources, objects, strict=True)
            list(pool.map(run, ([*command, *aligning, "-c", c, "-o", o] for c, o in pairs)))
            linked = f"{folder}/{library.name}"  # Windows's linker writes more files beside it
            naming = [f"-Wl,-install_name,{library.name}"] if SYSTEM in ("macosx", "darwin") else []
            run([*command, *words_of("LDFLAGS"), *naming, "-shared", *objects, "-lm", "-o", linked])
            library.parent.mkdir(parents=True, exist_ok=True)
            self.copy_file(linked, str(library))


def run(command: list[str]) -> None:
    if subprocess.run(command).returncode:
        raise CompileError(f"this failed: {shlex.join(command)}")


class WheelForEveryPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", TAG or super().get_tag()[2]


library = Extension(
    "predictor.kernels.libnetbrew",
    sources=[f"{KERNELS.as_posix()}/{unit}.c" for unit in UNITS],
    depends=[path.as_posix() for path in sorted(KERNELS.glob("*.[ch]"))],
    optional=not TAG,
)

setup(
    ext_modules=[library] if COMPILER else [],
    setup_requires=["ziglang>=0.14"] if "ziglang" in COMPILER else [],
    cmdclass={"build_ext": BuildKernels, "bdist_wheel": WheelForEveryPython},
    options={"build": {"build_base": f"build/{TAG}"}} if TAG else {},
)
