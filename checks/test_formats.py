"""Model files against the real Caffe2, files that it wrote, and real models."""

import subprocess

import numpy as np
import pytest

import netbrew
from caffe2.python import core, workspace
from caffe2.python.predictor import predictor_exporter
from netdef.errors import FormatError
from netdef.formats.weights import read_container
from netdef.init_net import InitNet
from netdef.proto import NetDef
from netdef.tensors import Int8Tensor
from tests.support.stored import ANSWER, EVERY_TYPE, WEIGHTS, assert_same_blobs, predict_net

READ_IN_CAFFE2 = """
import numpy as np
from caffe2.python import core, workspace
from caffe2.python.predictor.predictor_exporter import prepare_prediction_net

load = core.CreateOperator("Load", [], [], db="all", db_type="minidb", load_all=1)
workspace.RunOperatorOnce(load)
assert workspace.FetchBlob("words").tolist() == [b"cat", b"\\xff"]
assert workspace.FetchBlob("note") == b"text"
quantised = workspace.FetchInt8Blob("quantised")
assert (quantised.data.tolist(), quantised.scale, quantised.zero_point) == ([1, 242], 0.5, 3)
numbers = set(workspace.Blobs()) - {"words", "note", "quantised"}
blobs = {name: workspace.FetchBlob(name) for name in numbers}

net = prepare_prediction_net("model", "minidb")
workspace.FeedBlob("data", np.ones((1, 1, 2, 2), np.float32))
workspace.RunNet(net)
np.savez("read.npz", out=workspace.FetchBlob("out"), **blobs)
"""


@pytest.fixture(autouse=True)
def empty_workspace():
    workspace.ResetWorkspace()


def test_caffe2_reads_the_databases_that_we_write(oracle, tmp_path):
    others = {"words": np.array([b"cat", b"\xff"], object), "note": b"text"}
    blobs = {**EVERY_TYPE, **others, "quantised": Int8Tensor(np.uint8([1, 242]), 0.5, 3)}
    workspace.current().update({**blobs, **WEIGHTS})
    place = {"db": str(tmp_path / "all"), "db_type": "minidb"}
    workspace.RunOperatorOnce(core.CreateOperator("Save", list(blobs), [], chunk_size=4, **place))
    meta = predictor_exporter.PredictorExportMeta(
        predict_net(), WEIGHTS, ["data"], ["out"], {"data": [1, 1, 2, 2], "out": [1, 2]}
    )
    predictor_exporter.save_to_db("minidb", tmp_path / "model", meta)
    subprocess.run([oracle, "-c", READ_IN_CAFFE2], cwd=tmp_path, check=True)
    assert_same_blobs(np.load(tmp_path / "read.npz"), {**EVERY_TYPE, "out": np.float32(ANSWER)})


def test_caffe2_s_checkpoint(shared):
    blobs = dict(read_container(shared / "formats/checkpoint.minidb"))
    expected = dict(np.load(shared / "formats/checkpoint.npz"))
    assert blobs.pop("note") == expected.pop("note").item()
    assert blobs.pop("strings").astype("S").tolist() == expected.pop("strings").tolist()
    assert_same_blobs(blobs, expected)


def test_caffe2_s_predictor_by_every_route(shared):
    path, expected = shared / "formats/predictor.minidb", np.load(shared / "formats/predictor.npz")
    net = predictor_exporter.prepare_prediction_net(path, "minidb")
    workspace.FeedBlob("data", expected["data"])
    workspace.RunNet(net)
    answers = [workspace.FetchBlob("softmax")]
    model = netbrew.Model.load(path)
    pickled = netbrew.Model.load(shared / "formats/detectron.pkl", model.predict_net)
    for each in (model, pickled):
        results = netbrew.Predictor(each).run([expected["data"]])
        answers.append(results[list(model.predict_net.external_output).index("softmax")])
    for answer in answers:
        np.testing.assert_allclose(answer, expected["softmax"], rtol=1e-5, atol=1e-5)


def test_detectron_s_pickle(shared):
    expected = np.load(shared / "formats/detectron.npz")
    assert_same_blobs(read_container(shared / "formats/detectron.pkl"), expected)


MODELS = ["squeezenet", "shufflenet", "style_crayon", "mask_rcnn2go_int8", "lstm", "dlrm"]


@pytest.mark.parametrize("name", MODELS)
def test_a_real_model_is_sound_until_it_is_cut_swapped_or_mixed(zoo, name):
    model = netbrew.Model.load(zoo(name))
    other = netbrew.Model.load(zoo(MODELS[MODELS.index(name) - 1]))
    assert model.missing_weights() == []
    cut = NetDef(op=model.predict_net.op[: len(model.predict_net.op) // 2])
    for cause, nets in {
        "cut short": (model.init, cut.SerializeToString()),
        "swapped": (model.predict_net, model.init),
        "another model's": (other.init, model.predict_net),
    }.items():
        with pytest.raises(FormatError, match=cause):
            netbrew.Model(*nets)


def test_a_model_over_2_gb_is_saved_and_mapped(tmp_path):
    table = np.zeros((2**25 + 1, 16), np.float32)
    table[-1] = 7
    lookup = core.CreateOperator("Gather", ["table", "ids"], ["rows"])
    netbrew.Model(InitNet.from_blobs({"table": table}), NetDef(op=[lookup])).save(tmp_path)
    try:
        [rows] = netbrew.Predictor(netbrew.Model.load(tmp_path)).run([np.array([0, 2**25])])
        assert rows.tolist() == [[0] * 16, [7] * 16]
    finally:
        (tmp_path / "weights.safetensors").unlink()
