import numpy as np
import pytest

from netdef.errors import OperatorError
from tests.support.single import run_operator

IDS, LENGTHS = np.arange(1000), np.full(500, 2, np.int32)
DROPOUT = {"outputs": 2, "ratio": 0.3, "replacement_value": -1}


def test_unique_ids_avoid_the_given_ones():
    drawn = run_operator("UniqueUniformFill", np.zeros(3), np.int32([4, 6, 9]), min=3, max=7)
    assert sorted(drawn) == [3, 5, 7]
    with pytest.raises(OperatorError, match="there are not 3 integers"):
        run_operator("UniqueUniformFill", shape=[3], min=0, max=1)


def test_whole_lists_are_dropped():
    ids, lengths = run_operator("SparseDropoutWithReplacement", IDS, LENGTHS, **DROPOUT)
    assert (lengths == 1).mean() == pytest.approx(0.3, abs=0.06)
    assert ids.tolist() == [
        x for i, n in enumerate(lengths) for x in ([-1], [2 * i, 2 * i + 1])[n - 1]
    ]


def test_single_ids_are_dropped():
    ids, lengths = run_operator("SparseItemwiseDropoutWithReplacement", IDS, LENGTHS, **DROPOUT)
    assert (ids == -1).mean() == pytest.approx(0.3, abs=0.05)
    assert np.array_equal(ids[ids >= 0], IDS[ids >= 0])
    assert np.array_equal(lengths, LENGTHS)
