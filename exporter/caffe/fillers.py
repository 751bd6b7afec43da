"""The weights of an untrained layer whose fillers are deterministic."""

from collections.abc import Sequence

import numpy as np

from exporter.caffe.caffe_pb2 import FillerParameter, LayerParameter
from netdef.tensors import Shape, Tensor


def untrained(layer: LayerParameter, likes: Sequence[Tensor | None]) -> list[Tensor]:
    """The fillers' values, or [] if random or all zero, which means that weights are missing."""
    named = {
        field.name: filler
        for settings in (value for _, value in layer.ListFields() if hasattr(value, "ListFields"))
        for field, filler in settings.ListFields()
        if isinstance(filler, FillerParameter)
    }
    bias = named.pop("bias_filler", FillerParameter())
    first = next(iter(named.values()), FillerParameter(value=layer.type == "Normalize"))
    shapes = [like.shape for like in likes if like is not None and like.size]
    arrays = [array for array in map(_filled, (first, bias), shapes) if array is not None]
    is_whole = len(arrays) == len(likes) and len(layer.bottom) == 1
    return arrays if is_whole and (first.value or first.type == "bilinear") else []


def _filled(filler: FillerParameter, shape: Shape) -> Tensor | None:
    if filler.type == "constant":
        return np.broadcast_to(np.float32(filler.value), shape)
    if filler.type != "bilinear" or len(shape) != 4 or shape[2] != shape[3]:
        return None
    side = shape[3]
    ramp = 1 - np.abs(np.arange(side) - (side - 1) / 2) / -(-side // 2)
    return np.broadcast_to(np.outer(ramp, ramp).astype(np.float32), shape)
