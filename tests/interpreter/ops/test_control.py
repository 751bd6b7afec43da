"""Nets inside nets."""

import numpy as np
import pytest

from interpreter.workspace import Workspace
from netbrew import Predictor
from netdef.errors import LimitError, OperatorError
from netdef.limits import limits
from netdef.proto import NetDef
from tests.support.nets import BACKENDS, model_of, op
from tests.support.single import f32, ramp

YES, ONE = np.array(True), f32([1])
DOUBLE = op("Add", "x x", "x")


def net(*ops, takes="", gives=""):
    return NetDef(op=ops, external_input=takes.split(), external_output=gives.split())


def after(*ops, **blobs):
    workspace = Workspace()
    workspace.update(blobs)
    workspace.run(net(*ops))
    return workspace


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("flag", "expected"), [(True, 6), (False, -3)])
def test_a_branch_reads_and_writes_blobs_that_it_does_not_name(backend, flag, expected):
    ops = [op("Negative", "x", "y"), op("If", "flag", "", then_net=net(op("Add", "x x", "y")))]
    predictor = Predictor(model_of(ops), backend=backend)
    assert predictor.run({"x": f32([3]), "flag": np.array(flag)}) == [expected]


def test_an_output_that_no_branch_wrote_does_not_appear():
    assert "y" not in after(op("If", "no", "y", then_net=net(op("Copy", "no", "y"))), no=~YES)


def test_a_loop_works_out_its_condition_before_each_turn():
    loop = op("While", "go", "", loop_net=net(DOUBLE), cond_net=net(op("LT", "x ten", "go")))
    assert after(loop, go=~YES, x=ONE, ten=f32([10]))["x"] == 16
    assert after(loop, go=YES, x=f32([11]), ten=f32([10]))["x"] == 11


def test_a_loop_that_cannot_end_is_refused_at_once():
    with pytest.raises(OperatorError, match="never end"):
        after(op("While", "go", "", loop_net=net(DOUBLE)), go=YES, x=ONE)
    always = op("While", "go", "", loop_net=net(DOUBLE), cond_net=net(op("LT", "one ten", "go")))
    with pytest.raises(OperatorError, match="never end"):
        after(always, go=YES, x=ONE, one=ONE, ten=f32([10]))


def test_loops_inside_a_loop_share_its_limit(monkeypatch):
    monkeypatch.setattr(limits, "iterations", 50)
    body = net(op("Add", "x one", "x"), op("LT", "x ten", "more"))
    start = [op("Copy", "one", "x"), op("Copy", "go", "more"), op("Copy", "go", "go")]
    inner = op("While", "more", "", loop_net=body)
    workspace = Workspace()
    workspace.update(go=YES, one=ONE, ten=f32([10]), turns=f32([0]))
    outer = op("While", "go", "", loop_net=net(*start, inner, op("Add", "turns one", "turns")))
    with pytest.raises(LimitError, match=r"limits\.iterations"):
        workspace.run(outer)
    assert workspace["turns"] == 4
    for _ in range(9):  # and each run starts the count afresh
        workspace.run(net(*start, inner))


def test_deep_nesting_is_refused():
    deep = net(DOUBLE)
    for _ in range(limits.nesting):
        deep = net(op("If", "go", "", then_net=deep))
    assert after(*deep.op, go=YES, x=ONE)["x"] == 2
    with pytest.raises(LimitError, match=r"limits\.nesting"):
        op("If", "go", "", then_net=deep)


@pytest.mark.parametrize(
    ("trips", "has_cond", "seen"), [(3, 0, [2, 4, 8]), (9, 1, [2, 4, 8, 16]), (0, 1, [])]
)
def test_an_onnx_loop_carries_and_scans(trips, has_cond, seen):
    body = net(DOUBLE, op("LT", "x ten", "more"), takes="i going x", gives="more x x i")
    loop = op(
        "ONNXWhile", "n go first", "last all turns", body=body, has_trip_count=1, has_cond=has_cond
    )
    blobs = after(loop, n=np.array(trips), go=YES, first=ONE, ten=f32([10]))
    assert (blobs["last"].item(), blobs["all"].tolist()) == ([1, *seen][-1], seen)
    assert blobs["turns"].tolist() == list(range(len(seen)))
    assert "x" not in blobs


def test_do_binds_only_the_blobs_that_it_lists():
    body = net(op("Add", "a a", "x"), op("Negative", "x", "b"))
    do = op("Do", "x scope", "y scope", net=body, inner_blobs=["a", "b"], outer_blobs_idx=[0, 1])
    probes = [op("HasScope", "scope", name) for name in ("before", "after")]
    blobs = after(op("CreateScope", "", "scope"), probes[0], do, probes[1], x=ONE)
    assert [blobs[name].item() for name in ("x", "y", "before", "after")] == [1, -2, False, True]


def running_sum(step_net):
    return op(
        "RecurrentNetwork",
        "x start",
        "y last scratch",
        step_net=step_net,
        recurrent_states=["sums"],
        initial_recurrent_state_ids=[1],
        link_internal=["old", "new", "item"],
        link_external=["sums", "sums", "x"],
        link_offset=[0, 1, 0],
        alias_src=["sums", "sums"],
        alias_dst=["y", "last"],
        alias_offset=[1, -1],
    )


STEP = net(op("Mul", "item gain", "scaled"), op("Add", "old scaled", "new"))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("step_net", [STEP, str(STEP)], ids=["message", "text"])
@pytest.mark.parametrize("shape", [(3,), (2, 3), (1, 2, 3)])
def test_a_recurrent_net_keeps_its_states(backend, step_net, shape):
    model = model_of([running_sum(step_net)], {"gain": f32([2])}, outputs=["y", "last"])
    x, start = ramp(4, 2, 3), ramp(*shape)
    y, last = Predictor(model, backend=backend).run({"x": x, "start": start})
    np.testing.assert_array_equal(y, start + 2 * x.cumsum(axis=0))
    np.testing.assert_array_equal(last, y[-1:])


def test_a_state_for_another_batch_is_refused():
    with pytest.raises(OperatorError, match="for a batch of 2"):
        after(running_sum(STEP), x=ramp(4, 2, 3), start=ramp(1, 1, 3), gain=ONE)
