"""A LeNet training step at batch 64: netbrew ÷ the real Caffe2, one thread, in turns."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.beside_caffe2 import Worker
from benchmarks.shared import ONE_THREAD, ROOT, caffe2_python

ROUNDS, STEPS_A_ROUND = 40, 3  # short turns, so that both meet the same load on the machine


def start(python: str, path: str) -> Worker:
    process = subprocess.Popen(
        [python, Path(__file__).with_name("training_worker.py")],
        env={**os.environ, **ONE_THREAD, "PYTHONPATH": path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if path else subprocess.DEVNULL,
        text=True,
    )
    return Worker(process)


def main() -> None:
    ours, theirs = start(sys.executable, str(ROOT)), start(caffe2_python(), "")
    losses = [worker.ask("") for worker in (ours, theirs)]
    if abs(losses[0] - losses[1]) > 1e-3:
        raise SystemExit(f"the two do not train alike: their losses are {losses}")
    for _ in range(ROUNDS):
        for worker in (ours, theirs):
            worker.times.append(worker.ask(f"{STEPS_A_ROUND}\n"))
    for worker in (ours, theirs):
        worker.process.communicate()
    mine, real = median(ours.times), median(theirs.times)
    print("| training step | ms | Caffe2's ms | time ÷ |\n|---|--:|--:|--:|")
    print(f"| LeNet, batch 64 | {mine * 1e3:.3g} | {real * 1e3:.3g} | {mine / real:.2f} |")


if __name__ == "__main__":
    main()
