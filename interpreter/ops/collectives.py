"""NCCL's collective operations among the devices of one machine, with one input per device."""

import numpy as np

from interpreter.gradients import no_gradient, set_rule
from interpreter.registry import operator
from netdef.tensors import Tensor


@operator
def NCCLAllreduce(*xs: Tensor) -> list[Tensor]:
    """The sum of the inputs, for each device."""
    total = NCCLReduce(*xs)
    return [total.copy() for _ in xs]


@operator
def NCCLReduce(*xs: Tensor) -> Tensor:
    """The sum of the inputs."""
    return np.asarray(np.stack(xs).sum(axis=0, dtype=xs[0].dtype))


@operator
def NCCLBroadcast(*xs: Tensor, root: int = 0) -> list[Tensor]:
    """The input at `root`, for each device."""
    return [xs[root].copy() for _ in xs]


@operator
def NCCLAllGather(*xs: Tensor) -> list[Tensor]:
    """The inputs along a new first axis, for each device."""
    return [np.stack(xs) for _ in xs]


@operator
def NCCLReduceScatter(*xs: Tensor) -> list[Tensor]:
    """The sum of the inputs, of which each device gets its own row."""
    if xs[0].shape[:1] != (len(xs),):
        raise ValueError(f"its inputs should have a row for each of the {len(xs)} devices")
    return list(NCCLReduce(*xs))


set_rule(no_gradient, NCCLAllreduce, NCCLReduce, NCCLBroadcast, NCCLAllGather, NCCLReduceScatter)
