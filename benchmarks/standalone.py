"""Exported C beside the native back end: time on one thread, size of code, and memory.

    python -m benchmarks.standalone [MODEL]...

The two take turns, and each one's fastest run counts. Code is all that `size` finds in libmodel.a
after a plain `make`. The live set is the most bytes of the plan's values that are needed at once.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from itertools import accumulate, pairwise
from pathlib import Path

import netbrew
from benchmarks.shared import inputs_in, model_folder
from exporter.c.lowering import lower_model
from predictor.plan.builder import Options
from predictor.plan.steps import Plan

MODELS = ("squeezenet", "mobilenet_v2", "resnet50")
ROUNDS, BURST_SECONDS = 6, 0.5


def code_bytes(folder: Path) -> int:
    table = subprocess.check_output(["size", "--totals", folder / "libmodel.a"], text=True)
    return int(table.splitlines()[-1].split()[3])


def live_bytes(plan: Plan) -> int:
    """Of the buffers that one step writes and a later one reads. Scratch memory is not a value."""
    uses: dict[object, list[int]] = {buffer: [] for buffer in plan.offsets}
    for index, step in enumerate(plan.calls):
        for view in filter(None, step.operands):
            uses.get(view.buffer, []).append(index)
    changes = [0] * (len(plan.calls) + 1)
    for buffer in plan.offsets:
        first, last = uses[buffer][0], uses[buffer][-1]
        if first < last:
            changes[first] += buffer.nbytes
            changes[last + 1] -= buffer.nbytes
    return max(accumulate(changes))


def demo_seconds(folder: Path) -> float:
    report = subprocess.check_output([folder / "demo"], text=True)
    return float(re.findall(r"fastest took ([\d.]+) ms", report)[0]) / 1000


def native_seconds(predictor: netbrew.Predictor, inputs: dict) -> float:
    moments = [time.perf_counter()]
    while moments[-1] - moments[0] < BURST_SECONDS:
        predictor.run(inputs)
        moments.append(time.perf_counter())
    return min(end - start for start, end in pairwise(moments))


def row(name: str, folder: Path) -> str:
    model, inputs = netbrew.Model.load(model_folder(name)), inputs_in(model_folder(name))
    shapes = {blob: x.shape for blob, x in inputs.items()}
    netbrew.export_c(model, folder, shapes=shapes)
    start = time.perf_counter()
    subprocess.run(["make", "--silent", "-C", folder], check=True)
    building = time.perf_counter() - start

    predictor = netbrew.Predictor(model, backend="native", threads=1)
    turns = [(demo_seconds(folder), native_seconds(predictor, inputs)) for _ in range(ROUNDS)]
    demo, native = map(min, zip(*turns, strict=True))
    arena = json.loads((folder / "model.json").read_bytes())["arena_bytes"]
    live = live_bytes(lower_model(model, shapes, {}, Options(1), None).plans[0])
    return (
        f"| {name} | {1000 * demo:.2f} ms | {demo / native:.2f}× "
        f"| {code_bytes(folder) / 1e3:.1f} kB | {arena / 1e6:.2f} MB "
        f"| {arena / live:.2f}× | {building:.0f} s |"
    )


def main(*names: str) -> None:
    print("| Model | demo | of native | Code | Arena | of the live set | make |")
    print("|---" * 7 + "|")
    for name in names or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            print(row(name, Path(folder)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
