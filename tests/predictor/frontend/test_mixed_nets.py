"""Nets with more in them than layers keep their kernels, and the reference's answers."""

import numpy as np
import pytest

from interpreter import registry
from netdef.dataflow import STYLIZER_NOISE
from netdef.errors import NetbrewError
from netdef.proto import NetDef
from predictor.predictor import Predictor
from tests.support.nets import OPTIMISED, assert_close, model_of, normal, op

pytestmark = pytest.mark.parametrize("backend", OPTIMISED)

WEIGHTS = {"w": normal(3, 3, 3, 3) / 5, "b": normal(3)}
X = normal(4, 3, 5, 5)


def conv(x, y):
    return op("Conv", f"{x} w b", y, kernel=3, pad=1)


def compare(model, backend, *feeds, tolerance=1e-5):
    """The operators that the first feeds leave to the reference."""
    predictor, reference = Predictor(model, backend=backend), Predictor(model, backend="reference")
    for feed in feeds:
        assert_close(predictor.run(feed), reference.run(feed), tolerance)
    layers = predictor.profile(feeds[0])
    return {kind for layer in layers if layer.kernel == "reference" for kind in layer.operators}


def test_convolutions_after_a_shape_that_depends_on_data(backend):
    ops = [conv("x", "t"), op("Unique", "ids", "kept"), op("Gather", "t kept", "t"), conv("t", "y")]
    feeds = [{"x": X, "ids": np.arange(count * 2) // 2} for count in (2, 0, 4, 1, 2)]
    assert compare(model_of(ops, WEIGHTS), backend, *feeds) == {"Unique"}


def test_arithmetic_on_shapes_needs_no_reference(backend):
    ops = [
        op("Shape", "x", "shape"),
        op("Gather", "shape first", "batch"),
        op("NanCheck", "x", "t"),
        op("Concat", "batch rest", "sizes parts", axis=0),
        op("Reshape", "flat sizes", "rows old"),
        op("Softmax", "rows", "y"),
    ]
    weights = {"first": np.array([0]), "rest": np.array([-1])}
    model = model_of([conv("x", "x"), *ops], WEIGHTS | weights)
    model.predict_net.external_output[:] = ["y", "t", "sizes"]
    feeds = [{"x": X[:batch], "flat": normal(12)} for batch in (2, 3, 2)]
    assert compare(model, backend, *feeds) == {"NanCheck"}


def test_arithmetic_before_a_floor_rounds_as_the_reference_does(backend):
    model = model_of([op("Div", "x d", "t"), op("Floor", "t", "y")], {"d": np.float32([41])})
    [y] = Predictor(model, backend=backend).run([np.arange(500, dtype=np.float32) * 41])
    assert y.tolist() == list(range(500))


def test_convolutions_inside_a_branch(backend):
    branches = {
        "then_net": NetDef(op=[conv("x", "t"), op("Relu", "t", "y")]),
        "else_net": NetDef(op=[op("Negative", "y", "y")]),
    }
    ops = [op("Copy", "x", "y"), op("If", "test", "", **branches), conv("y", "y")]
    feeds = [{"x": X, "test": np.array(test)} for test in (True, False, False, True)]
    assert not compare(model_of(ops, WEIGHTS), backend, *feeds)


@pytest.mark.parametrize("shape", [[], [1], [0, 2]])
@pytest.mark.parametrize("is_read", [False, True])
def test_a_result_whose_rank_depends_on_a_branch(backend, shape, is_read):
    ops = [
        op("ConstantFill", "", "y", shape=shape, value=2.0),
        op("If", "test", "", then_net=NetDef(op=[conv("x", "y")])),
        *[op("Relu", "y", "y")] * is_read,
    ]
    feeds = [{"x": X, "test": np.array(test)} for test in (True, False, True)]
    assert bool(compare(model_of(ops, WEIGHTS), backend, *feeds)) == is_read


def test_a_loop_that_changes_a_weight(backend):
    body = [conv("y", "y"), op("Add", "b b", "b"), op("Sub", "turns one", "turns")]
    test = op("GT", "turns one", "more")
    loop = op("While", "more", "y", loop_net=NetDef(op=[*body, test]))
    weights = WEIGHTS | {"one": np.ones(1, np.float32)}
    model = model_of([op("Relu", "x", "y"), test, loop], weights)
    assert not compare(model, backend, *({"x": X, "turns": [count]} for count in (4.0, 0.0, 3.0)))


@pytest.mark.parametrize("drop_states", [0, 1])
def test_an_lstm_cell_is_compiled(backend, drop_states):
    cell = op("LSTMUnit", "h c gates lengths t", "y c", forget_bias=1.0, drop_states=drop_states)
    gates = normal(1, 3, 20)
    gates[0, 1] = np.nan  # past the end of its sequence
    feeds = {"h": normal(1, 3, 5), "c": normal(1, 3, 5, seed=1), "gates": gates}
    feeds |= {"lengths": np.array([3, 2, 1], np.int32), "t": np.array([2], np.int32)}
    assert not compare(model_of([cell], outputs=["y", "c"]), backend, feeds)


def test_a_recommender_s_interactions_are_compiled(backend):
    ops = [
        op("Concat", "p q", "both sizes", axis=1, add_axis=1),
        op("BatchMatMul", "both both", "dots", trans_b=1),
        op("Flatten", "dots", "dots"),
        op("BatchGather", "dots pairs", "y"),
    ]
    model = model_of(ops, {"pairs": np.array([[2, 1], [0, 3]], np.int32)})
    assert not compare(model, backend, [normal(3, 5), normal(3, 5, seed=1)])


def test_embedding_bags_of_any_length(backend):
    ops = [op("SparseLengthsMean", "table ids lengths", "t"), op("Relu", "t", "y")]
    model = model_of(ops, {"table": normal(5, 4)})
    feeds = [[np.arange(count) % 5, np.int32([count - 1, 0, 1])] for count in (1, 4, 9)]
    assert not compare(model, backend, *feeds)
    with pytest.raises(NetbrewError, match="index 5 is outside"):
        Predictor(model, backend=backend).run([np.array([5]), np.int32([1])])


def test_a_style_net_s_ends_are_compiled(backend):
    ops = [
        op("PackedInt8BGRANHWCToNCHWCStylizerPreprocess", "x mean", "planes"),
        op("BRGNCHWCToPackedInt8BGRAStylizerDeprocess", "planes mean", "y"),
    ]
    weights = {"mean": np.float32([100, 110, 120]), STYLIZER_NOISE: np.float32([-40.5, 0.5, 9, 60])}
    pixels = np.random.default_rng(0).integers(0, 256, (2, 5, 7, 4), np.uint8)
    assert not compare(model_of(ops, weights), backend, [pixels], tolerance=0)


def test_a_name_may_be_a_constant_and_a_variable_in_turn(backend):
    ops = [
        op("Add", "x b", "t", broadcast=1, axis=1),
        op("Relu", "t", "b"),
        op("Softsign", "b", "u"),
        op("ConstantFill", "", "b", shape=[3], value=2.0),
        conv("u", "y"),
    ]
    compare(model_of(ops, WEIGHTS, outputs=["y", "b", "x", "y"]), backend, [X], [X])


def test_blobs_that_are_not_numbers_pass_through(backend):
    ops = [op("Concat", "words words", "y sizes", axis=0), op("Relu", "x", "z")]
    predictor = Predictor(model_of(ops, outputs=["y", "z"]), backend=backend)
    words, z = predictor.run({"words": ["a", "b"], "x": [-1.0, 2.0]})
    assert (words.tolist(), z.tolist()) == ([b"a", b"b", b"a", b"b"], [0, 2])


def test_a_counter_starts_anew_in_each_run(backend):
    ops = [op("CreateCounter", "", "counter", init_count=5), op("CountUp", "counter", "y")]
    predictor = Predictor(model_of(ops), backend=backend)
    assert [predictor.run()[0].item() for _ in range(2)] == [5, 5]


def test_a_user_s_operator_is_not_taken_for_ours(backend, monkeypatch):
    monkeypatch.setitem(registry._OPERATORS, "Relu", registry.operators()["Relu"])
    registry.operator("Relu")(lambda x: x + 1)
    compare(model_of([conv("x", "y"), op("Relu", "y", "y")], WEIGHTS), backend, [X])


@pytest.mark.parametrize(
    "faulty",
    [
        op("Conv", "t w b", "y", kernel=3, pad=10**5),
        op("Conv", "t w b", "y", kernel=3, pad=10**5, stride=10**5),
        op("MaxPool", "t", "y", kernel=9),
        op("FC", "t w b", "y"),
        op("Gather", "t far", "y"),
        op("Add", "w b", "y", broadcast=1, axis=9),
    ],
)
def test_errors_are_the_reference_s(backend, faulty):
    weights = WEIGHTS | ({"far": np.array([4])} if "far" in faulty.input else {})
    model, errors = model_of([conv("x", "t"), faulty], weights), []
    for name in "reference", backend:
        with pytest.raises(NetbrewError) as caught:
            Predictor(model, backend=name).run([X])
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]
