"""netbrew ÷ the real Caffe2: batch 1, one thread, each engine in a process of its own, in turns."""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

from benchmarks.shared import CLASSIFIERS, ONE_THREAD, ROOT, caffe2_python, model_folder

OTHERS = ("mask_rcnn2go_fp32", "mask_rcnn2go_int8", "style_crayon", "lstm", "dlrm")
ROUNDS, SECONDS_A_ROUND = 9, 0.1


@dataclass
class Worker:
    process: subprocess.Popen[str]
    first_answer: float = 0.0
    times: list[float] = field(default_factory=list)
    peak_bytes: float = 0.0

    @staticmethod
    def start(engine: str, folder: Path, answer: Path) -> "Worker":
        real = engine == "caffe2"
        script = Path(__file__).with_name("caffe2_worker.py")
        process = subprocess.Popen(
            [caffe2_python() if real else sys.executable, script, engine, folder, answer],
            env={**os.environ, **ONE_THREAD, "PYTHONPATH": "" if real else str(ROOT)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if real else None,
            text=True,
        )
        worker = Worker(process)
        worker.first_answer = worker.ask("")
        return worker

    def ask(self, line: str) -> float:
        assert self.process.stdin and self.process.stdout
        print(line, end="", file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def finish(self) -> None:
        self.peak_bytes = float(self.process.communicate()[0])


def compare(name: str, backend: str) -> float:
    """Print one row, and return the ratio of the times per prediction."""
    with tempfile.TemporaryDirectory() as scratch:
        answers = Path(scratch, "ours.npz"), Path(scratch, "theirs.npz")
        ours = Worker.start(backend, model_folder(name), answers[0])
        theirs = Worker.start("caffe2", model_folder(name), answers[1])
        repeats = max(round(SECONDS_A_ROUND / theirs.ask("1\n")), 1)
        for _ in range(ROUNDS):
            for worker in (ours, theirs):
                worker.times.append(worker.ask(f"{repeats}\n"))
        ours.finish()
        theirs.finish()
        if name in CLASSIFIERS:  # the others' answers need the zoo's own tolerances
            np.testing.assert_allclose(*(np.load(a)["arr_0"] for a in answers), 1e-5, 1e-5)
    ratio = median(ours.times) / median(theirs.times)
    print(
        f"| {name} | {median(ours.times) * 1e3:.3g} | {median(theirs.times) * 1e3:.3g} "
        f"| {ratio:.2f} | {ours.first_answer / theirs.first_answer:.2f} "
        f"| {ours.peak_bytes / theirs.peak_bytes:.2f} |",
        flush=True,
    )
    return ratio


def table(backend: str, names: list[str]) -> None:
    print(f"\n| {backend} back end | ms | Caffe2's ms | time ÷ | first answer ÷ | peak memory ÷ |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = [compare(name, backend) for name in names]
    print(f"| geometric mean | | | {geometric_mean(ratios):.2f} | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="by default, three tables of five")
    parser.add_argument("--backend", default="auto", help="for the models that are named")
    arguments = parser.parse_args()
    if arguments.models:
        table(arguments.backend, arguments.models)
    else:
        table("auto", list(CLASSIFIERS))
        table("reference", list(CLASSIFIERS))
        table("auto", list(OTHERS))


if __name__ == "__main__":
    main()
