import numpy as np
import pytest

from exporter.shrinking.forms import Int8Weight, compacted, precision_of
from netdef import extras
from netdef.errors import FormatError
from netdef.proto import NetDef
from tests.support.nets import normal


def test_each_channel_has_a_scale_of_its_own():
    weight = np.array([[127, -3.4, 0.6], [0, 0, 0], [-254, 2, 100.9]], np.float32)
    form = Int8Weight.nearest(weight, 0)
    assert form.codes.tolist() == [[127, -3, 1], [0, 0, 0], [-127, 1, 50]]
    assert form.scales.tolist() == [[1], [0], [2]]


@pytest.mark.parametrize("size", [1e-42, 1e-30, 1, 1e37])
def test_a_shrunk_weight_is_found_again_however_it_is_transposed(size):
    weight = Int8Weight.nearest(normal(6, 5, 3, 3) * np.float32(size), 0).expanded()
    for view in (weight, weight.transpose(2, 3, 1, 0), weight.reshape(1, 6, 45)):
        np.testing.assert_array_equal(compacted(view, "int8").expanded(), view, strict=True)


def test_a_weight_that_stayed_in_float_is_never_rounded():
    weight = normal(6, 45)
    assert [compacted(weight, precision) for precision in ("int8", "fp16")] == [None, None]
    halves = weight.astype(np.float16)
    assert compacted(halves.astype(np.float32), "fp32") is None
    np.testing.assert_array_equal(compacted(halves.astype("f"), "fp16"), halves, strict=True)


def test_an_unknown_precision_is_refused():
    net = NetDef()
    assert precision_of(net) == "fp32"
    extras.set_json(net, "weights", "int4")
    with pytest.raises(FormatError, match="one of fp32, fp16, int8"):
        precision_of(net)
