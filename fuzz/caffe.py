"""Checks of the readers of Caffe's two files, and well-formed ones of each."""

import io
from contextlib import suppress
from functools import cache

from exporter.caffe.prototxt import parse_prototxt
from exporter.caffe.translate import translate
from exporter.caffe.weights import Caffemodel, parse_caffemodel
from netdef.errors import NetbrewError
from netdef.model import Model
from tests.support.caffe import Net, caffemodel, small_classifier, small_detector
from tests.support.caffe_layers import COMMON, RARE

_OLD = b"""name: "old" input: "data" input_dim: 1 input_dim: 3 input_dim: 12 input_dim: 12
layers { name: "conv" type: CONVOLUTION bottom: "data" top: "conv" param: "w" blobs_lr: 1
  convolution_param < num_output: 4 kernel_size: 3 weight_filler { type: "bilinear" } > }
layers { name: "data" type: DATA top: "x" top: "label" transform_param { crop_size: 8 } }
layers { type: SOFTMAX_LOSS bottom: "conv" bottom: "label" include: { phase: TEST } } # the end
"""


def _nets() -> list[Net]:
    return [small_classifier(), small_detector(), *(case.net() for case in (*COMMON, *RARE))]


@cache
def _weights() -> Caffemodel:
    layers = {name: [arrays] for net in _nets() for name, arrays in net.weights.items()}
    return parse_caffemodel(io.BytesIO(caffemodel((n, a) for n, [a] in layers.items())), "seeded")


def check_prototxt(data: bytes) -> None:
    """Whatever is translated, with weights or without, is a sound model."""
    prototxt = parse_prototxt(data.decode(errors="replace"), "fuzzed")
    with suppress(NetbrewError):
        Model(*translate(prototxt, _weights()))
    Model(*translate(prototxt, None))


def prototxts() -> list[bytes]:
    return [_OLD, *(net.text.encode() for net in _nets())]


def check_caffemodel(data: bytes) -> None:
    prototxt = parse_prototxt(small_classifier().text, "seeded")
    Model(*translate(prototxt, parse_caffemodel(io.BytesIO(data), "fuzzed")))


def caffemodels() -> list[bytes]:
    return [caffemodel(small_classifier().weights.items(), old) for old in (False, True)]
