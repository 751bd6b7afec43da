from functools import partial

import numpy as np
import pytest

from caffe2.python import core, data_parallel_model, muji, workspace
from caffe2.python.data_parallel_model import Parallelize
from netbrew import ModelHelper, brew, optimizer

IMAGES = np.random.default_rng(0).normal(size=(12, 1, 4, 4)).astype(np.float32)
IDS = np.arange(12, dtype=np.int32) % 5
MOMENTUM = partial(optimizer.build_sgd, base_learning_rate=0.1, momentum=0.9)
TENTHS = ("ConstantFill", {"value": 0.1})


def loss_of(model, fit, scale):
    return [model.Scale(model.AveragedLoss(model.Sqr(fit)), "loss", scale=scale)]


def dense(model, scale):
    return loss_of(model, brew.fc(model, "x", "fit", 16, 1, weight_init=TENTHS), scale)


def normalised(model, scale):
    x = brew.relu(model, brew.spatial_bn(model, "x", "bn", 1, is_test=False), "relu")
    return loss_of(model, brew.fc(model, x, "fit", 16, 1, weight_init=TENTHS), scale)


def sparse(model, scale):
    model.params.append(model.param_init_net.ConstantFill([], "table", shape=[6], value=1.0))
    return loss_of(model, model.Gather(["table", "ids"], "fit"), scale)


def trained(forward, devices, finish=id, **settings):
    """The last copy's parameters after two steps."""
    model = ModelHelper()
    Parallelize(model, id, forward, optimizer_builder_fun=MOMENTUM, devices=devices, **settings)
    finish(model)
    for name, whole in ("x", IMAGES), ("ids", IDS):
        for device, part in enumerate(np.split(whole, len(devices))):
            workspace.FeedBlob(f"gpu_{device}/{name}", part)
    data_parallel_model.RunInitNet(model)
    data_parallel_model.RunNet(model, 2)
    params = model.GetAllParams(f"gpu_{device}")
    return np.concatenate([workspace.FetchBlob(param).ravel() for param in params])


@pytest.mark.parametrize("forward", [dense, normalised, sparse])
def test_two_devices_take_the_steps_of_one_with_both_batches(forward):
    both = trained(forward, [0, 1], combine_spatial_bn=True)
    np.testing.assert_allclose(both, trained(forward, [0]), atol=1e-5)


def test_reusing_memory_changes_no_number():
    reuse = partial(data_parallel_model.OptimizeGradientMemory, input_shapes={}, excluded_blobs=[])
    lean = trained(normalised, [0, 1], partial(reuse, recycle_activations=True))
    np.testing.assert_array_equal(lean, trained(normalised, [0, 1]))


def test_an_unknown_keyword_is_refused():
    with pytest.raises(TypeError, match="cpu_devices"):
        Parallelize(ModelHelper(), id, dense, cpu_devices=True)


def test_allreduce_in_place():
    net, blobs = core.Net("sum"), [core.BlobReference(name) for name in "abc"]
    muji.Allreduce(net, blobs, reduced_affix="")
    for value, blob in enumerate(blobs, 1):
        workspace.FeedBlob(blob, np.float32([value]))
    workspace.RunNetOnce(net)
    assert np.ravel(workspace.FetchBlobs(blobs)).tolist() == [6, 6, 6]
