import numpy as np
import pytest

from tests.support.worked import case, check, check_refused, mistake

SQUARE = [[1.0, 2.0], [3.0, 4.0]]
HUGE = np.array([10**12])

CASES = [
    case("BatchGather", SQUARE, [1], gives=[[2.0], [4.0]]),
    case("BatchGather", SQUARE, [[1], [0]], match_outer=1, gives=[[2.0], [3.0]]),
    case("Where", [True, False], [1, 2], [3, 4], gives=[1, 4]),
    case("Conditional", [False, True], SQUARE, [[0.0] * 2] * 2, gives=[[0.0, 0.0], [3.0, 4.0]]),
    case("Scatter", SQUARE, [[1], [0]], [[8.0], [9.0]], gives=[[1.0, 8.0], [9.0, 4.0]]),
    case("Scatter", SQUARE, [[1]], [[8.0]], axis=0, gives=[[1.0, 2.0], [8.0, 4.0]]),
    case("ScatterAssign", SQUARE, [1], [8.0, 9.0], gives=[[1.0, 2.0], [8.0, 9.0]]),
    case("ScatterWeightedSum", [1.0, 8.0], 0.5, [1, 1], [1.0, 2.0], 10.0, gives=[1.0, 32.0]),
    case("CopyRowsToTensor", SQUARE, [0], [8.0, 9.0], gives=[[8.0, 9.0], [3.0, 4.0]]),
    case("RemoveDataBlocks", [5, 6, 7], [2, 0, 2], gives=[6]),
    case("BooleanMask", SQUARE, [False, True], gives=([[3.0, 4.0]], np.array([1]))),
    case("BooleanUnmask", [False, True], [5], [True, True], [6], gives=[6, 5]),
    case("Find", [5, 6, 5], [5, 4, 7], missing_value=9, gives=[2, 9, 9]),
    case("IsMemberOf", ["a", "b"], value=["b"], gives=[False, True]),
    case("Unique", [7, 3, 7], gives=([3, 7], [1, 0, 1])),
    case("FindDuplicateElements", ["a", "b", "a"], gives=np.array([2])),
    case("OneHot", [2, 0], 3, gives=[[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]),
    case("SegmentOneHot", [2, 0], [1, 0], 2, gives=[[1.0, 1.0], [0.0, 0.0]]),
    case("BatchOneHot", [[5, 7]], [2, 1], [4, 5, 7], gives=[[0, 1, 1]]),
    case("SparseToDense", [2, 0, 2], [1, 2, 3], gives=[2, 0, 4]),
    case("SparseToDense", [0], [1], output_first_dim=2, gives=[1, 0]),
    case(
        "SparseToDenseMask",
        [5, 9, 7],
        [1, 2, 3],
        -1,
        [2, 1],
        mask=[7, 5],
        gives=([[-1, 1], [3, -1]], [[False, True], [True, False]]),
    ),
    case(
        "BatchSparseToDense", [0, 1], [1], [5.0], dense_last_dim=2, gives=[[0.0, 0.0], [0.0, 5.0]]
    ),
    case("BatchDenseToSparse", [1, 1], [1, 0], SQUARE, gives=[2.0, 3.0]),
    case("DenseVectorToIdList", [[0.0, 0.5], [-1.0, 0.4]], gives=([1, 1], [1, 0])),
    case(
        "NGramFromCategorical",
        [[4.5, 9.0]],
        col_ids=[0, 1],
        categorical_limits=[2, 3],
        vals=[4, 5, 7, 8, 9],
        gives=np.array([5]),
    ),
    case("IndexHash", [1 << 24, 1 << 16], modulo=1000, gives=[1, 537]),
    case("Tile", SQUARE[:1], tiles=2, gives=SQUARE[:1] * 2),
    case("Tile", [[1, 2]], [2], [-1], gives=[[1, 2, 1, 2]]),
    case("NumpyTile", [[1]], [2, 3], gives=[[1] * 3] * 2),
    case("Expand", [[1], [2]], [-1, 2], gives=[[1, 1], [2, 2]]),
    case("ResizeLike", SQUARE, [0] * 4, gives=[1.0, 2.0, 3.0, 4.0]),
    case("MergeDim", SQUARE, gives=[1.0, 2.0, 3.0, 4.0]),
    case("PrependDim", [1.0, 2.0, 3.0, 4.0], dim_size=2, gives=SQUARE),
    case("Size", SQUARE, gives=np.int64(4)),
    case("Range", 3, gives=[0, 1, 2]),
    case("Range", 2.0, 1.0, -0.75, gives=[2.0, 1.25]),
    case("RangeFill", shape=[2, 2], gives=[[0.0, 1.0], [2.0, 3.0]]),
    case("DiagonalFill", shape=[2, 3], value=2.0, gives=[[2.0, 0.0, 0.0], [0.0, 2.0, 0.0]]),
    case("Float16ConstantFill", shape=[1], value=0.5, gives=np.array([0.5], np.float16)),
    case("StringPrefix", ["abc", "a"], length=2, gives=["ab", "a"]),
    case("StringSuffix", ["abc", "a"], length=2, gives=["bc", "a"]),
    case("StringStartsWith", ["ab", "ba"], prefix="a", gives=[True, False]),
    case("StringEndsWith", ["ab", "ba"], suffix="a", gives=[False, True]),
    case("StringEquals", ["ab", "a"], text="a", gives=[False, True]),
    case("StringJoin", SQUARE, axis=1, gives=["1,3,", "2,4,"]),
]

MISTAKES = [
    mistake("BatchGather", SQUARE, [-1], says="index -1 is outside"),
    mistake("Scatter", SQUARE, [[2]], [[1.0]], says="index 2 is outside"),
    mistake("ScatterAssign", SQUARE, [-1], [1.0, 2.0], says="index -1 is outside"),
    mistake("ScatterAssign", SQUARE, [0], [1.0], says="slices should be"),
    mistake("Where", [True], [1, 2], [3, 4], says="condition should have"),
    mistake("BooleanUnmask", [False, True], [5], says="position 0"),
    mistake("OneHot", [3], 3, says="index 3 is outside"),
    mistake("OneHot", [0], HUGE, says="past the limit"),
    mistake("SparseToDense", HUGE, [1.0], says="past the limit"),
    mistake("Tile", SQUARE, tiles=10**12, says="past the limit"),
    mistake("Expand", [1.0], HUGE, says="past the limit"),
    mistake("Expand", SQUARE, [3], says="does not broadcast"),
    mistake("Range", HUGE, says="past the limit"),
    mistake("Range", 0, 1, 0, says="step should not be zero"),
    mistake("StringPrefix", [1], says="should hold strings"),
]


@pytest.mark.parametrize("worked", CASES)
def test_answers(worked):
    check(worked)


@pytest.mark.parametrize("worked", MISTAKES)
def test_mistakes_are_refused(worked):
    check_refused(worked)
