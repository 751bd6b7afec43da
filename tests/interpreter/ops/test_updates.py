import numpy as np
import pytest

from netdef.errors import OperatorError
from tests.support.worked import case, check, compute

ROWS = [[1.0], [2.0]]
ZEROS = [[0.0], [0.0]]

CASES = [
    # Row 1 missed one step, so it moves by both means, 2 + 2, over the root of 8 / 4 + 2.
    case(
        "SmartDecaySparseAdam",
        *(ROWS, [[4.0], [4.0]], [[4.0], [8.0]], [0, 1], [1], [[2.0]], [-1.0], [2]),
        beta1=0.5,
        beta2=0.5,
        epsilon=0.0,
        gives=([[1.0], [0.0]], [[4.0], [2.0]], [[4.0], [4.0]], [0, 3]),
    ),
    # A row that is named twice takes two steps: 3 / 3, and then 4 / 5.
    case(
        "SparseAdagrad",
        *(ROWS, ZEROS, [1, 1], [[3.0], [4.0]], [-1.0]),
        epsilon=0.0,
        gives=([[1.0], [0.2]], [[0.0], [25.0]]),
    ),
    # ConstantFill(value=0) starts a history as integers.
    case("Adagrad", [1.0], [0], [0.5], [-1.0], epsilon=0.0, gives=([0.0], [0.25])),
    case(
        "RowWiseSparseAdagrad",
        *(ROWS, [0, 0], [1], [[0.5]], [-1.0]),
        epsilon=0.0,
        gives=([[1.0], [1.0]], [0.0, 0.25]),
    ),
    # RAdam's first steps are the corrected mean alone.
    case(
        "SparseAdam",
        *(ROWS, ZEROS, ZEROS, [1], [[3.0]], [-1.0], [0]),
        enableRAdam=1,
        gives=[[1.0], [-1.0]],
    ),
    # In the end they are Adam's.
    case(
        "SparseAdam",
        *(ROWS, [[3.0], [3.0]], [[9.0], [9.0]], [1], [[3.0]], [-1.0], [999]),
        enableRAdam=1,
        beta2=0.9,
        epsilon=0.0,
        gives=[[1.0], [1.0]],
    ),
    case(
        "LearningRate",
        [15],
        policy="slope",
        base_lr=2.0,
        num_iter_1=10,
        multiplier_1=0.5,
        num_iter_2=20,
        multiplier_2=1.0,
        gives=1.5,
    ),
]


@pytest.mark.parametrize("worked", CASES)
def test_answers(worked):
    check(worked)


def test_adam_refuses_a_decay_that_grows():
    with pytest.raises(OperatorError, match="beta2 should be from 0 up to 1"):
        compute("Adam", ROWS, ZEROS, ZEROS, ROWS, [-1.0], [0], beta2=2.0)


def test_batch_norm_from_totals_learns_what_the_whole_batch_would_teach():
    x = np.random.default_rng(0).standard_normal((4, 2, 3), np.float32)
    parameters = [1.0, 2.0], [0.0, 1.0], [0.0, 0.0], [1.0, 1.0]
    y, *statistics = compute("SpatialBN", x, *parameters, outputs=5)
    totals = compute("ChannelStats", x, outputs=2)
    half = compute("SpatialBN", x[:2], *parameters, *totals, outputs=5, num_batches=2)
    for result, expected in zip(half, [y[:2], *statistics], strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)
