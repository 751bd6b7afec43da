"""A tiny model, for tests of the files that hold models."""

from pathlib import Path

import numpy as np

from interpreter.workspace import Workspace
from netdef.arguments import make_operator
from netdef.init_net import InitNet
from netdef.proto import NetDef

STORED = Path(__file__).parent.parent / "netdef" / "stored"
"""Files as this project has written them. They must open for good, so never rewrite one."""

WEIGHTS = {
    "conv_w": np.arange(8, dtype=np.float32).reshape(2, 1, 2, 2),
    "conv_b": np.array([1, -100], np.float32),
    "fc_w": np.array([[1, 2], [-3, 4]], np.float32),
    "fc_b": np.array([0.5, 0], np.float32),
}
ANSWER = [[7.5, -21]]
"""For an image of ones: the convolution gives 7 and -78, and the Relu 7 and 0."""

NUMBER_TYPES = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 bool".split()  # noqa: SIM905
EVERY_TYPE = {
    **{name: np.array([[0, 1, 100], [-3, 0, 5]]).astype(name) for name in NUMBER_TYPES},
    "scalar": np.array(2.5, np.float32),
    "empty": np.zeros((0, 3), np.float32),
}


def predict_net():
    return NetDef(
        name="tiny",
        op=[
            make_operator("Conv", ["data", "conv_w", "conv_b"], ["conv"], kernel=2),
            make_operator("Relu", ["conv"], ["conv"]),
            make_operator("FC", ["conv", "fc_w", "fc_b"], ["out"]),
        ],
        external_input=["data", *WEIGHTS],
        external_output=["out"],
    )


def init_net(weights=WEIGHTS):
    return InitNet.from_blobs(weights).to_proto()


def answer(model):
    workspace = Workspace()
    workspace.run(model.init.to_proto())
    workspace["data"] = np.ones((1, 1, 2, 2), np.float32)
    workspace.run(model.predict_net)
    return workspace["out"].tolist()


def weights_of(model):
    return {model.init.outline.op[at].output[0]: t for at, t in model.init.tensors.items()}


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, memoryview) and type(array.obj).__name__ == "mmap"


def assert_same_blobs(got, expected):
    assert sorted(got) == sorted(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(got[name], array, strict=True, err_msg=name)
