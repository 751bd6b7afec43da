"""Caffe2's messages, and the short names of its device types."""

from netdef.proto.caffe2_pb2 import *  # noqa: F403
from netdef.proto.caffe2_pb2 import DESCRIPTOR as DESCRIPTOR

CPU, CUDA, MKLDNN, OPENGL, OPENCL, IDEEP, HIP = range(7)
COMPILE_TIME_MAX_DEVICE_TYPES = 11
