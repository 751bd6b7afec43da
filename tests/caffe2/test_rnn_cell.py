import numpy as np
import pytest

from caffe2.python.gru_cell import GRU
from caffe2.python.rnn_cell import LSTM
from netbrew import ModelHelper, Workspace


@pytest.mark.parametrize("layer", [LSTM, GRU])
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
