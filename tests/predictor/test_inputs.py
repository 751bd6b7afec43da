"""How a Predictor finds, converts and faults its inputs, on every back end."""

import numpy as np
import pytest

import netbrew
from netbrew import InputError, brew
from netdef.arguments import make_operator
from netdef.init_net import InitNet
from netdef.proto import NetDef
from tests.support.nets import BACKENDS, model_of, normal, op
from tests.support.single import f32, ramp

ZERO = np.zeros((1, 1), np.float32)


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


def predictor_of(ops, filled, backend="reference", declared=""):
    ops = [make_operator(kind, i.split(), o.split(), **dict(*more)) for kind, i, o, *more in ops]
    net = NetDef(op=ops, external_input=declared.split())
    return netbrew.Predictor(InitNet.from_blobs(filled), net, backend=backend)


def classifier(backend, side=12):
    model, workspace = netbrew.ModelHelper("small"), netbrew.Workspace(seed=0)
    top = brew.conv(model, "data", "conv", 3, 4, kernel=3)
    top, _ = model.net.Reshape(top, ["flat", "old"], shape=[0, -1])
    brew.softmax(model, brew.fc(model, top, "fc", 4 * (side - 2) ** 2, 5), "prob")
    workspace.run(model.param_init_net)
    return netbrew.Predictor(netbrew.export(workspace, model.net), backend=backend)


@pytest.mark.parametrize(
    ("filled", "declared", "inputs"),
    [
        ({"w": ramp(2)}, "", ["a", "b"]),
        ({"w": ramp(2)}, "w b a", ["b", "a"]),
        ({"w": ramp(2), "a": ZERO, "b": ZERO}, "a b w", ["a", "b"]),
        ({"w": ramp(2), "a": ZERO, "b": ZERO}, "a w b", ["a"]),
        ({"w": ramp(2), "a": ZERO + 1}, "a b w", ["b"]),
        ({"w": ramp(2)}, "unread a b w", ["a", "b"]),
    ],
)
def test_required_inputs(filled, declared, inputs):
    assert predictor_of([("Sum", "a b w", "y")], filled, declared=declared).inputs == inputs


def test_outputs_are_the_final_results_less_by_products():
    ops = [
        ("Dropout", "x", "d mask", {"is_test": 1}),
        ("Concat", "d d", "y sizes"),
        ("Relu", "y", "y"),
    ]
    assert predictor_of(ops, {}).outputs == ["y"]


def test_a_placeholder_is_never_used(backend):
    predictor = predictor_of([("Relu", "x", "y")], {"x": ZERO}, backend, declared="x")
    with pytest.raises(InputError, match="no value was given for the input 'x'"):
        predictor.run([])


def test_a_weight_is_overridden_for_one_call(backend):
    predictor = predictor_of([("Add", "x w", "y")], {"w": f32([1, 2])}, backend, declared="x w")
    assert predictor.run([[0, 0], [5, 6]])[0].tolist() == [5, 6]
    assert predictor.run({"x": [0, 0]})[0].tolist() == [1, 2]


def test_every_form_of_an_array_gives_one_answer(backend):
    predictor = classifier(backend)
    x = np.random.default_rng(0).integers(0, 4, (2, 3, 12, 12)).astype(np.float32)
    [expected], frozen = predictor.run([x]), x.copy()
    frozen.flags.writeable = False
    types = [x.astype(dtype) for dtype in (float, int, np.uint8, np.float16, ">f4")]
    for given in (*types, x.tolist(), frozen, np.asfortranarray(x), x[::-1].copy()[::-1]):
        [result] = predictor.run([given])
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, expected, atol=1e-6)


def test_an_empty_batch_gives_no_rows(backend):
    assert classifier(backend).run([ramp(0, 3, 12, 12)])[0].shape == (0, 5)


def test_indices_stay_whole_and_a_cast_sees_the_input_as_it_is(backend):
    lookup = predictor_of([("Gather", "table i", "y")], {"table": ramp(3, 1)}, backend)
    assert lookup.run([[2.0, 0.0]])[0].tolist() == [[2], [0]]
    with pytest.raises(InputError, match=r"'i' should be int64, but is float64\[1\]"):
        lookup.run([[0.5]])
    cast = predictor_of([("Cast", "x", "y", {"to": 10})], {}, backend)
    assert cast.run([[2**40 + 1]])[0].tolist() == [2**40 + 1]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (
            [ramp(1, 12, 12, 3)],
            r"NHWC\) where the model wants NCHW: give x.transpose\(0, 3, 1, 2\)",
        ),
        ([ramp(12, 12, 3)], r"\(HWC\).*batch axis is missing: give x\[None\].transpose"),
        ([ramp(3, 12, 12)], "batch axis"),
        ([ramp(1, 1, 12, 12)], "has 1 channels, where the model wants 3"),
        ([ramp(1, 3, 20, 20)], "size is wrong"),
        ([ramp(1, 3, 12, 12)] * 2, "too many inputs"),
        ([ramp(1, 3, 12, 12)] * 9, "9 inputs were given"),
        ("photo.jpg", "should be a list or a dict of arrays, not 'photo.jpg'"),
        ({"image": ramp(1, 3, 12, 12)}, "no input 'image'"),
    ],
)
def test_a_wrong_input_gets_the_shape_needed_and_the_likely_cause(backend, inputs, cause):
    predictor = classifier(backend)
    with pytest.raises(InputError, match=cause) as raised:
        predictor.run(inputs)
    assert "[1, 3, 12, 12]" in str(raised.value)
    assert predictor.run([ramp(1, 3, 12, 12)])[0].shape == (1, 5)


@pytest.mark.parametrize("side", [5, 28, 101])
def test_the_size_that_an_fc_needs_is_found(side):
    with pytest.raises(InputError, match=rf"a shape like \[1, 3, {side}, {side}\]"):
        classifier("reference", side).run([ramp(1, 3, 20, 20)])


def test_an_index_out_of_range_is_not_blamed_on_a_shape(backend):
    ops = [op("SparseLengthsSum", "table ids lengths", "y")]
    filled = {"table": normal(5, 3), "ids": np.zeros(4, np.int32), "lengths": np.int32([4])}
    model = model_of(ops, filled, inputs=["lengths", "ids", "table"])
    with pytest.raises(netbrew.OperatorError, match="the index 9 is outside 0 to 4") as refusal:
        netbrew.Predictor(model, backend=backend).run([np.int32([1, 1]), np.int32([0, 9])])
    assert "shape" not in str(refusal.value)
