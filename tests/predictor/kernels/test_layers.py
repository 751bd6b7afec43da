import numpy as np
import pytest

from tests.support.kernels import Case, needs_library, normal
from tests.support.nets import op

pytestmark = needs_library

SIZES = [np.inf, 0.0, 1e-30, 1e-4, 20, 88]
SPECIAL = np.float32([np.nan, 89, -200, 3e38, *SIZES, *np.negative(SIZES)])


def image(rng, least=1, most=12):
    return normal(rng, rng.integers(1, 3), rng.integers(1, 80), *rng.integers(least, most, 2))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
def test_pooling(kind, seed):
    rng = np.random.default_rng(seed)
    kernel = rng.integers(1, 5, 2)
    window = {
        "kernels": kernel.tolist(),
        "strides": rng.integers(1, 4, 2).tolist(),
        "pads": rng.integers(0, np.tile(kernel, 2)).tolist(),
    }
    if kind == "AveragePool":
        window["count_include_pad"] = seed % 2
    x = image(rng, least=4)
    x.flat[:: 97 + seed] = np.nan
    Case([op(kind, "x", **({"global_pooling": 1} if seed == 0 else window))], {"x": x}).check()


@pytest.mark.parametrize("columns", [1, 3, 8, 17, 1000])
def test_softmax(columns):
    x = normal(np.random.default_rng(columns), 5, columns) * 30
    x[0] -= 1000
    x[1, -1] = np.nan
    x[2, 1:] = -np.inf
    Case([op("Softmax", "x")], {"x": x}).check("softmax")


@pytest.mark.parametrize(("size", "beta"), [(1, 0.75), (5, 0.75), (3, 0.6), (201, 0.75)])
def test_local_response_normalisation(size, beta):
    lrn = op("LRN", "x", size=size, alpha=0.5, beta=beta, bias=2.0)
    Case([lrn], {"x": image(np.random.default_rng(size))}).check("lrn")


@pytest.mark.parametrize("seed", range(4))
def test_instance_normalisation(seed):
    rng = np.random.default_rng(seed)
    x = image(rng, least=3) + 5
    weights = {"s": normal(rng, x.shape[1]), "b": normal(rng, x.shape[1])}
    Case([op("InstanceNorm", "x s b")], {"x": x}, weights).check("group_norm")


@pytest.mark.parametrize("columns", [1, 3, 16, 37, 1500])
def test_layer_normalisation(columns):
    rng = np.random.default_rng(columns)
    x = normal(rng, 2, 3, columns) + 5
    x[0, 0, -1] = np.nan
    weights = {"s": normal(rng, columns), "b": normal(rng, columns)}
    norm = op("LayerNorm", "x s b", "y mean std", axis=2, elementwise_affine=True)
    Case([norm], {"x": x}, weights).check("layer_norm")
    Case([op("ReduceMean", "x", axes=[-1])], {"x": x}).check()


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_resizing_by_whole_factors(order):
    resize = op("ResizeNearest", "x", height_scale=2.0, width_scale=3.0, order=order)
    Case([resize], {"x": image(np.random.default_rng(0))}).check(tolerance=0)


@pytest.mark.parametrize("seed", range(8))
def test_products_of_matrices_that_are_packed_in_each_run(seed):
    rng = np.random.default_rng(seed)
    stack, (rows, depth, columns) = [(), (3,), (2, 2)][seed % 3], rng.integers(12, 80, 3)
    a, b = normal(rng, *stack, rows, depth) / 8, normal(rng, *stack, depth, columns)
    flips = {"trans_a": seed % 2, "trans_b": seed // 4}
    a, b = (
        x.swapaxes(-1, -2).copy() if f else x for x, f in zip((a, b), flips.values(), strict=True)
    )
    Case([op("BatchMatMul", "a b", **flips)], {"a": a, "b": b}).check("matmul")


def test_gelu_by_tanh():
    x = normal(np.random.default_rng(0), 301) * 5
    Case([op("Gelu", "x", fast_gelu=True)], {"x": x}).check(tolerance=1e-6)


@pytest.mark.parametrize(
    "kind",
    """Relu LeakyRelu Elu Selu Sigmoid Tanh Exp Abs Sqrt Sqr Erf Gelu Swish Mish Softplus Softsign
    HardSigmoid ThresholdedRelu Log Log1p Rsqrt Reciprocal Cbrt Cube Floor Ceil Sign Negative Sin
    Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Expm1""".split(),  # noqa: SIM905
)
def test_functions_of_one_number(kind):
    x = np.concatenate([SPECIAL, normal(np.random.default_rng(0), 301) * 5])
    with np.errstate(all="ignore"):
        Case([op(kind, "x")], {"x": x}).check(tolerance=1e-6)


@pytest.mark.parametrize("kind", ["Add", "Sub", "Mul", "Div", "Max", "Min"])
def test_functions_of_two_numbers(kind):
    a, b = (grid.copy() for grid in np.meshgrid(SPECIAL, SPECIAL))
    with np.errstate(all="ignore"):
        Case([op(kind, "a b")], {"a": a, "b": b}).check("arithmetic", tolerance=0)


@pytest.mark.parametrize("fmod", [0, 1])
def test_remainders(fmod):
    a, b = (grid.copy() for grid in np.meshgrid(SPECIAL, SPECIAL))
    Case([op("Remainder", "a b", fmod=fmod)], {"a": a, "b": b}).check("arithmetic", tolerance=0)


@pytest.mark.parametrize(
    "each",
    [
        *(op(kind, "a b") for kind in ("DotProduct", "CosineSimilarity")),
        *(op(kind, "a b") for kind in ("SquaredL2Distance", "L1Distance")),
        op("WeightedSum", "a one b one"),
        op("ElementwiseLinear", "a row row"),
    ],
    ids=lambda each: each.type,
)
def test_functions_of_rows(each):
    rng = np.random.default_rng(0)
    feeds = {"a": normal(rng, 3, 5, 7), "b": normal(rng, 3, 5, 7)}
    Case([each], feeds, {"one": normal(rng, 1), "row": normal(rng, 35)}).check()


@pytest.mark.parametrize(
    "equation",
    [
        "...ij,...jk->...ik",
        "b...,f->...fb",
        "ij,jk,kb",
        "bij->j",
        "...k,kj->",
        "bi,f,bif->fb",
        "kb",
    ],
)
def test_sums_of_products(equation):
    rng, sizes = np.random.default_rng(0), dict(zip("bfijkxy", [2, 17, 3, 5, 4, 2, 3], strict=True))
    terms = equation.partition("->")[0].replace("...", "xy", 1).replace("...", "y").split(",")
    feeds = {f"x{i}": normal(rng, *map(sizes.get, term)) for i, term in enumerate(terms)}
    Case([op("Einsum", " ".join(feeds), equation=equation)], feeds).check()


@pytest.mark.parametrize(
    "each",
    [
        op("SpaceToBatch", "x", pad_t=1, pad_l=2, pad_r=1),
        op("BatchToSpace", "x", pad=1, pad_b=2),
        op("LpPool", "x", kernel=3, stride=2, pad=1, p=3.0),
        op("LpPool", "x", global_pooling=1, order="NHWC"),
    ],
    ids=lambda each: each.type,
)
def test_blocks_and_norms_of_images(each):
    Case([each], {"x": normal(np.random.default_rng(0), 8, 3, 5, 7)}).check()


@pytest.mark.parametrize(("inverse", "onesided"), [(0, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("length", ["", "length"])
def test_fourier_transforms(length, inverse, onesided):
    x = normal(np.random.default_rng(0), 2, 9, 3, 1 if onesided > inverse else 2)
    transform = op("DFT", f"x axis {length}", inverse=inverse, onesided=onesided)
    Case([transform], {"x": x}, {"axis": np.array(1), "length": np.array(12)}).check()


@pytest.mark.parametrize("seed", range(16))
def test_broadcasting_and_transposing(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([2, 3, 5, 19], rng.integers(1, 5))
    a, b = (normal(rng, *np.where(rng.random(len(shape)) < 0.3, 1, shape)) for _ in "ab")
    axes = rng.permutation(len(shape))
    ops = [
        op("Transpose", "a", "t", axes=np.argsort(axes).tolist()),
        op("Sub", "t b"),
        op("Relu", "y"),
    ]
    Case(ops, {"a": a.transpose(axes).copy(), "b": b}).check("arithmetic", tolerance=0)


@pytest.mark.parametrize("seed", range(3))
def test_arithmetic_for_each_channel(seed):
    rng = np.random.default_rng(seed)
    x = image(rng)
    weights = {name: rng.random(x.shape[1], np.float32) + 0.5 for name in "sbmvp"}
    ops = [op("SpatialBN", "x s b m v", is_test=1), op("PRelu", "y p")]
    Case(ops, {"x": x}, weights).check("arithmetic")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
def test_padding(mode, seed):
    rng = np.random.default_rng(seed)
    pad = op("PadImage", "x", mode=mode, value=1.5, pads=rng.integers(0, 4, 4).tolist())
    Case([pad], {"x": image(rng, least=4)}).check(tolerance=0)


@pytest.mark.parametrize(("group", "channels"), [(2, 58), (3, 6), (8, 16)])
def test_channel_shuffle(group, channels):
    x = normal(np.random.default_rng(0), 2, channels, 3, 5)
    Case([op("ChannelShuffle", "x", group=group)], {"x": x}).check(tolerance=0)


@pytest.mark.parametrize("width", [32, 37])
def test_few_channels_over_many_pixels(width):
    rng = np.random.default_rng(0)
    weights = {"p": normal(rng, 3)}
    ops = [op("PRelu", "x p", order="NHWC"), op("AffineChannel", "y p p", order="NHWC")]
    Case(ops, {"x": normal(rng, 1, 34, width, 3)}, weights).check("arithmetic")


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_integers_are_reordered_and_cast(dtype):
    x = np.random.default_rng(0).integers(0, 256, (2, 5, 7, 3)).astype(dtype)
    ops = [
        op("Transpose", "x", axes=[0, 3, 1, 2]),
        op("Cast", "y", to=1),
        op("BatchGather", "y bgr"),
    ]
    Case(ops, {"x": x}, {"bgr": np.array([2, 0, 1], np.int32)}).check(tolerance=0)


def test_floats_are_packed_into_bytes():
    x = normal(np.random.default_rng(0), 1, 3, 5, 7) * 200
    pack = op("BRGNCHWCToPackedInt8BGRAStylizerDeprocess", "x mean")
    Case([pack], {"x": x}, {"mean": np.array([1, 99, 200], "f")}).check("convert", tolerance=0)


def test_an_lstm_cell_keeps_the_state_of_ended_sequences():
    rng = np.random.default_rng(0)
    feeds = {"h": normal(rng, 1, 3, 9), "c": normal(rng, 1, 3, 9), "gates": normal(rng, 1, 3, 36)}
    feeds |= {"lengths": np.array([1, 2, 3], np.int32), "t": np.array([1], np.int32)}
    cell = op("LSTMUnit", "h c gates lengths t", "y state")
    Case([cell], feeds, outputs=("y", "state")).check("select")


@pytest.mark.parametrize(("group", "channels"), [(1, 5), (4, 12), (8, 160)])
def test_group_normalisation(group, channels):
    rng = np.random.default_rng(group)
    weights = {"s": normal(rng, channels), "b": normal(rng, channels)}
    ops = [op("GroupNorm", "x s b", group=group), op("Swish", "y")]
    Case(ops, {"x": normal(rng, 2, channels, 7, 9) + 3}, weights).check("group_norm")


@pytest.mark.parametrize("bounds", [{"min": 0.0}, {"max": 0.0}, {}, {"min": -np.inf, "max": 1.0}])
def test_a_clip_with_an_open_side_treats_infinity_as_the_reference_does(bounds):
    Case([op("Clip", "x", **bounds)], {"x": SPECIAL}).check(tolerance=0)
