"""The shapes and types of a net's blobs, without running it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from interpreter.shapes import infer, phantom
from interpreter.workspace import as_net
from netdef.proto import TensorProto
from netdef.tensors import Blob, array_of, code_of, dtype_of


def phantoms(shapes: Mapping[Any, Sequence[int]], types: Mapping[Any, int]) -> dict[str, Blob]:
    """Stand-ins for blobs of these shapes, which are float32 unless `types` has a code."""
    return {
        str(name): phantom(shape, dtype_of(types.get(name, TensorProto.FLOAT)))
        for name, shape in shapes.items()
    }


def shapes_and_types(
    nets: Iterable[Any], given: Mapping[str, Blob]
) -> tuple[dict[str, list[int]], dict[str, int]]:
    """The shape and type code of each blob that follows from `given`, without running the nets."""
    blobs = infer((op for net in nets for op in as_net(net).op), given)
    held = {name: array_of(b) for name, b in blobs.items()}
    tensors = {name: blob for name, blob in held.items() if isinstance(blob, np.ndarray)}
    return (
        {name: list(tensor.shape) for name, tensor in tensors.items()},
        {name: code_of(tensor.dtype) for name, tensor in tensors.items()},
    )
