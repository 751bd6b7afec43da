import numpy as np
import pytest

from tests.support.worked import check_refused, compute, mistake

REDUCERS = {
    "Sum": lambda rows: rows.sum(0),
    "Mean": lambda rows: rows.mean(0),
    "Max": lambda rows: rows.max(0),
    "LogSumExp": lambda rows: np.log(np.exp(rows).sum(0)),
    "LogMeanExp": lambda rows: np.log(np.exp(rows).mean(0)),
}
RANDOM = np.random.default_rng(0)
TABLE = RANDOM.standard_normal((9, 8), np.float32)
INDICES = np.array([8, 0, 3, 3, 1, 7])
WEIGHTS = RANDOM.standard_normal(6, np.float32)
LENGTHS = [0, 2, 0, 1, 3, 0]
IDS = [1, 1, 3, 4, 4, 4]
GROUPINGS = {  # the operator's input, each row's segment, and the number of segments
    "Lengths": (LENGTHS, IDS, 6),
    "SortedSegment": ([0, 0, 1, 2, 2, 2], [0, 0, 1, 2, 2, 2], 3),
    "SortedSegmentRange": ([0, 0, 1, 2, 2, 2], [0, 0, 1, 2, 2, 2], 3),
    "UnsortedSegment": ([3, 0, 3, 1, 0, 3], [3, 0, 3, 1, 0, 3], 4),
}


def by_loop(reducer, rows, ids, count):
    groups = [rows[np.equal(ids, segment)] for segment in range(count)]
    return np.array([REDUCERS[reducer](g) if len(g) else np.zeros(g.shape[1:]) for g in groups])


def assert_close(result, expected):
    assert (result.dtype, result.shape) == (np.float32, expected.shape)
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("sparse", ["", "Sparse"])
@pytest.mark.parametrize("reducer", ["Sum", "Mean", "WeightedSum"])
@pytest.mark.parametrize("grouping", ["Lengths", "SortedSegment", "UnsortedSegment"])
def test_each_grouping_and_reducer(sparse, grouping, reducer):
    segments, ids, count = GROUPINGS[grouping]
    rows, weights = TABLE[INDICES], [WEIGHTS] if reducer == "WeightedSum" else []
    inputs = [TABLE, *weights, INDICES] if sparse else [rows, *weights]
    [result] = compute(sparse + grouping + reducer, *inputs, segments)
    rows = rows * WEIGHTS[:, None] if weights else rows
    assert_close(result, by_loop(reducer.removeprefix("Weighted"), rows, ids, count))


@pytest.mark.parametrize(
    ("grouping", "reducer"), [("Lengths", "Max"), *(("SortedSegmentRange", r) for r in REDUCERS)]
)
def test_the_other_reducers(grouping, reducer):
    segments, ids, count = GROUPINGS[grouping]
    [result] = compute(grouping + reducer, TABLE[:6], segments)
    assert_close(result, by_loop(reducer, TABLE[:6], ids, count))


def test_num_segments_adds_empty_segments():
    [result] = compute("UnsortedSegmentSum", [1.0, 2.0], [1, 1], num_segments=3)
    assert result.tolist() == [0, 3, 0]


def test_no_rows_and_no_segments():
    nothing = np.zeros(0, np.int32)
    assert compute("SparseLengthsSum", TABLE, nothing, nothing)[0].shape == (0, 8)
    assert compute("SortedSegmentMean", TABLE[:0], nothing)[0].shape == (0, 8)


@pytest.mark.parametrize("reducer", ["Sum", "Mean", "Max", "WeightedSum"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_large_bags(reducer, dtype):
    indices, lengths = np.resize(INDICES, 3000), [1000, 0, 2000]
    table, weights = TABLE.astype(dtype), [np.resize(WEIGHTS, 3000)] * (reducer == "WeightedSum")
    [result] = compute("SparseLengths" + reducer, table, *weights, indices, lengths)
    rows = table[indices].astype(np.float64) * (weights[0][:, None] if weights else 1)
    ids = np.repeat(range(3), lengths)
    expected = by_loop(reducer.removeprefix("Weighted"), rows, ids, 3)
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-2)


def test_positional_weights():
    [result] = compute(
        "SparseLengthsPositionalWeightedSum", [1.0, 10.0], [2.0, 3.0], [0, 1, 1], [2, 1]
    )
    assert result.tolist() == [32, 20]


@pytest.mark.parametrize(
    ("bits", "row", "codes", "parameters"),
    [
        (8, [1.0, 511.0, 5.2], [0, 255, 2], np.array([2, 1], "<f4")),
        (4, [1.0, 31.0, 5.2, 7.0], [0xF0, 0x32], np.array([2, 1], "<f2")),
        (2, [1.0, 7.0, 5.2, 3.0], [0b01_10_11_00], np.array([2, 1], "<f2")),
    ],
)
def test_the_bytes_of_a_fused_row(bits, row, codes, parameters):
    [fused] = compute(f"FloatToFused{bits}BitRowwiseQuantized", [row])
    assert fused.tobytes() == bytes(codes) + parameters.tobytes()
    [restored] = compute(f"Fused{bits}BitRowwiseQuantizedToFloat", fused)
    assert restored.tolist() == [[round(value) for value in row]]


@pytest.mark.parametrize("bits", [8, 4, 2])
@pytest.mark.parametrize("reducer", ["Sum", "Mean", "WeightedSum"])
def test_bags_of_fused_rows_are_bags_of_their_values(bits, reducer):
    [fused] = compute(f"FloatToFused{bits}BitRowwiseQuantized", TABLE)
    [values] = compute(f"Fused{bits}BitRowwiseQuantizedToFloat", fused)
    bags = [*[WEIGHTS] * (reducer == "WeightedSum"), INDICES, LENGTHS]
    [result] = compute(f"SparseLengths{reducer}Fused{bits}BitRowwise", fused, *bags)
    assert_close(result, compute(f"SparseLengths{reducer}", values, *bags)[0])

    mapping = np.array([2, -1, 0, 1, 0, 0, 0, -1, 5])
    [result] = compute(f"SparseLengths{reducer}{bits}BitRowwiseSparse", fused, *bags, mapping)
    unpruned = values[mapping] * (mapping != -1)[:, None]
    assert_close(result, compute(f"SparseLengths{reducer}", unpruned, *bags)[0])


@pytest.mark.parametrize("reducer", ["Sum", "Mean"])
def test_bags_of_8_bit_rows_with_separate_scales(reducer):
    codes, scale_bias = compute("FloatToRowwiseQuantized8Bits", TABLE, outputs=2)
    [values] = compute("Rowwise8BitQuantizedToFloat", codes, scale_bias)
    assert (abs(values - TABLE) <= scale_bias[:, :1] * 0.501).all()
    [result] = compute(f"SparseLengths{reducer}8BitsRowwise", codes, INDICES, LENGTHS, scale_bias)
    assert_close(result, by_loop(reducer, values[INDICES], IDS, 6))
    kind = f"SparseLengthsWeighted{reducer}8BitsRowwise"
    [result] = compute(kind, codes, WEIGHTS, INDICES, LENGTHS, scale_bias)
    assert_close(result, by_loop(reducer, values[INDICES] * WEIGHTS[:, None], IDS, 6))


@pytest.mark.parametrize(
    "worked",
    [
        mistake("SparseLengthsSum", TABLE, [9], [1], says="index 9 is outside 0 to 8"),
        mistake("SparseLengthsSum", TABLE, [-1], [1], says="index -1 is outside"),
        mistake("SparseLengthsSum", TABLE, [9] * 3000, [3000], says="index 9 is outside"),
        mistake("SparseLengthsSum", TABLE, [1, 2], [1], says="add up to 1, but there are 2"),
        mistake("SparseLengthsSum", TABLE, [1], [2, -1], says="length -1 is negative"),
        mistake("LengthsSum", [1.0], np.array([2**63 - 1, 2**63 - 1, 3]), says="add up to"),
        mistake("LengthsWeightedSum", [1.0, 2.0], [1.0], [2], says="2 rows, but values for 1"),
        mistake("SortedSegmentSum", [1.0, 2.0], [0, 2], says="without gaps"),
        mistake("UnsortedSegmentSum", [1.0], [2], num_segments=2, says="segment id 2"),
        mistake("UnsortedSegmentSum", [1.0], np.array([10**12]), says="past the limit"),
        mistake("FloatToFused4BitRowwiseQuantized", [[1.0]], says="multiple of 2"),
        mistake("Fused8BitRowwiseQuantizedToFloat", np.zeros((1, 7), np.uint8), says="8 bytes"),
    ],
)
def test_mistakes_are_refused(worked):
    check_refused(worked)
