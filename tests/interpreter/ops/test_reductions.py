import numpy as np
import pytest

from tests.support.worked import case, check, check_refused, mistake

X = [[1.0, -2.0, 3.0], [4.0, 0.0, -3.0]]
IMAGES = [[[1.0, 3.0], [2.0, 2.0]]]

CASES = [
    case("ReduceSum", X, gives=[[3.0]]),
    case("ReduceSum", [[1, 2], [3, 4]], axes=[-1], keepdims=0, gives=[3, 7]),
    case("ReduceSum", 2.0, gives=2.0),
    case("ReduceMean", X, axes=[0], gives=[[2.5, -1.0, 0.0]]),
    case("ReduceMean", np.zeros((2, 0), np.float32), axes=[1], gives=[[0.0], [0.0]]),
    case("ReduceMin", X, axes=[1, -1], gives=[[-2.0], [-3.0]]),
    case("ReduceMax", X, keepdims=0, gives=4.0),
    case("ReduceMax", np.zeros(0, np.int32), gives=[-(2**31)]),
    case("ReduceL1", X, axes=[1], keepdims=0, gives=[6.0, 7.0]),
    case("ReduceL2", X[1], gives=[5.0]),
    case("ReduceFrontSum", X, gives=[5.0, -2.0, 0.0]),
    case("ReduceFrontSum", X, num_reduce_dim=0, gives=X),
    case("ReduceFrontMean", X, [2, 1, 2], gives=[2.5, -2.0, 0.0]),
    case("ReduceFrontMax", X, [1, 1, 2], gives=[1.0, -2.0, 3.0]),
    case("ReduceBackSum", X, [2, 0], gives=[-1.0, 0.0]),
    case("ReduceBackMean", X, num_reduce_dim=2, gives=0.5),
    case("ReduceBackMax", X, gives=[3.0, 4.0]),
    case("ReduceBackMax", np.zeros((2, 0), np.float32), gives=[0.0, 0.0]),
    case("ArgMax", np.zeros((2, 0), np.float32), keepdims=0, gives=np.zeros(2, np.int64)),
    case("ReduceSum", X, axes=1, gives=[[2.0], [1.0]]),
    case("ReduceFrontWeightedSum", X, [2.0, 1.0], gives=[6.0, -4.0, 3.0]),
    case("ReduceTailSum", IMAGES, gives=[8.0]),
    case("Moments", X, axes=[0], keepdims=0, gives=([2.5, -1.0, 0.0], [2.25, 1.0, 9.0])),
    case("SumElements", X, average=1, gives=0.5),
    case("SumElementsInt", [1, 2], gives=3),
    case("SumSqrElements", X, gives=39.0),
    case("LpNorm", X, gives=[39.0]),
    case("LpNorm", X[0], p=1, average=1, gives=[2.0]),
    case("RowwiseMax", [X], gives=[[3.0, 4.0]]),
    case("ColwiseMax", [X], gives=[[4.0, 0.0, 3.0]]),
    case("SumReduceLike", X, [0.0, 0.0], axis=0, gives=[2.0, 1.0]),
    case("SumReduceLike", X, [0.0] * 3, gives=[5.0, -2.0, 0.0]),
    case("ChannelStats", IMAGES, gives=([4.0, 4.0], [10.0, 8.0])),
    case("BatchMoments", IMAGES, order="NHWC", gives=([1.5, 2.5], [2.5, 6.5])),
    case(
        "ChannelBackpropStats",
        IMAGES,
        [1.0, 0.0],
        [2.0, 1.0],
        IMAGES,
        gives=([12.0, 8.0], [4.0, 4.0]),
    ),
    case("DotProduct", X, X, gives=[14.0, 25.0]),
    case("DotProduct", 2.0, 3.0, gives=[6.0]),
    case("DotProduct", *np.zeros((2, 3, 0), np.float32), gives=[0.0] * 3),
    case("SquaredL2Distance", [[1.0, 2.0]], [[4.0, 6.0]], gives=[12.5]),
    case("L1Distance", [[1.0, 2.0]], [[4.0, -2.0]], gives=[7.0]),
    case("CosineSimilarity", [[3.0, 4.0], [0.0, 0.0]], [[2.0, 0.0], [1.0, 1.0]], gives=[0.6, 0.0]),
    case("DotProductWithPadding", [[1.0, 2.0, 3.0]], [[2.0]], pad_value=1.0, gives=[7.0]),
    case("DotProductWithPadding", [[1.0, 2.0]], [[1.0, 2.0, 3.0, 4.0]], replicate=1, gives=[16.0]),
]

MISTAKES = [
    mistake("ReduceSum", X, axes=[2], says="no axis 2"),
    mistake("ReduceBackSum", X, num_reduce_dim=3, says="3 axes of 2"),
    mistake("ReduceBackSum", X, [1, 4], says="each from 0 to 3"),
    mistake("SumReduceLike", X, [0.0, 0.0], says="broadcast"),
    mistake("DotProduct", X, X[:1], says="one shape"),
]


@pytest.mark.parametrize("worked", CASES)
def test_answers(worked):
    check(worked)


@pytest.mark.parametrize("worked", MISTAKES)
def test_mistakes_are_refused(worked):
    check_refused(worked)
