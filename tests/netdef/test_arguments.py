import numpy as np
import pytest

from netdef.arguments import (
    argument_value,
    arguments_of,
    make_argument,
    make_operator,
    set_argument,
)
from netdef.proto import NetDef


@pytest.mark.parametrize(
    ("value", "field", "expected"),
    [
        (3, "i", 3),
        (True, "i", 1),
        (np.int8(-3), "i", -3),
        (np.float32(0.5), "f", 0.5),
        ("é", "s", "é".encode()),
        (b"\xff", "s", b"\xff"),
        ([1, 2], "ints", [1, 2]),
        (range(2), "ints", [0, 1]),
        (np.array([[True], [False]]), "ints", [1, 0]),
        ([1, 2.5], "floats", [1, 2.5]),
        (np.array([[1.5, 2], [3, 4]]).T, "floats", [1.5, 3, 2, 4]),
        (["a", b"b\0"], "strings", [b"a", b"b\0"]),
        (NetDef(name="inner"), "n", NetDef(name="inner")),
        ([NetDef(name="inner")], "nets", [NetDef(name="inner")]),
    ],
)
def test_a_value_goes_in_the_field_that_suits_it_and_comes_back(value, field, expected):
    argument = make_argument("a", value)
    assert {described.name for described, _ in argument.ListFields()} == {"name", field}
    back = argument_value(argument)
    assert (back.tolist() if isinstance(back, np.ndarray) else back) == expected


@pytest.mark.parametrize("value", [object(), [1, "a"], [[1], [2]]])
def test_what_an_argument_cannot_hold_is_refused_by_its_name(value):
    with pytest.raises(ValueError, match="'odd' cannot hold"):
        make_argument("odd", value)


def test_arguments_are_replaced_added_and_removed():
    op = make_operator("Conv", ["x"], ["y"], kernel=3, pad=1, stride=None)
    set_argument(op, "kernel", 5)
    set_argument(op, "group", 2)
    set_argument(op, "pad", None)
    assert arguments_of(op) == {"kernel": 5, "group": 2}
