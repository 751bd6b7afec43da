import numpy as np
import pytest

from fuzz.nets import check_edited_net
from netdef.errors import NetbrewError
from predictor.predictor import Predictor
from tests.support.nets import OPTIMISED, assert_close
from tests.support.random_nets import RandomNet, RandomQuantisedNet


def outcome(predictor, x):
    try:
        return predictor.run([x])
    except NetbrewError as error:
        return type(error), str(error)


def check_net(seed):
    net = RandomNet(seed)
    spoiled = net.x.copy()
    spoiled.flat[seed % spoiled.size] = np.nan
    unusual = (spoiled, net.x[:0], net.x[:, :, ::-2], np.asfortranarray(net.x))[seed % 4]
    reference = Predictor(net.model, backend="reference")
    predictors = [Predictor(net.model, backend=backend, threads=2) for backend in OPTIMISED]
    for x in net.x, unusual, *net.other_sizes(3):
        x.flags.writeable = False
        expected = outcome(reference, x)
        for predictor in predictors:
            if isinstance(expected, list):
                assert_close(predictor.run([x]), expected, note=f"{predictor.backend}, seed {seed}")
            else:
                assert outcome(predictor, x) == expected


@pytest.mark.parametrize("seed", range(60))
def test_a_random_net_gives_the_reference_s_answer_or_error(seed):
    check_net(seed)


def test_a_net_that_is_edited_at_random_gives_the_reference_s_answer_or_an_error():
    for seed in range(60):
        check_edited_net(np.random.default_rng(seed).bytes(9))


@pytest.mark.parametrize("seed", range(30))
def test_a_random_quantised_net_differs_only_where_a_value_rounds_the_other_way(seed):
    net = RandomQuantisedNet(seed, size=20)
    reference = Predictor(net.model, backend="reference")
    predictors = [Predictor(net.model, backend=backend, threads=2) for backend in OPTIMISED]
    for x in net.x, net.x[:0], *net.other_sizes(2):
        expected = outcome(reference, x)
        for results in (outcome(predictor, x) for predictor in predictors):
            if not isinstance(expected, list):
                assert results == expected
                continue
            assert_close(results, expected, tolerance=0.05)
            for got, wanted in zip(results, expected, strict=True):
                assert np.abs(got - wanted).sum() <= 0.02 * np.abs(wanted).sum() + 1e-4
