"""Partial evaluation of shape tensors, so that fixed sizes stay known beside symbolic ones."""

from collections.abc import Sequence

import numpy as np

from exporter.onnx.importing.graph import Value
from exporter.onnx.types import Dims
from netdef.tensors import Tensor

_MOST = 32  # elements; anything longer is not a shape


def partly_known(kind: str, inputs: Sequence[Value | None], output: Value) -> Tensor | None:
    """What is known of the elements of a node's output, as an array of `Dim`s."""
    values = [value for value in inputs if value is not None]
    if not output.is_fixed() or output.rank > 1 or all(v.sizes is None for v in values):
        return None
    first, *settings = (elements(value) for value in values)
    constants = [value.array for value in values[1:] if value.array is not None]
    if first is None or first.ndim > 1 or output.dtype != np.int64:
        return None
    if kind in ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze"):
        return first.reshape(output.fixed())
    if kind == "Concat" and all(part is not None for part in settings):
        return np.concatenate([first, *settings])
    if kind == "Gather" and constants:
        return np.array(first[constants[0]], object)
    if kind == "Slice" and len(constants) == len(settings) >= 2:
        start, end, _, step = [*(array.item() for array in constants), 1, 1][:4]
        return first[start:end:step]
    return None


def elements(value: Value) -> Tensor | None:
    """What is known of the elements of a short tensor, as an array of `Dim`s."""
    if value.sizes is not None:
        return value.sizes
    if not value.is_fixed() or np.prod(value.fixed()) > _MOST:
        return None
    return np.full(value.fixed(), None) if value.array is None else value.array.astype(object)


def as_dims(shape: Value) -> Dims | None:
    """The dimensions that a shape tensor describes, as far as they are known."""
    known = elements(shape)
    if known is None:
        return None
    return tuple(None if isinstance(size, int) and size < 1 else size for size in known.flat)
