"""The shapes and types of a net's blobs, without running it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from interpreter.shapes import infer, like_input, phantom
from interpreter.workspace import as_net
from netdef.dataflow import writes
from netdef.proto import OperatorDef, TensorProto
from netdef.tensors import Blob, array_of, code_of, dtype_of, shape_of

_GRADIENT = re.compile(r"(.+)_grad|_(.+)_grad_autosplit_\d+")


def phantoms(shapes: Mapping[Any, Sequence[int]], types: Mapping[Any, int]) -> dict[str, Blob]:
    """Stand-ins for blobs of these shapes, which are float32 unless `types` has a code."""
    return {
        str(name): phantom(shape, dtype_of(types.get(name, TensorProto.FLOAT)))
        for name, shape in shapes.items()
    }


def shapes_and_types(
    nets: Iterable[Any], given: Mapping[str, Blob]
) -> tuple[dict[str, list[int]], dict[str, int]]:
    """The shape and type code of each blob that can be inferred from `given`."""
    blobs = _infer_with_gradients((op for net in nets for op in as_net(net).op), given)
    held = {name: array_of(b) for name, b in blobs.items()}
    tensors = {name: blob for name, blob in held.items() if isinstance(blob, np.ndarray)}
    return (
        {name: list(tensor.shape) for name, tensor in tensors.items()},
        {name: code_of(tensor.dtype) for name, tensor in tensors.items()},
    )


def _infer_with_gradients(ops: Iterable[OperatorDef], given: Mapping[str, Blob]) -> dict[str, Blob]:
    """Infer shapes. Lacking a rule, x_grad gets the shape of x, unless x changed its shape."""
    blobs, resized = dict(given), set[str]()
    for op in ops:
        found = infer([op], {name: blobs[name] for name in op.input if name in blobs})
        for name in writes(op):
            old, new = blobs.pop(name, None), found.get(name)
            if new is None and op.is_gradient_op and (match := _GRADIENT.fullmatch(name)):
                x = None if (source := match[1] or match[2]) in resized else blobs.get(source)
                new = like_input(x) if isinstance(x, np.ndarray) else None
            if new is not None:
                blobs[name] = new
            if old is not None and (new is None or shape_of(old) != shape_of(new)):
                resized.add(name)
    return blobs
