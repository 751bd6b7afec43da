"""Builds the native kernels. If that is impossible, the install goes on without them.

In a checkout, `python setup.py build_ext --inplace` builds them again.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

KERNELS = Path("predictor/kernels")
# The variants include the other files.
UNITS = [
    "variant_avx2",
    "variant_avx512",
    "variant_baseline",
    "dispatch",
    "runner",
    "photos",
]
# On Skylake and its kin, a loop whose branch happens to cross 32 bytes is a tenth slower.
# This is GCC's spelling of the remedy, then Clang's.
ALIGN_BRANCHES = ["-Wa,-mbranches-within-32B-boundaries", "-mbranches-within-32B-boundaries"]


class BuildKernels(build_ext):
    """Compiles the units side by side, into a plain shared library that ctypes loads."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"

    def get_export_symbols(self, ext: Extension) -> list[str]:
        return []

    def accepts(self, flag: str) -> bool:
        try:
            self.compiler.compile([f"{KERNELS}/dispatch.c"], self.build_temp, extra_postargs=[flag])
        except CompileError:
            return False
        return True

    def build_extension(self, ext: Extension) -> None:
        ext.extra_compile_args += islice(filter(self.accepts, ALIGN_BRANCHES), 1)
        compile_units = self.compiler.compile

        def compile_side_by_side(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor() as pool:
                return list(pool.map(lambda unit: compile_units([unit], **options)[0], sources))

        self.compiler.compile = compile_side_by_side
        super().build_extension(ext)


library = Extension(
    "predictor.kernels.libnetbrew",
    sources=[f"{KERNELS.as_posix()}/{unit}.c" for unit in UNITS],
    depends=[path.as_posix() for path in sorted(KERNELS.glob("*.[ch]"))],
    extra_compile_args=["-O2", "-g0", "-fno-wrapv", "-pthread"],
    extra_link_args=["-pthread"],
    libraries=["m"],
    optional=True,
)

setup(ext_modules=[library], cmdclass={"build_ext": BuildKernels})
