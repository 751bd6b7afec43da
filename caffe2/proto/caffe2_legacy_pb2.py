"""The values of the argument `legacy_pad`."""

from enum import IntEnum


class LegacyPadding(IntEnum):
    NOTSET = 0
    VALID = 1
    SAME = 2
    CAFFE_LEGACY_POOLING = 3


NOTSET, VALID, SAME, CAFFE_LEGACY_POOLING = LegacyPadding
