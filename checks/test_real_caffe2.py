"""The real Caffe2 loads what we export, and gives our answers."""

import pickle
import subprocess

import numpy as np

import netbrew
from netbrew import brew
from tests.support.values import EVERY_TYPE

PREDICT = """
import numpy, pickle, sys
from caffe2.python import workspace
nets = [open(name, "rb").read() for name in ("init_net.pb", "predict_net.pb")]
inputs = [numpy.load(name) for name in sys.argv[1:]]
results = workspace.Predictor(*nets).run(inputs)
pickle.dump([(y.dtype.str, y.shape, y.tolist()) for y in results], open("results", "wb"))
"""


def caffe2_predicts(oracle, model, folder, *inputs):
    model.save(folder)
    for index, x in enumerate(inputs):
        np.save(folder / f"{index}.npy", x)
    names = [f"{index}.npy" for index in range(len(inputs))]
    subprocess.run([oracle, "-I", "-c", PREDICT, *names], cwd=folder, check=True)
    results = pickle.loads((folder / "results").read_bytes())
    return [np.array(values, dtype).reshape(shape) for dtype, shape, values in results]


def test_every_type(oracle, tmp_path):
    net = netbrew.Net("copies")
    for name in EVERY_TYPE:
        net.Copy(name, f"{name}_copy")
    results = caffe2_predicts(oracle, netbrew.export(EVERY_TYPE, net), tmp_path)
    for (name, value), result in zip(EVERY_TYPE.items(), results, strict=True):
        assert (result.dtype, result.shape) == (value.dtype, value.shape), name
        expected = value.astype(np.float32) if value.dtype == np.float64 else value
        np.testing.assert_array_equal(result, expected, name)


def test_a_net_from_brew(oracle, tmp_path):
    model, workspace = netbrew.ModelHelper("small"), netbrew.Workspace(seed=0)
    top = brew.conv(model, "data", "conv", 3, 8, kernel=3, pad=1)
    top = brew.relu(model, brew.spatial_bn(model, top, "bn", 8, is_test=True), "bn")
    top = brew.dropout(model, brew.max_pool(model, top, "pool", kernel=2), "drop", is_test=True)
    brew.softmax(model, brew.fc(model, top, "fc", 8 * 7 * 7, 10), "prob")
    workspace.run(model.param_init_net)
    workspace["data"] = np.random.default_rng(0).random((2, 3, 8, 8), np.float32)
    workspace.run(model.net)
    pair = netbrew.export(workspace, model.net, inputs=["data"])
    [result] = caffe2_predicts(oracle, pair, tmp_path, workspace["data"])
    np.testing.assert_allclose(result, workspace["prob"], atol=1e-6)
