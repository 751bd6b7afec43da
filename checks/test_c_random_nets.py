"""Random nets as C, for ranges of sizes and in both kinds of memory, under the sanitizers."""

import warnings

import pytest

import netbrew
from tests.support.random_nets import RandomNet, RandomQuantisedNet
from tests.support.standalone import SANITIZERS, assert_agrees, attempt_demo, build_quickly


def check_net(seed, folder):
    is_quantised = seed % 4 == 3
    net = RandomQuantisedNet(seed, size=20) if is_quantised else RandomNet(seed)
    model, sizes = net.model, [range(1, 2 * size + 1) for size in net.x.shape]
    sizes[net.axis] = net.x.shape[net.axis]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of samples that the net refuses
        if precision := [None, "int8", "fp16", None][seed % 4]:
            model = netbrew.shrink(model, precision, tolerance=1).model
        try:
            memory = "low" if seed % 3 else "default"
            netbrew.export_c(model, folder, shapes={"x": sizes}, memory=memory)
        except netbrew.NetbrewError as error:
            pytest.skip(str(error))
    build_quickly(folder, *SANITIZERS)
    reference = netbrew.Predictor(model, backend="reference")
    for x in net.x, *net.other_sizes(8):
        try:
            reference.run([x])
        except netbrew.NetbrewError:
            assert attempt_demo(folder, [x]).stderr.startswith("demo: a size is out of range")
        else:
            assert_agrees(model, folder, {"x": x}, tolerance=0.05 if is_quantised else 1e-5)


@pytest.mark.parametrize("seed", range(60))
def test_the_reference_s_answer_or_a_status(seed, tmp_path):
    check_net(seed, tmp_path)
