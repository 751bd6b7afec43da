"""Arguments that make no sense or ask too much, and nets that reach for files."""

import numpy as np
import pytest

from interpreter.workspace import Workspace
from netdef.errors import FormatError, LimitError, NetbrewError, OperatorError
from netdef.limits import limits
from netdef.model import Model
from netdef.proto import NetDef
from predictor.predictor import Predictor
from tests.support.nets import BACKENDS, model_of, normal, op

pytestmark = pytest.mark.parametrize("backend", BACKENDS)

X = normal(1, 3, 5, 5)
WEIGHTS = {"w": normal(3, 3, 3, 3), "over": np.array([1]), "under": np.array([-2])}
WEIGHTS |= {"many": np.array([10**12]), "first": np.array([0]), "true": np.array(True)}


def run(backend, *ops):
    ops = [op("Relu", "x", "y"), *ops]
    return Predictor(model_of(ops, WEIGHTS), backend=backend).run([X])[0]


@pytest.mark.parametrize(
    ("faulty", "reason"),
    [
        (op("Conv", "y w", "y", kernel=3, stride=0), "stride should be at least 1, but is 0"),
        (op("Conv", "y w", "y", kernel=3, stride=2**62), "stride should be at most"),
        (op("Conv", "y w", "y", kernel=3, pad=-1), "pads should not be negative"),
        (op("Conv", "y w", "y", kernel=3, dilation=999), "with dilation .* larger than the image"),
        (op("Conv", "y w", "y", kernel=3, legacy_pad=9), "should be 0 or 1 or 2 or 3, but is 9"),
        (op("MaxPool", "y", "y", kernel=9), r"kernel \[9, 9\] is larger than the image \[5, 5\]"),
        (op("GivenTensorFill", "", "y", shape=[-2, -2], values=[1.0] * 4), "negative dimension"),
        (op("Gather", "y over", "y"), "index 1 is outside -1 to 0"),
        (op("Gather", "y under", "y"), "index -2 is outside -1 to 0"),
        (op("Add", "y y", "y", broadcast=1, axis=1), "does not lie in"),
    ],
)
def test_a_senseless_argument_is_named_with_its_operator(backend, faulty, reason):
    with pytest.raises(OperatorError, match=rf"{faulty.type} \(operator 1.*{reason}"):
        run(backend, faulty)


@pytest.mark.parametrize(
    "greedy",
    [
        op("ConstantFill", "", "y", shape=[10**6, 10**6]),
        op("ConstantFill", "many", "y", input_as_shape=1),
        op("Conv", "y w", "y", kernel=3, pad=10**5),
        op("ConvTranspose", "y w", "y", kernel=3, stride=10**5),
        op("MaxPool", "y", "y", kernel=10**5, pad=10**5 - 1),
        op("PadImage", "y", "y", pad=10**5),
        op("ResizeNearest", "y", "y", width_scale=1e5, height_scale=1e5),
        op("Tile", "y many", "y"),
        op("OneHot", "first many", "y"),
    ],
    ids=lambda greedy: greedy.type,
)
def test_a_tensor_past_the_limit_is_refused(backend, greedy):
    with pytest.raises(LimitError, match=rf"{greedy.type}.*netbrew.limits.tensor_bytes"):
        run(backend, greedy)


def test_a_tensor_that_keeps_doubling_is_stopped_until_the_limit_is_raised(backend, monkeypatch):
    doubling = [op("Concat", "y y", "y sizes", axis=0)] * 6
    monkeypatch.setattr(limits, "tensor_bytes", 64 * X.nbytes - 1)
    with pytest.raises(LimitError, match=r"Concat \(operator 6"):
        run(backend, *doubling)
    limits.tensor_bytes += 1
    assert run(backend, *doubling).shape == (64, 3, 5, 5)


@pytest.mark.parametrize(("kind", "reduce"), [("MaxPool", np.max), ("AveragePool", np.mean)])
def test_a_window_that_is_nearly_all_padding_costs_what_its_pixels_do(backend, kind, reduce):
    y = run(backend, op(kind, "y", "y", kernel=10**9, pad=10**9 - 2, stride=10**9))
    image = X.clip(0)
    np.testing.assert_allclose(y[..., 0, 0], reduce(image[..., :2, :2], (2, 3)), rtol=1e-6)
    np.testing.assert_allclose(y[..., 1, 1], reduce(image[..., 2:, 2:], (2, 3)), rtol=1e-6)


def test_a_loop_that_never_ends(backend, monkeypatch):
    monkeypatch.setattr(limits, "iterations", 20)
    body = NetDef(op=[op("Sigmoid", "y", "y"), op("And", "true true", "true")])
    with pytest.raises(LimitError, match=r"While.*limits\.iterations"):
        run(backend, op("While", "true", "y", loop_net=body))


def test_branches_nested_2000_deep(backend):
    net = inner = NetDef(external_output=["y"])
    for _ in range(2000):
        inner = inner.op.add(type="If", input=["true"]).arg.add(name="then_net").n
    inner.op.append(op("Relu", "x", "y"))
    with pytest.raises(LimitError, match=r"limits\.nesting"):
        Predictor(NetDef(), net, backend=backend)


def test_a_lack_of_memory_is_blamed_on_an_operator(backend, monkeypatch):
    monkeypatch.setattr(limits, "tensor_bytes", 2**62)
    with pytest.raises(OperatorError, match=r"ConvTranspose.*Unable to allocate"):
        run(backend, op("ConvTranspose", "y w", "y", kernel=3, stride=10**6 * 20))


@pytest.mark.parametrize("writer", ["Save", "Checkpoint", "Print"])
@pytest.mark.parametrize("in_a_branch", [False, True])
def test_a_net_may_not_write_a_file(backend, tmp_path, monkeypatch, writer, in_a_branch):
    monkeypatch.chdir(tmp_path)
    writing = op(writer, "first", "", db="written", db_type="minidb", to_file=1)
    with pytest.raises(NetbrewError, match=r"would write a file|may not write files"):
        run(
            backend, op("If", "true", "", then_net=NetDef(op=[writing])) if in_a_branch else writing
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("role", ["init_net", "predict_net"])
def test_a_net_reads_files_only_in_its_folder(backend, tmp_path, role):
    def answer(db, **arguments):
        model = model_of([op("Relu", "w", "y")], inputs=["w"])
        load = op("Load", "", "w", db=db, db_type="minidb", **arguments)
        getattr(model, role).op.insert(0, load)
        model.save(tmp_path / "model")
        return Predictor(Model.load(tmp_path / "model"), backend=backend).run()[0].tolist()

    workspace = Workspace(folder=tmp_path)
    workspace["w"] = np.float32([-1, 2])
    for db in "secret", "model/own":
        workspace.run(op("Save", "w", "", db=db, db_type="minidb"))
    assert answer("own") == [0, 2]
    for db, absolute in ("../secret", 0), (str(tmp_path / "secret"), 1):
        with pytest.raises((FormatError, OperatorError), match="outside the model's folder"):
            answer(db, absolute_path=absolute)
