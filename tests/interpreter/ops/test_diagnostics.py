import numpy as np
import pytest

from interpreter.executor import Program
from interpreter.workspace import Workspace
from netdef.arguments import make_operator
from netdef.proto import NetDef
from tests.support.worked import case, check, check_refused, mistake


def program(kind, inputs, outputs, **arguments):
    return Program(NetDef(op=[make_operator(kind, inputs.split(), outputs.split(), **arguments)]))


@pytest.mark.parametrize(
    "worked",
    [
        case("IsEmpty", np.zeros((2, 0)), gives=True),
        case("HasElements", [], [1], gives=True),
        case("NanCheck", [1.0], [np.nan], gives=[1.0]),
        case("Summarize", [1.0, 3.0, 5.0], gives=[1.0, 5.0, 3.0, 2.0]),
        case("Free", [1.0], gives=[]),
        case("Iter", np.array([3]), gives=np.array([4])),
        case("AtomicIter", [], np.array([3]), gives=np.array([4])),
    ],
)
def test_answers(worked):
    check(worked)


@pytest.mark.parametrize(
    "worked",
    [
        mistake("Assert", [1, 0], error_msg="odd", outputs=0, says="element 1: odd"),
        mistake("NanCheck", [1.0, np.inf], says="element 1 is inf"),
        mistake("Print", [1.0], to_file=1, outputs=0, says="may not write files"),
        mistake("Iter", [-1], says="not negative"),
    ],
)
def test_mistakes_are_refused(worked):
    check_refused(worked)


def test_print_shows_every_nth_run(capsys):
    ws, printing = Workspace(), program("Print", "x", "", limit=2, every_n=2)
    for run in range(3):
        ws["x"] = np.full(3, run, np.int32)
        ws.run(printing)
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["Tensor x of type int32[3]: 0,0", "Tensor x of type int32[3]: 2,2"]


def test_files_are_named_after_the_blob_and_stay_in_the_folder(tmp_path):
    ws = Workspace(folder=tmp_path)
    ws["gpu_0/w"] = np.array([2], np.float32)
    ws.run(program("Print", "gpu_0/w", "", to_file=1))
    ws.run(program("Summarize", "gpu_0/w", "", to_file=1))
    assert (tmp_path / "gpu_0_w.log").read_text().endswith(": 2.0\n")
    assert (tmp_path / "gpu_0_w.summary").read_text() == "2.0 2.0 2.0 0.0\n"


def test_totals_grow_over_runs():
    ws = Workspace()
    ws["x"] = np.array([-1, 0.25, 0.25, 1], np.float32)
    histogram = program("AccumulateHistogram", "x", "now total", num_buckets=2)
    for _ in range(2):
        ws.run(histogram)
        ws.run(program("Accumulate", "x", "sum", gamma=3.0))
        ws.run(program("Iter", "", "count"))
    assert (ws["now"].tolist(), ws["total"].tolist()) == ([1, 2, 0, 1], [2, 4, 0, 2])
    assert (ws["sum"].tolist(), ws["count"].tolist()) == ([-4, 1, 1, 4], [2])


def test_a_counter():
    ws = Workspace()
    ws.run(program("CreateCounter", "", "counter", init_count=1))
    answers = []
    kinds = "CountDown CheckCounterDone CountUp CountUp RetrieveCount ResetCounter CountDown"
    for kind in kinds.split():
        ws.run(program(kind, "counter", "answer"))
        answers.append(ws["answer"].item())
    assert answers == [False, True, 0, 1, 2, 2, True]
