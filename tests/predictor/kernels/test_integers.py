"""Integers, comparisons and casts."""

import numpy as np
import pytest

from interpreter.ops.elementwise import target_type
from netdef.errors import OperatorError
from predictor.predictor import Predictor
from tests.support.kernels import Case, needs_library
from tests.support.nets import model_of, op

pytestmark = needs_library

CASTS = [1, 2, 5, 6, 7, 8, 9, 10, 13]


def pairs(dtype):
    if dtype == np.float32:
        numbers = [np.nan, np.inf, -np.inf, -0.0, 0, 1.5, -2]
    else:
        numbers = [np.iinfo(dtype).min, np.iinfo(dtype).max, -7, -1, 0, 1, 2, 7]
    return dict(zip("ab", np.meshgrid(*[np.array(numbers, dtype)] * 2), strict=True))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("kind", ["Add", "Sub", "Mul", "Div", "Max", "Min", "BitwiseXor"])
def test_arithmetic_wraps_around(kind, dtype):
    feeds = pairs(dtype)
    if kind == "Div":
        feeds["b"][feeds["b"] == 0] = 3
    Case([op(kind, "a b")], feeds).check("integer_arithmetic", tolerance=0)


@pytest.mark.parametrize("follows", [0, 1])
def test_remainders(follows):
    remainder = op("Mod", "a", divisor=-3, sign_follow_divisor=follows)
    Case([remainder], {"a": pairs(np.int64)["a"]}).check(tolerance=0)


def test_dividing_by_zero_is_the_reference_s_error():
    with pytest.raises(OperatorError, match="zero"):
        Predictor(model_of([op("Div", "a b")]), backend="native").run(pairs(np.int32))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("kind", ["EQ", "NE", "LT", "LE", "GT", "GE"])
def test_comparisons_choose(kind, dtype):
    ops = [op(kind, "a b", "test"), op("Not", "test", "other"), op("Where", "other a b")]
    Case(ops, pairs(dtype), outputs=["y", "test"]).check("select", tolerance=0)


@pytest.mark.parametrize("source", CASTS)
def test_casts(source):
    x = np.array([0, 0.5, 1, 1.9, 77, 127]).astype(target_type(source))
    ops = [op("Cast", "x", f"y{to}", to=to) for to in CASTS]
    Case(ops, {"x": x}, outputs=[each.output[0] for each in ops]).check("convert", tolerance=0)
