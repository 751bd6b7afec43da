"""Quantised kernels agree with the reference to the bit."""

import numpy as np
import pytest

from netdef.tensors import Int8Tensor
from predictor.plan.steps import Host
from tests.support.kernels import Case, needs_library
from tests.support.nets import op

pytestmark = needs_library


def quantised(rng, *shape):
    scale = float(np.float32(rng.uniform(0.01, 0.1)))
    return Int8Tensor(rng.integers(0, 256, shape, np.uint8), scale, int(rng.integers(90, 160)))


def layer(rng, kind, x, w, outputs, **arguments):
    """Its grid spreads the results over all levels, and saturates some."""
    bias = Int8Tensor(rng.integers(-5000, 5000, outputs, np.int32), x.scale * w.scale, 0)
    scale = x.scale * w.scale * 90 * (w.data.size / outputs) ** 0.5
    arguments = {"Y_scale": scale, "Y_zero_point": int(rng.integers(256)), **arguments}
    return Case([op(kind, "x w b", **arguments)], {"x": x}, {"w": w, "b": bias})


@pytest.mark.parametrize("seed", range(24))
def test_convolution(seed):
    rng = np.random.default_rng(seed)
    depthwise, kernel = seed % 3 == 0, rng.integers(1, 4, 2).tolist()
    group = int(rng.integers(2, 90) if depthwise else rng.integers(1, 3))
    inputs, outputs = (1, 1) if depthwise else rng.integers(2, 45, 2)
    window = {
        "kernels": kernel,
        "strides": rng.integers(1, 3, 2).tolist(),
        "dilations": rng.integers(1, 3, 2).tolist(),
        "pads": rng.integers(0, 3, 4).tolist(),
    }
    x = quantised(rng, 2, *rng.integers(5, 10, 2), group * inputs)
    w = quantised(rng, group * outputs, *kernel, inputs)
    kind = "Int8ConvRelu" if seed % 2 else "Int8Conv"
    case = layer(rng, kind, x, w, group * outputs, group=group, order="NHWC", **window)
    case.check(tolerance=0)


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (5, 1), (7, 2)])
def test_depthwise_convolution(side, stride):
    rng = np.random.default_rng(side)
    x, w = quantised(rng, 2, 9, 11, 37), quantised(rng, 37, side, side, 1)
    window = {"kernel": side, "stride": stride, "pad": 1, "group": 37, "order": "NHWC"}
    case = layer(rng, "Int8ConvRelu", x, w, 37, **window)
    case.check(f"int8_depthwise_{side}_{stride}", tolerance=0)


@pytest.mark.parametrize(("kernel", "stride", "pad"), [(2, 2, 0), (4, 2, 1), (3, 1, 1), (5, 3, 2)])
def test_transposed_convolution(kernel, stride, pad):
    rng = np.random.default_rng(kernel)
    x, w = quantised(rng, 2, 4, 5, 7), quantised(rng, 7, kernel, kernel, 19)
    window = {"kernel": kernel, "stride": stride, "pad": pad, "order": "NHWC"}
    layer(rng, "Int8ConvTranspose", x, w, 19, **window).check("int8_conv", tolerance=0)


def test_fully_connected():
    rng = np.random.default_rng(0)
    x, w = quantised(rng, 7, 1, 3, 11), quantised(rng, 20, 33)
    layer(rng, "Int8FC", x, w, 20).check("int8_conv", tolerance=0)


@pytest.mark.parametrize("ratio", [1 / 2, 1 / 4, 3 / 8, 0.99, 2**-30])
def test_ties_round_as_in_the_reference(ratio):
    x = Int8Tensor(np.arange(256, dtype=np.uint8).reshape(256, 1), 1.0, 128)
    w = Int8Tensor(np.ones((1, 1), np.uint8), 1.0, 0)
    weights = {"w": w, "b": Int8Tensor(np.zeros(1, np.int32), 1.0, 0)}
    fc = op("Int8FC", "x w b", Y_scale=1 / ratio, Y_zero_point=128)
    Case([fc], {"x": x}, weights).check("int8_conv", tolerance=0)


def test_a_ratio_that_qnnpack_refuses_is_left_to_the_reference():
    rng = np.random.default_rng(0)
    case = layer(rng, "Int8FC", quantised(rng, 2, 3), quantised(rng, 4, 3), 4, Y_scale=1e-5)
    assert Host in map(type, case.fixed_plan().body.steps)


@pytest.mark.parametrize("seed", range(6))
def test_sum(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 30, 3)
    total = op(["Int8Sum", "Int8SumRelu"][seed % 2], "a b", Y_scale=0.07, Y_zero_point=120)
    feeds = {name: quantised(rng, *shape) for name in "ab"}
    Case([total], feeds).check("int8_add", tolerance=0)


@pytest.mark.parametrize("relu", ["", "Relu"])
@pytest.mark.parametrize(
    "window", [{"kernel": 2}, {"kernel": 3, "stride": 2, "pad": 1}, {"global_pooling": 1}]
)
def test_pooling(window, relu):
    x = quantised(np.random.default_rng(0), 2, 6, 7, 70)
    grid = {"Y_scale": x.scale, "Y_zero_point": 100}  # so that many means are halves
    for kind, kernel, more in ("Max", "int8_max_pool", {}), ("Average", "int8_mean_pool", grid):
        pool = op(f"Int8{kind}Pool{relu}", "x", order="NHWC", **window, **more)
        Case([pool], {"x": x}).check(kernel, tolerance=0)


def test_conversions_tables_and_moves():
    grid = {"Y_scale": 0.25, "Y_zero_point": 99}
    ops = [
        op("Int8Quantize", "x", "a", **grid),
        op("Int8LeakyRelu", "a", "b", alpha=0.3, **grid),
        op("Int8Concat", "a b", "c sizes", order="NHWC"),
        op("Int8ChannelShuffle", "c", "c", group=2, order="NHWC"),
        op("Int8Transpose", "c", "c", axes=[0, 3, 1, 2]),
        op("Int8Flatten", "c", "c"),
        op("Int8Sigmoid", "c", "c"),
        op("Int8Dequantize", "c"),
    ]
    x = np.arange(-300, 330, dtype=np.float32).reshape(2, 3, 5, 21) / 8
    Case(ops, {"x": x}).check("quantize", "look_up", "dequantize", tolerance=0)


@pytest.mark.parametrize(("shape", "axis"), [((5, 81), 1), ((2, 3, 700), 2), ((3, 2, 4), 1)])
def test_softmax(shape, axis):
    x = quantised(np.random.default_rng(0), *shape)
    Case([op("Int8Softmax", "x", axis=axis)], {"x": x}).check("int8_softmax", tolerance=0)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("Int8Slice", {"starts": [0, 1, 0, 2], "ends": [-1, 4, -1, -2]}),
        ("Int8Slice", {"dim": 2, "start_idx": 1, "end_idx": -3}),
        ("Int8ResizeNearest", {"height_scale": 2.0, "width_scale": 1.7}),
        ("Int8ResizeNearest", {"output_size": [4, 17]}),
    ],
)
def test_slicing_and_resizing(kind, arguments):
    x = quantised(np.random.default_rng(0), 2, 6, 7, 9)
    Case([op(kind, "x", **arguments)], {"x": x}).check(tolerance=0)
