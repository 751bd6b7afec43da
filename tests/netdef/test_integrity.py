import numpy as np
import pytest

from netdef import extras
from netdef.arguments import make_operator
from netdef.errors import FormatError
from netdef.model import Model, explain_missing
from netdef.proto import NetDef
from tests.support.stored import WEIGHTS, init_net, predict_net

PLACEHOLDER = make_operator("ConstantFill", [], ["data"], shape=[1, 1], value=0.0)


@pytest.fixture(params=["files", "bytes"])
def refusal(request, tmp_path):
    """The message for two nets, in which the first is called INIT and the second PREDICT."""

    def refusal(*nets):
        sources, names = (
            [net.SerializeToString() for net in nets],
            ["the init net", "the predict net"],
        )
        if request.param == "files":
            names = [str(tmp_path / "a.pb"), str(tmp_path / "b.pb")]
            (tmp_path / "a.pb").write_bytes(sources[0])
            (tmp_path / "b.pb").write_bytes(sources[1])
            sources = names
        with pytest.raises(FormatError) as caught:
            Model(*sources)
        return str(caught.value).replace(names[0], "INIT", 1).replace(names[1], "PREDICT", 1)

    return refusal


def test_swapped_nets(refusal):
    assert "swapped: INIT reads 'data'" in refusal(predict_net(), init_net())


def test_one_net_given_twice(refusal):
    assert "PREDICT is an init net" in refusal(init_net(), init_net())
    assert "INIT reads 'data'" in refusal(predict_net(), predict_net())


@pytest.mark.parametrize("kept", [0, 1, 2])
def test_a_predict_net_cut_between_operators(refusal, kept):
    message = refusal(init_net(), NetDef(name="tiny", op=predict_net().op[:kept]))
    assert message.startswith("PREDICT is") and "cut short" in message


def test_an_exported_net_cut_after_its_last_weight(refusal):
    init = NetDef(op=[*init_net().op, PLACEHOLDER])
    assert "PREDICT is cut short after 3 operators" in refusal(init, NetDef(op=predict_net().op))


def test_a_net_of_our_own_export_cut_after_its_last_weight(refusal):
    init = init_net(WEIGHTS | {"data": np.zeros((1, 1), np.float32)})
    assert "PREDICT is cut short after 3 operators" in refusal(init, NetDef(op=predict_net().op))


def test_another_model_s_weights(refusal):
    other = init_net({"conv_w": WEIGHTS["conv_w"], "dense_w": np.ones(3, np.float32)})
    message = refusal(other, predict_net())
    assert "INIT holds another model's weights" in message
    assert "'fc_w'" in message and "'dense_w'" in message


def test_another_model_s_weights_under_the_same_names(refusal):
    other = init_net({**WEIGHTS, "conv_w": np.ones((2, 1, 3, 3), np.float32)})
    assert "'conv_w' has shape [2, 1, 3, 3]" in refusal(other, predict_net())


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("GivenTensorFill", [0.5] * 399),
        ("GivenTensorFill", [0.5] * 401),
        ("GivenTensorIntFill", [1] * 3),
        ("Int8GivenTensorFill", b"abc"),
    ],
)
def test_a_wrong_count_of_values(refusal, kind, values):
    init = NetDef(op=[make_operator(kind, [], ["fc_w"], shape=[20, 20], values=values)])
    message = refusal(init, predict_net())
    assert f"INIT has {len(values)} values for 'fc_w'" in message and "holds 400" in message


def test_a_missing_weight_is_explained_since_it_could_be_fed():
    model = Model(init_net({k: v for k, v in WEIGHTS.items() if k != "fc_b"}), predict_net())
    assert model.missing_weights() == ["fc_b"]
    assert "the init net lacks the weights 'fc_b'" in explain_missing(model)
    extras.set_input_shapes(model.predict_net, {"fc_b": [2]})
    assert explain_missing(model) == ""


def test_a_missing_scale_is_told_by_its_name():
    net = NetDef(op=[make_operator("Mul", ["x", "bn_w"], ["y"], broadcast=1)])
    assert Model(NetDef(), net).missing_weights() == ["bn_w"]


def test_untidy_models_are_not_refused():
    bare = NetDef(op=predict_net().op)
    leftovers = init_net({**WEIGHTS, "old": np.ones(3, np.float32)})
    truncated = predict_net()
    del truncated.op[1:]
    truncated.external_input.append("queue")
    for init, predict in [
        (init_net(), bare.SerializeToString()),
        (leftovers, bare),
        (leftovers, predict_net().SerializeToString()),
        (init_net(), truncated.SerializeToString()),
    ]:
        assert Model(init, predict).missing_weights() == []
    assert Model(b"", predict_net()).missing_weights() == list(WEIGHTS)
