import pytest

from netdef import dataflow
from netdef.errors import FormatError
from netdef.proto import NetDef
from tests.support.nets import op


def net(*ops, **fields):
    return NetDef(op=ops, **fields)


BRANCH = op("If", "flag", "", then_net=net(op("Add", "x w", "t"), op("Relu", "t", "y")))


def test_a_branch_shares_the_blobs_around_it():
    assert dataflow.reads(BRANCH) == ["flag", "x", "w"]
    assert dataflow.writes(BRANCH) == dataflow.optional_reads(BRANCH) == ["t", "y"]
    assert dataflow.free_blobs([BRANCH, op("Relu", "y", "z")]) == ["flag", "x", "w"]


def test_what_a_branch_may_leave_alone_is_still_needed():
    ops = [op("Copy", "x", "y"), op("Copy", "x", "unused"), BRANCH]
    assert dataflow.operators_for(ops, ["y"]) == [ops[0], BRANCH]


def test_a_loop_gets_what_its_condition_writes():
    condition = net(op("Sub", "n i", "left"), op("Cast", "left", "go"))
    loop = op("While", "go", "", loop_net=net(op("Add", "i left", "i")), cond_net=condition)
    assert set(dataflow.reads(loop)) == {"go", "i", "n"}


def test_an_onnx_loop_writes_only_its_outputs():
    body = net(op("Add", "sum w", "next"), external_input=["i", "going", "sum", "w"])
    loop = op("ONNXWhile", "n go start", "total", body=body)
    assert (dataflow.reads(loop), dataflow.writes(loop)) == (["n", "go", "start", "w"], ["total"])


def test_a_recurrent_net_provides_its_links_and_ignores_its_backward_step():
    step, backward = net(op("Sum", "item timestep w", "new")), net(op("SumGradient", "g", "h"))
    links = {"link_internal": ["item"], "backward_step_net": backward}
    recurrent = op("RecurrentNetwork", "x", "y", step_net=str(step), **links)
    assert dataflow.reads(recurrent) == ["x", "w"]
    assert list(dataflow.sub_nets(recurrent)) == [step]


def test_a_step_that_is_no_net_is_refused():
    with pytest.raises(FormatError, match="step_net"):
        dataflow.reads(op("RecurrentNetwork", "x", "y", step_net="op {"))


def test_do_hides_its_blobs():
    do = op("Do", "x scope", "y scope", net=net(op("Relu", "a", "b")))
    assert (dataflow.reads(do), dataflow.writes(do)) == (["x", "scope"], ["y", "scope"])
