import numpy as np
import pytest

from caffe2.python.rnn_cell import LSTM
from netbrew import ModelHelper, Workspace, brew, name_scope
from netbrew.builder.parameters import parameter_sharing
from netdef.arguments import arguments_of


def started(model, **blobs):
    ws = Workspace(seed=0)
    ws.run(model.param_init_net)
    ws.update(blobs)
    return ws


@pytest.mark.parametrize(("order", "shape"), [("NCHW", (6, 2, 3, 1)), ("NHWC", (6, 3, 1, 2))])
def test_layers_make_their_parameters(order, shape):
    model = ModelHelper(arg_scope={"order": order})
    top = brew.conv(model, "x", "conv", 4, 6, [3, 1], group=2, no_bias=True)
    brew.spatial_bn(model, top, "bn", 6, is_test=False)
    assert started(model)["conv_w"].shape == shape
    assert (model.params, model.biases) == (["conv_w", "bn_s", "bn_b"], ["bn_b"])
    assert model.GetComputedParams() == ["bn_rm", "bn_riv"]


def test_the_nearest_default_wins():
    model = ModelHelper(arg_scope={"stride": 1, "kernel": 1, "pad": 0})
    with brew.arg_scope([brew.max_pool], stride=2, kernel=2):
        brew.max_pool(model, "x", "y", kernel=3)
    assert arguments_of(model.Proto().op[0]) == {
        "order": b"NCHW",
        "pad": 0,
        "stride": 2,
        "kernel": 3,
    }


def test_parameters_are_shared_by_name_or_by_scope():
    model = ModelHelper()
    with parameter_sharing({"b": "a"}):
        for scope in "abc":
            with name_scope(scope):
                brew.fc(model, "x", "fc", 2, 2)
    assert (model.weights, model.GetParams("c")) == (["a/fc_w", "c/fc_w"], ["c/fc_w", "c/fc_b"])
    with name_scope("a"), pytest.raises(AssertionError, match="'a/fc_w' has the shape"):
        brew.fc(model, "x", "fc", 3, 2)


def test_a_deployed_model_fills_nothing():
    model = ModelHelper(init_params=False)
    LSTM(
        model,
        brew.instance_norm(model, brew.fc(model, "x", "fc", 2, 2), "norm", 2),
        None,
        None,
        2,
        2,
    )
    assert len(model.params) == 10 and not model.InitProto().op


def test_a_branch_shares_only_the_blobs_that_it_is_given():
    model, then = ModelHelper(), ModelHelper("then")
    then.Sqr(then.Scale("x", "own", scale=3.0), "y")
    brew.cond(model, "flag", ["x", "y"], then)
    ws = started(model, flag=np.array(True), x=np.float32([2]))
    ws.run(model.net)
    assert ws["y"] == 36 and "own" not in ws
    with pytest.raises(AssertionError, match="reads 'x'"):
        brew.cond(model, "flag", ["y"], then)


def test_a_frozen_bias_is_not_learned():
    model = ModelHelper()
    brew.fc(model, "x", "y", 2, 3, freeze_bias=True)
    assert (model.params, model.GetComputedParams()) == (["y_w"], ["y_b"])


def test_weight_decay_in_a_name_scope_leaves_other_scopes_alone():
    model = ModelHelper()
    for scope in "ab":
        with name_scope(scope):
            model.AveragedLoss(brew.fc(model, "x", "y", 2, 3), "loss")
    model.AddGradientOperators(["a/loss", "b/loss"])
    with name_scope("a"):
        brew.add_weight_decay(model, 0.1)
    assert [op.output[0] for op in model.Proto().op if op.type == "WeightedSum"] == ["a/y_w_grad"]
