import numpy as np
import pytest

from interpreter.ops import embeddings
from predictor.backends.native_bags import bag_shortcut
from tests.support.kernels import needs_library, normal

pytestmark = needs_library

TABLE = normal(np.random.default_rng(0), 10, 7)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("kind", ["Sum", "Mean", "WeightedSum"])
def test_bags_agree_with_the_reference(kind, dtype):
    rng, name = np.random.default_rng(1), f"SparseLengths{kind}"
    inputs = [rng.integers(0, 10, 18).astype(dtype)[::2], np.array([3, 0, 1, 5], np.int32)]
    if kind == "WeightedSum":
        inputs.insert(0, normal(rng, 9))
    expected = getattr(embeddings, name)(TABLE, *inputs)
    np.testing.assert_allclose(bag_shortcut(name, TABLE)(*inputs), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("indices", "lengths"),
    [
        ([10], [1]),
        ([-1], [1]),
        ([2**40], [1]),
        ([0, 1], [1]),
        ([0], [2]),
        ([0], [2, -1]),
        ([[0]], [1]),
    ],
)
def test_wrong_bags_are_left_to_the_reference(indices, lengths):
    shortcut = bag_shortcut("SparseLengthsSum", TABLE)
    assert shortcut(np.array(indices), np.array(lengths, np.int32)) is None


def test_other_tables_and_operators_have_no_shortcut():
    assert bag_shortcut("SparseLengthsSum", TABLE.T) is None
    assert bag_shortcut("SparseLengthsMax", TABLE) is None
