"""ONNX's quantised forms run in integers: within a step of the reference, and alike everywhere."""

import numpy as np
import pytest

from predictor.runtime.numpy_backend import NumpyExecutable
from tests.support.kernels import Case, names, needs_library, normal, run
from tests.support.nets import op
from tests.support.qdq import TYPES, Net

pytestmark = needs_library


def convolution(net, inputs, outputs, kernel, group=1, image=None, **window):
    rng, channels = net.rng, outputs * group
    image = image or rng.integers(7, 14, len(kernel))
    net.input("x", rng.integers(1, 3), inputs * group, *image)
    net.weight(channels, inputs, *kernel)
    net.weights["b"] = normal(rng, channels) / 4
    net.add("Conv", "x w b" if rng.random() < 0.8 else "x w", kernels=kernel, group=group, **window)


@pytest.mark.parametrize("seed", range(30))
def test_convolution(seed):
    net = Net(seed, TYPES[seed % 2])
    rng, rank = net.rng, 1 if seed % 7 == 0 else 2
    kernel, strides, dilations = (rng.integers(1, top, rank).tolist() for top in (4, 3, 3))
    window = {
        "strides": strides,
        "dilations": dilations,
        "pads": rng.integers(0, 3, 2 * rank).tolist(),
    }
    convolution(
        net, rng.integers(2, 70), rng.integers(1, 90), kernel, rng.choice([1, 1, 2]), **window
    )
    if seed % 3 == 0:
        net.add("Clip", "y", min=-0.2, max=0.9)
    net.check("int8_conv")


@pytest.mark.parametrize(
    ("inputs", "outputs", "stride"), [(64, 200, 1), (36, 24, 2), (3000, 17, 1)]
)
@pytest.mark.parametrize("seed", range(3))
def test_pointwise_convolution(seed, inputs, outputs, stride):
    convolution(net := Net(seed), inputs, outputs, [1, 1], image=[11, 13], stride=stride)
    net.check("int8_conv")


@pytest.mark.parametrize("weight", [-128, -64, 64, 127])
def test_no_sum_saturates(weight):
    zeros = {"x_z": np.array(0, np.uint8), "w_z": np.array(0, np.int8)}
    weights = {"w": np.full((1000, 20), weight, np.int8), **zeros}
    x = np.full((7, 1000), 255, np.uint8)
    Case([op("MatMulInteger", "x w x_z w_z")], {"x": x}, weights).check("int8_conv", tolerance=0)


@pytest.mark.parametrize(
    ("side", "stride", "dilation"), [(3, 1, 1), (3, 2, 1), (3, 1, 2), (5, 2, 1), (7, 1, 1)]
)
@pytest.mark.parametrize("channels", [16, 45])
def test_depthwise_convolution(channels, side, stride, dilation):
    net, window = Net(side + channels), {"stride": stride, "dilation": dilation, "pad": side // 2}
    convolution(net, 1, 1, [side, side], channels, **window)
    net.check(f"int8_depthwise_{side}_{stride}")


@pytest.mark.parametrize("seed", range(4))
def test_transposed_convolution(seed):
    net = Net(seed)
    net.input("x", 2, 9, 4, 5)
    net.weight(9, 20, 4, 4, axis=1)
    net.add("ConvTranspose", "x w", kernel=4, stride=2, pad=1)
    net.check("int8_conv", scale=0.005)


@pytest.mark.parametrize("kind", ["FC", "FCTransposed", "BatchMatMul"])
@pytest.mark.parametrize("seed", range(3))
def test_dense_layers(seed, kind):
    net = Net(seed, TYPES[seed % 2])
    net.input("x", 2, 5, 70)
    net.weight(*(33, 70)[:: 1 if kind == "FC" else -1], axis=int(kind != "FC"))
    net.weights["b"] = normal(net.rng, 33)
    if kind == "BatchMatMul":
        net.add(kind, "x w")
        net.add("Add", "y b")
    else:
        net.add(kind, "x w b", axis=2)
    net.check("int8_conv")


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("other", [(2, 21, 4, 5), (2, 21, 1, 1), (5,)])
@pytest.mark.parametrize("kind", ["Add", "Mul"])
def test_arithmetic(kind, other, dtype):
    net = Net(0, dtype)
    net.input("a", 2, 21, 4, 5)
    net.input("b", *other, scale=0.0137)
    net.add(kind, "a b")
    net.add("Relu", "y")
    net.check(f"int8_{kind.lower()}", scale=0.0171)


@pytest.mark.parametrize(
    ("kind", "arguments", "kernel"),
    [
        ("MaxPool", {"kernel": 3, "stride": 2, "pad": 1}, "int8_max_pool"),
        ("AveragePool", {"kernel": 3, "pad": 1}, "int8_mean_pool"),
        ("AveragePool", {"kernel": 2, "pad": 1, "count_include_pad": 1}, "int8_mean_pool"),
        ("AveragePool", {"global_pooling": 1, "order": "NHWC"}, "int8_mean_pool"),
        ("ResizeNearest", {"height_scale": 2.0, "width_scale": 2.0}, "gather"),
        ("Swish", {}, "look_up"),
        ("Transpose", {"axes": [0, 2, 1, 3]}, "look_up"),
    ],
)
def test_layers_without_weights(kind, arguments, kernel):
    net = Net(0)
    net.input("x", 2, 70, 6, 7)
    net.add(kind, "x", **arguments)
    net.check(kernel, scale=0.0171)


def test_concat_needs_only_tables():
    net = Net(0)
    net.input("a", 2, 3, 4, 5)
    net.input("b", 2, 6, 4, 5, scale=0.0137)
    net.add("Concat", "a b", "y sizes")
    net.check("look_up")


def test_between_two_layers_nothing_is_converted():
    net = Net(0, np.int8)
    convolution(net, 8, 8, [3, 3])
    grid = net.grid("h", 0.02, np.array(-7, np.int8))
    for kind, arguments in ("MaxPool", {"kernel": 2}), ("Conv", {"kernel": 3}):
        net.add("QuantizeLinear", f"y {grid}", "h")
        net.add("DequantizeLinear", f"h {grid}", "h")
        net.add(kind, "h w" if kind == "Conv" else "h", **arguments)
    graph = Case(net.ops, net.inputs, net.weights).graph
    assert names(graph) == "Table Transpose Conv Pool Conv"
    assert graph.nodes[2].inputs[1].constant is net.weights["w_q"]


@pytest.mark.parametrize("ending", [[], ["Gelu"], ["Add", "Relu"], ["Tanh", "Add"]])
@pytest.mark.parametrize("group", [1, 20])
def test_a_float_result_takes_any_ending(group, ending):
    convolution(net := Net(group), 20 // group, 20 // group, [3, 3], group, pad=1)
    for kind in ending:
        net.add(kind, "y x" if kind == "Add" else "y")
    Case(net.ops, net.inputs, net.weights).check("int8_conv" if group == 1 else "depthwise_3_1")


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("kind", ["MatMulInteger", "ConvInteger", "depthwise"])
def test_ranges_that_are_found_in_the_run(kind, dtype):
    net, shapes = Net(0), {"MatMulInteger": (9, 20), "ConvInteger": (20, 20, 3, 3)}
    per_channel = (20,) if kind == "MatMulInteger" else (20, 1, 1)
    weights = {
        "w": net.levels(dtype, shapes.get(kind, (20, 1, 3, 3))),
        "w_z": net.levels(dtype, 20, 9),
        "w_s": net.rng.random(per_channel, np.float32) / 500,
        "b": normal(net.rng, *per_channel),
    }
    window = (
        {"kernel": 3, "pad": 1, "group": 1 if kind in shapes else 20}
        if kind != "MatMulInteger"
        else {}
    )
    ops = [
        op("DynamicQuantizeLinear", "x", "q s z"),
        op("Mul", "s w_s", "scales"),
        op(kind if kind in shapes else "ConvInteger", "q w z w_z", **window),
        op("Cast", "y", to=1),
        op("Mul", "y scales"),
        op("Add", "y b"),
    ]
    case = Case(ops, {"x": normal(net.rng, 2, 20, 5, 9) + 1}, weights)
    case.check("quantize", "int8_conv" if kind in shapes else "depthwise_3_1")
    assert names(case.graph).endswith(("Dense", "Conv"))
    executable = NumpyExecutable(case.graph)
    run(executable, [case.arrays[0] * 3])  # whose scale must not be kept
    case.compare(run(executable, case.arrays))


@pytest.mark.parametrize("dtype", [*TYPES, np.int16])
@pytest.mark.parametrize("count", [(), 3])
def test_conversions_are_exact(count, dtype):
    x = np.float32([*np.arange(-600, 600) / 4, np.nan, np.inf, -np.inf]).reshape(-1, 3)
    grid = {"s": np.full(count, 0.5, np.float32), "z": np.full(count, 3, dtype)}
    ops = [op("QuantizeLinear", "x s z", "q"), op("DequantizeLinear", "q s z")]
    Case(ops, {"x": x}, grid, outputs=("q", "y")).check(tolerance=0)
    Case(ops, {"x": x, **grid}, outputs=("q", "y")).check(tolerance=0)


def test_weights_that_no_integer_layer_takes_are_widened_once():
    net = Net(0)
    net.weight(4, 3, 3, 3)
    net.add("Conv", "x w", kernel=3)
    case = Case(net.ops, {"x": normal(net.rng, 1, 3, 5, 5)}, net.weights)
    case.check("conv")
    assert names(case.graph) == "Conv"
