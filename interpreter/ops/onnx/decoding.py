"""Decoding an image file."""

from typing import Literal

import numpy as np

from interpreter.images import decode_image
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import ByteTensor
from netdef.tensors import Tensor


@operator(caffe2_types=NO_TYPE)
def ImageDecoder(
    encoded: ByteTensor, *, pixel_format: Literal["RGB", "BGR", "Grayscale"] = "RGB"
) -> Tensor:
    """Decode an image to uint8 of shape [height, width, channels]."""
    image = decode_image(encoded.tobytes())
    if pixel_format == "Grayscale":
        return np.array(image.convert("L"))[..., None]
    return np.array(image)[..., :: 1 if pixel_format == "RGB" else -1]
