"""Plans whose steps run at once, and the workers that feed a net."""

import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest

from caffe2.python import core, data_workers, parallel_workers, timeout_guard, workspace
from netdef.errors import OperatorError
from netdef.limits import limits


def one_operator(kind, inputs, outputs, **arguments):
    net = core.Net(kind)
    getattr(net, kind)(inputs, outputs, **arguments)
    return net


def at_once(*steps):
    return core.execution_step("at_once", steps, concurrent_substeps=True)


def test_a_consumer_that_starts_first_waits_for_its_producer():
    workspace.RunNetOnce(one_operator("CreateBlobsQueue", [], "q"))
    workspace.FeedBlob("x", np.float32([2]))
    workspace.FeedBlob("total", np.float32([0]))
    take = one_operator("SafeDequeueBlobs", "q", ["y", "done"])
    add = one_operator("Add", ["total", "y"], "total")
    put = core.execution_step("put", one_operator("EnqueueBlobs", ["q", "x"], "x"), 20)
    producer = core.execution_step("producer", [put, one_operator("CloseBlobsQueue", "q", [])])
    consumer = core.execution_step("consumer", [take, add], should_stop_blob="done")
    assert workspace.RunPlanInBackground(at_once(consumer, producer)).is_succeeded()
    assert workspace.FetchBlob("total") == 40


def test_a_failing_step_ends_the_others_and_leaves_the_queue_open():
    workspace.RunNetOnce(one_operator("CreateBlobsQueue", [], "q"))
    stuck = core.execution_step("stuck", one_operator("DequeueBlobs", "q", "y"))
    with pytest.raises(OperatorError, match="no blob 'absent'"):
        workspace.RunPlan(
            at_once(stuck, core.execution_step("bad", one_operator("Relu", "absent", "z")))
        )
    workspace.FeedBlob("x", 3)
    workspace.RunNetOnce(one_operator("EnqueueBlobs", ["q", "x"], "x"))
    workspace.RunPlan(stuck)
    assert workspace.FetchBlob("y") == 3


def test_instances_share_counters_and_keep_their_own_blobs():
    init, net = core.Net("init"), core.Net("count")
    init.CreateMutex([], "mutex")
    init.CreateCounter([], "counter")
    for name, value in ("steps", 0), ("total", 0), ("two", 2):
        init.Const(np.int64([value]), name)
    net.AtomicIter(["mutex", "steps"], "steps")
    net.AtomicFetchAdd64(["mutex", "total", "two"], ["total", "private"])
    net.CountUp("counter", "private")
    each = core.execution_step("each", net, 200, create_workspace=True)
    workspace.RunNetOnce(init)
    workspace.RunPlan(core.execution_step("all", each, num_concurrent_instances=4))
    assert workspace.FetchBlobs(["steps", "total", "counter"]) == [800, 1600, 800]
    assert not workspace.HasBlob("private")


def test_a_report_runs_beside_its_step_and_again_after_it():
    events, reported = [], threading.Event()
    report, work = core.Net("report"), core.Net("work")
    report.Python(lambda *_: (events.append("report"), reported.set()))([], [])
    work.Python(lambda *_: events.append(reported.wait(10)))([], [])
    timed = core.execution_step("timed", report)
    timed.RunEveryMillis(1)
    workspace.RunPlan(core.execution_step("both", [timed, work]))
    assert True in events and events[0] == events[-1] == "report"


def test_data_workers_cut_chunks_into_batches_without_losing_a_row():
    rows, net = itertools.count(), core.Net("reader")

    def fetch(worker_id, batch_size):
        chunk = np.array([next(rows) for _ in range(3)])
        return [chunk[None], -chunk]

    with core.NameScope("copy"):
        coordinator = data_workers.init_data_input_workers(
            net, ["x", "y"], fetch, 4, 1, max_buffered_batches=2, batch_columns=[1, 0]
        )
    coordinator.start()
    for batch in np.arange(12).reshape(3, 4):
        with timeout_guard.CompleteInTimeOrDie(60):
            workspace.RunNetOnce(net)
        assert workspace.FetchBlob("copy/x").tolist() == [batch.tolist()]
        assert workspace.FetchBlob("copy/y").tolist() == (-batch).tolist()
    assert coordinator.stop()


def test_a_failing_fetcher_ends_the_nets_wait(caplog):
    net = core.Net("reader")
    coordinator = data_workers.init_data_input_workers(net, ["x"], lambda *_: 1 / 0, 4)
    coordinator.start()
    with pytest.raises(OperatorError, match="closed and empty"):
        workspace.RunNetOnce(net)
    assert coordinator.stop() and "ZeroDivisionError" in caplog.text


def test_parallel_workers_run_between_their_init_and_their_shutdown():
    events, together = [], threading.Barrier(3)

    def work(worker_id):
        if worker_id not in events:
            events.append(worker_id)
            together.wait(10)

    coordinator = parallel_workers.init_workers(
        work, init_fun=lambda *_: events.append("init"), shutdown_fun=lambda: events.append("end")
    )
    coordinator.start()
    together.wait(10)
    assert coordinator.stop()
    assert (events[0], len(events), events[-1]) == ("init", 4, "end")


@pytest.mark.parametrize("create_workspace", [False, True])
def test_no_update_is_lost_to_another_thread(create_workspace):
    workspace.FeedBlob("w", np.zeros(100_000, np.float32))
    workspace.FeedBlob("g", np.ones(100_000, np.float32))
    workspace.FeedBlob("one", np.float32([1]))
    workspace.FeedBlob("total", np.zeros(100_000, np.float32))
    net = one_operator("WeightedSum", ["w", "one", "g", "one"], "w")
    net.Accumulate("g", "total")
    each = core.execution_step("each", net, 100, create_workspace=create_workspace)
    workspace.RunPlan(at_once(*[each] * 4))
    assert np.unique(workspace.FetchBlobs(["w", "total"])).tolist() == [400]


def test_a_python_operator_that_updates_a_blob_may_wait_for_another_update():
    waiting, updated, seen = threading.Event(), threading.Event(), []
    slow, quick = core.Net("slow"), core.Net("quick")
    slow.Python(lambda *_: (waiting.set(), seen.append(updated.wait(10))))("w", "w")
    quick.Python(lambda *_: waiting.wait(10))([], [])
    quick.Negative("w", "w")
    quick.Python(lambda *_: updated.set())([], [])
    workspace.FeedBlob("w", np.float32([1]))
    workspace.RunPlan(at_once(*(core.execution_step("each", net) for net in (slow, quick))))
    assert seen == [True] and workspace.FetchBlob("w") == -1


def test_a_scripts_step_has_no_limit_on_its_rounds(monkeypatch):
    monkeypatch.setattr(limits, "iterations", 5)
    workspace.RunNetOnce(one_operator("CreateCounter", [], "left", init_count=20))
    net = one_operator("CountDown", "left", "done")
    workspace.RunPlan(core.execution_step("loop", net, should_stop_blob="done"))
    assert workspace.FetchBlob("left") == -1


BACKGROUND = """
import threading
from caffe2.python import core, workspace
workspace.RunOperatorOnce(core.CreateOperator("CreateBlobsQueue", [], "q"))
net, started = core.Net("stuck"), threading.Barrier(3)
net.Python(lambda *_: started.wait())([], [])
net.DequeueBlobs("q", "y")
step = core.execution_step("stuck", net)
workspace.RunPlanInBackground(core.execution_step("both", step, num_concurrent_instances=2))
started.wait()
"""


def test_a_background_plan_that_waits_does_not_hold_up_the_exit():
    assert subprocess.run([sys.executable, "-c", BACKGROUND], timeout=60).returncode == 0
