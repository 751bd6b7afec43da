"""Shrunk models: their sizes, in the real Caffe2 and ONNX Runtime, and a trained one's answers."""

import subprocess

import numpy as np
import pytest

import netbrew
from benchmarks.shared import inputs_in
from benchmarks.shrinking import JUDGED, crops
from examples.timm_resnet import download
from tests.support.onnx_runtime import assert_same, session

IN_CAFFE2 = """
import numpy as np
from caffe2.python import workspace
nets = [open(name + "_net.pb", "rb").read() for name in ("init", "predict")]
workspace.RunNetOnce(nets[0])
for name, x in np.load("inputs.npz").items():
    workspace.FeedBlob(name, x)
workspace.RunNetOnce(nets[1])
np.save("y.npy", workspace.FetchBlob(open("output").read()))
"""


@pytest.mark.parametrize("name", ["squeezenet", "mobilenet_v2", "shufflenet", "densenet121"])
def test_an_int8_init_net_is_at_most_22_percent(zoo, tmp_path, name):
    """The zoo's files are as Caffe2 writes them, with five bytes to a float."""
    netbrew.shrink(netbrew.Model.load(zoo(name))).model.save(tmp_path)
    small, whole = ((folder / "init_net.pb").stat().st_size for folder in (tmp_path, zoo(name)))
    assert small <= 0.22 * whole


@pytest.mark.parametrize("name", ["mobilenet_v2", "from_onnx", "lstm", "dlrm"])
def test_caffe2_runs_int8_weights(zoo, oracle, tmp_path, name):
    inputs = inputs_in(zoo(name))
    result = netbrew.shrink(netbrew.Model.load(zoo(name)), calibrate=[inputs])
    assert not result.kept and 0 < max(result.changes.values()) < 0.05
    predictor = netbrew.Predictor(result.model)
    result.model.save(tmp_path)
    np.savez(tmp_path / "inputs.npz", **inputs)
    (tmp_path / "output").write_text(predictor.outputs[0])
    subprocess.run([oracle, "-c", IN_CAFFE2], cwd=tmp_path, check=True)
    assert_same([np.load(tmp_path / "y.npy")], predictor.run(inputs)[:1], 1e-4)


@pytest.mark.parametrize(("precision", "share"), [("int8", 0.33), ("fp16", 0.53)])
@pytest.mark.parametrize("name", ["squeezenet", "from_onnx", "dlrm"])
def test_onnx_runtime_runs_small_weights(zoo, tmp_path, name, precision, share):
    model, inputs = netbrew.Model.load(zoo(name)), inputs_in(zoo(name))
    shrunk, whole, small = netbrew.shrink(model, precision).model, tmp_path / "a", tmp_path / "b"
    dtypes = {key: x.dtype.name for key, x in inputs.items()}
    for each, path in ((model, whole), (shrunk, small)):
        netbrew.export_onnx(each, path, dtypes=dtypes)
    assert small.stat().st_size < share * whole.stat().st_size
    assert_same(session(small).run(None, inputs), netbrew.Predictor(shrunk).run(inputs), 1e-4)


def test_a_trained_resnet_keeps_its_top_class():
    model = download()
    photos = crops(model, JUDGED, 200)

    def top_classes(each):
        predictor = netbrew.Predictor(each, threads=1)
        return np.array([predictor.run([photo])[0].argmax() for photo in photos])

    exact = top_classes(model)
    assert np.mean(top_classes(netbrew.shrink(model, "int8").model) == exact) >= 0.97
    assert np.mean(top_classes(netbrew.shrink(model, "fp16").model) == exact) >= 0.995
