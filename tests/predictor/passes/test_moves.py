import numpy as np
import pytest

from tests.support.kernels import Case, graph_of, needs_library, normal
from tests.support.nets import op


def test_cutting_an_image_into_patches_is_one_transposition():
    ops = [
        op("Reshape", "x", "a old", shape=[12, 2, 4, 2]),
        op("Transpose", "a", "b", axes=[0, 2, 1, 3]),
        op("Reshape", "b", "c old", shape=[3, 16, 4]),
        op("Transpose", "c", "y", axes=[2, 1, 0]),
    ]
    graph = graph_of(ops, {"x": np.zeros((3, 8, 8), np.float32)}, open_sizes=False)
    assert [node.kind.name for node in graph.nodes].count("Transpose") == 1


@needs_library
@pytest.mark.parametrize("seed", range(40))
def test_random_chains_of_moves(seed):
    rng, ops = np.random.default_rng(seed), [op("Tanh", "x", "y")]

    def any_shape():
        cuts = np.sort(rng.integers(0, 7, rng.integers(1, 4)))
        return [int(np.prod(part)) for part in np.split(rng.permutation([2, 2, 2, 3, 3, 5]), cuts)]

    for _ in range(3):
        shape = any_shape()
        ops += [op("Reshape", "y", "y old", shape=shape)]
        ops += [op("Transpose", "y", "y", axes=rng.permutation(len(shape)).tolist())]
    Case(ops, {"x": normal(rng, *any_shape())}).check()
