"""A Predictor that is kept in service: its memory, other processes and Ctrl-C."""

import gc
import multiprocessing
import os
import signal
import sys
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import pytest

from predictor.predictor import Predictor
from tests.support.nets import BACKENDS, assert_close, model_of, normal, op

every_backend = pytest.mark.parametrize("backend", BACKENDS)

X = normal(1, 16, 16, 16)


def convolutions(count):
    ops = [op("Conv", "y w", "y", kernel=3, pad=1), op("Tanh", "y", "y")] * count
    return model_of([op("Relu", "x", "y"), *ops], {"w": normal(16, 16, 3, 3)})


def bytes_left_by(work, turns):
    """Over a second round of `turns`, when the first has filled whatever is bounded."""
    used = []
    tracemalloc.start()
    try:
        for start in 0, turns:
            for turn in range(start, start + turns):
                work(turn)
            gc.collect()
            sys._clear_type_cache()  # Python keeps the last few thousand names that were looked up
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    return used[1] - used[0]


@every_backend
def test_memory_is_flat_over_runs_sizes_and_predictors(backend):
    model = convolutions(1)
    predictor = Predictor(model, backend=backend, threads=2)
    predictor.run([X])
    shapes = [(a, 16, b, 64 // (a * b)) for a in (1, 2, 4) for b in (1, 2, 4, 8, 16)]
    images = [normal(*shape) for shape in shapes]

    assert bytes_left_by(lambda _: predictor.run([X]), 1000) < X.nbytes
    assert bytes_left_by(lambda turn: predictor.run([images[turn % 15]]), 15) < X.nbytes
    assert bytes_left_by(lambda _: Predictor(model, backend=backend).run([X]), 20) < X.nbytes


def test_a_new_process_is_given_live_predictors():
    predictors = [Predictor(convolutions(1), backend=name, threads=2) for name in BACKENDS]
    expected = [predictor.run([X]) for predictor in predictors]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for predictor, answer in zip(predictors, expected, strict=True):
            assert_close(pool.submit(predictor.run, [X]).result(), answer)


@every_backend
@pytest.mark.skipif(os.name != "posix", reason="needs a timer's signal")
@pytest.mark.parametrize("cpu_seconds", [0.005, 0.1], ids=["while planning", "while running"])
def test_ctrl_c_stops_a_long_run_and_the_next_one_is_right(backend, cpu_seconds):
    predictor = Predictor(convolutions(50), backend=backend, threads=2)
    expected, large = predictor.run([X]), normal(1, 16, 512, 512)
    usual = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
            for _ in range(100):
                predictor.run([large])
    finally:
        signal.signal(signal.SIGPROF, usual)
    assert_close(predictor.run([X]), expected, tolerance=0)
