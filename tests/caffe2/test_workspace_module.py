from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import netbrew
from caffe2.python import core, workspace


def doubling(name="double"):
    net = core.Net(name)
    net.Scale("x", "x", scale=2.0)
    return net


def test_blobs_are_copied_in_and_out():
    x = np.ones(2)
    workspace.FeedBlob("x", x)
    x[0] = workspace.FetchBlob("x")[1] = 7
    assert workspace.blobs["x"].tolist() == [1, 1] and workspace.Blobs() == ["x"]
    assert workspace.HasBlob(b"x") and workspace.GetBlobSizeBytes(b"x") == 16
    with pytest.raises(RuntimeError, match="no blob 'y'"):
        workspace.FetchBlob("y")


def test_a_name_in_bytes_is_the_same_name():
    workspace.FeedBlob("x", np.float32([3]))
    serialised = workspace.SerializeBlob(b"x")
    assert serialised == workspace.SerializeBlob("x")
    workspace.DeserializeBlob(b"y", serialised)
    workspace.ResetBlob(b"y")
    del workspace.blobs[b"x"]
    assert workspace.Blobs() == ["y"]


def test_a_created_net_runs_by_name():
    net = doubling()
    with pytest.raises(RuntimeError, match="reads 'x', which the workspace lacks"):
        workspace.CreateNet(net)
    workspace.FeedBlob("x", np.float32([1]))
    workspace.CreateNet(net)
    with pytest.raises(RuntimeError, match="overwrite=True"):
        workspace.CreateNet(net)
    workspace.RunNet(net.Name(), 3)
    assert workspace.FetchBlob("x") == 8
    workspace.FeedBlob("x", "text")
    assert workspace.RunNet(net, allow_fail=True) is False


def test_a_threads_switch_affects_only_itself():
    def look_and_switch():
        seen = workspace.Blobs()
        workspace.SwitchWorkspace("the thread's", True)
        return seen, workspace.Blobs()

    with workspace.WorkspaceGuard("guarded"), ThreadPoolExecutor(1) as pool:
        workspace.FeedBlob("x", 1)
        assert pool.submit(look_and_switch).result() == (["x"], [])
        assert workspace.CurrentWorkspace() == "guarded"
    assert not workspace.HasBlob("x")


def test_a_plan_repeats_nested_steps_until_told_to_stop():
    workspace.FeedBlob("x", np.float32([1]))
    test, plan = core.Net("test"), core.Plan("plan")
    stop = test.GT(["x", test.Const([200.0])], "stop")
    plan.AddStep(core.execution_step("outer", core.execution_step("inner", doubling(), 2), 3))
    workspace.RunPlan(plan)
    assert workspace.FetchBlob("x") == 64
    workspace.RunPlan(core.execution_step("until", [test, doubling()], should_stop_blob=stop))
    assert workspace.FetchBlob("x") == 256


def test_shapes_are_inferred_without_running():
    net = core.Net("shapes")
    net.FC(["x", "w", "b"], "y").Cast([], "z", to=core.DataType.INT32)
    shapes, types = workspace.InferShapesAndTypes([net], {"x": [5, 3], "w": [2, 3], "b": [2]})
    assert (shapes["z"], types["z"]) == ([5, 2], core.DataType.INT32)
    assert workspace.Blobs() == []


def test_shapes_are_inferred_through_gradients_and_updates_but_never_guessed():
    net = core.Net("training")
    net.Reshape(net.FC(["x", "w", "b"], "y"), ["y", "old"], shape=[-1])
    net.AddGradientOperators([net.AveragedLoss(net.Mish("y", "z"), "loss")])
    net.Adagrad(["w", "history", "w_grad", "lr"], ["w", "history"])
    given = {"x": [2, 3], "w": [4, 3], "b": [4], "history": [4, 3], "lr": [1]}
    shapes, _ = workspace.InferShapesAndTypes([net], given)
    assert [shapes[name] for name in ("z_grad", "b_grad", "w")] == [[8], [4], [4, 3]]
    assert "y_grad" not in shapes


def test_each_created_net_gets_a_function_of_its_own_from_a_factory():
    def counter(start):
        numbers = iter(range(start, 10))
        return lambda inputs, outputs: outputs[0].feed(next(numbers))

    net = core.Net("counting")
    net.Python((counter, [3], {}))([], "n")
    for _ in range(2):
        workspace.CreateNet(net, overwrite=True)
        workspace.RunNet(net, 2)
        assert workspace.FetchBlob("n") == 4


def test_in_immediate_mode_an_operator_runs_as_it_is_made():
    workspace.StartImmediate(i_know=True)
    try:
        workspace.FeedImmediate("x", np.float32([-1, 2]))
        core.Net("eager").Relu("x", "y")
        assert workspace.FetchImmediate("y").tolist() == [0, 2]
        assert (workspace.ImmediateBlobs(), workspace.Blobs()) == (["x", "y"], [])
    finally:
        workspace.StopImmediate()
    core.Net("lazy").Relu("nothing", "y")
    assert not workspace.IsImmediate()


def test_a_child_workspace_shares_its_parents_blobs_and_keeps_its_own():
    parent = workspace.C.Workspace()
    child = workspace.C.Workspace(parent)
    parent.create_blob("x").feed(np.float32([1]))
    child.run(doubling())
    child.run(core.CreateOperator("Copy", "x", "y"))
    assert parent.fetch_blob("x") == child.fetch_blob("y") == 2
    assert not child.remove_blob("x")
    assert (list(parent.blobs), sorted(child.blobs)) == (["x"], ["x", "y"])


@pytest.mark.parametrize("size", [1, 2])
def test_only_a_scripts_predictor_remembers_what_its_net_updates(size):
    init, net = core.Net("init"), core.Net("running")
    init.ConstantFill([], "x", shape=[1])
    init.ConstantFill([], "sum", shape=[size])
    init.CreateCounter([], "counter", init_count=1)
    net.AddExternalInputs("x", "sum", "counter")
    net.Add(["sum", "x"], "sum")
    net.AddExternalOutputs("sum", net.Accumulate("x", "total"), net.CountUp("counter", "count"))
    x, predictor = np.ones(size, np.float32), workspace.Predictor(init, net)
    for run in 1, 2, 3:
        results = predictor.run([x])
        assert [y.flat[0] for y in results] == [run] * 3
        results[0][...] = 9
    stateless = netbrew.Predictor(init.Proto(), net.Proto())
    assert [stateless.run([x, 0 * x])[2] for _ in range(2)] == [1, 1]
