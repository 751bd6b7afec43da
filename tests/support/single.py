"""Runs one operator on read-only inputs, and holds its shape rule to the result."""

import numpy as np

from interpreter.executor import Environment, Step
from interpreter.shapes import infer_step, phantom
from netdef.arguments import make_operator
from netdef.tensors import read_only


def f32(values):
    return np.array(values, np.float32)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def run_operator(kind, *inputs, outputs=1, seed=0, **arguments):
    names = [f"x{i}" for i in range(len(inputs))], [f"y{i}" for i in range(outputs)]
    step = Step(make_operator(kind, *names, **arguments))
    with np.errstate(all="ignore"):
        results = step.compute([read_only(np.asarray(x)) for x in inputs], Environment(seed=seed))
    inferred = infer_step(step, [phantom(x.shape, x.dtype) for x in map(np.asarray, inputs)])
    for like, result in zip(inferred or (), results, strict=False):
        assert (like.shape, like.dtype) == (result.shape, result.dtype)
    return results[0] if outputs == 1 else results
