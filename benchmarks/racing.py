"""Engines take turns in short bursts, so that a busy spell of the machine falls on all alike."""

import time
from collections.abc import Mapping, Sequence
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.engines import ENGINES, Feeds, Run, Subject

BURST_SECONDS = 0.1


class Trial(NamedTuple):
    """A model, some calls, and the right answers to the first."""

    subject: Subject
    calls: list[Feeds]
    expected: Sequence[np.ndarray]
    tolerance: float
    """A share of the largest value."""

    def check(self, engine: str, answers: Sequence[np.ndarray]) -> None:
        for answer, expected in zip(answers, self.expected, strict=False):
            tolerance = self.tolerance * max(1, float(np.abs(expected).max(initial=0)))
            answer = answer.reshape(expected.shape)  # ncnn has no batch axis
            np.testing.assert_allclose(answer, expected, self.tolerance, tolerance, err_msg=engine)


def wait_until_idle() -> None:
    """Threads of the last engine may still be spinning, and would slow the next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def one_pass(run: Run, calls: list[Feeds]) -> float:
    start = time.perf_counter()
    for feeds in calls:
        run(feeds)
    return time.perf_counter() - start


def burst(run: Run, calls: list[Feeds]) -> float:
    """The median time of some passes in a row, after a call that warms the caches."""
    wait_until_idle()
    run(calls[0])
    times: list[float] = []
    while sum(times) < BURST_SECONDS:
        times.append(one_pass(run, calls))
    return median(times)


def latency(trials: Mapping[str, Trial], engines: list[str], threads: int, rounds: int) -> None:
    """Prints a table. The first engine is ours."""
    heading(f"{threads} thread(s), ms", *engines, "÷ fastest peer")
    ratios = []
    for name, trial in trials.items():
        runs = {engine: ENGINES[engine](trial.subject, threads) for engine in engines}
        with threadpool_limits(threads):
            for engine, run in runs.items():
                trial.check(engine, run(trial.calls[0]))
                one_pass(run, trial.calls)
            times = [[burst(run, trial.calls) for run in runs.values()] for _ in range(rounds)]
        ratios.append(row_of_times(name, np.array(times)))
    row("geometric mean", *[""] * len(engines), f"{geometric_mean(ratios):.2f}")


def row_of_times(name: str, times: np.ndarray) -> float:
    """Of seconds, [round, engine]. Returns the first engine's ratio to the fastest other."""
    ratio = float(np.median(times[:, :1] / times[:, 1:], axis=0).max())
    row(name, *(f"{ms:.3f}" for ms in np.median(times, axis=0) * 1e3), f"{ratio:.2f}")
    return ratio


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row("---", *["---:"] * (len(cells) - 1))


def row(first: str, *cells: str) -> None:
    print(f"| {first:32} |", *(f"{cell:>14} |" for cell in cells), flush=True)
