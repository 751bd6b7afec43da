"""A small classifier that names an image's strongest colour, if it is given BGR planes."""

import numpy as np

from netbrew import data
from netbrew.model import Model
from netdef.arguments import make_operator
from netdef.init_net import InitNet
from netdef.proto import NetDef

LABELS = ["blue", "green", "red"]
STEPS = [
    data.Decode(),
    data.Resize(10),
    data.CenterCrop(8),
    data.RgbToBgr(),
    data.Normalize([100, 110, 120], [50, 60, 70]),
    data.HWC2CHW(),
]
FLAGS = "--resize 10 --crop 8 --channels bgr --scale 1 --mean 100,110,120 --std 50,60,70"


def plain(colour, height=12, width=16):
    return np.full((height, width, 3), 40 + 180 * (np.array(LABELS[::-1]) == colour), np.uint8)


def model_of(ops, inputs=("data",), **weights):
    """A model with Caffe2's placeholder for each input."""
    blobs = dict.fromkeys(inputs, np.zeros(1, np.float32)) | weights
    net = NetDef(name="colours", op=ops, external_input=blobs, external_output=ops[-1].output[:1])
    return Model(InitNet.from_blobs(blobs), net)


def colour_model(described=True, **changed_weights):
    eye, zeros = np.eye(3, dtype=np.float32), np.zeros(3, np.float32)
    weights = {"conv_w": eye.reshape(3, 3, 1, 1), "conv_b": zeros, "fc_w": 2 * eye, "fc_b": zeros}
    ops = [
        make_operator("Conv", ["data", "conv_w", "conv_b"], ["conv"], kernel=1),
        make_operator("Relu", ["conv"], ["conv"]),
        make_operator("AveragePool", ["conv"], ["pool"], kernel=8),
        make_operator("FC", ["pool", "fc_w", "fc_b"], ["fc"]),
        make_operator("Softmax", ["fc"], ["prob"]),
    ]
    model = model_of(ops, **weights | changed_weights)
    if described:
        model.preprocessing, model.labels = STEPS, LABELS
    return model
