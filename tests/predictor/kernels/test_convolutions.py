import numpy as np
import pytest

from tests.support.kernels import Case, names, needs_library, normal
from tests.support.nets import op

pytestmark = needs_library


def pair(rng, low, high):
    return rng.integers(low, high + 1, 2).tolist()


def conv_case(rng, inputs, outputs, image, kernel, group=1, batch=None, **window):
    """A convolution with, at random, a bias, a batch norm, a residual and an activation."""
    x = normal(rng, batch or rng.integers(1, 3), inputs * group, *image)
    channels, taps = outputs * group, inputs * kernel[0] * kernel[1]
    weights = {"w": normal(rng, channels, inputs, *kernel) / taps**0.5}
    if rng.random() < 0.7:
        weights["b"] = normal(rng, channels)
    ops = [op("Conv", " ".join(["x", *weights]), kernels=kernel, group=group, **window)]
    if rng.random() < 0.4:
        weights |= {name: rng.random(channels, np.float32) + 0.5 for name in "stmv"}
        ops.append(op("SpatialBN", "y s t m v", is_test=1))
    feeds = {"x": x}
    if rng.random() < 0.4:
        feeds["r"] = normal(rng, *Case(ops, feeds, weights).expected[0].shape)
        ops += [op("Tanh", "r", "spare"), op("Sum", "y spare")]  # the result may overwrite it
    ops += [[], [op("Relu", "y")], [op("Clip", "y", min=-0.5, max=1.0)]][rng.integers(3)]
    return Case(ops, feeds, weights)


def any_window(rng, kernel):
    dilation = pair(rng, 1, 2) if rng.random() < 0.3 else [1, 1]
    image = [(k - 1) * d + int(rng.integers(1, 14)) for k, d in zip(kernel, dilation, strict=True)]
    pads = rng.integers(0, 4, 4).tolist()
    return {"image": image, "strides": pair(rng, 1, 3), "dilations": dilation, "pads": pads}


@pytest.mark.parametrize("seed", range(30))
def test_dense_and_grouped(seed):
    rng = np.random.default_rng(seed)
    kernel, (inputs, outputs) = pair(rng, 1, 4), pair(rng, 2, 40)
    group = int(rng.choice([1, 1, 2, 3]))
    case = conv_case(rng, inputs, outputs, kernel=kernel, group=group, **any_window(rng, kernel))
    case.check("conv", winograd=False)


@pytest.mark.parametrize(
    ("inputs", "outputs", "image"), [(700, 150, [3, 5]), (1400, 9, [20, 21]), (1, 1, [1, 1])]
)
def test_pointwise_in_several_blocks(inputs, outputs, image):
    conv_case(np.random.default_rng(0), inputs, outputs, image, [1, 1]).check("conv")


@pytest.mark.parametrize("seed", range(10))
def test_filters_too_deep_for_the_cache(seed):
    rng = np.random.default_rng(seed)
    kernel, outputs = pair(rng, 1, 3), int(rng.integers(1, 150))
    inputs = int(rng.integers(2100, 2600)) // (kernel[0] * kernel[1])
    case = conv_case(rng, inputs, outputs, kernel=kernel, batch=1, **any_window(rng, kernel))
    case.check("conv", winograd=False)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("side", [3, 5])
def test_square_depthwise(side, stride, seed):
    rng = np.random.default_rng([side, stride, seed])
    window = {"stride": stride, "pads": rng.integers(0, 7, 4).tolist()}
    image, group = [int(rng.integers(5, 9)), int(rng.integers(5, 80))], int(rng.integers(16, 50))
    conv_case(rng, 1, 1, image, [side] * 2, group, **window).check(f"depthwise_{side}_{stride}")


@pytest.mark.parametrize("seed", range(12))
def test_any_depthwise(seed):
    rng = np.random.default_rng(seed)
    kernel = [int(rng.choice([1, 2, 4])), int(rng.integers(1, 6))]
    window = any_window(rng, kernel)
    conv_case(rng, 1, 1, kernel=kernel, group=int(rng.integers(2, 40)), **window).check("depthwise")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("kernel", "side", "sizes", "channels"),
    [
        ("winograd_4_3", 3, (19, 30), (24, 70)),
        ("winograd_2_3", 3, (6, 7), (90, 130)),
        ("winograd_2_5", 5, (11, 20), (24, 70)),
    ],
)
def test_winograd(kernel, side, sizes, channels, seed):
    rng = np.random.default_rng(seed)
    pads = [1] * 4 if kernel == "winograd_2_3" else rng.integers(0, 4, 4).tolist()
    batch = 1 if kernel == "winograd_2_3" else None
    image = pair(rng, *sizes)
    conv_case(rng, *pair(rng, *channels), image, [side] * 2, batch=batch, pads=pads).check(kernel)


@pytest.mark.parametrize("seed", range(20))
def test_transposed(seed):
    rng = np.random.default_rng(seed)
    strides, (inputs, outputs) = pair(rng, 1, 3), pair(rng, 1, 20)
    kernel = [stride + int(rng.integers(0, 3)) for stride in strides]
    group = int(rng.choice([1, 1, 3]))
    if group > 1 and seed % 2:
        inputs = outputs = 1
    window = {
        "kernels": kernel,
        "strides": strides,
        "pads": rng.integers(0, 2, 4).tolist(),
        "adjs": [int(rng.integers(stride)) for stride in strides],
    }
    weights = {
        "w": normal(rng, inputs * group, outputs, *kernel) / inputs**0.5,
        "b": normal(rng, outputs * group),
    }
    ops = [op("ConvTranspose", "x w b", group=group, **window), op("Relu", "y")]
    Case(ops, {"x": normal(rng, 2, inputs * group, *pair(rng, 3, 9))}, weights).check()


@pytest.mark.parametrize("seed", range(16))
def test_fully_connected(seed):
    rng = np.random.default_rng(seed)
    rows, inputs, outputs = seed // 2 + 1, int(rng.integers(64, 200)), int(rng.integers(1, 50))
    weights = {"w": normal(rng, outputs, inputs) / inputs**0.5, "b": normal(rng, outputs)}
    ops = [op("FC", "x w b"), op("Relu", "y")][: 1 + seed % 2]
    feeds = {"x": normal(rng, rows, inputs)}
    Case(ops, feeds, weights).check("conv")
    Case(ops, feeds | weights).check("dot_products" if rows < 3 else "conv")


@pytest.mark.parametrize("seed", range(8))
def test_batches_of_matrix_products_with_few_rows(seed):
    rng = np.random.default_rng(seed)
    (m, k, n), transposed = rng.integers(1, [12, 20, 20]), seed % 2
    feeds = {
        "a": normal(rng, 2, 3, m, k),
        "b": normal(rng, 2, 3, *((n, k) if transposed else (k, n))),
    }
    Case([op("BatchMatMul", "a b", trans_b=transposed)], feeds).check(
        "dot_products" if transposed and m < 3 else "matmul"
    )


@pytest.mark.parametrize("dilation", [2, 5, 12])
@pytest.mark.parametrize(("inputs", "group"), [(24, 1), (1, 24)])
def test_wide_dilations_whose_taps_lie_in_the_padding(inputs, group, dilation):
    window = {"dilation": dilation, "pad": dilation}
    conv_case(
        np.random.default_rng(dilation), inputs, inputs, [9, 17], [3, 3], group, **window
    ).check()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["Conv", "MaxPool", "AveragePool"])
def test_windows_of_one_axis_and_of_three(kind, seed):
    rng, rank = np.random.default_rng(seed), [1, 3][seed % 2]
    kernel, channels = rng.integers(1, 4, rank), int(rng.integers(1, 20))
    window = {
        "kernels": kernel.tolist(),
        "strides": rng.integers(1, 3, rank).tolist(),
        "pads": rng.integers(0, np.tile(kernel, 2)).tolist(),
    }
    x, weights = normal(rng, 2, channels, *rng.integers(3, 8, rank)), {}
    if kind == "Conv":
        window["group"] = group = [1, 1, channels][seed % 3]
        weights["w"] = normal(rng, channels, channels // group, *kernel) / 8
        weights["b"] = normal(rng, channels)
    ops = [op(kind, " ".join(["x", *weights]), **window), op("Tanh", "y")]
    Case(ops, {"x": x}, weights).check()


@pytest.mark.parametrize("kind", ["Swish", "Gelu", "HardSigmoid", "Elu", "Sin", "PRelu"])
@pytest.mark.parametrize(("side", "group"), [(1, 1), (3, 1), (3, 40), (7, 40)])
def test_each_kernel_applies_an_activation(side, group, kind):
    rng = np.random.default_rng(0)
    weights = {"w": normal(rng, 40, 40 // group, side, side) / 16, "slopes": normal(rng, 40)}
    ops = [
        op("Conv", "x w", kernel=side, group=group, pad=side // 2),
        op(kind, "y slopes" if kind == "PRelu" else "y"),
    ]
    case = Case(ops, {"x": normal(rng, 1, 40, 17, 19)}, weights)
    assert names(case.graph) == "Conv"
    case.check()


def test_weights_that_are_computed_in_the_run():
    rng = np.random.default_rng(0)
    inputs = {"x": normal(rng, 2, 5, 6, 7), "v": normal(rng, 9, 5, 1, 1)}
    Case([op("Tanh", "v", "w"), op("Conv", "x w", kernel=1)], inputs).check("pack_conv", "conv")
