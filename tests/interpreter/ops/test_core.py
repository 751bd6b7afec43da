"""Small cases of the everyday operators, with values worked out by hand."""

import numpy as np
import pytest

from netdef.errors import LimitError, OperatorError
from tests.support.single import f32, ramp, run_operator

X = f32([[1, -2], [-3, 4]])
IMAGE = ramp(1, 1, 1, 3)
CHANNELS = f32([1, 3, 10, 30]).reshape(1, 2, 2)


def i32(values):
    return np.array(values, np.int32)


CASES = [
    ("Relu", [f32([-1, 2, np.nan])], {}, f32([0, 2, np.nan])),
    ("LeakyRelu", [X], {"alpha": 0.5}, f32([[1, -1], [-1.5, 4]])),
    ("PRelu", [X, f32([2, 3])], {}, f32([[1, -6], [-6, 4]])),
    ("Elu", [f32([-np.log(2), 1])], {}, f32([-0.5, 1])),
    ("Sigmoid", [f32([-200, 0, 200])], {}, f32([0, 0.5, 1])),
    ("Softmax", [f32([[1000, 1000 + np.log(3)]])], {}, f32([[0.25, 0.75]])),
    ("Clip", [X], {"min": -1.0, "max": 2}, f32([[1, -1], [-1, 2]])),
    ("Sqrt", [f32(9)], {}, f32(3)),
    ("Cast", [f32([1.9, -1.9])], {"to": "int32"}, i32([1, -1])),
    ("Add", [ramp(2, 2), f32([10, 20])], {}, f32([[10, 21], [12, 23]])),
    ("Add", [ramp(2, 2), f32([10, 20])], {"broadcast": 1, "axis": 0}, f32([[10, 11], [22, 23]])),
    ("Div", [i32([7, -7]), i32([2, 2])], {}, i32([3, -3])),
    ("Pow", [X], {"exponent": 2.0}, f32([[1, 4], [9, 16]])),
    ("Mean", [X, X, -X], {}, X / 3),
    ("LT", [X, f32(0)], {}, X < 0),
    ("FC", [ramp(1, 1, 2), X, f32([10, 20])], {}, f32([[8, 24]])),
    ("MatMul", [X, X], {"trans_a": 1}, f32([[10, -14], [-14, 20]])),
    ("BatchMatMul", [X[None], f32([1, 1])], {"broadcast": 1}, f32([[-1, 1]])),
    ("BatchMatMul", [ramp(1, 2, 3), f32([1, 1])], {"trans_a": 1}, f32([[3, 5, 7]])),
    ("ConvTranspose", [IMAGE, f32([[[[2]]]])], {"adjs": [0, 1]}, f32([[[[0, 2, 4, 0]]]])),
    ("Softplus", [f32([200])], {}, f32([200])),
    ("AffineChannel", [X, f32([1, 2]), f32([0, 1])], {}, f32([[1, -3], [-3, 9]])),
    (
        "SpatialBN",
        [X, f32([2, 2]), f32([0, 1]), f32([1, 0]), f32([3, 15])],
        {"is_test": 1, "epsilon": 1.0},
        f32([[0, 0], [-4, 3]]),
    ),
    ("InstanceNorm", [CHANNELS, f32([1, 2]), f32([0, 1])], {}, f32([[[-1, 1], [-1, 3]]])),
    ("LayerNorm", [CHANNELS], {"axis": 2}, f32([[[-1, 1], [-1, 1]]])),
    ("LRN", [f32([3, 4]).reshape(1, 2, 1, 1)], {"size": 3, "alpha": 3.0, "beta": 0.5, "bias": 0.0},
     f32([0.6, 0.8]).reshape(1, 2, 1, 1)),
    ("Reshape", [ramp(2, 2, 3)], {"shape": [0, -1]}, ramp(2, 6)),
    ("Reshape", [ramp(0, 3)], {"shape": [0, -1]}, ramp(0, 0)),
    ("ExpandDims", [ramp(2)], {"dims": [2, 0]}, ramp(1, 2, 1)),
    ("Transpose", [X], {}, X.T),
    ("Shape", [ramp(2, 3, 4)], {"axes": [-1, 0]}, np.array([4, 2])),
    ("Concat", [ramp(2), ramp(2)], {"axis": 1, "add_axis": 1}, f32([[0, 0], [1, 1]])),
    ("Concat", [ramp(2), ramp(2, 1)], {"axis": 1, "add_axis": 1}, f32([[0, 0], [1, 1]])),
    ("Slice", [ramp(5)], {"starts": [1], "ends": [-2]}, f32([1, 2, 3])),
    ("ChannelShuffle", [ramp(1, 4)], {"group": 2}, f32([[0, 2, 1, 3]])),
    ("PadImage", [IMAGE], {"pads": [0, 2, 0, 1], "mode": "reflect"}, f32([[[[2, 1, 0, 1, 2, 1]]]])),
    ("PadImage", [IMAGE], {"pads": [0, -1, 0, 1], "mode": "edge"}, f32([[[[1, 2, 2]]]])),
    ("PadImage", [IMAGE], {"pads": [0, 1, 0, -1], "value": 9.0}, f32([[[[9, 0, 1]]]])),
    ("ResizeNearest", [IMAGE], {"width_scale": 1.5}, f32([[[[0, 0, 1, 2]]]])),
    ("ArgMax", [X], {"axis": 0}, np.array([[0, 1]])),
    ("Gather", [X, i32([-1, 0])], {}, X[::-1]),
    ("Gather", [X, i32([[1], [0]])], {"axis": 1, "match_outer": 1}, f32([[-2], [-3]])),
    ("Accuracy", [f32([[1, 1], [1, 1]]), i32([0, 1])], {}, f32(0.5)),
    ("ConstantFill", [X], {"value": 7, "extra_shape": [1]}, np.full((2, 2, 1), 7)),
    ("GivenTensorIntFill", [], {"shape": [], "values": [5]}, i32(5)),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "inputs", "arguments", "expected"), CASES)
def test_values(kind, inputs, arguments, expected):
    result = run_operator(kind, *inputs, **arguments)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result, expected, atol=2e-5)


def test_top_k_prefers_the_earlier_of_a_tie_and_pads():
    values, indices, flat = run_operator("TopK", f32([[1, 5, 5], [3, 2, 1]]), k=4, outputs=3)
    assert values.tolist() == [[5, 5, 1, 0], [3, 2, 1, 0]]
    assert indices.tolist() == [[1, 2, 0, -1], [0, 1, 2, -1]]
    assert flat.tolist() == [1, 2, 0, -1, 3, 4, 5, -1]


def test_split_undoes_concat():
    joined, sizes = run_operator("Concat", ramp(2, 1), X, outputs=2)
    first, second = run_operator("Split", joined, sizes, outputs=2)
    assert (first.tolist(), second.tolist()) == ([[0], [1]], X.tolist())


@pytest.mark.parametrize(
    ("kind", "arguments", "mean", "std"),
    [
        ("XavierFill", {}, 0, 100**-0.5),
        ("MSRAFill", {}, 0, (2 / 400) ** 0.5),
        ("GaussianFill", {"mean": 3.0, "std": 2.0}, 3, 2),
        ("UniformFill", {"min": 1.0, "max": 7.0}, 4, 3**0.5),
        ("UniformIntFill", {"min": 1, "max": 2}, 1.5, 0.5),
    ],
)
def test_random_fills_follow_the_seed(kind, arguments, mean, std):
    first, again, other = (
        run_operator(kind, shape=[400, 100], seed=s, **arguments) for s in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any()
    assert (first.mean(), first.std()) == pytest.approx((mean, std), abs=std / 30)


@pytest.mark.parametrize(
    ("kind", "inputs", "arguments", "reason"),
    [
        ("GivenTensorFill", [], {"shape": [-2, -2], "values": ramp(4)}, "negative dimension"),
        ("GivenTensorFill", [], {"shape": [3], "values": ramp(4)}, "3 values, but 4 are given"),
        ("Gather", [X, i32([2])], {}, "the index 2 is outside -2 to 1"),
        ("Gather", [X, i32([-3])], {}, "the index -3 is outside -2 to 1"),
        ("Div", [i32([1]), i32([0])], {}, "divided by zero"),
        ("Add", [X, i32([1])], {}, "one type"),
        ("Max", [ramp(3), ramp(1)], {}, "one shape"),
        ("FC", [X.astype(float), X, ramp(2)], {}, "one type"),
        ("FC", [ramp(1, 3), X, ramp(2)], {}, "take 2 values a row, but the input has 3"),
        ("Reshape", [X], {"shape": [3, -1]}, r"4 elements do not fill the shape \[3, -1\]"),
    ],
)
def test_refusals(kind, inputs, arguments, reason):
    with pytest.raises(OperatorError, match=reason):
        run_operator(kind, *inputs, **arguments)


def test_huge_results_are_refused_before_they_are_allocated():
    with pytest.raises(LimitError, match="4,000,000,000,000 is past the limit"):
        run_operator("ConstantFill", shape=[10**6, 10**6])
    with pytest.raises(LimitError):
        run_operator("Add", ramp(10**6, 1), ramp(1, 10**6))
