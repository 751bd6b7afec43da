from functools import partial

import numpy as np
import pytest

from caffe2.python.gru_cell import GRU
from caffe2.python.rnn_cell import (
    LSTM,
    BasicRNN,
    DropoutCell,
    LayerNormMILSTM,
    LSTMCell,
    MultiRNNCell,
)
from netbrew import ModelHelper, Workspace


@pytest.mark.parametrize(
    "layer", [LSTM, GRU, LayerNormMILSTM, partial(BasicRNN, activation="tanh")]
)
def test_a_recurrent_stack_carries_its_state_past_a_sequences_end(layer):
    model = ModelHelper()
    every, last, *_ = layer(model, "x", "lengths", None, 3, [5, 4], "rnn")
    model.AddGradientOperators([model.AveragedLoss(last, "loss")])
    x = np.random.default_rng(0).random((4, 2, 3), np.float32)
    ws = Workspace(seed=0)
    ws.update(x=x, lengths=np.int32([4, 2]))
    ws.run(model.param_init_net)
    ws.run(model.net)
    np.testing.assert_array_equal(ws[last][0], [ws[every][3, 0], ws[every][1, 1]])
    assert ws["x_grad"].all(axis=2).T.tolist() == [[True] * 4, [True, True, False, False]]
    assert list(model.param_to_grad) == model.params


def test_a_residual_stack_gives_step_by_step_what_it_gives_along_a_sequence():
    lower = DropoutCell(LSTMCell(3, 4), 0.5, is_test=True)
    cell = MultiRNNCell([lower, LSTMCell(4, 4), LSTMCell(4, 4)], [1, 2], name="stack")
    whole, states = ModelHelper(), [f"state{i}" for i in range(6)]
    every, found = cell.apply_over_sequence(whole, "x", None, states)
    single = ModelHelper(init_params=False)
    output, new = cell.apply(single, "item", None, states, "clock")
    x, ws = np.random.default_rng(0).random((3, 2, 3), np.float32), Workspace(seed=0)
    ws.update(dict.fromkeys(states, np.zeros((1, 2, 4), np.float32)), x=x, clock=np.int32([0]))
    ws.run(whole.param_init_net)
    ws.run(whole.net)
    expected = ws[every]
    np.testing.assert_allclose(expected, sum(ws[name] for name in found[::4]), atol=1e-6)
    for item, wanted in zip(x, expected, strict=True):
        ws["item"] = item[None]
        ws.run(single.net)
        ws.update({old: ws[name] for old, name in zip(states, new, strict=True)})
        np.testing.assert_allclose(ws[output][0], wanted, atol=1e-6)
