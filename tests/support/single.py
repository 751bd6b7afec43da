"""Runs one operator on read-only inputs, and holds its shape rule to the result."""

import numpy as np

from interpreter.executor import Environment
from interpreter.shapes import infer_step, phantom
from netdef.tensors import read_only
from tests.support.worked import step


def f32(values):
    return np.array(values, np.float32)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def run_operator(kind, *inputs, outputs=1, seed=0, **arguments):
    single = step(kind, inputs, outputs, arguments)
    with np.errstate(all="ignore"):
        results = single.compute([read_only(np.asarray(x)) for x in inputs], Environment(seed=seed))
    inferred = infer_step(single, [phantom(x.shape, x.dtype) for x in map(np.asarray, inputs)])
    for like, result in zip(inferred or (), results, strict=False):
        assert (like.shape, like.dtype) == (result.shape, result.dtype)
    return results[0] if outputs == 1 else results
