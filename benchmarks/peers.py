"""netbrew beside ONNX Runtime and OpenVINO, as ratios of times taken in one run.

    python -m benchmarks.peers                       every table
    python -m benchmarks.peers latency shufflenet    one table, and any of the zoo's classifiers

Engines take turns in short bursts, so that a busy spell of the machine falls on all alike. Every
answer is checked against the reference interpreter's. Needs onnxruntime and openvino.
"""

import argparse
import ctypes
import json
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from threadpoolctl import threadpool_limits

import netbrew
from benchmarks.engines import ENGINES, PEERS, SCRATCH, Run, onnx_file
from benchmarks.shared import CLASSIFIERS, inputs_in, model_folder

BURST_SECONDS = 0.1


@cache
def prepared(name: str) -> tuple[Path, np.ndarray, np.ndarray]:
    """Export a model to ONNX. Returns its folder, an input, and the right answer."""
    SCRATCH.mkdir(exist_ok=True)
    folder = model_folder(name)
    [(blob, x)] = inputs_in(folder).items()
    model = netbrew.Model.load(folder)
    netbrew.export_onnx(model, onnx_file(folder), shapes={blob: x.shape})
    return folder, x[:1], netbrew.Predictor(model, backend="reference").run([x[:1]])[0]


def check(engine: str, answer: np.ndarray, expected: np.ndarray) -> None:
    expected = np.broadcast_to(expected, answer.shape)
    tolerance = 1e-5 * max(1, float(np.abs(expected).max()))
    np.testing.assert_allclose(answer, expected, 1e-5, tolerance, err_msg=engine)


def wait_until_idle() -> None:
    """Threads of the last engine may still be spinning, and would slow the next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def burst(run: Run, x: np.ndarray) -> float:
    """The median time of some runs in a row, after one that warms the caches."""
    wait_until_idle()
    run(x)
    times: list[float] = []
    while sum(times) < BURST_SECONDS:
        start = time.perf_counter()
        run(x)
        times.append(time.perf_counter() - start)
    return median(times)


def latency(models: list[str], ours: str, threads: int, batch: int, rounds: int) -> None:
    engines, ratios = [ours, *PEERS], []
    heading(f"{threads} thread(s), batch {batch}, ms", *engines, "÷ faster peer")
    for name in models:
        folder, one, expected = prepared(name)
        x = one.repeat(batch, axis=0)
        runs = {engine: ENGINES[engine]()(folder, x.shape, threads) for engine in engines}
        with threadpool_limits(threads):
            for engine, run in runs.items():
                check(engine, run(x), expected)
            times = np.array([[burst(run, x) for run in runs.values()] for _ in range(rounds)])
        ratios.append(np.median(times[:, :1] / times[:, 1:], axis=0).max())
        row(name, *(f"{ms:.3f}" for ms in np.median(times, axis=0) * 1e3), f"{ratios[-1]:.2f}")
    row("geometric mean", *[""] * len(engines), f"{geometric_mean(ratios):.2f}")


def first_answer(engine: str, folder: Path) -> tuple[float, float, np.ndarray]:
    command = [sys.executable, "-m", "benchmarks.engines", engine, str(folder)]
    seconds, megabytes, answer = json.loads(subprocess.check_output(command))
    return seconds, megabytes, np.array(answer)


def loading(models: list[str], rounds: int) -> None:
    heading("from files to the first answer", "native", "ONNX Runtime", "ratio")
    for name in models:
        folder, _, expected = prepared(name)
        figures = []
        for engine in ["native", "ONNX Runtime"] * rounds:
            seconds, megabytes, answer = first_answer(engine, folder)
            check(engine, answer, expected)
            figures.append((seconds, megabytes))
        medians = np.median(np.reshape(figures, (rounds, 2, 2)), axis=0)
        for unit, (ours, theirs) in zip(("seconds", "peak MB"), medians.T, strict=True):
            row(f"{name}, {unit}", f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}")


def share_of_peak(models: list[str], rounds: int) -> None:
    """Winograd's kernels do fewer operations than are counted, so a whole net can pass 100%."""
    with tempfile.TemporaryDirectory() as scratch:
        source, built = Path(__file__).with_name("fma_peak.c"), f"{scratch}/fma_peak.so"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", built], check=True)
        multiply_add = ctypes.CDLL(built).multiply_add
    multiply_add.restype = ctypes.c_double

    heading("1 thread, share of FMA peak", "peak GFLOP/s", "whole net", "plain conv")
    for name in models:
        folder, x, _ = prepared(name)
        predictor, samples = netbrew.Predictor(folder, backend="native", threads=1), []
        for _ in range(rounds):
            start = time.perf_counter()
            peak = multiply_add(ctypes.c_long(10**7), ctypes.byref(ctypes.c_float(0.5)))
            peak /= time.perf_counter() - start
            layers = predictor.profile([x])
            plain = [layer for layer in layers if layer.kernel.endswith("conv")]
            rates = [
                sum(n.flops for n in some) / sum(n.seconds for n in some)
                for some in (layers, plain)
            ]
            samples.append([peak, *(rate / peak for rate in rates)])
        peak, *shares = np.median(samples, axis=0)
        row(name, f"{peak / 1e9:.0f}", *(f"{share:.0%}" for share in shares))


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row("---", *["---:"] * (len(cells) - 1))


def row(first: str, *cells: str) -> None:
    print(f"| {first:32} |", *(f"{cell:>13} |" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    tables = ["latency", "batch", "numpy", "loading", "peak"]
    parser.add_argument("table", nargs="?", choices=tables)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    chosen = [given.table] if given.table else tables
    rounds, few = given.rounds, given.rounds // 3 or 1

    for threads in given.threads:
        if "latency" in chosen:
            latency(given.models or CLASSIFIERS, "native", threads, 1, rounds)
        if "batch" in chosen:
            latency(given.models or ["resnet50"], "native", threads, 16, few)
    if "numpy" in chosen:
        latency(given.models or [m for m in CLASSIFIERS if m != "mobilenet_v2"], "numpy", 1, 1, few)
    if "loading" in chosen:
        loading(given.models or ["resnet50", "vgg19"], few)
    if "peak" in chosen:
        share_of_peak(given.models or CLASSIFIERS[1:], rounds)


if __name__ == "__main__":
    main()
