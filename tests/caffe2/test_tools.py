import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

from caffe2.proto import caffe2_pb2
from caffe2.python import (
    core,
    dyndep,
    experiment_util,
    gradient_checker,
    muji,
    net_printer,
    utils,
    visualize,
)


def test_an_operator_takes_the_scopes_and_its_keywords():
    with core.NameScope("s"), core.DeviceScope(muji.OnGPU(1)):
        op = core.CreateOperator("Clip", "x", "y", engine="E", min=0.5, axes=[1, 2], mode="edge")
    assert (op.input, op.engine, op.device_option.device_id) == (["s/x"], "E", 1)
    assert core.device_option_equal(op.device_option, muji.OnGPU(1))
    assert not core.device_option_equal(op.device_option, muji.OnGPU(0))
    assert utils.ArgsToDict(op.arg) == {"min": 0.5, "axes": [1, 2], "mode": b"edge"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint8])
def test_arrays_survive_a_message(dtype):
    x = np.arange(6, dtype=dtype).reshape(2, 3)
    back = utils.Caffe2TensorToNumpyArray(utils.NumpyArrayToCaffe2Tensor(x))
    np.testing.assert_array_equal(back, x, strict=True)


def test_a_net_as_text_as_python_and_as_versions():
    net = core.Net("shown")
    net.Transpose(net.Scale("x", "x", scale=0.5), "y", axes=[1, 0])
    for stored in str(net.Proto()), net.Proto().SerializeToString():
        assert utils.TryReadProtoWithClass(caffe2_pb2.NetDef, stored) == net.Proto()
    assert net_printer.to_string(net).endswith(f"{net}.Transpose(['x'], ['y'], axes=[1, 0])")
    ssa, versions = core.get_ssa(net)
    assert (ssa[1], versions) == (([("x", 1)], [("y", 1)]), {"x": 1, "y": 1})
    assert core.get_output_producers(ssa) == {("x", 1): 0, ("y", 1): 1}
    assert core.get_undefined_blobs(ssa) == {"x"}


@pytest.mark.parametrize(("slope", "right"), [(3, True), (2, False)])
def test_the_checker_tells_a_right_gradient_from_a_wrong_one(slope, right):
    op = core.CreatePythonOperator(
        lambda xs, ys: ys[0].feed(3 * xs[0].data),
        "x",
        "y",
        lambda xs, ys: ys[0].feed(slope * xs[2].data),
    )
    checker = gradient_checker.GradientChecker(0.01, 0.01)
    agree, _, measured = checker.CheckSimple(op, [np.float32([1, -2])], 0, [0])
    assert agree is right and measured == pytest.approx([9, -18], 1e-3)


def test_patches_are_laid_out_in_rows():
    patches = np.arange(3.0).reshape(3, 1, 1, 1)
    assert visualize.NCHW.ShowMultiple(patches, bg_func=lambda _: 9).tolist() == [
        [0, 9, 1],
        [9, 9, 9],
        [2, 9, 9],
    ]
    assert visualize.NHWC.ShowChannels(np.ones((2, 3, 4))).shape == (5, 7)
    assert visualize.NCHW.ShowSingle(np.ones((3, 2, 4))).shape == (2, 4, 3)
    pyplot.close()


@pytest.mark.filterwarnings("error")
def test_detectron_finds_its_library_and_other_libraries_warn():
    places = [Path(folder, "lib/libcaffe2_detectron_ops_gpu.so") for folder in sys.path]
    dyndep.InitOpsLibrary(str(next(place for place in places if place.exists())))
    with pytest.warns(UserWarning, match="libmine.so is not loaded"):
        dyndep.InitOpsLibrary("libmine.so")


def test_a_script_may_replace_a_nets_message():
    net, other = core.Net("first"), core.Net("second")
    net.Relu("x", "y")
    other.Tanh("x", "z")
    net._net = other.Proto()
    assert net.BlobIsDefined("z") and not net.BlobIsDefined("y")


def test_a_training_log_counts_since_its_last_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = experiment_util.ModelTrainerLog("run", {"rate": 1})
    log.log(10, 1, {"loss": 0.5})
    log.log(30, 2, {"loss": 0.25})
    _, names, _, row = (line.split(",") for line in Path(log.filename).read_text().splitlines())
    last = dict(zip(names, row, strict=True))
    assert (last["input_count"], last["loss"]) == ("20", "0.25")
