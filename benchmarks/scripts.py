"""Unchanged scripts ÷ the real Caffe2: one thread, each in a process of its own, in turns."""

import argparse
from statistics import geometric_mean

from benchmarks.shared import CLASSIFIERS, model_folder
from benchmarks.workers import Worker

TRAINING = ("train_lenet", "train_resnet", "train_char_rnn", "train_dlrm")
OTHERS = ("train_mlp_adam", "train_resnet50", "train_lstm", "train_gru", "train_dlrm_adagrad")
ROUNDS, SECONDS_A_ROUND = 15, 0.05


def compare(name: str) -> float:
    """Print one row, and return the ratio of the least times per step."""
    script = name if name.startswith("train_") else model_folder(name)
    ours, theirs = (Worker("scripts_worker.py", script, real=real) for real in (False, True))
    answers = [worker.ask("") for worker in (ours, theirs)]
    if abs(answers[0] - answers[1]) > 1e-3 * abs(answers[1]):
        raise SystemExit(f"the two do not agree on {name}: {answers}")
    step = theirs.ask("1\n")
    repeats = max(round(SECONDS_A_ROUND / step), 1)
    for _ in range(ROUNDS if step < SECONDS_A_ROUND else ROUNDS // 3):
        for worker in (ours, theirs):
            worker.times.append(worker.ask(f"{repeats}\n"))
    memory = float(ours.finish()) / float(theirs.finish())
    mine, real = min(ours.times), min(theirs.times)
    print(
        f"| {name} | {mine * 1e3:.3g} | {real * 1e3:.3g} | {mine / real:.2f} "
        f"| {ours.first - theirs.first:+.2f} | {memory:.2f} |",
        flush=True,
    )
    return mine / real


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", help="by default, two tables")
    named = parser.parse_args().scripts
    for names in [named] if named else [CLASSIFIERS + TRAINING, OTHERS]:
        print("\n| | ms | Caffe2's ms | time ÷ | first step, s more | peak memory ÷ |")
        print("|---|--:|--:|--:|--:|--:|")
        print(f"| geometric mean | | | {geometric_mean(map(compare, names)):.2f} | | |")


if __name__ == "__main__":
    main()
