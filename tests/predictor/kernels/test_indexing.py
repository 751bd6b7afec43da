"""Masks, scatters, bags, sampling and patches: what looks elements up, or puts them in place."""

import numpy as np
import pytest

from interpreter.ops.rowwise import FUSED
from predictor.runtime.running import Refused
from tests.support.kernels import Case, needs_library, normal, run
from tests.support.nets import op

pytestmark = needs_library


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
@pytest.mark.parametrize("shape", [(40,), (3, 1, 17)])
def test_one_graph_finds_any_number_of_elements(shape, dtype):
    rng, ops = np.random.default_rng(0), [op("NonZero", "x")]
    cases = [Case(ops, {"x": (rng.random(shape) < p).astype(dtype)}) for p in (0.3, 0, 1)]
    for case in cases:
        case.graph = cases[0].graph
        case.check("non_zero", tolerance=0)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_what_a_mask_keeps_may_be_looked_up_again(share):
    rng = np.random.default_rng(0)
    ops = [
        op("BooleanMask", "x mask", "rows places"),
        op("NonZero", "places", "later"),
        op("Take", "rows later"),
    ]
    feeds = {"x": normal(rng, 9, 2, 3), "mask": rng.random(9) < share}
    Case(ops, feeds, outputs=["y", "places"]).check("non_zero", tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatters_whose_indices_repeat(reduction, dtype):
    rng = np.random.default_rng(0)

    def numbers(*shape):
        return rng.integers(-3, 3, shape).astype(dtype)

    ops = [
        op("ScatterElements", "x places elements", "y", axis=-2, reduction=reduction),
        op("ScatterND", "x pairs slices", "z", reduction=reduction),
    ]
    feeds = {
        "x": numbers(4, 3, 5),
        "places": rng.integers(-3, 3, (2, 6, 5)),
        "elements": numbers(2, 6, 5),
        "pairs": rng.integers(-3, 3, (2, 9, 2), np.int32),
        "slices": numbers(2, 9, 5),
    }
    Case(ops, feeds, outputs=["y", "z"]).check("scatter", tolerance=0)


@pytest.mark.parametrize("index", [3, -1, 2**40, -(2**63)])
def test_a_scatter_out_of_range_is_refused(index):
    x, updates = np.zeros((2, 3), np.uint8), np.uint8([[1], [2]])
    case = Case([op("Scatter", "x i u")], {"x": x, "i": np.array([[2], [0]]), "u": updates})
    case.check("scatter", tolerance=0)
    for executable in case.executables():
        with pytest.raises(Refused):
            run(executable, [x, np.array([[index], [0]]), updates])


def test_reversing_sequences():
    feeds = {"x": normal(np.random.default_rng(0), 5, 4, 3), "lengths": np.int32([5, 0, 1, 3])}
    Case([op("ReversePackedSegs", "x lengths")], feeds).check("gather", tolerance=0)


def test_one_hot():
    case = Case([op("OneHot", "i width")], {"i": np.array([4, 0, 2])}, {"width": np.array(5)})
    case.check(tolerance=0)


@pytest.mark.parametrize("kind", ["Sum", "Mean", "WeightedSum"])
@pytest.mark.parametrize("form", ["Fused8Bit", "Fused4Bit", "Fused2Bit", "8Bits", "runs"])
def test_bags_of_quantised_rows_and_runs_of_rows(form, kind):
    rng = np.random.default_rng(0)
    feeds = {"weights": normal(rng, 9)} if kind == "WeightedSum" else {}
    feeds |= {} if form == "runs" else {"ids": rng.integers(0, 9, 9)}
    feeds["lengths"], pairs = np.array([3, 0, 1, 5]), normal(rng, 9, 2)
    if form == "runs":
        name, weights = f"Lengths{kind}", {"table": normal(rng, 9, 12)}
    else:
        bits = int(form.removeprefix("Fused")[0])
        name, codes = f"SparseLengths{kind}{form}Rowwise", rng.integers(0, 2**bits, (9, 12), "u1")
        fused = {"table": FUSED[bits].encode(codes, *pairs.T[..., None])}
        weights = {"table": codes, "pairs": pairs} if form == "8Bits" else fused
    names = " ".join(["table", *feeds, *[*weights][1:]])
    Case([op(name, names)], feeds, weights).check("bags", tolerance=1e-4)


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "axes"), [("linear", 2), ("nearest", 3), ("cubic", 1)])
def test_sampling_at_points(mode, axes, padding, aligned):
    rng = np.random.default_rng(0)
    x, grid = normal(rng, 2, 3, *[5, 1, 4][:axes]), normal(rng, 2, *[9, 2, 3][:axes], axes) * 1.5
    sampling = op("GridSample", "x grid", mode=mode, padding_mode=padding, align_corners=aligned)
    Case([sampling], {"x": x, "grid": grid}).check("bags")


def test_points_that_are_nowhere_are_zeros():
    grid = np.float32([np.nan, 0, np.inf, 0, 0, -3e38, 0.2, 0.3]).reshape(1, 2, 2, 2)
    x = normal(np.random.default_rng(0), 1, 2, 4, 5)
    Case([op("GridSample", "x grid")], {"x": x, "grid": grid}).check("bags")


@pytest.mark.parametrize("seed", range(8))
def test_dilated_pooling_and_its_places(seed):
    rng = np.random.default_rng(seed)
    axes, flag = seed % 3 + 1, seed % 2
    kernel, strides, dilations = rng.integers([[2], [1], [1]], [[4], [3], [3]], (3, axes)).tolist()
    window = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    window |= {"pads": rng.integers(0, 2, 2 * axes).tolist(), "ceil_mode": seed // 4}
    ops = [
        op("MaxPoolWithIndices", "x", "y places", storage_order=flag, **window),
        op("SumPool", "x", "sums", **window),
        op("SumPool", "x", "means", average=1, count_include_pad=flag, **window),
    ]
    x = normal(rng, 2, 3, *rng.integers(5, 9, axes)).round()
    Case(ops, {"x": x}, outputs=["y", "places", "sums", "means"]).check()


def test_unpooling_and_patches():
    window = {"kernel": 3, "stride": 2, "pad": 1}
    ops = [
        op("MaxPool", "x", "maxima", **window),
        op("MaxPoolMask", "x", "mask", **window),
        op("MaxUnpool", "maxima mask", size=[7, 8]),
        op("Im2Col", "x", "columns", dilation=2, **window),
    ]
    x = normal(np.random.default_rng(0), 2, 3, 7, 8).round()
    Case(ops, {"x": x}, outputs=["y", "mask", "columns"]).check("scatter", tolerance=0)


@pytest.mark.parametrize("bounds", [(5.5,), (2, -3), (1, -2.2, -0.25)])
def test_a_range_of_floats(bounds):
    feeds = dict(zip("abc", map(np.array, np.float32(bounds)), strict=False))
    Case([op("Range", " ".join(feeds))], feeds).check(tolerance=0)
