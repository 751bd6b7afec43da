import numpy as np
import pytest

from tests.support.worked import case, check, check_refused, mistake

ROWS = [1.0, 2.0, 3.0]
SQUARE = [[1.0, 2.0], [3.0, 4.0]]
HUGE = np.array([10**12])

CASES = [
    case("LengthsToOffsets", [1, 3, 0], gives=[0, 1, 4]),
    case("LengthsToOffsets", [1, 3], include_last_offset=1, gives=[0, 1, 4]),
    case("LengthsToRanges", [1, 0, 2], gives=[[0, 1], [1, 0], [1, 2]]),
    case("LengthsToSegmentIds", [1, 0, 2], gives=[0, 2, 2]),
    case("LengthsRangeFill", [2, 0, 3], gives=[0, 1, 0, 1, 2]),
    case("LengthsToWeights", [0, 4, 1], gives=[0.5, 0.5, 0.5, 0.5, 1.0]),
    case("LengthsToShape", [3, 3], gives=[2, 3]),
    case("LengthsSplit", [4, 2], n_split=3, gives=[2, 1, 1, 1, 1, 0]),
    case("SegmentIdsToLengths", [0, 2, 2], gives=[1, 0, 2]),
    case("SegmentIdsToRanges", [1, 1], ROWS, gives=[[0, 0], [0, 2], [0, 0]]),
    case("BooleanMaskLengths", [2, 0, 1], [True, False, True], gives=[1, 0, 1]),
    case("LengthsTile", ROWS, [2, 0, 1], gives=[1.0, 1.0, 3.0]),
    case("LengthsGather", ROWS, [2, 0, 1], [2, 1, 0], gives=[3.0, 1.0, 2.0]),
    case(
        "GatherRanges",
        ROWS,
        [[[2, 1], [0, 2]], [[1, 1], [0, 0]]],
        gives=([3.0, 1.0, 2.0, 2.0], [3, 1]),
    ),
    case(
        "GatherRangesToDense",
        ROWS,
        [[[1, 2]], [[0, 0]]],
        [0, 9, 5],
        lengths=[2],
        gives=[[3.0, 2.0], [0.0, 0.0]],
    ),
    case("SplitByLengths", [ROWS], [1, 0, 1, 1], gives=([[1.0]], [[2.0, 3.0]])),
    case("LengthsTopK", ROWS, [1, 2], k=2, gives=([[1.0, 0.0], [3.0, 2.0]], [[0, -1], [1, 0]])),
    case("FlexibleTopK", SQUARE, [1, 2], gives=([2.0, 4.0, 3.0], np.array([1, 1, 0]))),
    case(
        "PackSegments",
        [1, 2],
        ROWS,
        gives=([[1.0, 0.0], [2.0, 3.0]], [[True, False], [True, True]]),
    ),
    case("PackSegments", [0, 3], ROWS, max_length=1, pad_minf=1, gives=[[-np.inf], [1.0]]),
    case("PackSegments", [0, 1], [7], pad_minf=1, gives=[[0], [7]]),
    case("PackSegments", [0, 1], ["a"], gives=[[""], ["a"]]),
    case("UnpackSegments", [1, 5], SQUARE, max_length=2, gives=[1.0, 3.0, 4.0]),
    case("PackRNNSequence", ROWS, [1, 2], gives=[[1.0, 2.0], [0.0, 3.0]]),
    case("UnpackRNNSequence", SQUARE, [1, 2], gives=[1.0, 2.0, 4.0]),
    case("ReversePackedSegs", [[[1.0]], [[2.0]], [[3.0]]], [2], gives=[[[2.0]], [[1.0]], [[3.0]]]),
    case("LengthsPad", ROWS, [1, 2], target_length=2, gives=[1.0, -1.0, 2.0, 3.0]),
    case("PadEmptySamples", [0, 2], [5, 6], gives=([1, 2], [0, 5, 6])),
    case("AddPadding", [1, 2], [2, 0], 8, 9, gives=([8, 1, 2, 9, 8, 9], [4, 2])),
    case("AddPadding", [1], padding_width=2, end_padding_width=0, gives=([0, 0, 1], [3])),
    case("RemovePadding", [8, 1, 2, 9, 8, 9], [4, 2], gives=([1, 2], [2, 0])),
    case("GatherPadding", [8, 1, 2, 9, 8, 9], [4, 2], gives=(16, 18)),
    case("GatherPadding", [8, 1, 2, 9, 8, 9], [4, 2], gives=34),
    case(
        "SequenceMask",
        SQUARE,
        [1, 0],
        mode="sequence",
        fill_val=9.0,
        gives=[[1.0, 9.0], [9.0, 9.0]],
    ),
    case(
        "SequenceMask",
        SQUARE,
        [1, 0],
        mode="window",
        radius=0,
        grad=1,
        gives=[[0.0, 2.0], [3.0, 0.0]],
    ),
    case(
        "SequenceMask",
        [SQUARE],
        mode="upper",
        batch=0,
        axis=2,
        gives=[[[1.0, -np.inf], [3.0, 4.0]]],
    ),
    case("SequenceMask", SQUARE, mode="lowerdiag", grad=1, gives=[[0.0, 2.0], [0.0, 0.0]]),
    case(
        "SequenceMask",
        [SQUARE],
        [1],
        mode="sequence",
        repeat_from_axis=2,
        grad=1,
        gives=[[[1.0, 2.0], [0.0, 0.0]]],
    ),
    case(
        "Partition", [4, -1, 2], ROWS, pack_first_input=1, gives=([2, 1], [1.0, 3.0], [-1], [2.0])
    ),
    case("LengthsPartition", [1, 2], [4, 5, 2], gives=([1, 1], [4, 2], [0, 1], [5])),
    case("GatherByKey", [4, 5, 2], [1.0, 3.0], [2.0], gives=ROWS),
    case("MergeIdLists", [2, 0], [7, 3], [1, 1], [7, 4], gives=([2, 1], [3, 7, 4])),
    case(
        "SparseLengthsSumSparseLookup",
        [0, 1, 2],
        [2, 1],
        [5, -1, 6],
        ROWS,
        gives=([5, 6], [1, 1], [1.0, 3.0]),
    ),
    case(
        "MergeSingleScalarFeatureTensors",
        [1, 2],
        [True, True],
        [3, 0],
        [True, False],
        feature_ids=[8, 9],
        gives=([2, 1], np.array([8, 9, 8]), [1, 3, 2]),
    ),
    case(
        "MergeMultiListFeatureTensors",
        [0, 1],
        [8],
        [2],
        [1.0, 2.0],
        [1, 0],
        [9],
        [1],
        [3.0],
        gives=([1, 1], [9, 8], [1, 2], [3.0, 1.0, 2.0]),
    ),
    case(
        "MergeDenseFeatureTensors",
        SQUARE,
        [[False, True], [True, True]],
        feature_ids=[8, 9],
        gives=([1, 2], np.array([9, 8, 9]), [2.0, 3.0, 4.0]),
    ),
]

MISTAKES = [
    mistake("LengthsToSegmentIds", HUGE, says="past the limit"),
    mistake("LengthsTile", [1.0], HUGE, says="past the limit"),
    mistake("PackSegments", [3], ROWS, max_length=10**12, says="past the limit"),
    mistake("AddPadding", ROWS, padding_width=10**12, says="past the limit"),
    mistake("LengthsSplit", [1], n_split=10**12, says="past the limit"),
    mistake("LengthsGather", ROWS, [3], [1], says="index 1 is outside"),
    mistake("GatherRanges", ROWS, [[[2, 2]]], says="index 3 is outside"),
    mistake("SegmentIdsToLengths", [1, 0], says="sorted"),
    mistake("UnpackSegments", [1, 3], SQUARE, says="up to 3 rows"),
    mistake("LengthsPad", ROWS, [3], target_length=2, says="more than 2"),
    mistake("RemovePadding", ROWS, [1, 2], says="shorter than"),
    mistake("SequenceMask", SQUARE, mode="sequence", says="second input"),
    mistake("GatherByKey", [0, 0], [1.0], [2.0], says="one row for each"),
]


@pytest.mark.parametrize("worked", CASES)
def test_answers(worked):
    check(worked)


@pytest.mark.parametrize("worked", MISTAKES)
def test_mistakes_are_refused(worked):
    check_refused(worked)
