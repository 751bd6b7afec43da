import io

import numpy as np
import pytest
from google.protobuf.message import DecodeError

from netdef import wire
from netdef.proto import Argument


def fields_of(data):
    return list(wire.fields(io.BytesIO(data), 0, len(data)))


def floats_of(data):
    return wire.read_floats(
        io.BytesIO(data), next(wire.fields(io.BytesIO(data), 0, len(data))), len(data)
    )


def test_fields_are_located():
    data = Argument(name="ab", f=1, i=300).SerializeToString()
    assert fields_of(data) == [
        (1, wire.SIZED, 0, 2, 4),
        (2, wire.FIXED32, 4, 5, 9),
        (3, wire.VARINT, 9, 12, 12),
    ]


@pytest.mark.parametrize("data", [b"\x0a\x05ab", b"\x0a", b"\x0f", b"\x08" + b"\xff" * 11])
def test_malformed_fields_are_refused(data):
    with pytest.raises(DecodeError):
        fields_of(data)


def test_floats_are_read_packed_or_not_across_blocks():
    values = np.random.default_rng(0).standard_normal(70_000, np.float32)
    packed = b"".join(wire.packed_floats(Argument.FLOATS_FIELD_NUMBER, values))
    for data in (packed, Argument.FromString(packed).SerializeToString()):
        np.testing.assert_array_equal(floats_of(data), values, strict=True)


def test_floats_among_other_fields_are_left_to_protobuf():
    assert floats_of(Argument(floats=[1], strings=[b"abc"]).SerializeToString()) is None
