import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import netbrew
from netdef.arguments import make_operator
from netdef.errors import OperatorError
from netdef.formats.blobs import to_tensor_proto
from netdef.proto import NetDef
from netdef.proto.caffe2_pb2 import TensorProtos
from tests.support.worked import do


def queued(*values, capacity=4):
    ws = netbrew.Workspace(seed=0)
    do(ws, "CreateBlobsQueue", "", "q", capacity=capacity)
    for value in values:
        ws["x"] = value
        do(ws, "EnqueueBlobs", "q x", "x")
    return ws


def test_rows_come_in_order_and_outlast_closing():
    ws = queued([1], [2], [3, 4], [5])
    ws["x"][0] = 9
    do(ws, "CloseBlobsQueue", "q")
    assert do(ws, "SafeEnqueueBlobs", "q x", "x full")[1] is True
    assert do(ws, "DequeueBlobs", "q", "y") == [[1]]
    assert do(ws, "SafeDequeueBlobs", "q", "y done", num_records=5) == [[2, 3, 4, 5], False]
    assert do(ws, "SafeDequeueBlobs", "q", "y done")[1] is True
    with pytest.raises(OperatorError, match="closed and empty"):
        do(ws, "DequeueBlobs", "q", "y")


def test_a_full_queue_blocks_until_it_is_read_and_an_empty_one_until_it_is_closed():
    ws = queued([1], capacity=1)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(do, ws, "SafeEnqueueBlobs", "q x", "x full")
        assert wait([writing], 0.02).not_done
        do(ws, "SafeDequeueBlobs", "q", "y done", num_records=2)
        assert writing.result()[1] is False
        reading = pool.submit(do, ws, "SafeDequeueBlobs", "q", "y done")
        assert wait([reading], 0.02).not_done
        do(ws, "CloseBlobsQueue", "q")
        assert reading.result()[1] is True


def test_mistakes_are_named():
    with pytest.raises(OperatorError, match=r"nothing came into the queue in 0\.01 seconds"):
        do(queued(), "DequeueBlobs", "q", "y", timeout_secs=0.01)
    with pytest.raises(OperatorError, match="gives 1 blobs at a time, not 2"):
        do(queued([1]), "DequeueBlobs", "q", "y z")
    with pytest.raises(OperatorError, match="should be a queue"):
        do(queued([1]), "DequeueBlobs", "x", "y")


def test_a_model_cannot_hang_its_caller_on_a_queue():
    ops = [
        make_operator("CreateBlobsQueue", [], ["q"]),
        make_operator("DequeueBlobs", ["q"], ["y"]),
    ]
    with pytest.raises(OperatorError, match="may not wait on a queue"):
        netbrew.Predictor(NetDef(), NetDef(op=ops, external_output=["y"])).run([])


def test_a_queue_is_drawn_by_weight():
    ws = queued([7])
    do(ws, "CreateBlobsQueue", "", "idle")
    assert do(ws, "WeightedSampleDequeueBlobs", "idle q", "y done", weights=[0.0, 2.0])[0] == [7]


def test_a_rebatching_queue_regroups_rows():
    ws = netbrew.Workspace()
    ws["x"], ws["name"] = np.arange(6).reshape(3, 2), ["a", "b", "c"]
    do(ws, "CreateRebatchingQueue", "", "q", capacity=3, num_blobs=2)
    do(ws, "EnqueueRebatchingQueue", "q x name", enqueue_batch=True)
    do(ws, "CloseRebatchingQueue", "q")
    batches = [do(ws, "DequeueRebatchingQueue", "q", "y z", num_elements=2) for _ in range(2)]
    assert batches == [[[[0, 1], [2, 3]], [b"a", b"b"]], [[[4, 5]], [b"c"]]]


def test_a_queue_of_records_reads_like_a_database():
    ws = queued(
        *(TensorProtos(protos=[to_tensor_proto(np.int32([n]))]).SerializeToString() for n in (5, 6))
    )
    do(ws, "CreateBlobsQueueDB", "q", "reader")
    assert do(ws, "TensorProtosDBInput", "reader", "y", batch_size=2) == [[[5], [6]]]


WAITERS = """
import threading
from caffe2.python import core, workspace
workspace.RunOperatorOnce(core.CreateOperator("CreateBlobsQueue", [], "q"))
stuck, ready = core.Net("stuck"), core.Net("ready")
stuck.DequeueBlobs("q", "y")
ready.Python(lambda inputs, outputs: print(flush=True))([], [])
threading.Thread(target=workspace.RunNetOnce, args=[stuck]).start()
steps = [core.execution_step("step", net) for net in (stuck, ready)]
workspace.RunPlan(core.execution_step("both", steps, concurrent_substeps=True))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_ends_the_waits_of_a_plan_and_of_other_threads():
    # A shell's background job begins with the signal ignored.
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", start + WAITERS], **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()
