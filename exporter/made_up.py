"""Inputs on which to try a model that has no real ones."""

from collections.abc import Mapping

import numpy as np

from interpreter.registry import traits_of
from netdef.tensors import Tensor
from predictor.signature import Signature


def made_up_inputs(signature: Signature, likes: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Seeded arrays with the shapes and types of `likes`, which the net is likely to take."""
    random = np.random.default_rng(0)
    feeds = {name: _values(like, random) for name, like in likes.items()}
    image = next((x.shape for x in feeds.values() if x.ndim == 4), None)
    for name in feeds.keys() & signature.image_info:
        if image and feeds[name].shape[-1:] == (3,):
            feeds[name][:] = *(image[2:] if image[1] <= image[3] else image[1:3]), 1
    for op in signature.net.op:
        schema = traits_of(op.type).schema
        roles = {p.name: feeds.get(name) for p, name in zip(schema.inputs, op.input, strict=False)}
        lengths, indices = roles.get("lengths"), roles.get("indices")
        if lengths is not None and indices is not None and lengths.size:
            lengths.flat[:] = np.diff(np.linspace(0, indices.size, lengths.size + 1, dtype=int))
    return feeds


def _values(like: Tensor, random: np.random.Generator) -> Tensor:
    """Random floats or bytes. Other integers are 1, which is a valid index, length and mask."""
    if like.dtype.kind == "f":
        return np.asarray(random.random(like.shape, np.float32), like.dtype)
    if like.dtype in (np.uint8, np.int8):
        return np.asarray(random.integers(256, size=like.shape)).astype(like.dtype)
    return np.ones(like.shape, like.dtype)
