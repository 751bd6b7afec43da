import io
from zipfile import ZipFile

import numpy as np
import onnx
import pytest
from onnx import helper, parser

import caffe2.python.onnx.backend as backend
from caffe2.python import brew, model_helper, workspace
from caffe2.python.onnx import frontend
from caffe2.python.onnx.helper import c2_native_run_net, load_caffe2_net, save_caffe2_net
from caffe2.python.predictor import mobile_exporter
from netdef.errors import FormatError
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
    with pytest.raises(RuntimeError, match="StringNormalizer"):
        backend.prepare(model_of("(float[2, 2] x) => (y) { y = StringNormalizer(x) }"))


def test_the_wrong_number_of_inputs_is_refused():
    with pytest.raises(ValueError, match="takes 'x', but was given 2"):
        backend.run_model(model_of("(float[2] x) => (y) { y = Neg(x) }"), [X, X])


def test_a_node_may_be_newer_than_caffe2s_opset():
    node = helper.make_node("Unsqueeze", ["x", "axes"], ["y"])
    assert_same(backend.run_node(node, [X, np.array([0])]), [X[None]])


@pytest.fixture
def layer():
    text = "(float[n, 3, 4] x) => (y) <float[1] w = {2}> { h = Mul(x, w) y = Relu(h) }"
    return model_of(text)


def test_the_workspace_holds_the_latest_run_and_takes_new_weights(layer):
    prepared = backend.prepare(layer)
    prepared.run(X)
    assert_same([prepared.workspace.FetchBlob("h")], [2 * X])
    assert not workspace.HasBlob("h")
    prepared.workspace.FeedBlob("w", np.float32([-1]))
    assert_same(prepared.run(X), [np.maximum(-X, 0)])


def test_a_prepared_model_goes_through_the_mobile_exporter_and_out_again(layer):
    prepared = backend.prepare(layer)
    net = prepared.predict_net
    init_net, predict_net = mobile_exporter.Export(prepared.workspace, net, net.external_input)
    assert_same(workspace.Predictor(init_net, predict_net).run([X]), [np.maximum(2 * X, 0)])
    described = dict.fromkeys("xy", (onnx.TensorProto.FLOAT, X.shape))
    exported = frontend.caffe2_net_to_onnx_model(predict_net, init_net, described)
    assert_same(session(exported).run(None, {"x": X}), [np.maximum(2 * X, 0)])


def test_nets_are_saved_loaded_and_run(layer, tmp_path):
    nets = backend.Caffe2Backend.onnx_graph_to_caffe2_net(layer)
    for name, net in zip(("init.pb", "predict.pb"), nets, strict=True):
        save_caffe2_net(net, tmp_path / name, output_txt=True)
    loaded = [load_caffe2_net(tmp_path / name) for name in ("init.pb", "predict.pbtxt")]
    _, outputs = c2_native_run_net(*loaded, [X])
    assert_same([outputs.y], [np.maximum(2 * X, 0)])
    assert [w.name for w in frontend.caffe2_init_net_to_initializer(nets[0])] == ["w"]


def test_pytorchs_zip_archive_has_its_weights_apart():
    model = model_of("(float[2] x) => (float[2] y) { y = Mul(x, w) }")
    model.graph.initializer.add(name="w", dims=[2], data_type=1, raw_data=b"__EXTERNAL")
    with ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("__MODEL_PROTO", model.SerializeToString())
    with pytest.raises(FormatError, match="no item named 'w'"):
        backend.prepare_zip_archive(file)
    with ZipFile(file, "a") as archive:
        archive.writestr("w", np.float32([2, 3]).tobytes())
    rep = backend.prepare_zip_archive(file, no_check_UNSAFE=True)
    assert rep.run(np.float32([1, 10])).y.tolist() == [2, 30]
    with rep.workspace._ctx:
        assert workspace.FetchBlob("y").tolist() == [2, 30]


def test_a_model_that_was_traced_with_one_item_takes_any_number():
    model = model_of(
        "(float[1, 3, 4] x) => (y) { s = Shape(x) z = ConstantOfShape(s) y = Max(x, z) }"
    )
    rep = backend.prepare(model)
    for x in X[:1], X, X[:, :2]:
        np.testing.assert_array_equal(rep.run(x).y, x.clip(0))
    assert backend.prepare(model).workspace.FetchBlob("x").shape == (1, 3, 4)
    nets = backend.Caffe2Backend.onnx_graph_to_caffe2_net(model)
    np.testing.assert_array_equal(workspace.Predictor(*nets).run([X])[0], X.clip(0))


def test_the_workspace_holds_the_models_own_weights_and_no_others():
    weights = "<float[1, 2] w = {1, 2}, float[1] b = {3}, float[1] unused = {4}>"
    ports = "(float[1, 2] x, float[1, 2] w, float[1] b) => (y)"
    rep = backend.prepare(model_of(f"{ports} {weights} {{ y = Gemm <transB = 1> (x, w, b) }}"))
    assert rep.workspace.Blobs() == ["b", "unused", "w", "x"]


def test_an_input_that_is_only_reshaped_may_have_any_rank():
    text = "(float[4] x, float[1, 4] like) => (y) { s = Shape(like) y = Reshape(x, s) }"
    nets = backend.Caffe2Backend.onnx_graph_to_caffe2_net(model_of(text))
    np.testing.assert_array_equal(workspace.Predictor(*nets).run([X[:1], X[0]])[0], X[0])
