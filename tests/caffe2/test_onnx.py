import numpy as np
import onnx
import pytest
from onnx import helper, parser

import caffe2.python.onnx.backend as backend
from caffe2.python import brew, model_helper, workspace
from caffe2.python.onnx import frontend
from tests.support.onnx_runtime import assert_same, session

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 9


def model_of(text):
    return parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> g {text}')


def test_a_net_goes_out_and_comes_back():
    model = model_helper.ModelHelper("mlp")
    brew.relu(model, brew.fc(model, "data", "fc", 12, 5), "out")
    described = {
        "data": (onnx.TensorProto.FLOAT, (1, 3, 4)),
        "fc_b": (onnx.TensorProto.FLOAT, (5,)),
    }
    nets = model.net.Proto(), model.param_init_net.Proto()
    exported = frontend.caffe2_net_to_onnx_model(*nets, described)
    onnx.checker.check_model(exported, full_check=True)
    wanted = session(exported).run(None, {"data": X})

    prepared = backend.prepare(exported, device="CPU")
    for inputs in (X, [X], {"data": X}):
        assert_same(prepared.run(inputs), wanted)
    assert_same([backend.run_model(exported, [X]).out], wanted)
    init_net, predict_net = backend.Caffe2Backend.onnx_graph_to_caffe2_net(exported)
    assert_same(workspace.Predictor(init_net, predict_net).run([X]), wanted)
    assert prepared.predict_net == predict_net


def test_a_node_runs_alone():
    node = helper.make_node("Squeeze", ["x"], ["y"], axes=[0])
    assert_same([backend.run_node(node, [X[:1]])["y"]], [X[0]])


def test_a_model_is_translated_again_for_other_settings():
    prepared = backend.prepare(
        model_of("(float[2, 3, 4] x, int64[1] a) => (y) { y = ReduceSum(x, a) }")
    )
    for axis in (0, 2, 0):
        assert_same(prepared.run([X, np.array([axis])]), [X.sum(axis, keepdims=True)])


def test_what_no_input_can_mend_is_refused_at_once():
    with pytest.raises(RuntimeError, match="Det"):
        backend.prepare(model_of("(float[2, 2] x) => (y) { y = Det(x) }"))


def test_the_wrong_number_of_inputs_is_refused():
    with pytest.raises(ValueError, match="takes 1 inputs, but was given 2"):
        backend.run_model(model_of("(float[2] x) => (y) { y = Neg(x) }"), [X, X])
