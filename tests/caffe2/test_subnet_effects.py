"""The gradient of a sub-net is that of the run which took place."""

from itertools import count

import numpy as np
import pytest

from caffe2.python import core, workspace
from caffe2.python.recurrent import recurrent_net
from netdef.errors import OperatorError

STEPS = 7
ONES = np.ones((STEPS, 1, 1), np.float32)


def from_python(net, step, numbers=None):
    numbers = numbers or count(1)
    return step.Python(lambda _, outputs: outputs[0].feed(np.float32([next(numbers)])))([], "n")


def from_a_counter(net, step):
    net.CreateCounter([], "counter", init_count=1)
    return step.Cast(step.CountUp(step.AddExternalInput("counter")), to=core.DataType.FLOAT)


def from_a_queue(net, step):
    net.CreateBlobsQueue([], "queue", capacity=STEPS)
    for number in range(1, STEPS + 1):
        item = net.ConstantFill([], shape=[1], value=float(number))
        net.EnqueueBlobs(["queue", item], item)
    return step.DequeueBlobs(step.AddExternalInput("queue"), "n", timeout_secs=0.1)


def sums_and_gradient(net, step, term):
    step.Add([term, "h_t"], "new")
    y, _ = recurrent_net(net, step, [("x_t", "x")], [("h_t", "h")], {"h_t": "new"})
    net.AddGradientOperators([net.SumElements(y)])
    workspace.FeedBlob("x", ONES)
    workspace.FeedBlob("h", np.zeros(1, np.float32))
    workspace.RunNetOnce(net)
    return workspace.FetchBlob(y).ravel(), workspace.FetchBlob("x_grad").ravel()


@pytest.mark.parametrize("source", [from_python, from_a_counter, from_a_queue])
def test_a_step_that_takes_a_new_number_each_time(source):
    net, step = core.Net("net"), core.Net("step")
    term = step.Mul(["x_t", step.StopGradient(source(net, step))], broadcast=1)
    y, dx = sums_and_gradient(net, step, term)
    numbers = np.arange(1, STEPS + 1)
    assert y.tolist() == numbers.cumsum().tolist()
    assert dx.tolist() == (numbers * numbers[::-1]).tolist()


def test_a_counter_keeps_what_the_steps_counted():
    net, step = core.Net("net"), core.Net("step")
    from_a_counter(net, step)
    sums_and_gradient(net, step, "x_t")
    assert workspace.FetchBlob("counter") == 1 + STEPS


def test_a_step_with_dropout():
    net, step = core.Net("net"), core.Net("step")
    step.Dropout("x_t", ["kept", "mask"], ratio=0.5, is_test=0)
    y, dx = sums_and_gradient(net, step, "kept")
    assert dx.tolist() == (np.diff(y, prepend=0) * np.arange(STEPS, 0, -1)).tolist()


def test_a_branch_takes_a_python_operator_only_if_it_repeats_itself():
    def gradient_with(numbers):
        net, branch = core.Net("net"), core.Net("branch")
        branch.Mul(["x", branch.StopGradient(from_python(net, branch, numbers))], "y", broadcast=1)
        net.AddGradientOperators([net.If(["flag", "x"], "y", then_net=branch.Proto())])
        workspace.FeedBlob("x", ONES)
        workspace.FeedBlob("flag", np.array(True))
        workspace.RunNetOnce(net)
        return workspace.FetchBlob("x_grad")

    assert (gradient_with(count(3, 0)) == 3).all()
    with pytest.raises(OperatorError, match="another 'y' on each run"):
        gradient_with(count(1))
