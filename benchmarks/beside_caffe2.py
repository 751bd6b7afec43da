"""netbrew ÷ the real Caffe2: batch 1, one thread, each engine in a process of its own, in turns."""

import argparse
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

from benchmarks.shared import CLASSIFIERS, model_folder
from benchmarks.workers import Worker

OTHERS = ("mask_rcnn2go_fp32", "mask_rcnn2go_int8", "style_crayon", "lstm", "dlrm")
ROUNDS, SECONDS_A_ROUND = 9, 0.1


def compare(name: str, backend: str) -> float:
    """Print one row, and return the ratio of the times per prediction."""
    with tempfile.TemporaryDirectory() as scratch:
        answers = Path(scratch, "ours.npz"), Path(scratch, "theirs.npz")
        ours = Worker("caffe2_worker.py", backend, model_folder(name), answers[0], real=False)
        theirs = Worker("caffe2_worker.py", "caffe2", model_folder(name), answers[1], real=True)
        repeats = max(round(SECONDS_A_ROUND / theirs.ask("1\n")), 1)
        for _ in range(ROUNDS):
            for worker in (ours, theirs):
                worker.times.append(worker.ask(f"{repeats}\n"))
        peak_memory = float(ours.finish()) / float(theirs.finish())
        if name in CLASSIFIERS:  # the others' answers need the zoo's own tolerances
            np.testing.assert_allclose(*(np.load(a)["arr_0"] for a in answers), 1e-5, 1e-5)
    ratio = median(ours.times) / median(theirs.times)
    print(
        f"| {name} | {median(ours.times) * 1e3:.3g} | {median(theirs.times) * 1e3:.3g} "
        f"| {ratio:.2f} | {ours.first / theirs.first:.2f} "
        f"| {peak_memory:.2f} |",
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
    parser.add_argument("models", nargs="*", help="by default, two tables of five")
    parser.add_argument("--backend", default="auto", help="for the models that are named")
    arguments = parser.parse_args()
    if arguments.models:
        table(arguments.backend, arguments.models)
    else:
        table("auto", list(CLASSIFIERS))
        table("auto", list(OTHERS))


if __name__ == "__main__":
    main()
