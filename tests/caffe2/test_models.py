import numpy as np
import pytest

from caffe2.python import workspace
from caffe2.python.models.resnet import create_resnet50, create_resnet_32x32
from netbrew import ModelHelper


@pytest.mark.parametrize(
    ("create", "sizes", "side", "count"),
    [(create_resnet50, [1000], 224, 25_583_592), (create_resnet_32x32, [1, 1000], 32, 240_168)],
)
def test_residual_nets(create, sizes, side, count):
    model = ModelHelper()
    top = create(model, "x", 3, *sizes)
    shapes, _ = workspace.InferShapesAndTypes(
        [model.param_init_net, model.net], {"x": [2, 3, side, side]}
    )
    assert shapes[top] == [2, 1000]
    assert sum(np.prod(shapes[param]) for param in model.params) == count
