"""Exported C that uses its weights where they lie."""

import numpy as np
import pytest

import netbrew
from exporter.c import low_memory, memory_report
from tests.support.nets import model_of, normal, op
from tests.support.standalone import assert_agrees, build_quickly, manifest, needs_cc

pytestmark = needs_cc


def layers():
    weights = {"c": normal(150, 8, 3, 3) / 8, "g": normal(150, 50, 1, 1) / 7, "b": normal(150)}
    weights |= {"f": normal(40, 600) / 24, "e": normal(40), "table": normal(100, 40)}
    ops = [
        op("Conv", "x c b", "h", kernel=3, pad=1),
        op("Conv", "h g b", "i", kernel=1, group=3),
        op("Add", "h i", "j"),
        op("MaxPool", "j", "k", kernel=3, stride=3),
        op("FC", "k f e", "l"),
        op("Gather", "table ids", "m"),
        op("Add", "l m", "y"),
    ]
    return model_of(ops, weights), sum(weight.nbytes for weight in weights.values())


@pytest.mark.parametrize(("precision", "share"), [(None, 1.02), ("fp16", 0.52), ("int8", 0.29)])
def test_nothing_is_packed_and_the_file_stays_narrow(tmp_path, monkeypatch, precision, share):
    monkeypatch.setattr(low_memory, "_FEWEST_BYTES", 1)  # so that each layer is in pieces
    model, floats = layers()
    model = netbrew.shrink(model, precision, tolerance=1).model if precision else model
    feeds = {"x": normal(1, 8, 6, 6), "ids": np.array([99])}
    netbrew.export_c(model, tmp_path, shapes={"x": (1, 8, 6, 6), "ids": (1,)}, memory="low")
    build_quickly(tmp_path)
    assert_agrees(model, tmp_path, feeds)
    sizes = manifest(tmp_path)
    assert sizes["weights_bytes"] < share * floats and sizes["packed_bytes"] <= 128
    assert sizes["arena_bytes"] < floats / 2
    assert " + packed 0.1 kB + arena " in memory_report(tmp_path)
