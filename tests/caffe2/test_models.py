import importlib
import sys

import numpy as np
import pytest

from caffe2.python import core, models, workspace
from caffe2.python.models import download
from caffe2.python.models.resnet import create_resnet50, create_resnet_32x32
from caffe2.python.models.shufflenet import create_shufflenet
from netbrew import ModelHelper


@pytest.mark.parametrize(
    ("create", "sizes", "side", "count"),
    [
        (create_resnet50, [1000], 224, 25_583_592),
        (create_resnet_32x32, [1, 1000], 32, 240_168),
        (create_shufflenet, [1000], 224, 2_284_598),
    ],
)
def test_ready_nets(create, sizes, side, count):
    model = ModelHelper()
    top = create(model, "x", 3, *sizes)
    shapes, _ = workspace.InferShapesAndTypes(
        [model.param_init_net, model.net], {"x": [2, 3, side, side]}
    )
    assert shapes[top] == [2, 1000]
    assert sum(np.prod(shapes[param]) for param in model.params) == count


def test_a_folder_is_installed_as_a_module(tmp_path, monkeypatch):
    (source := tmp_path / "tiny").mkdir()
    (home := tmp_path / "models").mkdir()
    monkeypatch.setattr(models, "__path__", [str(home)])
    init, predict = core.Net("init"), core.Net("predict")
    predict.Mul(["x", init.Const([2.0], "w")], "y")
    for name, net in ("init_net", init), ("predict_net", predict):
        (source / f"{name}.pb").write_bytes(net.Proto().SerializeToString())
    download.main(["--install", str(source)])
    tiny = importlib.import_module("caffe2.python.models.tiny")
    del sys.modules[tiny.__name__]
    assert (tiny.init_net, tiny.predict_net) == (init.Proto(), predict.Proto())
    with pytest.raises(SystemExit, match="exists already"):
        download.main(["--install", str(source)])
