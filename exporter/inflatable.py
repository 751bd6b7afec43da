"""Inputs in a compact form, with the operator that inflates them. Nothing is ever evaluated."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from interpreter.images import encode_jpeg
from netdef.arguments import make_operator
from netdef.errors import InputError
from netdef.fills import fill_operators
from netdef.limits import check_size
from netdef.proto import OperatorDef, TensorProto
from netdef.tensors import Tensor, as_tensor, describe

MOST_ELEMENTS = 16
"""The most elements that a tensor may have to be bundled without a wrapper."""


class InflatableArg:
    """An input that is stored as an operator call, and computed when it is needed.

    For example, `InflatableArg("ImageDecodeToNCHW", jpeg_bytes, weight, bias)`.
    """

    def __init__(
        self, operator: str, /, *inputs: "ArrayLike | InflatableArg", **arguments: Any
    ) -> None:
        self._operator, self._arguments = operator, arguments
        self._inputs = [x if isinstance(x, InflatableArg) else _own_copy(x) for x in inputs]

    def _operators(self, name: str) -> list[OperatorDef]:
        stored = {f"{name}.{i}": value for i, value in enumerate(self._inputs)}
        inflate = make_operator(self._operator, stored, [name], **self._arguments)
        inflate.device_option.random_seed = zlib.crc32(name.encode())  # the same values each time
        parts = (
            x._operators(blob) if isinstance(x, InflatableArg) else fill_operators(blob, x)
            for blob, x in stored.items()
        )
        return [*(op for part in parts for op in part), inflate]


def bundle_large_tensor(tensor: ArrayLike) -> InflatableArg:
    """An input that is stored whole, whatever its size."""
    return InflatableArg("Copy", tensor)


def bundle_randn(*size: Any) -> InflatableArg:
    """An input of normal random float32 values, which is stored as its shape and a seed."""
    return InflatableArg("GaussianFill", shape=check_size(np.ravel(size)))


def bundle_jpeg_image(rgb_pixels: ArrayLike, quality: int = 90) -> InflatableArg:
    """A photo that is stored as a JPEG, and inflates to float32 [1, 3, H, W] from 0 to 1.

    The pixels are uint8, as [H, W, 3] or as [1, 3, H, W].
    """
    given = np.asarray(rgb_pixels)
    pixels = given[0].transpose(1, 2, 0) if given.ndim == 4 and len(given) == 1 else given
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise InputError(f"expected uint8 pixels, [H, W, 3] or [1, 3, H, W]; got {describe(given)}")
    if not 1 <= quality <= 100:
        raise InputError(f"the quality of a JPEG is from 1 to 100, not {quality}")
    return InflatableArg("DecodeBundledImage", encode_jpeg(pixels, quality))


def compact(tensor: Tensor) -> Tensor | InflatableArg:
    """A lossless compact form. An image with at most 256 levels per channel gets a palette."""
    if tensor.size <= MOST_ELEMENTS or _is_constant(tensor):
        return tensor
    if tensor.dtype == np.float32 and tensor.ndim == 4 and min(tensor.shape[1::2]) <= 4:
        axis = 1 if tensor.shape[1] <= tensor.shape[3] else 3
        channels = np.split(tensor.view(np.uint32), tensor.shape[axis], axis)
        palettes = list(map(np.unique, channels))
        if max(map(len, palettes)) <= 256:
            codes = np.concatenate([*map(np.searchsorted, palettes, channels)], axis)
            starts = np.cumsum([0, *map(len, palettes[:-1])], dtype=np.int32)
            wide = InflatableArg("Cast", codes.astype(np.uint8), to=TensorProto.INT32)
            places = InflatableArg("Add", wide, starts, broadcast=1, axis=axis)
            return InflatableArg("Gather", np.concatenate(palettes).view(np.float32), places)
    return bundle_large_tensor(tensor)


def inflating_operators(name: str, value: ArrayLike | InflatableArg) -> list[OperatorDef]:
    """Operators that leave `value` in the blob `name`, if it is compact or is wrapped."""
    if isinstance(value, InflatableArg):
        return value._operators(name)
    tensor = as_tensor(value)
    if tensor.size <= MOST_ELEMENTS:
        return fill_operators(name, tensor)
    if _is_constant(tensor):
        shape = np.array(tensor.shape, np.int64)
        return InflatableArg("Expand", tensor.flat[:1], shape)._operators(name)
    raise InputError(
        f"{name} is {describe(tensor)}, with {tensor.size} elements and {tensor.nbytes:,} bytes, "
        "which would swell the model; wrap it in bundle_large_tensor, or use bundle_jpeg_image "
        "or bundle_randn"
    )


def _own_copy(value: ArrayLike) -> Tensor:
    return np.frombuffer(value, np.uint8) if isinstance(value, bytes) else as_tensor(value).copy()


def _is_constant(tensor: Tensor) -> bool:
    """Whether all elements have the same bits, which handles NaN and signed zeros."""
    bits = tensor.view(f"u{tensor.itemsize}") if tensor.dtype.kind == "f" else tensor
    return bool((bits == bits.flat[0]).all())
