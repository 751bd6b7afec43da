"""Caffe2's classifiers beside ONNX Runtime, OpenVINO and ncnn, as ratios of times in one run.

    python -m benchmarks.peers                       every table
    python -m benchmarks.peers latency shufflenet    one table, and any of the zoo's classifiers

Every answer is checked against the reference's. ncnn and its converter come without the large
packages that they ask for: pip install --no-deps ncnn pnnx
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

import netbrew
from benchmarks.engines import PEERS, Subject
from benchmarks.racing import Trial, heading, latency, row
from benchmarks.shared import CLASSIFIERS, inputs_in, model_folder

SCRATCH = Path(tempfile.gettempdir(), "netbrew-peers")


@cache
def classifier(name: str, batch: int = 1) -> Trial:
    """The peers get it as netbrew exports it to ONNX."""
    SCRATCH.mkdir(exist_ok=True)
    folder, onnx = model_folder(name), SCRATCH / f"{name}.onnx"
    [(blob, x)] = inputs_in(folder).items()
    model, feeds = netbrew.Model.load(folder), {blob: x[:1].repeat(batch, axis=0)}
    netbrew.export_onnx(model, onnx, shapes={blob: x.shape})
    [expected, *_] = netbrew.Predictor(model, backend="reference").run([x[:1]])
    subject = Subject(str(folder), str(onnx), {blob: feeds[blob].shape})
    return Trial(subject, [feeds], [expected.repeat(batch, axis=0)], 1e-5)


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
        subject, [feeds], *_ = classifier(name)
        predictor, samples = netbrew.Predictor(subject.source, backend="native", threads=1), []
        for _ in range(rounds):
            start = time.perf_counter()
            peak = multiply_add(ctypes.c_long(10**7), ctypes.byref(ctypes.c_float(0.5)))
            peak /= time.perf_counter() - start
            layers = predictor.profile(feeds)
            plain = [layer for layer in layers if layer.kernel.endswith("conv")]
            rates = [
                sum(n.flops for n in some) / sum(n.seconds for n in some)
                for some in (layers, plain)
            ]
            samples.append([peak, *(rate / peak for rate in rates)])
        peak, *shares = np.median(samples, axis=0)
        row(name, f"{peak / 1e9:.0f}", *(f"{share:.0%}" for share in shares))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    tables = ["latency", "batch", "numpy", "peak"]
    parser.add_argument("table", nargs="?", choices=tables)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    chosen = [given.table] if given.table else tables
    rounds, few = given.rounds, given.rounds // 3 or 1

    def trials(*usual: str, batch: int = 1) -> dict[str, Trial]:
        return {f"{name}, batch {batch}": classifier(name, batch) for name in given.models or usual}

    for threads in given.threads:
        if "latency" in chosen:
            latency(trials(*CLASSIFIERS), ["native", *PEERS, "ncnn"], threads, rounds)
        if "batch" in chosen:
            latency(trials("resnet50", batch=16), ["native", *PEERS], threads, few)
    if "numpy" in chosen:
        latency(trials(*CLASSIFIERS), ["numpy", *PEERS], 1, few)
    if "peak" in chosen:
        share_of_peak(given.models or CLASSIFIERS[1:], rounds)


if __name__ == "__main__":
    main()
