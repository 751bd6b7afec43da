"""Exported C beside the native back end and ncnn: time on one thread, code, and memory.

    python -m benchmarks.standalone [MODEL]...

A model is one of the zoo or of ../shared/modern, at the sizes of its first call. The engines take
turns, and each one's fastest run counts. Code is all that `size` finds in libmodel.a after a plain
`make`. The live set is the most bytes of the plan's values that are needed at once.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from itertools import accumulate
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import netbrew
from benchmarks import engines, shared
from benchmarks.engines import Feeds, Run, Subject
from benchmarks.racing import burst, heading, row
from exporter.c.bounds import most_bytes
from exporter.c.lowering import lower_model
from predictor.plan.builder import Options
from predictor.plan.steps import KernelPlan

MODERN = shared.modern_group("plain", "float", "varying", "control", "int8")
FLOAT = shared.modern_group("float")
MODELS = ["squeezenet", "mobilenet_v2", "resnet50", "resnet50_qdq", "minilm", "mask_rcnn2go_fp32"]
ROUNDS = 4


def code_bytes(folder: Path) -> int:
    table = subprocess.check_output(["size", "--totals", folder / "libmodel.a"], text=True)
    return int(table.splitlines()[-1].split()[3])


def live_bytes(plan: KernelPlan) -> int:
    """Of the buffers that one step writes and a later one reads. Scratch memory is not a value."""
    sizes = most_bytes(plan)
    uses: dict[object, list[int]] = {buffer: [] for buffer in sizes if buffer.role == "arena"}
    for index, step in enumerate(plan.calls):
        for view in filter(None, step.operands):
            uses.get(view.buffer.same_as or view.buffer, []).append(index)
    changes = [0] * (len(plan.calls) + 1)
    for buffer, steps in uses.items():
        if len(set(steps)) > 1:
            changes[steps[0]] += sizes[buffer]
            changes[steps[-1] + 1] -= sizes[buffer]
    return max(accumulate(changes))


def demo_seconds(folder: Path) -> float:
    report = subprocess.check_output([folder / "demo"], text=True)
    return float(re.findall(r"fastest took ([\d.]+) ms", report)[0]) / 1000


def loaded(name: str) -> tuple[Path, Feeds]:
    if name in MODERN:
        return shared.modern_file(name), shared.modern_calls(name)[0]
    return shared.model_folder(name), shared.inputs_in(shared.model_folder(name))


def ncnn_for(onnx: Path, feeds: Feeds, expected: np.ndarray, scratch: Path) -> Run | None:
    """If pnnx converts the file, and ncnn then gives the right answer."""
    shapes = {name: x.shape for name, x in feeds.items()}
    try:
        run = engines.ncnn(Subject("", shutil.copy(onnx, scratch), shapes), 1)
        answer = run(feeds)[0].reshape(expected.shape)
    except (subprocess.CalledProcessError, ValueError, TypeError):
        return None
    return run if np.abs(answer - expected).max() <= 1e-3 * np.abs(expected).max() else None


def measure(name: str, scratch: Path) -> float | None:
    """Prints a row, and returns the ratio to ncnn."""
    source, feeds = loaded(name)
    model, shapes = netbrew.Model.load(source), {blob: x.shape for blob, x in feeds.items()}
    native = netbrew.Predictor(model, backend="native", threads=1)
    sample = tuple(netbrew.bundle_large_tensor(feeds[blob]) for blob in feeds)
    model, sizes = netbrew.bundle_inputs(model, [sample]), {}
    for memory in "default", "low":
        netbrew.export_c(model, scratch / memory, shapes=shapes, threads=1, memory=memory)
        subprocess.run(["make", "--silent", "-C", scratch / memory], check=True)
        manifest = json.loads((scratch / memory / "model.json").read_bytes())
        sizes[memory] = [manifest[f"{block}_bytes"] for block in ("weights", "packed", "arena")]

    ncnn = ncnn_for(source, feeds, native.run(feeds)[0], scratch) if name in FLOAT else None
    turns = [
        [
            demo_seconds(scratch / "default"),
            demo_seconds(scratch / "low"),
            *(min(burst(run, [feeds])[0] for _ in range(5)) for run in (native.run, ncnn) if run),
        ]
        for _ in range(ROUNDS)
    ]
    demo, low, ours, *peer = np.min(turns, axis=0)
    [plan, *_] = lower_model(model, shapes, {}, Options(1, winograd=False), None).plans
    row(
        name,
        f"{1000 * demo:.2f}",
        f"{demo / ours:.2f}",
        f"{demo / peer[0]:.2f}" if peer else "",
        f"{code_bytes(scratch / 'default') / 1e3:.0f}",
        f"{sum(sizes['default'][1:]) / 1e6:.1f}",
        f"{sum(sizes['low']) / 1e6:.1f}",
        f"{sum(sizes['low']) / (sizes['low'][0] + live_bytes(plan)):.2f}",
        f"{low / demo:.2f}",
    )
    return demo / peer[0] if peer else None


def main(*names: str) -> None:
    usual = "demo, ms", "÷ native", "÷ ncnn", "code, kB", "packed+arena, MB"
    heading("1 thread", *usual, "low: all, MB", "÷ file+live", "time ÷ default")
    ratios = []
    for name in names or [*MODELS, *FLOAT]:
        with tempfile.TemporaryDirectory() as scratch:
            ratios.append(measure(name, Path(scratch)))
    if beside_ncnn := list(filter(None, ratios)):
        row("geometric mean", "", "", f"{geometric_mean(beside_ncnn):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
