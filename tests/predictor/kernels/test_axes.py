"""Reductions, rankings, gathers and resizing."""

import numpy as np
import pytest

from predictor.plan.builder import Options
from predictor.predictor import Predictor
from predictor.runtime.native import NativeCompiler
from predictor.runtime.running import Refused
from tests.support.kernels import VARIANTS, Case, needs_library, normal, run
from tests.support.nets import model_of, op

pytestmark = needs_library


def tensor(rng, dtype=np.float32):
    """It has ties."""
    shape = rng.choice([1, 2, 3, 17, 40], rng.integers(1, 4))
    return (rng.integers(-9, 10, shape) / (2 if dtype == np.float32 else 1)).astype(dtype)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["Sum", "Mean", "Max", "Min", "L1", "L2"])
def test_reductions(kind, seed):
    rng = np.random.default_rng([seed, *kind.encode()])
    x = tensor(rng, np.int64 if seed == 0 and kind in ("Sum", "Max", "Min") else np.float32)
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()
    Case([op(f"Reduce{kind}", "x", axes=axes, keepdims=seed % 2)], {"x": x}).check()


@pytest.mark.parametrize("shape", [(1, 300_000), (300_000, 3)])
def test_a_long_sum_does_not_drift(shape):
    case = Case(
        [op("ReduceMean", "x", axes=[int(np.argmax(shape))])], {"x": np.full(shape, 0.1, "f")}
    )
    case.expected[0] = np.full_like(case.expected[0], 0.1)
    for variant in VARIANTS:
        case.compare(run(NativeCompiler(Options(), variant)(case.graph), case.arrays))


@pytest.mark.parametrize("seed", range(8))
def test_rankings_take_the_first_of_equals(seed):
    rng = np.random.default_rng(seed)
    x = tensor(rng, [np.float32, np.int32][seed % 2])
    axis = int(rng.integers(x.ndim))
    ops = [
        op("ArgMax", "x", "largest", axis=axis),
        op("ArgMin", "x", "least", axis=axis, keepdims=0),
        op("TopK", "x", "values places", axis=axis, k=int(rng.integers(1, x.shape[axis] + 1))),
    ]
    outputs = ["largest", "least", "values", "places"]
    Case(ops, {"x": x}, outputs=outputs).check("arg_reduce", "top_k", tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, np.float16])
@pytest.mark.parametrize("seed", range(3))
def test_gathering_by_indices_of_the_run(seed, dtype):
    rng = np.random.default_rng(seed)
    x = np.abs(tensor(rng)).astype(dtype)
    axis = int(rng.integers(x.ndim))
    least = 0 if axis else -x.shape[0]
    indices = rng.integers(least, x.shape[axis], (2, 5), [np.int32, np.int64][seed % 2])
    Case([op("Gather", "x i", axis=axis)], {"x": x, "i": indices}).check("gather", tolerance=0)


def refuses(case, *arrays):
    for variant in VARIANTS:
        with pytest.raises(Refused):
            run(NativeCompiler(Options(), variant)(case.graph), arrays)


@pytest.mark.parametrize("index", [10, -11, 2**40, -(2**63)])
def test_an_index_out_of_range_is_refused(index):
    case = Case(
        [op("Gather", "table i")], {"i": np.array([0, 1])}, {"table": np.ones((10, 3), "f")}
    )
    refuses(case, np.array([0, index]))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("kind", ["Sum", "Mean", "WeightedSum"])
def test_bags(kind, dtype):
    rng = np.random.default_rng(1)
    feeds = {"weights": normal(rng, 9)} if kind == "WeightedSum" else {}
    feeds |= {"ids": rng.integers(0, 10, 9).astype(dtype), "lengths": np.int32([3, 0, 1, 5])}
    bags = op(f"SparseLengths{kind}", " ".join(["table", *feeds]))
    Case([bags], feeds, {"table": normal(rng, 10, 37)}).check("bags")


@pytest.mark.parametrize(
    ("indices", "lengths"),
    [([10], [1]), ([-1], [1]), ([2**40], [1]), ([0, 1], [1]), ([0], [2]), ([0], [2, -1])],
)
def test_wrong_bags_are_refused(indices, lengths):
    feeds = {"ids": np.array([0]), "lengths": np.int32([1])}
    case = Case(
        [op("SparseLengthsSum", "table ids lengths")], feeds, {"table": np.ones((10, 7), "f")}
    )
    refuses(case, np.array(indices), np.int32(lengths))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["ResizeNearest", "UpsampleBilinear"])
def test_resizing(kind, seed):
    rng = np.random.default_rng(seed)
    height, width = rng.choice([1.0, 1.5, 2.0, 2.7], 2).tolist()
    x = normal(rng, *rng.integers(1, [3, 40, 9, 30]))
    resize = op(kind, "t", height_scale=height, width_scale=width)
    # After a pooling the channels are last, and otherwise first.
    first = op("MaxPool", "x", "t", kernel=1) if seed % 2 else op("Copy", "x", "t")
    Case([first, resize, op("Tanh", "y")], {"x": x}).check("resize")


def test_an_output_without_a_kernel_leaves_the_others_theirs():
    model = model_of([op("TopK", "x", "y places flat", k=2)], outputs=["y", "flat"])
    values, flat = Predictor(model, backend="native").run([np.float32([[1, 3, 2], [6, 5, 4]])])
    assert (values.tolist(), flat.tolist()) == ([[3, 2], [6, 5]], [1, 2, 3, 4])
