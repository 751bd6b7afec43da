import numpy as np
import pytest
from google.protobuf import text_format

import netbrew
from caffe2.python import caffe_translator, utils, workspace
from caffe2.python.caffe_translator import TranslatorRegistry, caffe_pb2
from netdef.arguments import arguments_of
from tests.support.caffe import Net, small_classifier
from tests.support.onnx_runtime import assert_same


def translated(net, folder, **options):
    prototxt, caffemodel = net.save(folder)
    return caffe_translator.TranslateModel(
        text_format.Merge(prototxt.read_text(), caffe_pb2.NetParameter()),
        caffe_pb2.NetParameter.FromString(caffemodel.read_bytes()),
        **options,
    )


def run(net, params, **inputs):
    workspace.RunNetOnce(caffe_translator.ConvertTensorProtosToInitNet(params, "data"))
    for name, x in inputs.items():
        workspace.FeedBlob(name, x)
    workspace.RunNetOnce(net)
    return workspace.FetchBlob(net.op[-1].output[0])


def test_a_script_gets_a_net_and_its_weights(tmp_path):
    net, params = translated(source := small_classifier(), tmp_path, is_test=True)
    assert [tensor.name for tensor in params.protos] == ["conv_w", "conv_b", "fc_w", "fc_b"]
    assert not net.external_input and net.op[0].input[0] == "data"
    [x] = source.inputs()
    assert_same([run(net, params, data=x)], netbrew.Predictor(tmp_path).run([x]))


def test_a_net_for_training_keeps_its_loss_and_its_dropout(tmp_path):
    source = Net((4, 3), (4,))
    source.add("BatchNorm", "", np.zeros(3), np.ones(3), np.ones(1), name="norm")
    source.add(
        "Dropout", "dropout_param { dropout_ratio: 0 } include { phase: TRAIN }", tops=["norm"]
    )
    source.add("SoftmaxWithLoss", bottoms=["norm", "data1"])
    net, params = translated(source, tmp_path, net_state=caffe_pb2.NetState(phase="TRAIN"))
    assert [arguments_of(op)["is_test"] for op in net.op[:2]] == [0, 0]
    loss = run(net, params, data=np.float32([[1, 5, 9]] * 4), data1=np.zeros(4, np.int32))
    assert loss == pytest.approx(np.log(3))


def test_a_registered_translator_serves_for_its_layer(tmp_path, monkeypatch):
    monkeypatch.setattr(TranslatorRegistry, "registry_", {})

    @TranslatorRegistry.Register("Divide")
    def divide(layer, pretrained_blobs, is_test, **kwargs):
        op = caffe_translator.BaseTranslate(layer, "Div")
        op.input.append("divisors")
        caffe_translator.AddArgument(op, "broadcast", 1)
        return op, [utils.NumpyArrayToCaffe2Tensor(pretrained_blobs[0], "divisors")]

    source = Net((1, 2))
    source.add("Divide", "", np.array([2, -4]))
    source.add("AbsVal")
    net, params = translated(source, tmp_path, is_test=True)
    assert run(net, params, data=np.float32([[8, 8]])).tolist() == [[4, 2]]


def test_one_layer_is_translated_alone():
    layer = caffe_pb2.LayerParameter(name="p", type="PReLU", bottom=["x"], top=["x"])
    [op], [slopes] = TranslatorRegistry.TranslateLayer(layer, [np.ones(3, "f")], True)
    assert (op.type, op.input, op.output, slopes.dims) == ("PRelu", ["x", "p_Slope"], ["x"], [3])


def test_the_command_writes_both_nets(tmp_path, monkeypatch):
    source = Net((1, 1, 5, 5))
    source.add("Pooling", "pooling_param { kernel_size: 3 stride: 2 }")
    files = list(map(str, source.save(tmp_path / "caffe")))
    monkeypatch.chdir(tmp_path)
    caffe_translator.main([*files, "--remove_legacy_pad", "--input_dims", "1", "1", "6", "7"])
    assert "legacy_pad" not in (tmp_path / "predict_net.pbtxt").read_text()
    nets = [(tmp_path / f"{name}_net.pb").read_bytes() for name in ("init", "predict")]
    x = np.random.default_rng(0).random((1, 1, 6, 7), np.float32)
    assert_same(workspace.Predictor(*nets).run([x]), netbrew.Predictor(*files).run([x]))
    with pytest.raises(SystemExit, match=r"absent\.caffemodel"):
        caffe_translator.main([files[0], "absent.caffemodel"])
