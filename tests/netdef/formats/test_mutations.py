"""The fuzzers' targets on a few seeded mutations of their seeds."""

import random

import pytest

from fuzz.targets import TARGETS
from netdef.errors import NetbrewError


def mutated(data, generator):
    data = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(data) + 1)
        data[at : at + generator.choice([0, 1, 1, 1, 9])] = generator.randbytes(
            generator.randrange(2)
        )
    return bytes(data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in TARGETS if name != "backends"])
def test_a_damaged_file_is_read_or_refused_with_a_message(name):
    target, generator = TARGETS[name], random.Random(0)
    seeds = target.seeds()
    for _ in range(300):
        try:
            target.check(mutated(generator.choice(seeds), generator))
        except NetbrewError as error:
            assert 10 < len(str(error)) < 2000
