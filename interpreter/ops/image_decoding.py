"""Operators that decode an image file, given as a vector of its bytes."""

import numpy as np

from interpreter.images import decode_pixels
from interpreter.registry import operator
from interpreter.schema import ByteTensor, FloatTensor
from netdef.limits import check_size
from netdef.tensors import Tensor


@operator
def DecodeBundledImage(encoded: ByteTensor) -> Tensor:
    """Decode an image to float32 RGB of shape [1, 3, height, width], from 0 to 1."""
    return _planes(encoded) / np.float32(255)


@operator
def ImageDecodeToNCHW(encoded: ByteTensor, weight: FloatTensor, bias: FloatTensor) -> Tensor:
    """Decode an image, and give channel c as `weight[c] · rgb + bias[c]`, on pixels of 0 to 255."""
    if weight.ndim != 2 or weight.shape[1] != 3 or bias.shape != weight.shape[:1]:
        raise ValueError("its weight should have the shape [channels, 3] and its bias [channels]")
    planes = _planes(encoded)
    check_size((len(weight), *planes.shape[2:]))
    mixed: Tensor = np.einsum("ck,nkhw->nchw", weight, planes) + bias[:, None, None]
    return mixed.astype(np.float32, copy=False)


def _planes(encoded: Tensor) -> Tensor:
    return np.ascontiguousarray(
        decode_pixels(encoded.tobytes()).transpose(2, 0, 1)[None], np.float32
    )
