import numpy as np
import pytest

import netbrew
from caffe2.python import core, workspace
from caffe2.python.predictor import predictor_exporter, predictor_py_utils
from caffe2.python.predictor_constants import predictor_constants
from tests.support.stored import ANSWER, WEIGHTS, predict_net

ONES = np.ones((1, 1, 2, 2), np.float32)


@pytest.fixture(autouse=True)
def trained_workspace():
    workspace.ResetWorkspace()
    workspace.current().update({**WEIGHTS, "data": ONES})
    workspace.RunNetOnce(predict_net())
    yield
    workspace.ResetWorkspace()


def save(db_type, path, parameters=WEIGHTS, **options):
    meta = predictor_exporter.PredictorExportMeta(
        predict_net(), parameters, ["data"], ["out"], **options
    )
    predictor_exporter.save_to_db(db_type, path, meta)
    workspace.ResetWorkspace()
    return meta


@pytest.mark.parametrize("db_type", ["minidb", "lmdb"])
def test_a_saved_model_runs_in_a_workspace_and_in_a_predictor(tmp_path, db_type):
    save(db_type, tmp_path / "model")
    net = predictor_exporter.prepare_prediction_net(tmp_path / "model", db_type)
    workspace.FeedBlob("data", ONES)
    workspace.RunNet(net)
    assert workspace.FetchBlob("out").tolist() == ANSWER
    predictor = netbrew.Predictor(netbrew.Model.load(tmp_path / "model"))
    assert predictor.run([ONES])[0].tolist() == ANSWER
    with pytest.raises(RuntimeError, match="'data'"):
        predictor.run([])


def test_a_named_model_with_an_extra_init_net(tmp_path):
    extra = core.Net("extra")
    extra.GivenTensorFill([], "fc_b", shape=[2], values=WEIGHTS["fc_b"])
    parameters = ["conv_w", "conv_b", "fc_w"]
    meta = save("minidb", tmp_path / "model", parameters, name="v2", extra_init_net=extra)
    stored = predictor_exporter.load_from_db(tmp_path / "model", "minidb")
    assert predictor_py_utils.GetBlobs(stored, meta.parameters_name()) == parameters
    assert predictor_py_utils.GetNet(stored, predictor_constants.PREDICT_NET_TYPE) is None
    assert netbrew.Predictor(tmp_path / "model").run([ONES])[0].tolist() == ANSWER


def test_an_input_of_unknown_shape_is_named(tmp_path):
    del workspace.current()["data"]
    with pytest.raises(RuntimeError, match="`shapes` for 'data'"):
        save("minidb", tmp_path / "model")
