import numpy as np
import pytest

import netbrew
from exporter.split import export_parameters
from netbrew import brew
from netdef import extras
from tests.support.colours import LABELS, colour_model
from tests.support.single import f32, ramp
from tests.support.values import EVERY_TYPE


def normalised():
    model, workspace = netbrew.ModelHelper("normalised"), netbrew.Workspace(seed=0)
    brew.relu(model, brew.spatial_bn(model, "data", "bn", 2, is_test=True), "bn")
    workspace.run(model.param_init_net)
    workspace.update(bn_rm=f32([1, -1]), bn_riv=f32([4, 9]), data=ramp(1, 2, 2, 2))
    workspace.run(model.net)
    return model, workspace


@pytest.mark.parametrize("name", EVERY_TYPE)
def test_every_type_is_kept_exactly(name, tmp_path):
    net, value = netbrew.Net("copy"), EVERY_TYPE[name]
    net.Copy("w", "y")
    netbrew.export({"w": value}, net).save(tmp_path)
    [result] = netbrew.Predictor(tmp_path, backend="reference").run()
    assert (result.dtype, result.shape) == (value.dtype, value.shape)
    np.testing.assert_array_equal(result, value)


def test_running_statistics_and_an_output_written_in_place():
    model, workspace = normalised()
    ours = netbrew.export(workspace, model.net, inputs=["data"])
    for pair in (ours, export_parameters(workspace, model.net, model.params)):
        predictor = netbrew.Predictor(pair, backend="reference")
        assert (predictor.inputs, predictor.outputs) == (["data"], ["bn"])
        np.testing.assert_array_equal(predictor.run([workspace["data"]])[0], workspace["bn"])


def test_the_model_is_a_snapshot():
    model, workspace = normalised()
    before = model.net.Proto().SerializeToString()
    pair = netbrew.export(workspace, model.net, inputs=["data"])
    assert model.net.Proto().SerializeToString() == before
    workspace["bn_s"][:] = 0
    assert netbrew.Predictor(pair).run([workspace["data"]])[0].any()


def test_a_weight_that_is_one_zero_is_not_taken_for_an_input():
    net = netbrew.Net("shift")
    net.Add(["x", "offset"], "y")
    pair = netbrew.export({"offset": f32([0])}, net)
    assert netbrew.Predictor(pair).inputs == ["x"]


def test_caffe2s_exporter_keeps_by_products():
    net = netbrew.Net("joined")
    net.Concat(["x", "x"], ["y", "sizes"])
    assert export_parameters({}, net, []).predict_net.external_output == ["y", "sizes"]
    assert netbrew.export({}, net).predict_net.external_output == ["y"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["image"]}, "no input 'image'"),
        ({"inputs": ["data"]}, "no value for 'bn_s', .*run the param_init_net first"),
        ({"outputs": ["nothing"]}, "does not write 'nothing'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(netbrew.InputError, match=message):
        netbrew.export({}, normalised()[0].net, **options)


def test_a_model_exported_again_keeps_only_the_extras_that_still_hold():
    model = netbrew.bundle_inputs(colour_model(), [(netbrew.bundle_randn(1, 3, 8, 8),)])
    workspace = netbrew.Workspace()
    workspace.run(model.init_net)
    whole = netbrew.export(workspace, model.predict_net, ["data"])
    assert whole.labels == LABELS and whole.preprocessing and not whole.get_all_bundled_inputs()
    assert not extras.input_shapes(whole.predict_net)  # the placeholder's is no input's shape
    body = netbrew.export(workspace, model.predict_net, ["data"], ["conv"])
    assert body.labels is None and body.preprocessing
    head = netbrew.export(workspace, model.predict_net, ["pool"], ["prob"])
    assert head.labels == LABELS and head.preprocessing is None


def test_numpy_scalars_are_weights_and_samples():
    net = netbrew.Net("scaled")
    net.Mul(["x", "gain"], "y")
    model = netbrew.export({"gain": np.int64([1, 2]).sum(), "x": np.int64(1)}, net, inputs=["x"])
    assert extras.input_dtypes(model.predict_net) == {"x": "int64"}
    assert netbrew.Predictor(model).run([np.array(5)])[0] == 15
