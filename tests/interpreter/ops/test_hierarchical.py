import numpy as np
import pytest

from tests.support.worked import case, check, check_refused, mistake


def message(*fields):
    """Protobuf's encoding of (field number, small integer or short bytes) pairs."""
    return b"".join(
        bytes([number << 3, value] if isinstance(value, int) else [number << 3 | 2, len(value)])
        + (b"" if isinstance(value, int) else value)
        for number, value in fields
    )


def path(word, *nodes):
    return 2, message((1, word), *((2, message(*enumerate(node, 1))) for node in nodes))


# The root goes to the node "pair" with a chance of 3/4, or to word 7; "pair" to 8 or 9, 1 to 3.
PAIR = message((2, 8), (2, 9), (3, 2), (4, b"pair"))
TREE = message((1, message((1, PAIR), (2, 7))))
HIERARCHY = message(path(7, (0, 2, 1)), path(9, (0, 2, 0), (2, 2, 1)))
LOG3 = float(np.log(3))
LAYER = [[LOG3], [0.0], [0.0], [0.0]], [0.0, 0.0, 0.0, LOG3]
ROOT = [LOG3, 0.0, 0.75, 0.25]


def costs(*chances):
    return -np.log(chances, dtype=np.float32)


CASES = [
    case(
        "HSoftmax",
        [[1.0], [1.0]],
        *LAYER,
        [7, 9],
        hierarchy=HIERARCHY,
        gives=(costs(1 / 4, 9 / 16), [*ROOT, *ROOT, 0.0, LOG3, 0.25, 0.75]),
    ),
    case(
        "HSoftmaxSearch",
        [1.0],
        *LAYER,
        tree=TREE,
        beam=5.0,
        topN=3,
        gives=([[b"pair", b"9", b"7"]], costs(3 / 4, 9 / 16, 1 / 4)[None]),
    ),
    case(
        "HSoftmaxSearch",
        [1.0],
        *LAYER,
        tree=TREE,
        beam=1.0,
        topN=3,
        gives=([[b"pair", b"9", b""]], costs(3 / 4, 9 / 16, 1)[None]),
    ),
]

MISTAKES = [
    mistake("HSoftmax", [1.0], *LAYER, [8], hierarchy=HIERARCHY, says="label 8 is not in"),
    mistake("HSoftmax", [1.0], [[1.0]], [0.0], [7], hierarchy=HIERARCHY, says="needs 2 rows"),
    mistake("HSoftmaxSearch", [1.0], *LAYER, tree=TREE[:-1], says="not a protobuf message"),
    mistake("HSoftmaxSearch", [1.0], *LAYER, tree=3, says="not a protobuf message"),
]


@pytest.mark.parametrize("worked", CASES)
def test_answers(worked):
    check(worked)


@pytest.mark.parametrize("worked", MISTAKES)
def test_mistakes_are_refused(worked):
    check_refused(worked)
