"""The values of the argument `legacy_pad`, and the record of Caffe's datasets."""

from enum import IntEnum

from netdef.proto.legacy_pb2 import CaffeDatum as CaffeDatum


class LegacyPadding(IntEnum):
    NOTSET = 0
    VALID = 1
    SAME = 2
    CAFFE_LEGACY_POOLING = 3


NOTSET, VALID, SAME, CAFFE_LEGACY_POOLING = LegacyPadding
