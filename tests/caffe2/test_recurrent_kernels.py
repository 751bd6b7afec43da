"""A script's recurrent nets are compiled, forwards and backwards, and agree with the reference."""

import numpy as np
import pytest

from caffe2._perfkernels.accelerator import accelerate
from caffe2.python import brew, core, gru_cell, rnn_cell, workspace
from caffe2.python.model_helper import ModelHelper
from caffe2.python.recurrent import recurrent_net
from interpreter.executor import Program
from interpreter.workspace import Workspace
from netdef.dataflow import sub_nets
from netdef.errors import OperatorError
from predictor.runtime import native
from predictor.runtime.running import run_on_host
from tests.support.kernels import needs_library
from tests.support.nets import assert_close, normal

pytestmark = needs_library
SIZE = 5


def layer(build, states, sizes=SIZE, lengths="lengths", **options):
    return lambda model: build(model, "x", lengths, states, SIZE, sizes, "layer", **options)


def own_cell(add_step):
    def build(model):
        step = ModelHelper("step", param_model=model)
        x, h = step.net.AddExternalInputs("x_t", "h_t")
        new = add_step(step, x, h)
        return recurrent_net(model.net, step.net, [(x, "x")], [(h, "h")], {h: new}, scope="own")

    return build


def gated(step, x, h):
    peephole = step.net.Mul([h, "vector"], broadcast=1)
    gate = step.net.Sigmoid(step.net.Add([peephole, x]))
    news = step.net.Relu(brew.fc(step, step.net.Sub([x, h]), "news", SIZE, SIZE, axis=2))
    return step.net.Tanh(step.net.Mul([gate, news]))


def attending(step, x, h):
    query = step.net.Transpose(step.net.Sum([x, h]), axes=[1, 0, 2])
    scores = step.net.Softmax(step.net.BatchMatMul([query, "memory"], trans_b=1), axis=2)
    return step.net.Transpose(step.net.BatchMatMul([scores, "memory"]), axes=[1, 0, 2])


def with_one_weight_twice(step, x, h):
    once = step.net.Tanh(brew.fc(step, step.net.Sum([x, h]), "fc", SIZE, SIZE, axis=2))
    return step.net.Tanh(step.net.FC([step.net.Tanh(once), "fc_w", "fc_b"], axis=2))


def bare_gru(step, x, h):
    gates, _ = step.net.Concat([x, x, x], ["gates", "sizes"], axis=2)
    return step.net.GRUUnit([h, gates, *step.net.AddExternalInputs("lengths", "timestep")])


WITH_KERNELS = {
    "lstm": layer(rnn_cell.LSTM, ["h", "c"]),
    "lstm that drops": layer(rnn_cell.LSTM, ["h", "vector"], drop_states=True, forget_bias=1.0),
    "two lstms": layer(rnn_cell.LSTM, None, [SIZE, SIZE], lengths=None),
    "gru": layer(gru_cell.GRU, ["h"]),
    "gru, reset last": layer(gru_cell.GRU, ["h"], linear_before_reset=True, drop_states=True),
    "basic": layer(rnn_cell.BasicRNN, ["h"], activation="tanh"),
    "multiplicative": layer(rnn_cell.MILSTM, ["h", "c"]),
    "gated": own_cell(gated),
    "attending": own_cell(attending),
}
NETS = {
    **WITH_KERNELS,
    "one weight twice": own_cell(with_one_weight_twice),
    "layer norm": layer(rnn_cell.LayerNormLSTM, ["h", "c"]),
}


def training_net(build):
    model = ModelHelper("model")
    outputs = [y for y in build(model) if y is not None]
    losses = [model.net.SumSqrElements(model.net.Sin(y)) for y in outputs]
    model.AddGradientOperators([model.net.Sum(losses)])
    return model


def data(steps, batch):
    return {
        "x": normal(steps, batch, SIZE),
        "lengths": np.linspace(steps, 0, batch).astype(np.int32),
        "h": normal(1, batch, SIZE),
        "c": normal(1, batch, SIZE, seed=1),
        "vector": normal(SIZE),
        "memory": normal(batch, 4, SIZE),
    }


@pytest.mark.parametrize("name", NETS)
def test_both_passes_at_sizes_that_change(name, monkeypatch):
    def on_host(node, *others):
        assert name not in WITH_KERNELS and not any(sub_nets(node.kind.step.op))
        return run_on_host(node, *others)

    monkeypatch.setattr(native, "run_on_host", on_host)
    model, plain = training_net(NETS[name]), Workspace(seed=0)
    plain.run(model.param_init_net)
    steps, compiled = Program(model.net.Proto()).steps, 0
    for sizes in (7, 3), (11, 1), (6, 8):
        plain.update(data(*sizes))
        for step in steps:
            found = accelerate(step, [plain[n] for n in step.inputs], plain.environment)
            plain.run(step.op)
            if "recurrence" in step.arguments:
                names = [n for n in step.outputs if isinstance(plain[n], np.ndarray)]
                assert_close(found[: len(names)], [plain[n] for n in names], note=str(step))
                compiled += 1
    assert compiled >= 6


def test_a_refusal_names_the_operator_in_the_step():
    model = training_net(NETS["lstm"])
    workspace.RunNetOnce(model.param_init_net)
    for name, array in (data(7, 3) | {"lengths": np.int32([7, 7])}).items():
        workspace.FeedBlob(name, array)
    with pytest.raises(OperatorError, match="a length for each of the 3 sequences"):
        workspace.RunNetOnce(model.net)


def test_a_step_with_an_effect_has_it_every_time():
    seen, net, step = [], core.Net("net"), core.Net("step")

    def look(inputs, outputs):
        seen.append(inputs[0].data.item())
        outputs[0].feed(inputs[0].data)

    step.Python(look)(step.Sum(["x_t", "h_t"]), "new")
    recurrent_net(net, step, [("x_t", "x")], [("h_t", "h")], {"h_t": "new"})
    workspace.FeedBlob("x", np.ones((9, 1, 1), np.float32))
    workspace.FeedBlob("h", np.zeros(1, np.float32))
    workspace.RunNetOnce(net)
    assert seen == list(range(1, 10))


@pytest.mark.parametrize("steps", [3, 8], ids=["plain", "compiled"])
@pytest.mark.parametrize("build", [NETS["lstm"], NETS["lstm that drops"], own_cell(bare_gru)])
def test_nan_in_the_padding_reaches_no_gradient_of_a_state(build, steps):
    model, found = training_net(build), []
    workspace.RunNetOnce(model.param_init_net)
    for padding in 0, np.nan:
        feeds = data(steps, 3)
        feeds["x"][np.arange(steps)[:, None] >= feeds["lengths"]] = padding
        for blob, array in feeds.items():
            workspace.FeedBlob(blob, array)
        workspace.RunNetOnce(model.net)
        found.append(workspace.FetchBlobs(["x_grad", "h_grad"]))
    assert_close(found[1], found[0])
