"""The weights file, and what the init call makes of files that are not quite it."""

import ctypes
import random
from pathlib import Path

import numpy as np
import pytest

import netbrew
from fuzz.standalone import SHAPES, tiny_model
from tests.support.standalone import LIBRARY, call, manifest, needs_cc

STORED = Path(__file__).with_name("stored") / "tiny.weights"
"""As this project has written it. Never rewrite it."""
OK, NOT_WEIGHTS, OTHER_WEIGHTS, DAMAGED_WEIGHTS, NOT_INITIALISED = range(5)

pytestmark = needs_cc


class Library:
    def __init__(self, folder):
        netbrew.export_c(tiny_model(), folder, shapes=SHAPES)
        call("cc", "-shared", "-fPIC", *LIBRARY, "-o", "model.so", cwd=folder)
        self.c, self.about = ctypes.CDLL(str(folder / "model.so")), manifest(folder)
        self.weights = (folder / "model.weights").read_bytes()

    def memory(self, block):
        """Filled with NaN, and at an odd address."""
        return np.full(self.about[f"{block}_bytes"] + 1, 255, np.uint8)[1:]

    def init(self, packed, weights):
        return self.c.model_init(packed.ctypes, weights, ctypes.c_size_t(len(weights)), None)

    def run(self, packed):
        x, y, arena = np.ones(3, np.float32), np.zeros(2, np.float32), self.memory("arena")
        lists = [(ctypes.c_void_p * 1)(array.ctypes.data) for array in (x, y)]
        return self.c.model_run(packed.ctypes, arena.ctypes, *lists, None), y.tolist()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("tiny"))


def test_the_stored_file_is_still_written_and_read(library):
    packed = library.memory("packed")
    assert library.weights == STORED.read_bytes()
    assert library.run(packed)[0] == NOT_INITIALISED
    assert library.init(packed, STORED.read_bytes()) == OK
    assert library.run(packed) == (OK, [3.5, 11])


def test_the_same_net_with_other_weights_is_another_model(library, tmp_path):
    netbrew.export_c(tiny_model(bias=2), tmp_path, shapes=SHAPES)
    other = (tmp_path / "model.weights").read_bytes()
    assert len(other) == len(library.weights)
    assert library.init(library.memory("packed"), other) == OTHER_WEIGHTS


def test_each_fault_is_named(library):
    packed, good = library.memory("packed"), library.weights
    assert library.init(packed, b"") == library.init(packed, b"<html>" * 20) == NOT_WEIGHTS
    assert library.init(packed, good.replace(b"\r\n", b"\n")) == NOT_WEIGHTS
    for damaged in good[:-1], good[:64], good + bytes(4), good[:-1] + b"\1":
        assert library.init(packed, damaged) == DAMAGED_WEIGHTS


def test_any_damage_is_refused_and_leaves_the_model_usable(library):
    packed, generator = library.memory("packed"), random.Random(0)
    assert library.init(packed, library.weights) == OK
    for _ in range(2000):
        data, at = bytearray(library.weights), generator.randrange(len(library.weights) + 1)
        data[at : at + generator.choice([0, 1, 1, 4])] = generator.randbytes(generator.randrange(5))
        assert (library.init(packed, bytes(data)) == OK) == (data == library.weights)
    assert library.run(packed) == (OK, [3.5, 11])
