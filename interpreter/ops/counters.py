"""Counting across runs. A counter is an int64 tensor, so a checkpoint holds it like any other."""

import numpy as np

from interpreter.executor import Context
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.shapes import like_input
from netdef.tensors import Blob, Tensor


@operator(effect="state")
def Iter(count: IntTensor | None = None, *, context: Context) -> Tensor:
    """Add one to a count of iterations. With no input, the count is its own output, from 0."""
    if count is None:
        count = context.environment.blobs.get(context.step.outputs[0])
    if count is None:
        count = np.zeros(1, np.int64)
    if count.size != 1 or count.item() < 0:
        raise ValueError("the count should be one number, and not negative")
    return np.asarray(count + count.dtype.type(1))


@operator(shape=lambda mutex, count: like_input(count), effect="state")
def AtomicIter(mutex: Blob, count: IntTensor, *, context: Context) -> Tensor:
    """Add one to a count of iterations."""
    return Iter(count, context=context)


@operator
def CreateMutex() -> Tensor:
    """An empty stand-in for a lock, since a net's operators run one at a time."""
    return np.empty(0, np.int64)


@operator(effect="state")
def CreateCounter(*, init_count: int = 0) -> Tensor:
    """A counter for the other counting operators."""
    return np.array(init_count, np.int64)


def _exchange(context: Context, counter: Tensor, value: int) -> Tensor:
    """Give the input blob a new count, and return its old one."""
    context.environment.blobs[context.step.inputs[0]] = np.array(value, np.int64)
    return counter


@operator(effect="state")
def ResetCounter(counter: IntTensor, *, context: Context, init_count: int = 0) -> Tensor:
    """Set a counter, and give its count before that."""
    return _exchange(context, counter, init_count)


@operator(effect="state")
def CountUp(counter: IntTensor, *, context: Context) -> Tensor:
    """Add one to a counter, and give its count before that."""
    return _exchange(context, counter, counter.item() + 1)


@operator(effect="state")
def CountDown(counter: IntTensor, *, context: Context) -> Tensor:
    """Take one from a counter, and say whether it had already run out."""
    return CheckCounterDone(_exchange(context, counter, counter.item() - 1))


@operator(effect="state")
def CheckCounterDone(counter: IntTensor) -> Tensor:
    """Whether a counter has run out."""
    return np.asarray(counter <= 0)


@operator(effect="state")
def RetrieveCount(counter: IntTensor) -> Tensor:
    """A counter's count."""
    return counter


@operator(shape=like_input, effect="state")
def Accumulate(x: FloatTensor, *, context: Context, gamma: float = 1.0) -> Tensor:
    """x plus gamma times this operator's output as it stands, which starts as zeros."""
    total = context.environment.blobs.get(context.step.outputs[0])
    return x + gamma * total if isinstance(total, np.ndarray) and total.shape == x.shape else x
