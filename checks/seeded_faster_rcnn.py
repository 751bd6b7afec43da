"""The zoo's Faster R-CNN, which comes without weights."""

import re

import numpy as np
from google.protobuf import text_format

from benchmarks.shared import SHARED
from netdef.arguments import arguments_of
from netdef.init_net import InitNet
from netdef.model import Model
from netdef.proto import NetDef

WIDTHS = {"conv1": 64, "conv_rpn": 1024, "rpn_cls_logits": 15, "rpn_bbox_pred": 60}
WIDTHS |= {"cls_score": 81, "bbox_pred": 324}
PROPOSALS = 12  # each goes through ResNet-50's last stage


def width_of(layer):
    if block := re.fullmatch(r"res(\d)_\d+_branch(\w+)", layer):
        return (16 << int(block[1])) * (4 if block[2] in ("1", "2c") else 1)
    return WIDTHS[layer]


def faster_rcnn():
    """The model, and inputs for it."""
    net = text_format.Merge((SHARED / "zoo/faster_rcnn/predict_net.pbtxt").read_text(), NetDef())
    random, channels, weights = np.random.default_rng(0), {"data": 3}, {}
    for op in net.op:
        width = channels.get(op.input[0])
        if op.type in ("Conv", "FC"):
            layer, kernel = op.input[1].removesuffix("_w"), arguments_of(op).get("kernel")
            shape = (width_of(layer), width, *([kernel] * 2 if kernel else []))
            gain = (0.3 if "bbox" in layer else 3 if layer == "cls_score" else 1) / np.prod(
                shape[1:]
            ) ** 0.5
            weights[op.input[1]] = random.normal(0, gain, shape).astype(np.float32)
            weights[op.input[2]], width = np.zeros(shape[0], np.float32), shape[0]
        channels[op.output[0]] = width
        for argument in op.arg:
            if argument.name == "post_nms_topN":
                argument.i = PROPOSALS
    sides = [(size * ratio, size / ratio) for size in 32 << np.arange(5) for ratio in (0.7, 1, 1.4)]
    weights["anchor"] = np.hstack([8 - np.array(sides) / 2, 7 + np.array(sides) / 2]).astype("f")
    inputs = {
        "data": random.standard_normal((1, 3, 128, 160), np.float32),
        "im_info": np.array([[128, 160, 1]], np.float32),
    }
    return Model(InitNet.from_blobs(weights).to_proto(), net), inputs
