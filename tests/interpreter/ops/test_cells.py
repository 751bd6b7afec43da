"""Recurrent cells, and the decoders that follow them."""

import math
from collections import Counter
from itertools import groupby, product

import numpy as np
import pytest

from tests.support.nets import normal
from tests.support.single import f32, run_operator
from tests.support.worked import case, check, check_refused, compute, mistake

THIRD = math.log(1 / 2)  # the gate that opens by a third
HALF = math.atanh(0.5)
STATE = [[[4.0], [6.0]]]
GATES = [[[THIRD, 0, 99, HALF]] * 2]
CELL = 4 / 2 + 0.5 / 3


def one_hot(labels):
    return np.eye(3, dtype=np.float32)[np.transpose(labels)]


@pytest.mark.parametrize(
    "worked",
    [
        case(
            "LSTMUnit",
            *([[[7.0], [8]]], STATE, GATES, [2, 1], [1]),
            gives=([[[math.tanh(CELL)], [8]]], [[[CELL], [6]]]),
        ),
        case(
            "LSTMUnit",
            *(STATE, STATE, GATES, [2, 1], [1]),
            drop_states=1,
            forget_bias=-200.0,
            gives=([[[math.tanh(0.5 / 3)], [0]]], [[[0.5 / 3], [0]]]),
        ),
        case(
            "GRUUnit",
            *([[[3.0]]], [[[9, THIRD, HALF]]], [5]),
            sequence_lengths=0,
            gives=[[[3 / 3 + 0.5 * 2 / 3]]],
        ),
        case("GRUUnit", [[[3.0]]], [[[9, THIRD, HALF]]], [5], [5], gives=[[[3.0]]]),
        case("VariableLengthSequencePadding", STATE * 2, [1, 2], gives=[*STATE, [[0], [6]]]),
        case(
            "CTCGreedyDecoder",
            one_hot([[1, 1, 0, 1, 2], [0, 2, 2, 1, 1]]),
            [5, 3],
            gives=([3, 1], [1, 1, 2, 2]),
        ),
        case("CTCGreedyDecoder", one_hot([[1, 1, 0]]), merge_repeated=0, gives=([2], [1, 1])),
    ],
)
def test_worked(worked):
    check(worked)


@pytest.mark.parametrize(
    "worked",
    [
        mistake("LSTMUnit", STATE, STATE, STATE, [1, 1], [0], says=r"\[1, 2, 4\]"),
        mistake("LSTMUnit", STATE, STATE, GATES, [0], says="the lengths, then the timestep"),
        mistake("LSTMUnit", STATE, STATE, GATES, [1], [0], says="each of the 2 sequences"),
        mistake("InferenceLSTM", STATE, STATE, STATE, says="4 parameters"),
    ],
)
def test_refused(worked):
    check_refused(worked)


def test_a_wide_beam_sums_every_path():
    steps = np.random.default_rng(0).dirichlet([2, 2, 2], 4)
    chances = Counter()
    for path in product(range(3), repeat=4):
        labels = tuple(label for label, _ in groupby(path) if label)
        chances[labels] += steps[range(4), path].prod()
    best = chances.most_common(3)
    lengths, labels, found = compute(
        "CTCBeamSearchDecoder", f32(steps)[:, None], outputs=3, beam_width=99, num_candidates=3
    )
    assert lengths.tolist() == [len(labelling) for labelling, _ in best]
    assert labels.tolist() == [label for labelling, _ in best for label in labelling]
    np.testing.assert_allclose(found, [chance for _, chance in best], rtol=1e-5)


def test_a_bidirectional_lstm_is_a_unit_run_each_way():
    x, hidden, cell = normal(2, 4, 3), normal(2, 2, 5), normal(2, 2, 5, seed=1)
    weights = [[normal(20, 3, seed=i), normal(20, 5, seed=i), normal(20, seed=i)] for i in (0, 1)]
    parameters = [w for from_x, from_h, bias in weights for w in (from_x, from_h, bias, bias)]
    y, _, last_cell = run_operator(
        "InferenceLSTM", x, hidden, cell, *parameters, outputs=3, bidirectional=1, batch_first=1
    )
    for way, (from_x, from_h, bias) in enumerate(weights):
        h, c = hidden[way][None], cell[way][None]
        for t in reversed(range(4)) if way else range(4):
            admit, keep, new, emit = np.split(x[:, t] @ from_x.T + h @ from_h.T + 2 * bias, 4, 2)
            gates = np.dstack([admit, keep, emit, new])
            h, c = compute("LSTMUnit", h, c, gates, [t], outputs=2, sequence_lengths=0)
            np.testing.assert_allclose(y[:, t, 5 * way : 5 * way + 5], h[0], atol=1e-5)
        np.testing.assert_allclose(last_cell[way], c[0], atol=1e-5)
