import numpy as np
import pytest

from netbrew import data
from netbrew.data import Mask, OneHot, PadEnd, Relational, Slice
from netdef.errors import InputError, LimitError

TABLE = [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("transform", "values", "expected"),
    [
        (data.Fill(2.7), [1, 5], [2, 2]),
        (data.Fill("long"), ["a"], ["long"]),
        (data.Concatenate(0, [9], [8]), [1, 2], [9, 1, 2, 8]),
        (Slice(1), TABLE, [[3, 4]]),
        (Slice([2, 0], [1, 0]), TABLE, [[6, 5], [2, 1]]),
        (Slice(..., -1), TABLE, [[2], [4], [6]]),
        (Slice(slice(1, None), None), TABLE, TABLE[1:]),
        (PadEnd([1, 3]), TABLE, [[1, 2, 0]]),
        (PadEnd([None, 1]), TABLE, [[1], [3], [5]]),
        (PadEnd([2], "pad"), ["a"], ["a", "pad"]),
        (Mask(Relational.NE, 2), [1, 2], [True, False]),
        (Mask(Relational.GT, 2, np.float32), [2, 3], np.float32([0, 1])),
        (Mask(Relational.LT, 1.5), [1, 2], [True, False]),
        (Mask(Relational.GE, 300), np.uint8([1, 200]), [False, False]),
        (Mask(Relational.LE, 0.1), np.float32([0.1, 0.2]), [True, False]),
        (Mask(Relational.EQ, "b"), ["a", "b"], [False, True]),
        (OneHot(3), np.int32(1), np.int32([0, 1, 0])),
        (OneHot(2), [[1], [0]], [[0, 1], [1, 0]]),
        (OneHot(2, 0.5), [1, 0], [[0.25, 0.75], [0.75, 0.25]]),
        (data.TypeCast("int8"), [1.9, -1.9], np.int8([1, -1])),
    ],
)
def test_results(transform, values, expected):
    np.testing.assert_array_equal(transform(values), np.asarray(expected), strict=True)


@pytest.mark.parametrize(
    ("transform", "values", "message"),
    [
        (data.Concatenate(), TABLE, "only 1D input supported"),
        (data.Concatenate(0, [0.5]), [1], "one type"),
        (data.Fill("a"), [1], "does not go with"),
        (Slice(3), TABLE, "out of bounds"),
        (PadEnd([3]), TABLE, r"cannot pad shape \[3, 2\]"),
        (OneHot(3), 3, "label 3 is not from 0 to 2"),
        (OneHot(3), -1, "label -1"),
        (OneHot(3), 1.0, "float64"),
        (OneHot(20, 0.1), TABLE, r"shape \[3, 2\]"),
    ],
)
def test_refusals(transform, values, message):
    with pytest.raises(InputError, match=message):
        transform(values)


def test_duplicates_do_not_share_memory():
    assert not np.shares_memory(*data.Duplicate()(np.ones(3)))


def test_absurd_sizes_are_refused():
    with pytest.raises(LimitError):
        PadEnd([10**6, 10**6])(TABLE)
    with pytest.raises(LimitError):
        OneHot(10**12)(1)
