import numpy as np
import pytest

import netbrew
from interpreter import registry
from interpreter.shapes import infer, is_phantom, phantom
from netdef.arguments import make_operator
from netdef.proto import NetDef
from tests.support.single import f32, ramp


def op(kind, inputs, outputs, **arguments):
    return make_operator(kind, inputs.split(), outputs.split(), **arguments)


def test_it_is_a_mapping_that_copies_and_never_converts():
    workspace, source = netbrew.Workspace(), np.ones(2)
    workspace.update(x=source, words=["a", "é"], note="text")
    source[0] = 5
    assert workspace["x"].tolist() == [1, 1] and workspace["x"].dtype == np.float64
    assert workspace["words"].tolist() == [b"a", "é".encode()] and workspace["note"] == b"text"
    del workspace["x"]
    assert list(workspace) == ["words", "note"] and workspace.get("x") is None


def test_an_edit_to_one_blob_changes_no_other_nor_the_net():
    workspace = netbrew.Workspace()
    net = NetDef(
        op=[op("GivenTensorFill", "", "x", shape=[2], values=[1.0, 2.0]), op("Copy", "x", "y")]
    )
    workspace.run(net)
    workspace["x"][0] = 9
    assert (workspace["x"].tolist(), workspace["y"].tolist()) == ([9, 2], [1, 2])
    workspace.run(net)
    assert workspace["x"].tolist() == [1, 2]


def test_a_seed_on_the_workspace_or_the_device_repeats_the_draws():
    def drawn(workspace_seed, device_seed=None):
        fill, workspace = op("GaussianFill", "", "w", shape=[3]), netbrew.Workspace(workspace_seed)
        if device_seed:
            fill.device_option.random_seed = device_seed
        workspace.run(fill)
        return workspace["w"].tolist()

    assert drawn(1) == drawn(1) != drawn(2)
    assert drawn(1, 7) == drawn(2, 7) != drawn(1, 8)


def test_devices_and_engines_are_hints():
    relu, workspace = op("Relu", "x", "x", use_cudnn=1), netbrew.Workspace()
    relu.engine, relu.device_option.device_type = "CUDNN", 1
    workspace["x"] = f32([-1, 1])
    workspace.run(relu)
    assert workspace["x"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (op("Relu", "absent", "y"), r"Relu \(operator 0, writing 'y'\): there is no blob 'absent'"),
        (op("Relu", "x x", "y"), "takes 1 inputs, but was given 2"),
        (op("Relu", "x", "y z"), "has 1 outputs, but 2 are named"),
        (op("Relu", "whole", "y"), r"should be floating point, but is int64\[2\]"),
        (op("Scale", "x", "y", scale="big"), "'scale' should be one float, but is b'big'"),
        (op("Squeeze", "x", "y"), "needs the argument 'dims'"),
        (op("MaxPool", "x", "y", order="HW"), "'order' should be 'NCHW' or 'NHWC', but is 'HW'"),
        (op("Add", "x whole", "y"), r"where 'x' is float32\[3\], 'whole' is int64\[2\]"),
        (NetDef(op=[op("Zig", "", "a"), op("Zag", "", "b")]), "no operator 'Zag', 'Zig'"),
    ],
)
def test_errors_name_the_operator_and_what_it_was_given(wrong, message):
    workspace = netbrew.Workspace()
    workspace.update(x=ramp(3), whole=np.arange(2))
    with pytest.raises(netbrew.OperatorError, match=message):
        workspace.run(wrong)
    assert list(workspace) == ["x", "whole"]


def test_users_add_operators_with_the_same_decorator(monkeypatch):
    monkeypatch.setitem(registry._OPERATORS, "Repeat", None)

    @netbrew.operator
    def Repeat(x, extra=None, *, times=2, end="start"):
        return np.tile(x, times), np.array(end == "stop")

    workspace = netbrew.Workspace()
    workspace["x"] = ramp(2)
    workspace.run(op("Repeat", "x", "y stopped", times=3, end="stop"))
    assert workspace["y"].tolist() == [0, 1] * 3 and workspace["stopped"]


def test_inference_follows_shape_arithmetic_and_stops_at_data():
    ops = [
        op("Shape", "like", "sizes"),
        op("Reshape", "x sizes", "y old"),
        op("Reshape", "x fed", "unknown old"),
        op("Relu", "unknown", "after"),
    ]
    given = {"x": phantom([10**9]), "like": phantom([10**4, 10**5]), "fed": phantom([2], int)}
    blobs = infer(ops, given)
    assert blobs["y"].shape == (10**4, 10**5) and is_phantom(blobs["y"])
    assert set(blobs) - set(given) == {"sizes", "y"}


@pytest.mark.parametrize("kind", ["Scale", "Relu", "Gelu"])
def test_a_float32_with_no_axes_stays_one(kind):
    workspace = netbrew.Workspace()
    workspace["loss"] = np.float32(0.5)
    workspace.run(op(kind, "loss", "y"))
    assert workspace["y"].dtype == np.float32
