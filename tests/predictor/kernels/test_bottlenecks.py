import numpy as np
import pytest

from predictor.plan import bottlenecks
from tests.support.kernels import Case, needs_library, normal
from tests.support.nets import op

pytestmark = needs_library


@pytest.fixture(autouse=True)
def no_image_is_small(monkeypatch):
    monkeypatch.setattr(bottlenecks, "CACHED", 0)


def block(rng, side, stride, layers, outputs=("y",), gated=False):
    """Around a depthwise layer, "e" expands, "p" projects and "r" adds the input."""
    wide = int(rng.integers(16, 70))
    narrow = int(rng.integers(2, 20)) if "e" in layers else wide
    first = int(rng.choice([1, 3]))
    weights = {
        "we": normal(rng, wide, narrow, first, first) / narrow,
        "wd": normal(rng, wide, 1, side, side) / side,
        "wp": normal(rng, narrow, wide, 1, 1) / wide,
        "b": normal(rng, wide),
    }
    inputs = {"x": normal(rng, 2, narrow, *rng.integers(6, 20, 2))}
    ops = [op("MaxPool", "x", "t", kernel=2), op("Copy", "t", "e")]
    if "e" in layers:
        ops[1:] = op("Conv", "t we b", "e", kernel=first, pad=first // 2), op("Relu", "e", "e")
    ops += [op("Conv", "e wd b", "d", kernel=side, pad=side // 2, stride=stride, group=wide)]
    ops += [op("Swish", "d", "y")]
    if gated:
        inputs["gate"] = normal(rng, 2, wide, 1, 1)
        ops += [op("Mul", "y gate", "y")]
    ops += [op("Conv", "y wp", "y", kernel=1)] if "p" in layers else []
    ops += [op("Add", "y t", "y")] if "r" in layers else []
    return Case(ops, inputs, weights, outputs)


@pytest.mark.parametrize("layers", ["e", "p", "ep"])
@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
def test_a_depthwise_layer_runs_with_its_neighbours(side, stride, layers):
    case = block(np.random.default_rng(side + stride), side, stride, layers)
    assert "conv" not in case.check(f"bottleneck_{side}_{stride}", winograd=False)


@pytest.mark.parametrize("layers", ["pr", "epr"])
def test_the_result_does_not_overwrite_a_residual_that_is_still_read(layers):
    block(np.random.default_rng(0), 3, 1, layers).check("bottleneck_3_1", winograd=False)


def test_a_layer_stays_apart_if_its_result_is_wanted_or_its_input_is_gated():
    rng = np.random.default_rng(0)
    block(rng, 3, 1, "ep", outputs=("y", "e")).check("conv", "bottleneck_3_1", winograd=False)
    block(rng, 3, 1, "ep", gated=True).check("conv", "bottleneck_3_1", winograd=False)
