import pytest

from netdef import extras
from netdef.errors import FormatError
from netdef.model import Model
from netdef.proto import NetDef


def test_extras_survive_serialisation_under_our_prefix():
    net = NetDef()
    extras.set_input_shapes(net, {"data": [1, 3]})
    extras.set_input_dtypes(net, {"data": "uint8"})
    net = NetDef.FromString(net.SerializeToString())
    assert extras.input_shapes(net) == {"data": (1, 3)}
    assert extras.input_dtypes(net) == {"data": "uint8"}
    assert all(argument.name.startswith("netbrew.") for argument in net.arg)


def test_a_model_from_a_later_version_asks_for_an_upgrade():
    net = NetDef()
    net.arg.add(name="netbrew.format_version", i=extras.FORMAT_VERSION + 1)
    with pytest.raises(FormatError, match="upgrade netbrew"):
        Model(NetDef(), net)


@pytest.mark.parametrize("stored", ["{", "[1]", '{"data": 3}', "[" * 100_000], ids=range(4))
def test_damaged_extras_are_named(stored):
    net = NetDef()
    extras.set_extra(net, "input_shapes", stored)
    with pytest.raises(FormatError, match=r"netbrew\.input_shapes"):
        extras.input_shapes(net)
