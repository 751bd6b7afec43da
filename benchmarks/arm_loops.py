"""How busy the inner loops would keep an Arm core's multipliers: a simulation, by llvm-mca.

    python -m benchmarks.arm_loops [COMPILER ...]

Each figure is the cycles of a loop's multiplications alone, over those of the whole loop. The model
has no caches. By default the compiler is `zig cc`, which is clang.
"""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from predictor.plan.catalog import SOURCES

CORES = ("cortex-a55", "neoverse-n2", "neoverse-v2")
MULTIPLIES = {"float": "fmla", "int8": "sdot"}
SOURCE = '#include "int8_conv.c"\nvoid *kept[] = {multiply, multiply_bytes};'
ZIG = [sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-linux-musl", "-g0"]


def loops(assembly: str) -> list[list[str]]:
    """The instructions of each run that has multiplications and no label, up to its branch."""
    found = []
    for block in re.split(r"^\.L\w+:", assembly, flags=re.M):
        lines = [line.split("//")[0].strip() for line in block.splitlines()]
        lines = [line for line in lines if line and line[0] not in ".#" and line[-1] != ":"]
        last = max(
            (i for i, line in enumerate(lines) if line[:4] in MULTIPLIES.values()), default=0
        )
        branches = (i for i, line in enumerate(lines) if i > last and ".L" in line)
        found.append(lines[: next(branches, len(lines)) + 1])
    return found


def cycles(lines: list[str], core: str) -> int:
    command = [
        "llvm-mca",
        "-mtriple=aarch64",
        "-mattr=+dotprod",
        f"-mcpu={core}",
        "-all-views=0",
        "-summary-view",
    ]
    text = "\n".join(re.sub(r"\.L\w+", "0", line) for line in lines)
    report = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0])


def main(*compiler: str) -> None:
    with TemporaryDirectory() as folder:
        Path(folder, "loops.c").write_text(SOURCE)
        command = [*(compiler or ZIG), "-O2", "-S", f"-I{SOURCES}", "loops.c", "-o", "loops.s"]
        subprocess.run(command, cwd=folder, check=True)
        found = loops(Path(folder, "loops.s").read_text())
    print("| Loop |", " | ".join(CORES), "|\n|---|" + "--:|" * len(CORES))
    for name, mnemonic in MULTIPLIES.items():
        products = [[line for line in loop if line.startswith(mnemonic)] for loop in found]
        alone, loop = max(zip(products, found, strict=True), key=lambda pair: len(pair[0]))
        shares = (f"{cycles(alone, core) / cycles(loop, core):.0%}" for core in CORES)
        print(f"| {name}: {len(alone)} of {len(loop)} instructions |", " | ".join(shares), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
