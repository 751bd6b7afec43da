"""Device options in short."""

from caffe2.proto import caffe2_pb2
from caffe2.python import core


def OnGPU(gpu_id: int) -> caffe2_pb2.DeviceOption:
    return core.DeviceOption(caffe2_pb2.CUDA, gpu_id)


def OnCPU() -> caffe2_pb2.DeviceOption:
    return core.DeviceOption(caffe2_pb2.CPU)
