"""Quantised operators: rounding worked out by hand, and values against their float twins."""

import numpy as np
import pytest

from interpreter.executor import Environment
from interpreter.ops.int8.grid import requantise, shift
from interpreter.shapes import infer_step, phantom
from netdef.errors import OperatorError
from netdef.tensors import Int8Tensor, read_only
from tests.support.single import f32, run_operator
from tests.support.worked import step


def quantised(levels, scale=1.0, zero_point=0, dtype=np.uint8):
    return Int8Tensor(read_only(np.array(levels, dtype)), scale, zero_point)


def drawn(*shape, scale=0.05, zero_point=120):
    return quantised(np.random.default_rng(shape).integers(0, 256, shape), scale, zero_point)


def real(x):
    return f32(x.scale * (x.data.astype(int) - x.zero_point)) if isinstance(x, Int8Tensor) else x


def run(kind, *inputs, **arguments):
    """Also holds the operator's shape rule to its result."""
    operator = step(kind, inputs, 1, arguments)
    [y] = operator.compute(inputs, Environment())
    hidden = [
        Int8Tensor(phantom(x.data.shape, x.data.dtype), x.scale, x.zero_point)
        if isinstance(x, Int8Tensor)
        else phantom(x.shape)
        for x in inputs
    ]
    [like] = infer_step(operator, hidden)
    assert (like.data.shape, like.scale, like.zero_point) == (y.data.shape, y.scale, y.zero_point)
    return y


def test_shifts_round_halves_away_from_zero():
    assert shift(np.array([-6, -5, -2, -1, 1, 2, 5, 6]), 2).tolist() == [-2, -1, -1, 0, 0, 1, 1, 2]


def test_requantising_rounds_twice():
    # 5 × 0.25 is 1.25, but 5 × 0.5 first becomes 3, and half of that becomes 2.
    assert requantise(np.array([5, -5, 4]), 0.25).tolist() == [2, -1, 1]
    assert requantise(np.array([5, -5]), 3.0).tolist() == [15, -15]


def test_quantising_rounds_halves_to_even_and_saturates():
    y = run("Int8Quantize", f32([-99, 0.25, 0.75, 999]), Y_scale=0.5, Y_zero_point=11)
    assert y.data.tolist() == [0, 11, 13, 255]


def test_quantising_divides_by_the_scale():
    scale = np.float32(0.0652171)
    halves = f32(np.arange(100) + 0.5) * scale
    expected = np.rint(halves / scale)
    assert (expected != np.rint(halves * (np.float32(1) / scale))).any()
    np.testing.assert_array_equal(run("Int8Quantize", halves, Y_scale=scale).data, expected)


def test_fills_and_dequantising():
    grid = {"Y_scale": 0.5, "Y_zero_point": 2, "shape": [2]}
    for kind, values in (("Int8GivenTensorFill", b"\0\xff"), ("Int8GivenIntTensorFill", [0, 255])):
        filled = step(kind, [], 1, {"values": values, **grid}).compute([], Environment())
        [y] = step("Int8Dequantize", filled, 1, {}).compute(filled, Environment())
        assert y.tolist() == [-1, 126.5]


def test_sums_past_the_precision_of_float32_stay_exact():
    x, total = quantised(np.full((1, 1001), 255)), 1001 * 255 * 255
    bias = quantised([3 - total], dtype=np.int32)
    assert run("Int8FC", x, x, bias).data.tolist() == [[3]]


IMAGE = drawn(2, 5, 6, 4)
BIAS = quantised([-900, 0, 40, 2000], 0.05 * 0.002, dtype=np.int32)
WINDOW = {"kernel": 3, "stride": 2, "pad": 1, "order": "NHWC"}
REGIONS = {"pooled_h": 2, "pooled_w": 2, "order": "NHWC"}


def weights(*shape):
    return drawn(*shape, scale=0.002, zero_point=131)


@pytest.mark.parametrize(
    ("kind", "twin", "inputs", "arguments"),
    [
        ("Int8Conv", "Conv", [IMAGE, weights(4, 3, 3, 2), BIAS], {**WINDOW, "group": 2}),
        ("Int8ConvRelu", "Conv", [IMAGE, weights(4, 3, 3, 4)], WINDOW),
        ("Int8ConvTranspose", "ConvTranspose", [IMAGE, weights(4, 3, 3, 4), BIAS], WINDOW),
        ("Int8FC", "FC", [IMAGE, weights(4, 120), BIAS], {}),
        ("Int8Add", "Sum", [IMAGE, weights(2, 5, 6, 4)], {}),
        ("Int8SumRelu", "Sum", [IMAGE, weights(2, 5, 6, 4), IMAGE], {}),
        ("Int8AveragePool", "AveragePool", [IMAGE], {**WINDOW, "count_include_pad": 1}),
        ("Int8AveragePoolRelu", "AveragePool", [IMAGE], {"global_pooling": 1, "order": "NHWC"}),
        ("Int8MaxPool", "MaxPool", [IMAGE], WINDOW),
        ("Int8MaxPoolRelu", "MaxPool", [IMAGE], WINDOW),
        ("Int8RoIAlign", "RoIAlign", [IMAGE, f32([[1, 0.3, 1, 4, 3.6]])], REGIONS),
        ("Int8Relu", "Relu", [IMAGE], {}),
        ("Int8LeakyRelu", "LeakyRelu", [IMAGE], {"alpha": 0.2}),
        ("Int8Sigmoid", "Sigmoid", [IMAGE], {}),
        ("Int8Softmax", "Softmax", [IMAGE], {"axis": 3}),
        ("Int8ChannelShuffle", "ChannelShuffle", [IMAGE], {"group": 2, "order": "NHWC"}),
        ("Int8Concat", "Concat", [IMAGE, drawn(2, 5, 6, 1)], {"order": "NHWC"}),
        ("Int8Flatten", "Flatten", [IMAGE], {"axis": 2}),
        ("Int8Reshape", "Reshape", [IMAGE], {"shape": [0, -1, 3]}),
        ("Int8ResizeNearest", "ResizeNearest", [IMAGE], {"width_scale": 1.5, "order": "NHWC"}),
        ("Int8Slice", "Slice", [IMAGE], {"starts": [0, 1, 2, 0], "ends": [-1, 3, -2, -1]}),
        ("Int8Transpose", "Transpose", [IMAGE], {"axes": [0, 3, 1, 2]}),
    ],
)
def test_it_is_within_a_step_of_its_float_twin(kind, twin, inputs, arguments):
    y = run(kind, *inputs, Y_scale=0.07, Y_zero_point=100, **arguments)
    expected = run_operator(twin, *map(real, inputs), **arguments)
    lowest = 0 if kind.endswith("Relu") and twin != "LeakyRelu" else -y.zero_point * y.scale
    expected = expected.clip(lowest, (255 - y.zero_point) * y.scale)
    np.testing.assert_allclose(real(y), expected, atol=y.scale * 1.001)


def test_slicing_one_axis_and_resizing_to_a_size():
    sliced = run("Int8Slice", IMAGE, dim=2, start_idx=1, end_idx=3)
    np.testing.assert_array_equal(sliced.data, IMAGE.data[:, :, 1:3])
    resized = run("Int8ResizeNearest", quantised([[[[7], [9]]]]), output_size=[1, 3])
    assert resized.data.ravel().tolist() == [7, 7, 9]


def test_joining_along_a_new_axis():
    joined = run("Int8Concat", quantised([1, 2]), quantised([3, 4]), axis=1, add_axis=1)
    assert joined.data.tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("kind", "inputs", "arguments", "says"),
    [
        ("Int8Quantize", [f32([1])], {"Y_scale": 0.0}, "positive"),
        ("Int8Quantize", [f32([1])], {"Y_zero_point": 256}, "0 to 255"),
        ("Int8Relu", [f32([1])], {}, "a quantised tensor"),
        ("Int8Relu", [BIAS], {}, "uint8"),
        ("Int8Sum", [IMAGE, drawn(4)], {}, "one shape"),
        ("Int8Concat", [IMAGE, weights(2, 5, 6, 4)], {}, "one scale"),
        ("Int8FC", [IMAGE, weights(4, 120), drawn(4)], {}, "int32"),
        ("Int8Conv", [IMAGE, weights(4, 1, 1, 4)], {"order": "NCHW"}, "NHWC"),
        ("Int8GivenTensorFill", [], {"values": b"abc", "shape": [2]}, "needs 2 values"),
    ],
)
def test_refused(kind, inputs, arguments, says):
    with pytest.raises(OperatorError, match=says):
        run(kind, *inputs, **arguments)


@pytest.mark.parametrize(("order", "axis"), [(None, 0), ("NCHW", 1), ("NHWC", 3)])
def test_the_order_sets_the_axis_of_joining(order, axis):
    joined = run("Int8Concat", IMAGE, IMAGE, order=order)
    np.testing.assert_array_equal(joined.data, np.concatenate([IMAGE.data] * 2, axis))
