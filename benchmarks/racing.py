"""Engines take turns in short bursts, so that a busy spell of the machine falls on all alike.

Each call's least time counts, since whatever else the machine does can only add to it.
"""

import time
from collections.abc import Mapping, Sequence
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.engines import ENGINES, PEERS, Feeds, Run, Subject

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


def one_pass(run: Run, calls: list[Feeds]) -> np.ndarray:
    """The seconds of each call."""
    moments = [time.perf_counter()]
    for feeds in calls:
        run(feeds)
        moments.append(time.perf_counter())
    return np.diff(moments)


def burst(run: Run, calls: list[Feeds]) -> np.ndarray:
    """The least seconds of each call, in some passes in a row."""
    wait_until_idle()
    passes = [one_pass(run, calls)]
    while np.sum(passes) < BURST_SECONDS:
        passes.append(one_pass(run, calls))
    return np.min(passes, axis=0)


def latency(trials: Mapping[str, Trial], engines: list[str], threads: int, rounds: int) -> None:
    """Prints a table. The first engine is ours."""
    heading(f"{threads} thread(s), ms", *engines, "÷ fastest peer")
    ratios = []
    for name, trial in trials.items():
        runs = [loaded(engine, trial, threads) for engine in engines]
        with threadpool_limits(threads):
            never = np.full(len(trial.calls), np.inf)
            times = [
                [burst(run, trial.calls) if run else never for run in runs] for _ in range(rounds)
            ]
        ratios.append(row_of_times(name, np.array(times)))
    row("geometric mean", *[""] * len(engines), f"{geometric_mean(ratios):.2f}")


def loaded(engine: str, trial: Trial, threads: int) -> Run | None:
    """An engine that has given the right answer, or None for a peer that refuses the file."""
    try:
        run = ENGINES[engine](trial.subject, threads)
    except RuntimeError:
        if engine not in PEERS:
            raise
        return None
    trial.check(engine, run(trial.calls[0]))
    return run


def row_of_times(name: str, times: np.ndarray) -> float:
    """Of seconds, [round, engine, call]. Returns the first engine's ratio to the fastest other."""
    ours, *others = totals = times.min(axis=0).sum(axis=1)
    row(name, *(f"{seconds * 1e3:.3f}" for seconds in totals), f"{ours / min(others):.2f}")
    return float(ours / min(others))


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row("---", *["---:"] * (len(cells) - 1))


def row(first: str, *cells: str) -> None:
    print(f"| {first:32} |", *(f"{cell:>14} |" for cell in cells), flush=True)
