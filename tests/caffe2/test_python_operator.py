"""What a Python operator's function sees of its blobs, and how it changes them."""

import numpy as np
import pytest

from caffe2.python import core, workspace


def run(function, inputs, outputs, times=1):
    net = core.Net("python")
    net.Python(function)(inputs, outputs)
    workspace.CreateNet(net)
    workspace.RunNet(net, times)


def test_data_is_contiguous_whatever_made_the_blob():
    def clear_first_row(inputs, outputs):
        outputs[0].data.reshape(-1)[:2] = 0

    workspace.current().environment.blobs["x"] = np.float32([[1, 2], [3, 4]]).T
    run(clear_first_row, "x", "x")
    assert workspace.FetchBlob("x").tolist() == [[0, 0], [2, 4]]


@pytest.mark.parametrize("resize", ["reshape", "init"])
def test_an_output_starts_as_the_blob_that_exists(resize):
    def add(inputs, outputs):
        getattr(outputs[0], resize)(inputs[0].shape)
        outputs[0].data[...] += inputs[0].data

    workspace.FeedBlob("x", np.float32([1, 2]))
    workspace.FeedBlob("sum", np.float32([10, 10]))
    run(add, "x", "sum", times=3)
    assert workspace.FetchBlob("sum").tolist() == [13, 16]


def test_an_output_may_be_left_alone_or_fed_through_the_workspace():
    def feed(inputs, outputs):
        outputs[0].feed([2])
        workspace.FeedBlob("fed", outputs[1].data + workspace.FetchBlob("first"))

    workspace.FeedBlob("fed", [1])
    workspace.FeedBlob("old", [5])
    run(feed, [], ["first", "fed", "old", "new"])
    assert [y.tolist() for y in workspace.FetchBlobs(["fed", "old", "new"])] == [[3], [5], []]


def test_a_write_to_an_input_changes_that_blob_and_no_other():
    def double(inputs, outputs):
        inputs[0].data[...] *= inputs[1].data + 1

    blobs, shared = workspace.current().environment.blobs, np.float32([1, 2])
    blobs["x"] = blobs["y"] = shared
    run(double, ["x", "y"], [])
    assert blobs["x"].tolist() == [2, 6]
    assert blobs["y"] is shared and shared.tolist() == [1, 2]
