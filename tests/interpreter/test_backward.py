import math

import numpy as np
import pytest

import netbrew
from caffe2.python.net_builder import NetBuilder, ops
from interpreter import gradients as table
from netbrew import Net, OperatorError, Workspace


def gradients_of(net, loss, **blobs):
    found, ws = net.AddGradientOperators([loss]), Workspace()
    ws.update({name: np.asarray(x, None if name == "ids" else "f") for name, x in blobs.items()})
    ws.run(net)
    return {
        str(name): g if isinstance(g, tuple) else ws[g].tolist() for name, g in found.items()
    }, ws


def test_uses_add_up_and_values_overwritten_in_place_are_kept():
    net = Net("twice")
    y = net.Sqr(net.Mul(["x", "x"], "y"), "y")
    assert gradients_of(net, net.Add([y, "x"]), x=[2])[0]["x"] == [33]


def test_values_that_later_operators_overwrite_are_kept():
    net = Net("stacked")
    net.Exp(net.Relu(net.Mul(["x", "w"], "y"), "y"), "y")
    picked = net.Gather([net.Sqr("y", "y"), "ids"], "y")
    net.Scale("w", "w", scale=0.0)
    net.Negative("ids", "ids")
    found, _ = gradients_of(net, picked, x=[-1, 0.25, 3], w=[2, 2, 2], ids=[0, 1])
    assert found["x"] == pytest.approx([0, 4 * math.e, 0])


@pytest.mark.parametrize("also_dense", [False, True])
def test_a_gradient_stays_sparse_unless_one_use_is_dense(also_dense):
    net = Net("sparse")
    uses = [net.Gather(["table", "ids"]), net.Gather(["table", "ids"]), "table"][: 2 + also_dense]
    found, ws = gradients_of(net, net.Sum(uses), table=[5, 6], ids=[1, 1])
    if also_dense:
        assert found["table"] == [1, 5]
    else:
        assert [ws[part].tolist() for part in found["table"]] == [[1] * 4] * 2


def test_gradients_stop():
    net = Net("stopped")
    factors = [net.StopGradient("a", "frozen"), net.GaussianFill("b", std=0.0, mean=2.0), "c"]
    found, _ = gradients_of(net, net.Mul([net.Mul(factors[:2]), "c"]), a=[3], b=[1], c=[1])
    assert found["c"] == [6] and not {"a", "b"} & set(found)


def with_dropout_inside(net):
    inner = Net("inner")
    inner.Dropout("x", ["y", "mask"])
    net.If(["flag", "x"], "y", then_net=inner.Proto())


def with_a_counter_inside(net):
    inner = Net("inner")
    inner.Mul([inner.Cast(inner.CountUp("counter"), to=1), "x"], "y")
    net.If(["flag", "x", "counter"], "y", then_net=inner.Proto())


def with_a_hidden_input(net):
    inner = Net("inner")
    inner.Relu("x", "y")
    net.If("flag", "y", then_net=inner.Proto())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda net: net.ArgMax("x", "y"), r"ArgMax \(writing 'y'\) has no gradient"),
        (with_dropout_inside, "the random Dropout inside"),
        (with_a_counter_inside, "the stateful CountUp inside"),
        (with_a_hidden_input, "does not declare 'x'"),
    ],
)
def test_a_refusal_names_the_operator_and_leaves_the_net(build, message):
    net = Net("refused")
    build(net)
    before = net.Proto().SerializeToString()
    with pytest.raises(OperatorError, match=message):
        net.AddGradientOperators(["y"])
    assert net.Proto().SerializeToString() == before


def test_a_gradient_function_that_names_no_blob(monkeypatch):
    monkeypatch.setitem(table.rules(), "Relu", table.Wiring("ReluGradient", "y grad"))
    net = netbrew.Net("misnamed")
    with pytest.raises(OperatorError, match=r"ReluGradient names 'grad', which is none of .*'dy'"):
        net.AddGradientOperators([net.Relu("x", "y")])


def test_gradients_follow_the_turns_and_branches_that_were_taken():
    with NetBuilder(initial_scope="xyz") as builder:
        i, one, two = map(ops.Const, (0, 1, 2))
        with ops.WhileNet():
            with ops.Condition():
                ops.LE([ops.Add([i, one], i), two])
            ops.Sqr("x", "x")
            with ops.IfNet(ops.LT([i, two])):
                ops.Sqr("y", "y")
            with ops.Else():
                ops.Cube("z", "z")
        total = ops.Sum(["x", "y", "z"])
    found, ws = gradients_of(builder.get()[0], total, x=2, y=3, z=2)
    assert [ws[total], *(found[name] for name in "xyz")] == [16 + 9 + 8, 32, 6, 12]
