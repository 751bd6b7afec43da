import io

import numpy as np
import pytest

from interpreter.weights import weights_of
from netdef import init_net
from netdef.arguments import make_operator
from netdef.errors import LimitError
from netdef.init_net import InitNet
from netdef.model import Model
from netdef.proto import NetDef
from tests.support.stored import EVERY_TYPE

LARGE = np.arange(600, dtype=np.float32).reshape(2, 300)


def fill(**changes):
    arguments = {"shape": LARGE.shape, "values": LARGE, **changes}
    return make_operator("GivenTensorFill", [], ["w"], **arguments)


def test_large_fills_are_lifted_out_and_put_back():
    net = NetDef(name="init", op=[make_operator("ConstantFill", [], ["x"]), fill()])
    read = InitNet.read(io.BytesIO(net.SerializeToString()))
    np.testing.assert_array_equal(read.tensors[1], LARGE, strict=True)
    assert not read.tensors[1].flags.writeable
    assert read.outline.ByteSize() < 100
    assert read.to_proto() == net


def test_int8_weights_are_held_once():
    codes = np.arange(2000).astype(np.int8)
    stored = b"".join(InitNet.from_blobs({"w": codes}).chunks())
    read = InitNet.read(io.BytesIO(stored))
    weight = weights_of(Model(read, NetDef()))["w"]
    np.testing.assert_array_equal(weight, codes, strict=True)
    assert np.shares_memory(weight, read.tensors[0]) and b"".join(read.chunks()) == stored


@pytest.mark.parametrize("changes", [{"shape": [599]}, {"shape": [-2, -300]}, {"dtype": 2}])
def test_an_unusual_fill_is_kept_as_it_is(changes):
    net = NetDef(op=[fill(**changes)])
    read = InitNet.read(io.BytesIO(net.SerializeToString()))
    assert (read.tensors, read.outline) == ({}, net)


def test_fields_that_we_do_not_declare_survive():
    unknown = b"\xfa\x01\x03new"
    read = InitNet.read(io.BytesIO(NetDef(op=[fill()]).SerializeToString() + unknown))
    assert unknown in b"".join(read.chunks())


def test_arrays_are_not_copied():
    assert np.shares_memory(InitNet.from_blobs({"w": LARGE}).copy().tensors[0], LARGE)


@pytest.mark.parametrize("name", EVERY_TYPE)
def test_the_size_bound_holds(name):
    net = InitNet.from_blobs({name: np.full(5000, -1).astype(EVERY_TYPE[name].dtype)})
    assert sum(map(len, net.chunks())) <= net.size_bound()


def test_weights_past_protobuf_s_limit_make_no_message(monkeypatch):
    monkeypatch.setattr(init_net, "PROTOBUF_LIMIT", 100)
    with pytest.raises(LimitError, match="2 GB"):
        InitNet.from_blobs({"w": LARGE}).to_proto()
