"""A script's workspace gives heavy operators to the kernels, and gets the reference's answers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from caffe2._perfkernels import accelerator, routines
from caffe2.python import workspace
from interpreter.backward import add_backward_pass
from interpreter.executor import Environment, Program
from interpreter.workspace import Workspace
from netdef.errors import OperatorError
from netdef.proto import NetDef
from netdef.tensors import read_only
from predictor.runtime import library
from tests.support.kernels import VARIANTS, needs_library, normal
from tests.support.nets import assert_close, op

pytestmark = needs_library


@pytest.fixture
def rng(request, monkeypatch):
    """The seed also picks the instruction set, and into how many parts the work is cut."""
    seed = request.param
    monkeypatch.setattr(routines, "variants", lambda: [VARIANTS[seed % len(VARIANTS)]])
    monkeypatch.setattr(routines, "threads", lambda: (1, 3)[seed // len(VARIANTS) % 2])
    monkeypatch.setattr("predictor.plan.builder.GRAIN", 1)
    yield np.random.default_rng(seed)
    routines._written.cache_clear()


def seeds(count):
    return pytest.mark.parametrize("rng", range(count), indirect=True)


def check_both_ways(rng, forward, blobs):
    """The operator and its gradient are both taken by the kernels, and agree with the reference."""
    plain, net = Workspace(), NetDef(op=[forward])
    plain.update(blobs)
    plain.run(net)
    plain.update(blobs, dy=normal(rng, *plain["y"].shape))
    add_backward_pass(net, {"y": "dy"})
    for step in Program(net).steps:
        inputs = [plain[name] for name in step.inputs]
        if rng.random() < 0.5:
            inputs = list(map(np.asfortranarray, inputs))
        found = accelerator.accelerate(step, inputs, plain.environment)
        plain.run(step.op)
        assert found, step
        assert_close(found, [plain[name] for name in step.outputs], 2e-5, str(step))


def in_order(order, x):
    return np.moveaxis(x, 1, -1) if order == "NHWC" else x


@seeds(60)
@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
def test_convolutions(rng, kind):
    group, order = rng.choice([1, 1, 1, 2, 19]), rng.choice(["NCHW", "NHWC"])
    inputs, outputs = (1, 1) if group > 2 else rng.choice([1, 3, 9, 16, 37, 70], 2)
    rank = rng.choice([1, 2, 2, 3]) if kind == "Conv" else 2
    kernel, strides = rng.integers(1, 5, rank), rng.integers(1, 4, rank)
    dilations = rng.integers(1, 3 if kind == "Conv" and group == 1 else 2, rank)
    strides = strides if group == 1 else np.minimum(strides, kernel)
    image = kernel * dilations + rng.integers(4, 10, rank)
    filters = (outputs * group, inputs) if kind == "Conv" else (inputs * group, outputs)
    blobs = {
        "x": in_order(order, normal(rng, rng.integers(1, 4), inputs * group, *image)),
        "w": in_order(order, normal(rng, *filters, *kernel)),
        **({"b": normal(rng, outputs * group)} if rng.random() < 0.7 else {}),
    }
    window = {"strides": strides, "dilations": dilations, "pads": rng.integers(0, 3, 2 * rank)}
    arguments = {name: sizes.tolist() for name, sizes in window.items()}
    forward = op(kind, " ".join(blobs), group=int(group), order=str(order), **arguments)
    check_both_ways(rng, forward, blobs)


@seeds(6)
def test_wide_convolutions_on_large_images(rng):
    blobs = {"x": normal(rng, 2, 32, 17, 20), "w": normal(rng, 48, 32, 3, 3), "b": normal(rng, 48)}
    check_both_ways(rng, op("Conv", "x w b", pad=1), blobs)


@seeds(12)
def test_fully_connected_layers(rng):
    rows, width = [(2,), (3, 5), (70,)][rng.integers(3)], rng.integers(300, 400)
    blobs = {"x": normal(rng, *rows, 7, 70), "w": normal(rng, width, 490), "b": normal(rng, width)}
    check_both_ways(rng, op("FC", "x w b", axis=len(rows)), blobs)


@seeds(18)
@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
def test_pooling(rng, kind):
    order, kernel = str(rng.choice(["NCHW", "NHWC"])), rng.integers(1, 5, 2)
    x = normal(rng, rng.integers(1, 5), rng.choice([1, 5, 16, 70]), *rng.integers(4, 12, 2))
    window = {
        "kernels": kernel.tolist(),
        "strides": rng.integers(1, 4, 2).tolist(),
        "pads": rng.integers(0, [*kernel, *kernel]).tolist(),
        "count_include_pad": int(rng.integers(2)),
    }
    ties = np.round(in_order(order, x))
    check_both_ways(rng, op(kind, "x", order=order, **window), {"x": ties})


@seeds(18)
@pytest.mark.parametrize("is_test", [0, 1])
def test_batch_norms(rng, is_test):
    order, channels = str(rng.choice(["NCHW", "NHWC"])), rng.choice([1, 5, 16, 70])
    image = [(), (9,), (40, 41), (2, 3, 4)][rng.integers(4)]
    blobs = {"x": in_order(order, normal(rng, 5, channels, *image) + 3)}
    blobs |= {name: rng.random(channels, np.float32) + 0.5 for name in "stmv"}
    outputs = "y" if is_test else "y new_m new_v batch_m batch_v"
    check_both_ways(rng, op("SpatialBN", "x s t m v", outputs, is_test=is_test, order=order), blobs)


def convolving(size=5):
    """A net that has run often enough to keep its filters packed, and what it should give."""
    rng = np.random.default_rng(0)
    x, w = normal(rng, 1, 16, size, size), normal(rng, 16, 16, 3, 3)
    workspace.FeedBlob("x", x)
    workspace.FeedBlob("w", w)
    workspace.CreateNet(NetDef(name="net", op=[op("Conv", "x w")]))
    workspace.RunNet("net", 3)
    return x, w, workspace.FetchBlob("y")


def next_answer():
    workspace.RunNet("net")
    return workspace.FetchBlob("y")


def doubled_by_rows():
    workspace.FeedBlob("rows", np.arange(16))
    workspace.FeedBlob("new", workspace.FetchBlob("w") * 2)
    workspace.RunOperatorOnce(op("ScatterAssign", "w rows new", "w"))


@pytest.mark.parametrize(
    "double",
    [
        lambda: workspace.FeedBlob("w", workspace.FetchBlob("w") * 2),
        lambda: workspace.RunOperatorOnce(op("Scale", "w", "w", scale=2.0)),
        lambda: workspace.current()["w"].__imul__(2),
        doubled_by_rows,
    ],
)
def test_a_changed_weight_is_seen_by_the_next_run(double):
    *_, y = convolving()
    for times in 2, 4:
        double()
        for _ in range(3):
            np.testing.assert_array_equal(next_answer(), y * times)


def test_a_weight_that_someone_holds_may_change_at_any_time():
    *_, y = convolving()
    held = workspace.current()["w"]
    workspace.RunNet("net", 3)
    held *= 2
    np.testing.assert_array_equal(next_answer(), y * 2)


def test_what_was_fed_or_fetched_stays_the_callers():
    x, w, y = convolving()
    before = y.copy()
    assert y.flags.carray and w.flags.writeable and workspace.FetchBlob("w").flags.writeable
    w *= 0
    workspace.FeedBlob("x", x * 2)
    np.testing.assert_array_equal(next_answer(), before * 2)
    np.testing.assert_array_equal(y, before)


def test_threads_run_one_operator_at_once():
    x, w, y = convolving(size=30)
    program, w.flags.writeable = Program(NetDef(op=[op("Conv", "x w")])), False

    def answer(times):
        environment = Environment({"x": x * times, "w": w}, accelerator=accelerator.accelerate)
        program.run(environment)
        return environment.blobs["y"] / times

    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(answer, [1, 2, 4, 8] * 20):
            np.testing.assert_array_equal(found, y)


def test_a_nan_reaches_only_the_windows_that_hold_it():
    x, *_ = convolving(size=30)
    x[0, 0, 9, 9] = np.nan
    workspace.FeedBlob("x", x)
    assert np.isnan(next_answer()[0, 0]).sum() == 9


def test_a_refusal_is_the_operators_own():
    x, *_ = convolving()
    workspace.FeedBlob("x", x[:, :5])
    with pytest.raises(OperatorError, match="need 16 channels, but the input has 5"):
        next_answer()


def test_without_the_kernels_a_script_gets_the_reference(monkeypatch):
    monkeypatch.setattr(library, "missing", lambda: "there is no compiler")
    monkeypatch.setattr(accelerator, "_quicker_form", accelerator._quicker_form.__wrapped__)
    x, w, y = convolving(size=30)
    plain = Workspace()
    plain.update(x=x, w=w)
    plain.run(op("Conv", "x w"))
    np.testing.assert_array_equal(y, plain["y"])


def test_a_scripts_predictor_gives_the_workspaces_bits_and_sees_a_changed_weight():
    x, w, y = convolving(size=30)
    net = NetDef(op=[op("Conv", "x w")], external_input=["x", "w"], external_output=["y"])
    predictor, shown = workspace.Predictor(NetDef(name="init"), net), read_only(w)
    for times in 1, 2, 4, 8:
        np.testing.assert_array_equal(predictor.run([x, shown])[0], y * times)
        w *= 2
