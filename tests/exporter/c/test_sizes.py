"""Exported C whose sizes vary: with the caller, or with the data."""

import numpy as np
import pytest

import netbrew
from tests.support.nets import model_of, normal, op
from tests.support.onnx_models import saved
from tests.support.standalone import (
    assert_agrees,
    attempt,
    attempt_demo,
    build_quickly,
    call,
    manifest,
    needs_cc,
    through_demo,
)

pytestmark = needs_cc
BAD_SIZE, BAD_INDEX = "demo: a size is out of range", "demo: an index is out of range"


def built(model, folder, **options):
    netbrew.export_c(model, folder, **options)
    assert "input 0: ok" in call(build_quickly(folder))
    return folder


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    ops = [op("Gather", "table ids", "rows"), op("FC", "rows w b", "h", axis=2)]
    ops += [op("Mul", "h mask", "y", broadcast=1, axis=0)]
    model = model_of(ops, {"table": normal(9, 6), "w": normal(5, 6), "b": normal(5)})
    shapes = dict.fromkeys(["ids", "mask"], (1, range(2, 41)))
    return model, built(model, tmp_path_factory.mktemp("tokens"), shapes=shapes)


@pytest.mark.parametrize("length", [2, 3, 17, 40])
def test_one_library_takes_every_length(tokens, length):
    assert_agrees(*tokens, {"ids": np.arange(length)[None] % 9, "mask": normal(1, length)})


def test_the_header_and_the_manifest_have_both_ends(tokens):
    ports = manifest(tokens[1])
    assert ports["inputs"][0] == {
        "name": "ids",
        "dtype": "int64",
        "shape": [1, 40],
        "min_shape": [1, 2],
    }
    assert (ports["outputs"][0]["min_shape"], ports["outputs"][0]["shape"]) == (
        [1, 2, 5],
        [1, 40, 5],
    )
    assert "#define MODEL_OUTPUT_0_SIZE 200u" in (tokens[1] / "model.h").read_text()


@pytest.mark.parametrize(
    ("ids", "mask", "words"),
    [
        ([0], 1, "the sizes are out of range; 'ids' takes [1, 2..40]"),
        ([0] * 41, 41, "the sizes are out of range"),
        ([0] * 4, 5, BAD_SIZE),
        ([0, 9], 2, BAD_INDEX),
        ([0, -10], 2, BAD_INDEX),
        ([0, 2**32], 2, BAD_INDEX),
    ],
)
def test_what_is_out_of_range_is_a_status(tokens, ids, mask, words):
    result = attempt_demo(tokens[1], [np.array([ids], np.int64), normal(1, mask)])
    assert result.returncode == 1 and words in result.stderr


def test_bags_have_caffe2_s_type_of_lengths_unless_told(tmp_path):
    model = model_of([op("SparseLengthsMean", "table ids lengths")], {"table": normal(7, 3)})
    shapes, feeds = (
        {"ids": [range(1, 21)], "lengths": [3]},
        {"ids": [6, 0, 2], "lengths": [2, 0, 1]},
    )
    for dtypes, types in ({}, ["int64", "int32"]), ({"lengths": "int64"}, ["int64", "int64"]):
        built(model, tmp_path, shapes=shapes, dtypes=dtypes)
        assert [port["dtype"] for port in manifest(tmp_path)["inputs"]] == types
        assert_agrees(model, tmp_path, feeds)
    wild = np.array(feeds["ids"], np.int64), np.array([2**32 + 2, 0, 1], np.int64)
    assert BAD_INDEX in attempt_demo(tmp_path, wild).stderr


def test_a_branch_and_a_state_that_the_caller_passes_on(tmp_path):
    text = """(float[1,N,4] x, float[1,1,3] h, bool go) => (float[1,1,3] next) {
        s = Transpose<perm=[1,0,2]>(x)
        next = If(go) <
            then_branch = a () => (float[1,1,3] u) { t, u = GRU<hidden_size=3>(s, w, r, , , h) },
            else_branch = b () => (float[1,1,3] v) { v = Neg(h) }>
    }"""
    model = netbrew.Model.load(saved(tmp_path, text, w=normal(1, 9, 4), r=normal(1, 9, 3)))
    folder = built(model, tmp_path / "c", shapes={"x": (1, range(1, 9), 4)})
    for steps, go in (1, True), (8, True), (5, False):
        feeds = {"x": normal(1, steps, 4), "h": normal(1, 1, 3), "go": np.array(go)}
        assert_agrees(model, folder, feeds)


def test_a_loop_that_only_the_data_ends_needs_a_bound(tmp_path):
    text = """(int64 count, float[2] x) => (float[N,2] all) {
        last, all = Loop(count, , x) <body = step (int64 i, bool c, float[2] a)
            => (bool d, float[2] b, float[2] kept) { d = Identity(c) b = Add(a, a) kept = Neg(b) }>
    }"""
    model = netbrew.Model.load(saved(tmp_path, text))
    with pytest.raises(netbrew.InputError, match=r"ONNX Loop writing 'last'.*--max-size"):
        netbrew.export_c(model, tmp_path / "c")
    folder = built(model, tmp_path / "c", max_size=6)
    assert manifest(folder)["outputs"][0]["shape"] == [6, 2]
    for count in 0, 1, 6:
        assert_agrees(model, folder, {"count": np.array(count), "x": normal(2)})
    assert BAD_SIZE in attempt_demo(folder, [np.array(7), normal(2)]).stderr


def test_a_shape_that_is_read_from_an_input(tmp_path):
    text = "(float[1] x, int64[1] n) => (float[N] y) { y = Expand(x, n) }"
    model = netbrew.Model.load(saved(tmp_path, text))
    folder = built(model, tmp_path / "c", max_size=50)
    for n in 0, 1, 2, 50:
        assert_agrees(model, folder, {"x": normal(1), "n": np.array([n])})
    for n in -1, 51, 2**62:
        assert "out of range" in attempt_demo(folder, [normal(1), np.array([n])]).stderr


def integers(*values):
    return np.array(values, np.int64)


def test_bounds_that_are_read_from_inputs_may_have_any_sign_and_need_no_flag(tmp_path):
    text = """(float[N] x, int64[1] a, int64[1] b, int64[1] k) => (float[M] y, float[K] best) {
        y = Slice(x, a, b)
        best, places = TopK(x, k)
    }"""
    model = netbrew.Model.load(saved(tmp_path, text))
    folder = built(model, tmp_path / "c", shapes={"x": [range(1, 10)]})
    assert [port["shape"] for port in manifest(folder)["outputs"]] == [[9], [9]]
    for a, b, k in (0, 99, 9), (-4, -1, 1), (-99, 3, 2), (5, -7, 3):
        feeds = {"a": integers(a), "b": integers(b), "k": integers(k)}
        assert_agrees(model, folder, {"x": normal(9), **feeds})


def test_max_size_bounds_a_number_on_both_sides(tmp_path):
    text = "(int64 a, int64 b) => (int64[N] y) { y = Range(a, b, one) }"
    model = netbrew.Model.load(saved(tmp_path, text, one=np.array(1)))
    netbrew.export_c(model, tmp_path / "c", max_size=10)
    assert manifest(tmp_path / "c")["outputs"][0]["shape"] == [20]


def test_sizes_that_go_through_floats_need_no_flag(tmp_path):
    text = """(float[1,1,H,W] x) => (float[1,1,A,B] y, float[C,D] down, float[E,F] up) {
        y = Resize<mode="linear">(x, , scales)
        sides = Shape<start=2>(x)   floats = Cast<to=1>(sides)
        more = Mul(floats, factors) floor = Floor(more) a = Cast<to=7>(floor)
        less = Div(floats, four)    ceil = Ceil(less)   b = Cast<to=7>(ceil)
        down = ConstantOfShape(a)   up = ConstantOfShape(b)
    }"""
    numbers = {"scales": [1, 1, 2, 0.7], "factors": [1.5, 0.6], "four": 4}
    path = saved(tmp_path, text, **{name: np.array(x, "f") for name, x in numbers.items()})
    model = netbrew.Model.load(path)
    folder = built(model, tmp_path / "c", shapes={"x": (1, 1, range(2, 22), range(2, 31))})
    for sides in (5, 10), (8, 15), (21, 30):
        assert_agrees(model, folder, {"x": normal(1, 1, *sides)})


def test_a_range_may_start_at_nothing_and_inputs_may_have_to_agree(tmp_path):
    ops = [op("SparseLengthsWeightedSum", "table shares ids lengths")]
    model = model_of(ops, {"table": normal(7, 3)})
    shapes = {"ids": [range(9)], "shares": [range(9)], "lengths": [2]}
    built(model, tmp_path, shapes=shapes)
    for ids, lengths in ([], [0, 0]), ([6, 0, 2], [2, 1]):
        feeds = {"shares": normal(len(ids)), "ids": integers(*ids), "lengths": lengths}
        assert_agrees(model, tmp_path, feeds)
    with pytest.raises(netbrew.OperatorError, match="The model itself refuses a trial input"):
        netbrew.export_c(model, tmp_path, shapes=shapes | {"shares": [range(5)]})


def test_one_size_in_the_middle_of_a_range_may_have_a_branch_of_its_own(tmp_path):
    text = """(float[N] x) => (float[M] y) {
        count = Size(x)
        is_usual = Equal(count, usual)
        y = If(is_usual) <
            then_branch = a () => (float[A] u) { u = Neg(x) },
            else_branch = b () => (float[B] v) { v = Concat<axis=0>(x, x) }>
    }"""
    model = netbrew.Model.load(saved(tmp_path, text, usual=np.array(513)))
    folder = built(model, tmp_path / "c", shapes={"x": [range(1, 2001)]})
    for size in 512, 513, 514:
        assert_agrees(model, folder, {"x": normal(size)})


def test_ranges_take_the_memory_of_their_largest_sizes(tmp_path):
    pool = {"kernel": 3, "stride": 2, "legacy_pad": 3}
    ops = [op("MaxPool", x, y, **pool) for x, y in ("xa", "ab", "bc")]
    ops += [op("Conv", "c w", "d", kernel=1), op("AveragePool", "d", global_pooling=1)]
    model, arenas = model_of(ops, {"w": normal(512, 1, 1, 1)}), []
    for side in 128, range(32, 129):
        netbrew.export_c(model, tmp_path, shapes={"x": (1, 1, side, side)})
        arenas.append(manifest(tmp_path)["arena_bytes"])
    assert arenas[1] < 1.1 * arenas[0]


def test_floats_round_to_halves_as_in_numpy(tmp_path):
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = np.append((halves[:-2] + halves[1:-1]) / 2, np.float32([65520, 1e30, 1e-30, np.nan]))
    x = np.concatenate([halves, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    netbrew.export_c(model_of([op("FloatToHalf", "x")]), tmp_path, shapes={"x": x.shape})
    [y] = through_demo(tmp_path, [x], build_quickly(tmp_path))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(y, x.astype(np.float16))


def test_demo_lets_a_half_be_rounded_the_other_way_and_no_more(tmp_path):
    built(model_of([op("FloatToHalf", "x")]), tmp_path, shapes={"x": [4]})
    samples = np.fromfile(tmp_path / "samples.bin", np.uint16)
    for steps, status in (1, 0), (4096, 1):
        np.append(samples[:-1], samples[-1] + np.uint16(steps)).tofile(tmp_path / "samples.bin")
        assert attempt(tmp_path / "demo").returncode == status


def test_a_signal_may_be_padded_for_a_long_dilation(tmp_path):
    text = """(float[1,2,N] x) => (float[1,2,N] y) {
        y = Conv<dilations=[512], pads=[1024, 0]>(x, w)
    }"""
    model = netbrew.Model.load(saved(tmp_path, text, w=normal(2, 2, 3)))
    folder = built(model, tmp_path / "c", shapes={"x": (1, 2, range(1, 1201))})
    assert_agrees(model, folder, {"x": normal(1, 2, 700)})


def test_a_refusal_blames_neither_a_branch_nor_a_layer_that_the_file_lacks(tmp_path):
    text = "(string[2] x) => (string[2] y) { y = Identity(x) }"
    with pytest.raises(netbrew.InputError, match="numbers, and 'x' is not one"):
        netbrew.export_c(netbrew.Model.load(saved(tmp_path, text)), tmp_path / "c")
    text = """(float[N,M] x, bool c) => (float[N,M] y) {
        y = If(c) <then_branch = a () => (float[N,M] u) { u = Neg(x) },
                   else_branch = b () => (float[N,M] v) { v = Abs(x) }>
    }"""
    with pytest.raises(netbrew.InputError, match=r"--shape x=SIZE,SIZE,\.\.\.$"):
        netbrew.export_c(netbrew.Model.load(saved(tmp_path, text)), tmp_path / "c")
