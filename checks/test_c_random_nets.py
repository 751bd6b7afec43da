"""Random nets as C, for ranges of sizes and in both kinds of memory, under the sanitizers."""

import os

import numpy as np
import pytest

import netbrew
from exporter.cutting import cut
from tests.support.random_nets import RandomNet, RandomQuantisedNet
from tests.support.standalone import SANITIZERS, assert_agrees, attempt_demo, build_quickly

pytestmark = pytest.mark.filterwarnings("ignore:the model refuses a made-up input")
SEEDS = range(int(os.environ.get("SEEDS", 16)))


def takes(model, x):
    try:
        return bool(netbrew.Predictor(model, backend="reference").run([x]))
    except netbrew.NetbrewError:
        return False


def ranges_for(net, model):
    """Up to twice the size along each axis, where the net takes that."""
    largest = list(net.x.shape)
    for axis in {0, 1, 2, 3} - {net.axis}:
        largest[axis] *= 2
        if not takes(model, np.zeros(largest, np.float32)):
            largest[axis] //= 2
    return [
        n if n == most else range(1, most + 1) for n, most in zip(net.x.shape, largest, strict=True)
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_reference_s_answer_or_a_status(seed, tmp_path):
    is_quantised = seed % 4 == 3
    net = RandomQuantisedNet(seed, size=20) if is_quantised else RandomNet(seed)
    model = cut(net.model, net.model.predict_net.external_output)
    if precision := [None, "int8", "fp16", None][seed % 4]:
        model = netbrew.shrink(model, precision, tolerance=1).model
    sizes, memory = ranges_for(net, model), "low" if seed % 3 else "default"
    try:
        netbrew.export_c(model, tmp_path, shapes={"x": sizes}, memory=memory)
    except netbrew.OperatorError as error:
        assert "cannot be written as C" in str(error)
        pytest.skip("a layer has no kernel")
    build_quickly(tmp_path, *SANITIZERS)
    shapes = [[net.rng.choice(n) if isinstance(n, range) else n for n in sizes] for _ in range(8)]
    for x in net.x, *(net.rng.standard_normal(shape, np.float32) for shape in shapes):
        if takes(model, x):
            assert_agrees(model, tmp_path, {"x": x}, tolerance=0.05 if is_quantised else 1e-5)
        else:
            assert attempt_demo(tmp_path, [x]).stderr.startswith("demo: a size is out of range")
