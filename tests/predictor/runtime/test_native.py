import _thread
import gc
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from predictor.plan import catalog
from predictor.plan.builder import Options
from predictor.runtime import library
from predictor.runtime.native import NativeCompiler
from tests.support.kernels import VARIANTS, Case, needs_library, normal, random_case, run
from tests.support.nets import op

pytestmark = needs_library
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

WEIGHTS = {"w": normal(np.random.default_rng(0), 32, 32, 3, 3) / 17}


def convolutions(batch=1, count=1, x=None):
    x = normal(np.random.default_rng(batch), batch, 32, 24, 24) if x is None else x
    ops = [op("Copy", "x"), *[op("Conv", "y w", kernel=3, pad=1), op("Relu", "y")] * count]
    return Case(ops, {"x": x}, WEIGHTS)


def compiled(case, threads=1):
    return NativeCompiler(Options(threads), VARIANTS[0])(case.graph)


def thread_ids():
    return set(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("seed", range(30))
def test_random_nets(seed):
    case = random_case(seed)
    case.check()
    case.compare(run(compiled(case, threads=2), case.arrays))


def test_operators_without_kernels_run_between_those_with():
    ops = [
        op("Transpose", "x"),
        op("NanCheck", "y"),
        op("Tanh", "y"),
        op("ArgMax", "y", "best"),
        op("Add", "y one"),
    ]
    x = normal(np.random.default_rng(0), 3, 5)
    case = Case(ops, {"x": x}, {"one": np.ones(3, np.float32)}, outputs=("y", "best"))
    timings = []
    case.compare(run(compiled(case), [np.asfortranarray(x)], timings))
    assert {"reference", "unary"} <= {timing.kernel for timing in timings}


@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_winograd_does_not_spread_what_is_not_a_number(odd):
    x = normal(np.random.default_rng(0), 1, 32, 24, 24)
    x[0, 3, 10, 9] = odd
    with np.errstate(invalid="ignore"):
        case = convolutions(x=x)
    executable = compiled(case)
    assert "winograd_4_3" in {step.kernel for step in executable.program.plan.calls}
    case.compare(run(executable, [x]))


def test_plans_share_packed_weights():
    first, second = (compiled(convolutions(batch)) for batch in (1, 2))
    packed = [
        [executable.packer.packed(buffer) for buffer in executable.program.plan.packing]
        for executable in (first, second)
    ]
    assert packed[0] and all(a is b for a, b in zip(*packed, strict=True))


def test_results_outlive_later_runs():
    case = convolutions()
    executable = compiled(case)
    results = run(executable, case.arrays)
    run(executable, [-case.arrays[0]])
    case.compare(results)


def test_concurrent_runs_do_not_disturb_each_other():
    rng = np.random.default_rng(0)
    cases = [convolutions(x=normal(rng, 1, 32, 24, 24)) for _ in range(8)]
    executable = compiled(cases[0], threads=3)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda case: run(executable, case.arrays), cases * 5))
    for case, result in zip(cases * 5, results, strict=True):
        case.compare(result)


@on_linux
def test_workers_sleep_while_idle_and_end_with_the_last_plan():
    case, before = convolutions(), thread_ids()
    executable = compiled(case, threads=5)
    run(executable, case.arrays)
    workers = thread_ids() - before
    assert len(workers) == 4

    def eventually(condition):
        return any(condition() or time.sleep(0.01) for _ in range(1000))

    def state(worker):
        return Path(f"/proc/self/task/{worker}/stat").read_text().rpartition(")")[2].split()[0]

    assert eventually(lambda: {state(worker) for worker in workers} == {"S"})
    del executable
    gc.collect()
    assert eventually(lambda: not workers & thread_ids())


@on_linux
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_workers_of_its_own():
    case = convolutions()
    executable = compiled(case, threads=2)
    [expected] = run(executable, case.arrays)
    if not (child := os.fork()):
        try:
            same = np.array_equal(run(executable, case.arrays)[0], expected)
            os._exit(0 if same and len(thread_ids()) == 2 else 1)
        finally:
            os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def test_a_run_can_be_interrupted_and_run_again():
    case = convolutions(count=4)
    executable = compiled(case, threads=2)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.02, _thread.interrupt_main).start()
        while True:
            run(executable, case.arrays)
    case.compare(run(executable, case.arrays))


def test_without_the_library_it_says_why(monkeypatch, tmp_path):
    monkeypatch.setattr(catalog, "SOURCES", tmp_path)
    monkeypatch.setattr(library, "variants", library.variants.__wrapped__)
    assert "install gcc or clang" in library.missing()


def test_numbers_that_c_does_not_have_are_refused():
    numbers = library.structure("nb_conv")()
    with pytest.raises(AttributeError):
        numbers.window.hieght = 1
