import re

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import netbrew
from exporter.onnx.exporting import writing
from exporter.onnx.runtime_check import compare
from exporter.onnx.type_inference import dims_of
from netbrew import brew, data
from netbrew.cli.main import app
from netdef.arguments import make_operator
from netdef.init_net import InitNet
from netdef.proto import NetDef
from tests.support.onnx_runtime import assert_same, session

IMAGES = np.random.default_rng(0).random((3, 2, 8, 8), np.float32)


@pytest.fixture
def model():
    """Its init net has random fills, and its predict net has no name and works in place."""
    helper = netbrew.ModelHelper("")
    top = brew.relu(helper, brew.conv(helper, "gpu_0/data", "conv", 2, 4, kernel=3), "conv")
    brew.softmax(helper, brew.fc(helper, top, "fc", 144, 3), "prob")
    helper.net.Proto().ClearField("name")
    return netbrew.Model(helper.param_init_net.Proto(), helper.net.Proto())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def of(*ops, outputs=(), **weights):
    return netbrew.Model(InitNet.from_blobs(weights), NetDef(op=ops, external_output=outputs))


def ports(path):
    graph = onnx.load(path).graph
    return [(port.name, dims_of(port.type)) for port in (*graph.input, *graph.output)]


def test_a_model_needs_no_shapes_and_is_left_as_it_was(model, path):
    before = model.init_net.SerializeToString(), model.predict_net.SerializeToString()
    netbrew.export_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    assert ports(path) == [("gpu_0/data", ("batch", 2, None, None)), ("prob", ("batch", 3))]
    kinds = [node.op_type for node in onnx.load(path).graph.node]
    assert kinds == ["Conv", "Relu", "Flatten", "Gemm", "Softmax"]
    wanted = netbrew.Predictor(model).run([IMAGES])
    assert_same(session(path).run(None, {"gpu_0/data": IMAGES}), wanted)
    assert before == (model.init_net.SerializeToString(), model.predict_net.SerializeToString())


def test_a_shape_fixes_all_but_the_batch_and_what_is_minus_one(model, path):
    netbrew.export_onnx(model, path, shapes={"gpu_0/data": (1, 2, 8, -1)})
    assert ports(path)[0] == ("gpu_0/data", ("batch", 2, 8, None))


def test_a_shape_for_no_input_is_refused(model, path):
    with pytest.raises(netbrew.InputError, match="no input 'data'; it has 'gpu_0/data'"):
        netbrew.export_onnx(model, path, shapes={"data": (1, 2, 8, 8)})


def test_a_shape_is_asked_for_where_nothing_implies_it(path):
    with pytest.raises(netbrew.OperatorError, match=r"(?s)'x'.*shape is not known.*--shape"):
        netbrew.export_onnx(of(make_operator("Transpose", ["x"], ["y"])), path)


def test_lengths_are_int32_and_indices_int64(path):
    bag = make_operator("SparseLengthsSum", ["table", "ids", "lengths"], ["y"])
    model = of(bag, table=IMAGES[0, 0])
    netbrew.export_onnx(model, path)
    assert [port.type for port in session(path).get_inputs()] == ["tensor(int64)", "tensor(int32)"]
    assert compare(model, path)["y"][0] == 0


def test_a_stored_im_info_is_still_an_input(path):
    op = make_operator("GenerateProposals", ["scores", "deltas", "im_info", "anchors"], ["rois"])
    weights = {"im_info": np.float32([[320, 427, 1]]), "anchors": np.float32([[0, 0, 9, 9]])}
    netbrew.export_onnx(of(op, **weights), path)
    assert [name for name, _ in ports(path)] == ["scores", "deltas", "im_info", "rois"]


def test_outputs_that_are_inputs_weights_or_each_other_stay_apart(path):
    copies = [make_operator("Copy", ["x"], [name]) for name in "ab"]
    model = of(make_operator("Relu", ["x"], ["x"]), *copies, outputs="xabw", w=IMAGES)
    netbrew.export_onnx(model, path, shapes={"x": [2]})
    onnx.checker.check_model(path, full_check=True)
    assert [name for name, _ in ports(path)] == ["x", "x_1", "a", "b", "w"]
    positive = np.float32([0, 2])
    assert_same(session(path).run(None, {"x": np.float32([-1, 2])}), [*[positive] * 3, IMAGES])


def test_everything_that_cannot_be_converted_is_listed_and_nothing_written(path):
    model = of(
        make_operator("Mystery", ["x"], ["a"]),
        make_operator("Softmax", ["a"], ["b"]),
        make_operator("Dropout", ["b"], ["c"], is_test=0),
        make_operator("StringJoin", ["c"], ["d"]),
        make_operator("StringJoin", ["d"], ["e"]),
        make_operator("BBoxTransform", ["e", "e", "e"], ["f"], rotated=1),
    )
    with pytest.raises(netbrew.OperatorError) as error:
        netbrew.export_onnx(model, path, shapes={"x": [1, 4]})
    assert str(error.value).splitlines()[1:] == [
        "  Mystery (writing 'a'): netbrew has no such operator",
        "  Dropout (writing 'c'): training (is_test=0) is not supported",
        "  StringJoin (writing 'd' and 1 more): it has no translation to ONNX",
        "  BBoxTransform (writing 'f'): the argument 'rotated' is not supported",
    ]
    assert not list(path.parent.iterdir())


def test_a_refusal_in_an_int8_net_is_the_only_one_listed(path):
    model = of(make_operator("Int8Mystery", "x", "q"), make_operator("Int8Dequantize", "q", "y"))
    with pytest.raises(netbrew.OperatorError) as error:
        netbrew.export_onnx(model, path, shapes={"x": [1]})
    assert len(str(error.value).splitlines()) == 2
    with pytest.raises(netbrew.OperatorError, match="should be a quantised tensor"):
        netbrew.export_onnx(of(make_operator("Int8Relu", "x", "y")), path, shapes={"x": [1]})


def test_save_makes_no_folder_that_passes_for_an_onnx_file(model, path):
    with pytest.raises(netbrew.InputError, match="use export_onnx"):
        model.save(path)


def test_the_command_prints_the_comparison(model, path):
    model.save(path.parent)
    result = CliRunner().invoke(app, ["export", str(path.parent), str(path)])
    [difference] = re.findall(r"prob: (\S+), in values up to", result.output)
    assert float(difference) < 1e-6


def test_what_travels_with_a_model_survives_the_round_trip(model, path):
    model.labels = ["chat", "café", "thé"]
    model.preprocessing = [data.Decode(), data.Resize((8, 8)), data.ToTensor()]
    netbrew.export_onnx(
        netbrew.bundle_inputs(model, [(netbrew.bundle_large_tensor(IMAGES),)]), path
    )
    loaded = netbrew.Model.load(path)
    assert loaded.labels == model.labels
    assert repr(loaded.preprocessing) == repr(model.preprocessing)
    np.testing.assert_array_equal(loaded.get_all_bundled_inputs()[0][0], IMAGES)
    assert_same(*(netbrew.Predictor(each).run([IMAGES]) for each in (loaded, model)))


def test_weights_that_do_not_fit_a_message_go_beside_it(model, path, monkeypatch):
    monkeypatch.setattr(writing, "PROTOBUF_LIMIT", 1000)
    netbrew.export_onnx(model, path)
    assert path.with_name("model.onnx.data").stat().st_size == 144 * 3 * 4
    wanted = netbrew.Predictor(model).run([IMAGES])
    assert_same(session(path).run(None, {"gpu_0/data": IMAGES}), wanted)
    assert_same(netbrew.Predictor(netbrew.Model.load(path)).run([IMAGES]), wanted)


def test_the_comparison_sees_a_difference(model, path):
    netbrew.export_onnx(model, path)
    assert compare(model, path)["prob"][0] < 1e-6
    model.predict_net.op.append(make_operator("Negative", ["prob"], ["prob"]))
    difference, largest = compare(model, path)["prob"]
    assert difference == pytest.approx(2 * largest)


def test_a_long_chain_goes_out_and_comes_back(path):
    chain = of(*[make_operator("Negative", ["x"], ["x"])] * 2000, make_operator("Abs", "x", "y"))
    netbrew.export_onnx(chain, path, shapes={"x": [1]})
    assert len(netbrew.Model.load(path).predict_net.op) == 2002
