"""Every back end, on Caffe2's recorded answers and on full-sized classifiers."""

import runpy

import numpy as np
import pytest

from interpreter.registry import operators
from interpreter.weights import weights_of
from interpreter.workspace import Workspace
from netdef.errors import NetbrewError
from netdef.init_net import InitNet
from netdef.model import Model
from netdef.proto import NetDef
from predictor.predictor import Predictor
from tests.support.nets import BACKENDS, OPTIMISED


@pytest.fixture(scope="module")
def conformance(shared):
    return runpy.run_path(str(shared / "conformance" / "run.py"))


def fault(conformance, case, backend, fed):
    """What is wrong with a Predictor's answer, if the case's other inputs are its weights."""
    net = NetDef.FromString(case["net"])
    feeds = {name: case["inputs"][name] for name in fed}
    model = Model(NetDef(), net)
    model.init = InitNet.from_blobs(case["inputs"])
    try:
        results = Predictor(model, backend=backend, threads=1).run(feeds, case["outputs"] or None)
    except NetbrewError as error:
        return None if case["raises"] else str(error)
    if case["raises"]:
        return "it ran, but should have refused"
    for (name, expected), result in zip(case["outputs"].items(), results, strict=False):
        if wrong := conformance["difference"](result, expected, *case["tolerance"][name]):
            return f"{name}: {wrong}"
    return None


def ways_to_feed(case):
    """Only the first input, so that the rest are weights; and all of them."""
    names = tuple(case["inputs"])
    return dict.fromkeys([names[:1], names])


@pytest.mark.parametrize("backend", BACKENDS)
def test_recorded_cases(conformance, shared, backend):
    faults, count = [], 0
    for path in sorted((shared / "conformance" / "cases").glob("*.npz")):
        if path.stem not in operators():
            continue
        for case in conformance["load"](path):
            for fed in ways_to_feed(case):
                count += 1
                if wrong := fault(conformance, case, backend, fed):
                    faults.append(f"{case['id']}, fed {fed}: {wrong}")
    assert not faults, "\n".join(faults)
    assert count > 2000


@pytest.mark.parametrize("name", ["squeezenet", "resnet50", "vgg19"])
def test_a_compiled_classifier_agrees_with_the_workspace(zoo, name):
    model, workspace = Model.load(zoo(name)), Workspace()
    x = np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
    workspace.environment.blobs.update(weights_of(model))
    workspace[model.predict_net.op[0].input[0]] = x
    workspace.run(model.predict_net)
    expected = workspace[model.predict_net.external_output[0]]
    for backend in OPTIMISED:
        [result] = Predictor(model, backend=backend).run([x])
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, err_msg=backend)
