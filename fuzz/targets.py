"""What is fuzzed, each with well-formed inputs to start from.

A target is given any bytes. It may refuse them with a NetbrewError; anything else is a finding.
"""

import pickle
from collections.abc import Callable
from typing import NamedTuple

from fuzz import caffe, nets, parsers
from netdef.formats import pickles, safetensors


class Target(NamedTuple):
    check: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]


TARGETS = {
    "weights": Target(parsers.check_weight_reader, parsers.init_nets),
    "nets": Target(parsers.check_nets, parsers.either_nets),
    "minidb": Target(parsers.check_minidb, parsers.minidbs),
    "pickle": Target(
        lambda data: dict(pickles.parse(data, "fuzzed")),
        lambda: [pickle.dumps({"blobs": parsers.WEIGHTS, "cfg": {1}}, p) for p in range(6)],
    ),
    "safetensors": Target(
        lambda data: dict(safetensors.parse(memoryview(data), "fuzzed")),
        lambda: [b"".join(safetensors.chunks(parsers.WEIGHTS))],
    ),
    "lmdb": Target(parsers.check_lmdb, parsers.lmdbs),
    "npz": Target(parsers.check_npz, parsers.archives),
    "tfrecord": Target(parsers.check_tfrecord, parsers.tfrecords),
    "prototxt": Target(caffe.check_prototxt, caffe.prototxts),
    "caffemodel": Target(caffe.check_caffemodel, caffe.caffemodels),
    "backends": Target(nets.check_edited_net, nets.unedited_nets),
}
