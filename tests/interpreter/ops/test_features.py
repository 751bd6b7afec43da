import numpy as np
import pytest

from tests.support.worked import case, check, check_refused, mistake

LOG2 = float(np.log(2))
PIECES = {"bounds": [0.0, 0.5, 1.0], "slopes": [0.0, 1.0], "intercepts": [0.25, -0.25]}

CASES = [
    case("ElementwiseLinear", [[1.0, 2.0]], [2.0, 3.0], [1.0, 0.0], gives=[[3.0, 6.0]]),
    case("RowMul", [[1.0, 2.0]], [3.0], gives=[[3.0, 6.0]]),
    case("SquareRootDivide", [[6.0], [6.0]], [4, 0], gives=[[3.0], [6.0]]),
    case("ScaleBlobs", [1.0], 2.0, scale=3.0, gives=([3.0], 6.0)),
    case("BatchBoxCox", [[1.0, 2.0]], [0.0, 2.0], [1.0, 1.0], gives=[[LOG2, 4.0]]),
    case("StumpFunc", [0.0, 1.0], low_value=5.0, high_value=6.0, gives=[5.0, 6.0]),
    case("MakeTwoClass", [0.25], gives=[[0.75, 0.25]]),
    case(
        "PiecewiseLinearTransform", [[-1.0], [0.75], [2.0]], **PIECES, gives=[[0.25], [0.5], [0.75]]
    ),
    case(
        "PiecewiseLinearTransform", [[0.0, 1.0]], *PIECES.values(), binary=1, gives=[[0.25, 0.75]]
    ),
    case("Glu", [6.0, 0.0], gives=[3.0]),
    case("Normalize", [[3.0, 4.0], [0.0, 0.0]], gives=[[0.6, 0.8], [0.0, 0.0]]),
    case("NormalizeL1", [[1.0, 0.0], [-3.0, 0.0]], axis=0, gives=[[0.25, 0.0], [-0.75, 0.0]]),
    case("RMSNorm", [[1.0, 7.0]], [5.0, 5.0], [0.0, 1.0], gives=([[1.0, 8.0]], [0.2])),
    case("IsNaN", [np.nan, 1.0], gives=np.array([1, 0], np.uint8)),
    case("Clip", [np.inf], gives=[float(np.finfo(np.float32).max)]),
    case("Add", [[1, 2]], [10, 20], axis=0, gives=[[11, 22]]),
    case("Cast", [0.5], to=4, gives=["0.500000"]),
    case("ByteWeightDequant", np.array([0, 255], np.uint8), shape=[2], gives=[-3.0, 3.0]),
    case(
        "TT",
        [[1.0, 2.0]],
        [0.0, 1.0],
        [1.0, 2.0, 3.0, 4.0],
        inp_sizes=[2],
        out_sizes=[2],
        tt_ranks=[1, 1],
        gives=[[7.0, 11.0]],
    ),
    case(
        "SinusoidPositionEncoding",
        [[0, 0]],
        embedding_size=2,
        amplitude=2.0,
        gives=[[[0.0, 2.0]] * 2],
    ),
    case("Bucketize", [0.0, 1.0, 1.5, 9.0], boundaries=[1.0, 2.0], gives=[0, 0, 1, 2]),
    case("BatchBucketize", [[0.0, 5.0]], [1], [1.0, 5.0], [2], gives=[[1]]),
    case(
        "BatchBucketOneHot",
        [[3.0, 1.0]],
        [1, 2],
        [2.0, 1.0, 1.0],
        gives=[[0.0, 1.0, 0.0, 1.0, 0.0]],
    ),
    case(
        "Percentile",
        [[0.0], [1.0], [2.0], [4.0]],
        [[1.0, 0.2], [3.0, 0.6]],
        [2],
        gives=[[0.0], [0.2], [0.4], [1.0]],
    ),
    case(
        "BisectPercentile",
        [[1.0], [2.0]],
        percentile_raw=[1.0, 3.0],
        percentile_mapping=[0.2, 0.8],
        percentile_lower=[0.1, 0.7],
        percentile_upper=[0.3, 0.9],
        lengths=[2],
        gives=[[0.2], [0.5]],
    ),
    case("Histogram", [0.0, 1.0], [1.5, 2.0], bin_edges=[0.0, 1.0, 2.0], gives=np.array([1, 2])),
    case(
        "SelfBinningHistogram",
        [0.0, 0.5, 2.0],
        num_bins=2,
        gives=([0.0, 1.0001, 2.0002], np.array([2, 1, 0])),
    ),
    case("Quantile", [-4.0, 1.0], [2.0, 3.0], quantile=0.5, gives=[2.5]),
    case("CosineEmbeddingCriterion", [0.25, 0.25], [1, -1], gives=[0.75, 0.25]),
    case("MarginRankingCriterion", [3.0, 3.0], [1.0, 1.0], [1, -1], gives=[0.0, 3.0]),
    case("BernoulliJSD", [0.0, 0.5], [1.0, 0.5], gives=[LOG2, 0.0]),
    case("PairWiseLoss", [0.0, 0.0, 5.0], [1.0, 0.0, 1.0], [2, 1], gives=[LOG2, 0.0]),
    case(
        "LambdaRankNdcg",
        [0.0, 1.0],
        [1.0, 0.0],
        [2],
        use_ndcg_as_loss=1,
        use_exp_gain=0,
        gives=[1 - 1 / float(np.log2(3))],
    ),
    case("Perplexity", [0.5, 0.125], gives=4.0),
    case("MultiClassAccuracy", [[1.0, 0.0], [0.0, 1.0]], [0, 0], gives=([0.5, 0.0], [2, 0])),
    case("APMeter", [[0.9], [0.8], [0.7]], [[1], [0], [1]], gives=[5 / 6]),
    case("ViterbiPath", [[1.0, 0.0], [0.0, 3.0]], [[0.0, -5.0], [0.0, 0.0]], gives=[1, 1]),
    case("SwapBestPath", [[1.0, 2.0, 3.0]], [0], gives=[[3.0, 2.0, 1.0]]),
    case("EnsureClipped", [-1.0, -1.0], [1], [0.0], min=0.0, gives=[-1.0, 0.0]),
    case("SparseNormalize", [[3.0, 4.0], [0.3, 0.4]], [0, 1], gives=[[0.6, 0.8], [0.3, 0.4]]),
    case("SparseLpRegularizer", [8.0, 8.0], [1, 1], reg_lambda=0.5, gives=[8.0, 2.0]),
    case("SparseLpRegularizer", [-3.0, 0.5], [0, 1], p=1.0, reg_lambda=1.0, gives=[-2.0, 0.0]),
    case("WeightScale", [4.0], [1], stepsize=2, scale=0.5, gives=[2.0]),
    case("WeightScale", [4.0], [2], stepsize=2, scale=0.5, gives=[4.0]),
    case(
        "RowWiseCounter",
        [0, 0],
        [8.0, 8.0],
        [1],
        [2],
        counter_halflife=1,
        gives=([0, 2], [8.0, 3.0]),
    ),
    case("LearningRateAdaption", [2.0], [3.0, 4.0], [1.0, 0.0], lr_alpha=0.5, gives=[1.4]),
]

MISTAKES = [
    mistake("ElementwiseLinear", [[1.0, 2.0]], [1.0], [1.0], says="2 values each"),
    mistake("SquareRootDivide", [1.0], [-1], says="negative"),
    mistake("PiecewiseLinearTransform", [[1.0, 2.0]], **PIECES, says="each of 2 columns"),
    mistake("Glu", [1.0], says="even size"),
    mistake("Bucketize", [1.0], boundaries=[2.0, 1.0], says="sorted"),
    mistake("SelfBinningHistogram", [1.0], num_bins=10**12, says="past the limit"),
    mistake("SwapBestPath", [[1.0]], [1], says="tag 1 is outside"),
]


@pytest.mark.parametrize("worked", CASES)
def test_answers(worked):
    check(worked)


@pytest.mark.parametrize("worked", MISTAKES)
def test_mistakes_are_refused(worked):
    check_refused(worked)
