"""Today's ONNX models beside ONNX Runtime and OpenVINO on the same files.

    python -m benchmarks.modern [GROUP | MODEL | FILE.onnx]... [--threads 1 2]

Groups and models are those of ../shared/modern: by default `plain`, `float` and `varying`. A file
of your own needs its inputs beside it, in FILE.npz. Every answer is checked against ONNX Runtime's.
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.engines import ENGINES, PEERS, Subject, onnx_runtime
from benchmarks.racing import Trial, heading, latency, one_pass, row_of_times, wait_until_idle
from benchmarks.shared import modern_calls, modern_file, modern_group

ENTRANTS = ["native", *PEERS]


def modern(name: str) -> Trial:
    if name.endswith(".onnx"):
        path, calls = Path(name), [dict(np.load(Path(name).with_suffix(".npz")))]
    else:
        path, calls = modern_file(name), modern_calls(name)
    shapes = {blob: x.shape for blob, x in calls[0].items()} if len(calls) == 1 else {}
    subject = Subject(str(path), str(path), shapes)
    tolerance = 0.05 if name in modern_group("int8") else 1e-3  # integer engines round differently
    return Trial(subject, calls, onnx_runtime(subject, 1)(calls[0]), tolerance)


def first_pass(name: str, trial: Trial, threads: int, rounds: int) -> None:
    """Each engine is loaded anew. The first call, in which netbrew compiles, is timed apart."""
    times = np.empty((rounds, len(ENTRANTS), len(trial.calls)))
    for turn in range(rounds):
        for position, engine in enumerate(ENTRANTS):
            run = ENGINES[engine](trial.subject, threads)
            wait_until_idle()
            with threadpool_limits(threads):
                times[turn, position] = one_pass(run, trial.calls)
    heading(f"{name}, {threads} thread(s), ms", *ENTRANTS, "÷ fastest peer")
    row_of_times("the first pass, every size new", times)
    row_of_times("the same, less its first call", times[..., 1:])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("groups", nargs="*", default=["plain", "float", "varying"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    for group in given.groups:
        trials = {name: modern(name) for name in modern_group(group) or [group]}
        for threads in given.threads:
            latency(trials, ENTRANTS, threads, given.rounds)
            for name, trial in trials.items():
                if len(trial.calls) > 1:
                    first_pass(name, trial, threads, given.rounds // 3 or 1)


if __name__ == "__main__":
    main()
