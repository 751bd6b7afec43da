"""When a net is traced, and what happens if it cannot be optimised."""

from unittest import mock

import numpy as np
import pytest

from interpreter import registry
from netdef.errors import FallbackWarning, NetbrewError
from netdef.proto import NetDef
from predictor.predictor import Predictor
from predictor.runtime import optimised
from tests.support.kernels import graph_of
from tests.support.nets import OPTIMISED, assert_close, model_of, normal, op

pytestmark = pytest.mark.parametrize("backend", OPTIMISED)

WEIGHTS = {
    "w": normal(8, 8, 3, 3) / 8,
    "table": normal(20, 8),
    "dense": normal(8, 8),
    "b": normal(8),
}


def traces(ops, backend, calls, weights=WEIGHTS):
    """How often the net is traced for these calls, whose answers are checked."""
    model = model_of(ops, weights)
    predictor, reference = (Predictor(model, backend=name) for name in (backend, "reference"))
    with mock.patch.object(optimised, "trace", wraps=optimised.trace) as trace:
        for feeds in calls:
            assert_close(predictor.run(feeds), reference.run(feeds))
    return trace.call_count


def test_images_of_any_size_share_one_trace(backend):
    ops = [
        op("Conv", "x w", kernel=3, stride=2, pad=1),
        op("MaxPool", "y", kernel=2, stride=2),
        op("ResizeNearest", "y", width_scale=2.0, height_scale=1.5),
        op("Conv", "y w", kernel=3, pad=1),
        op("Reshape", "y", "y old", shape=[0, 8, -1]),
        op("Softmax", "y", axis=2),
    ]
    shapes = np.random.default_rng(0).integers([1, 8, 3, 3], [4, 9, 50, 50], (12, 4))
    assert traces(ops, backend, ({"x": normal(*shape)} for shape in shapes)) == 1


@pytest.mark.parametrize("side", [2, 3])
def test_pooling_that_rounds_up_shares_one_trace(backend, side):
    ops = [
        op("Relu", "x"),
        *[op("MaxPool", "y", kernel=side, stride=side, pad=1, legacy_pad=3)] * 3,
    ]
    sizes = np.random.default_rng(0).integers(30, 70, (12, 2))
    assert traces(ops, backend, ({"x": normal(1, 2, *image)} for image in sizes)) == 1


def test_a_size_that_the_run_finds_may_follow_an_inputs(backend):
    ops = [
        op("Size", "x", "n"),
        op("Cast", "n", "n", to=1),
        op("Range", "n", "t"),
        op("Add", "x t"),
    ]
    assert traces(ops, backend, ({"x": normal(length)} for length in range(40, 50))) == 1


def test_arithmetic_on_sizes_wraps_round_as_the_references_does(backend):
    ops = [op("Shape", "x"), op("Cast", "y", to=2), op("Mul", "y factor"), op("Div", "y seven")]
    weights = {"factor": np.int32([100003]), "seven": np.int32([7])}
    assert traces(ops, backend, ({"x": normal(n)} for n in (3, 30000, 4, 30001)), weights) == 2


def test_sentences_of_any_length_share_one_trace(backend):
    ops = [
        op("Shape", "ids", "shape"),
        op("Gather", "shape second", "length"),
        op("Range", "length", "positions"),
        op("Gather", "table ids", "t"),
        op("Gather", "table positions", "p"),
        op("Add", "t p", "t"),
        op("FC", "t dense b", "t", axis=2),
        op("BatchMatMul", "t t", "scores", trans_b=1),
        op("Softmax", "scores", "scores", axis=2),
        op("BatchMatMul", "scores t"),
    ]
    calls = ({"ids": np.arange(2 * n).reshape(2, n) % 20} for n in (5, 1, 20, 2, 13))
    assert traces(ops, backend, calls, WEIGHTS | {"second": np.array(1)}) == 1


def test_sizes_that_broadcast_in_two_ways_get_a_graph_each(backend):
    calls = [[normal(n), normal(m)] for n, m in [(4, 4), (4, 1), (7, 7), (9, 1), (2, 2)]]
    assert traces([op("Add", "p q")], backend, calls) == 2


def test_a_count_that_depends_on_the_data_is_a_size_like_another(backend):
    ops = [op("BooleanMask", "x keep", "t"), op("FC", "t dense b")]
    calls = ({"x": normal(9, 8), "keep": np.arange(9) < n} for n in (3, 9, 1, 5))
    assert traces(ops, backend, calls) == 1


def counts(*kept):
    return ({"x": normal(20, 8), "keep": np.arange(20) < n} for n in kept)


def test_finding_nothing_needs_no_other_graph(backend):
    ops = [
        op("BooleanMask", "x keep", "t places"),
        op("Gather", "t places", "t"),
        op("ReduceSum", "t", "sums", axes=[0]),
        op("ReduceSum", "places", "total"),
        op("Cast", "total", "total", to=1),
        op("Add", "sums total", broadcast=1),
    ]
    assert traces(ops, backend, counts(3, 0, 1, 20)) == 1


def test_the_least_of_a_count_and_a_limit_is_a_size(backend):
    ops = [
        op("BooleanMask", "x keep", "t"),
        op("Shape", "t", "sizes"),
        op("EQ", "sizes unknown", "is_unknown"),  # as PyTorch spells an expansion
        op("Select", "is_unknown unknown sizes", "sizes"),
        op("ReduceMin", "sizes", "k"),
        op("ExtremeK", "t k", "y places", axis=0),
    ]
    weights = {"unknown": np.array([-1, -1])}
    assert traces(ops, backend, counts(3, 0, 1, 20), weights) == 1
    kinds = [node.kind.name for node in graph_of(ops, next(counts(3)), weights).nodes]
    assert kinds.count("ReadSizes") == 1


def test_counts_that_start_above_the_first_guess_are_all_learnt_from_one_run(backend):
    ops = [op("Copy", "x", "y")]
    for _ in range(6):
        ops += [op("BooleanMask", "y keep", "t"), op("ExtremeK", "t k", "y places", axis=0)]
    assert traces(ops, backend, counts(20, 20, 20), {"k": np.array([20])}) == 2


def test_an_empty_result_needs_no_kernel(backend):
    ops = [op("Slice", "x", "t", starts=[0, 0], ends=[0, -1]), op("Sigmoid", "t")]
    predictor = Predictor(model_of(ops), backend=backend)
    assert predictor.run([normal(3, 8)])[0].shape == (0, 8)
    assert "reference" not in {layer.kernel for layer in predictor.profile([normal(3, 8)])}


@pytest.mark.parametrize(
    ("each", "feeds"),
    [
        (op("DotProduct", "a b"), {"a": normal(0, 8), "b": normal(3, 8)}),
        (op("LengthsSum", "a b"), {"a": normal(3, 8), "b": np.int32([])}),
    ],
)
def test_wrong_inputs_are_refused_even_if_the_result_would_be_empty(backend, each, feeds):
    with pytest.raises(NetbrewError, match=each.type):
        Predictor(model_of([each]), backend=backend).run(feeds)


def test_a_shape_that_is_an_input_is_read_in_each_run(backend):
    calls = ({"x": normal(24), "shape": np.array([n, 24 // n])} for n in (2, 3, 6, 12))
    assert traces([op("Reshape", "x shape", "y old"), op("Softmax", "y")], backend, calls) == 1


def test_an_operator_without_a_rule_is_watched_once(backend, monkeypatch):
    monkeypatch.setitem(registry._OPERATORS, "EveryOther", None)
    registry.operator("EveryOther")(lambda x: x[::2])
    ops = [op("EveryOther", "x", "t"), op("FC", "t dense b")]
    assert traces(ops, backend, ([normal(n, 8)] for n in (4, 9, 1, 6))) == 2
    layers = Predictor(model_of(ops, WEIGHTS), backend=backend).profile([normal(4, 8)])
    assert [x.operators for x in layers if x.kernel == "reference"] == [("EveryOther",)]


def test_a_loop_whose_blob_grows_is_traced_once(backend):
    test = op("GT", "turns zero", "more")
    body = [
        op("Tanh", "y", "t"),
        op("Concat", "y t", "y sizes", axis=0),
        op("Sub", "turns one", "turns"),
    ]
    ops = [op("Copy", "x"), test, op("While", "more", "y", loop_net=NetDef(op=[*body, test]))]
    calls = ({"x": normal(rows, 3), "turns": np.array(n)} for rows, n in [(1, 3), (2, 0), (5, 6)])
    assert traces(ops, backend, calls, {"zero": np.array(0), "one": np.array(1)}) == 1


def test_a_branch_that_is_not_taken_may_refuse_the_sizes(backend):
    branches = {
        "then_net": NetDef(op=[op("FC", "x dense b")]),
        "else_net": NetDef(op=[op("Tanh", "x")]),
    }
    ops = [op("If", "test", "y", **branches)]
    calls = [{"x": normal(2, n), "test": np.array(n == 8)} for n in (8, 5, 8, 3)]
    assert traces(ops, backend, calls) == 1
    with pytest.raises(NetbrewError, match="FC"):
        Predictor(model_of(ops, WEIGHTS), backend=backend).run(calls[1] | {"test": np.array(True)})


def test_a_fault_of_the_optimiser_s_is_a_warning_and_the_right_answer(backend):
    predictor = Predictor(model_of([op("Relu", "x")]), backend=backend)
    with (
        mock.patch.object(optimised, "optimise", side_effect=KeyError("a bug")),
        pytest.warns(FallbackWarning, match="ran on the reference.*a bug"),
    ):
        assert predictor.run([[-1.0, 2.0]])[0].tolist() == [0, 2]


def test_without_winograd_a_huge_input_spoils_only_its_own_windows(backend):
    model = model_of([op("Conv", "x w", kernel=3, pad=1)], {"w": normal(64, 64, 3, 3) / 24})
    x = normal(1, 64, 40, 40)
    x[0, :, 21, 21] = -1e9
    [expected] = Predictor(model, backend="reference").run([x])
    errors = {}
    for winograd in True, False:
        [y] = Predictor(model, backend=backend, winograd=winograd).run([x])
        y[..., 20:23, 20:23] = expected[..., 20:23, 20:23]
        errors[winograd] = np.abs(y - expected).max()
    assert errors[False] < 1e-4 < errors[True] < 1e9 * 1e-4


@pytest.mark.parametrize("side", [3, 5])
def test_winograds_error_is_what_the_docs_say(backend, side):
    weight = normal(64, 64, side, side)
    model = model_of([op("Conv", "x w", kernel=side)], {"w": weight})
    noise = normal(1, 64, 40, 40, seed=1)
    for x in noise, np.where(noise[:, :1] > 1.5, -1e9, noise), np.sign(noise[:, [0] * 64]) * 1.37:
        [y], [exact] = (Predictor(model, backend=b).run([x]) for b in (backend, "reference"))
        errors = np.abs(y - exact).max(axis=(0, 2, 3))
        assert (errors < 1e-6 * np.abs(x).max() * np.abs(weight).sum(axis=(1, 2, 3))).all()
