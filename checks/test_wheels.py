"""The wheels in dist/, after `make wheels`. Other systems run them on conda-forge's Pythons."""

import os
import re
import shutil
import sys
from zipfile import ZipFile

import pytest

from checks.test_packaging import ROOT, USE, run

PLATFORMS = re.findall(r"\b(?:\w+linux|macosx|win)_\w+", (ROOT / "Makefile").read_text())
SYMBOLS = {"nb_variant", "nb_run", "nb_team_new", "nb_team_free", "nb_resize_pixels"}
SYSTEM_LIBRARIES = (
    r"lib(c|m|pthread|netbrew)\.so(\.\d)?|/usr/lib/libSystem.*|KERNEL32.dll|api-ms-win-crt-.*"
)
ON_WINDOWS = [
    "tests/netdef/test_files.py",
    "tests/netbrew/batch/test_job.py::test_a_second_job_on_one_output_is_refused",
    "tests/predictor/runtime/test_native.py",
]

needs_micromamba = pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")


def wheel_for(platform):
    wheel = next(ROOT.glob(f"dist/netbrew-*-py3-none-{platform}.whl"), None)
    return wheel or pytest.skip("needs `make wheels`")


@pytest.mark.parametrize("platform", PLATFORMS)
def test_its_library_suits_its_tag(platform, tmp_path):
    with ZipFile(wheel_for(platform)) as archive:
        import lief

        [name] = [name for name in archive.namelist() if "libnetbrew" in name]
        binary = lief.parse(archive.extract(name, tmp_path))
    assert name.endswith(".dll" if "win" in platform else ".so")
    kind = "ELF" if "linux" in platform else "MACHO" if "macosx" in platform else "PE"
    processor = "X86_64" if platform.endswith(("x86_64", "amd64")) else "ARM64"
    assert (binary.format.name, binary.abstract.header.architecture.name) == (kind, processor)
    assert {function.name.lstrip("_") for function in binary.exported_functions} >= SYMBOLS
    assert all(re.fullmatch(SYSTEM_LIBRARIES, needed) for needed in binary.abstract.libraries)
    if kind == "ELF":
        needs = [
            v.name for r in binary.symbols_version_requirement for v in r.get_auxiliary_symbols()
        ]
        assert bool(needs) == ("manylinux" in platform)
        assert all(int(version.split(".")[1]) <= 17 for version in needs)
    if kind == "MACHO":
        assert list(binary.build_version.minos) == [11, 0, 0]
        assert binary.has_code_signature or processor == "X86_64"


def create_python(folder, platform, *packages):
    create = ["micromamba", "create", "--yes", "--prefix", folder, "--channel", "conda-forge"]
    run(*create, "--platform", platform, "python=3.11", *packages, cwd=folder.parent)


def install(folder, platform, *packages):
    options = ["--python-version", "3.11", "--python-platform", platform, "--only-binary", ":all:"]
    run(
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        *options,
        "--target",
        folder,
        *packages,
        cwd=ROOT,
    )


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it runs the wheel")
def test_linux_with_no_compiler(tmp_path):
    install(tmp_path, "x86_64-manylinux_2_28", wheel_for("manylinux_2_17_x86_64"), "--no-deps")
    assert run(sys.executable, "-c", USE, cwd=tmp_path, PATH="").stdout == "native\n"


@needs_micromamba
def test_aarch64_under_qemu(tmp_path):
    wheel = wheel_for("manylinux_2_17_aarch64")
    create_python(home := tmp_path / "python", "linux-aarch64", "sysroot_linux-aarch64")
    install(home / "lib/python3.11/site-packages", "aarch64-manylinux_2_28", wheel)
    python = "qemu-aarch64", "-L", home / "aarch64-conda-linux-gnu/sysroot", home / "bin/python3.11"
    assert run(*python, "-c", USE, cwd=tmp_path).stdout == "native\n"


@needs_micromamba
def test_windows_under_wine(tmp_path, wine):
    wheel = wheel_for("win_amd64")
    create_python(home := tmp_path / "python", "win-64")
    install(home / "Lib/site-packages", "windows", wheel, "pytest", "onnx")
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    run("wine", "winecfg", "-v", "win10", cwd=tmp_path)

    def python(*arguments):  # Wine's own C library lacks functions that numpy calls
        overrides = f"{os.environ['WINEDLLOVERRIDES']};ucrtbase=n"
        return run(
            "wine", home / "python.exe", *arguments, cwd=tmp_path, WINEDLLOVERRIDES=overrides
        )

    assert python("-c", USE).stdout == "native\n"
    python("-m", "pytest", "-q", *ON_WINDOWS)
