"""Shorthands for device options, and all-reduce."""

from collections.abc import Sequence
from typing import Any

from caffe2.proto import caffe2_pb2
from caffe2.python import core


def OnGPU(gpu_id: int) -> caffe2_pb2.DeviceOption:
    return core.DeviceOption(caffe2_pb2.CUDA, gpu_id)


def OnCPU() -> caffe2_pb2.DeviceOption:
    return core.DeviceOption(caffe2_pb2.CPU)


def Allreduce(
    net: core.Net,
    blobs: Sequence[Any],
    reduced_affix: str = "_reduced",
    gpu_indices: Sequence[int] | None = None,
) -> list[core.BlobReference]:
    """Give each device the sum of the blobs, named as its own blob plus `reduced_affix`."""
    devices = list(map(OnGPU, range(len(blobs)) if gpu_indices is None else gpu_indices))
    if len(devices) != len(blobs):
        raise RuntimeError(f"there are {len(blobs)} blobs, but {len(devices)} gpu_indices")
    total = net.Sum(list(blobs), blobs[0] + reduced_affix, device_option=devices[0])
    others = zip(blobs[1:], devices[1:], strict=True)
    return [total, *(net.Copy(total, b + reduced_affix, device_option=d) for b, d in others)]


Allreduce2 = Allreduce4 = Allreduce4Group2 = Allreduce8 = AllreduceFallback = Allreduce
