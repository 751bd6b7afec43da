import threading

import numpy as np
import pytest

from netbrew import BlobReference, Net, Workspace, name_scope
from netbrew.builder.scopes import device_scope
from netdef.proto import DeviceOption


def outline(net):
    return [" ".join([op.type, *op.input, ">", *op.output]) for op in net.Proto().op]


def test_operators_are_methods_of_nets_and_of_blobs():
    net = Net("methods")
    left, right = net.Relu("x", "y").Split([], 2, axis=0)
    net.Add([left, right], "z")
    assert outline(net)[1] == f"Split y > {net}/Split:0 {net}/Split:1"
    assert net.external_inputs == ["x"]
    with pytest.raises(AttributeError, match="no operator 'Rleu'; did you mean Relu"):
        net.Rleu("x")


def test_made_up_names_are_new():
    net = Net("names")
    made = [net.Relu("x"), net.Relu("x"), net.NextBlob("x"), net.NextBlob("x"), net.NextName()]
    assert len({"x", *map(str, made)}) == 6
    assert Net(net.Name()).Name() != net.Name()


def test_scopes_prefix_strings_but_not_references():
    net = Net("scopes")
    with name_scope("a"), name_scope("b"), device_scope(DeviceOption(random_seed=3)):
        net.Add(["x", BlobReference("w")], "y")
        with name_scope("c", reset=True):
            net.Relu("x", "y")
        other = threading.Thread(target=net.Relu, args=("x", "y"))
        other.start()
        other.join()
    assert outline(net) == ["Add a/b/x w > a/b/y", "Relu c/x > c/y", "Relu x > y"]
    assert [op.device_option.random_seed for op in net.Proto().op] == [3, 3, 0]


def test_edits_to_the_message_count():
    net = Net("edited")
    net.Relu("x", "y")
    net.Proto().op[0].output[0] = "z"
    assert net.BlobIsDefined("z") and not net.BlobIsDefined("y")
    with pytest.raises(AssertionError, match="no blob 'y'"):
        net.AddExternalOutput("y")


def test_copies_of_nets():
    net = Net("whole")
    net.Sqr(net.Abs(net.Relu("a", "b"), "c"), "d")
    tail = net.Clone("tail", {"b": "in"}, [1, 2], update_external_list=True)
    assert outline(tail) == ["Abs in > c", "Sqr c > d"]
    assert (tail.external_inputs, tail.external_outputs) == (["in"], ["d"])
    part, outputs = net.ClonePartial("part", {"b": "in"}, ["c"])
    assert (outline(part), outputs) == (["Abs in > part/c"], ["part/c"])
    assert net.AppendNet(part).external_inputs == ["a", "in"]


def test_constants_keep_their_type():
    net, ws = Net("constants"), Workspace()
    blobs = [net.Const(value) for value in (1.5, np.int32([1, 2]), True)]
    ws.run(net)
    assert [ws[blob].dtype for blob in blobs] == [np.float32, np.int32, bool]


def test_an_operator_can_be_named_after_the_line_that_added_it():
    net = Net("traced")
    net.Relu("x", "y").Tanh([], "z")
    net.PopulateProtoWithFileName()
    [name] = {op.name for op in net.Proto().op}
    assert name.startswith(f"{__file__}:")
    assert name.endswith(":test_an_operator_can_be_named_after_the_line_that_added_it")
