"""Counting across runs. A counter is an int64 tensor, so a checkpoint holds it like any other."""

import threading
from collections.abc import Callable

import numpy as np

from interpreter.executor import UNWRITTEN, Context
from interpreter.registry import operator
from interpreter.schema import BoolTensor, FloatTensor, IntTensor
from interpreter.shapes import like_input
from netdef.tensors import Blob, Tensor

_ATOMIC = threading.Lock()

CHANGE_THEIR_INPUT = ("ResetCounter", "CountUp", "CountDown", "ConditionalSetAtomicBool")


def _exchange(context: Context, at: int, given: Tensor, change: Callable[[Tensor], Blob]) -> Tensor:
    """Atomically update an input blob, and return its old value. `given` may be out of date."""
    blobs, name = context.environment.blobs, context.step.inputs[at]
    with _ATOMIC:
        before: Tensor = blobs.get(name, given)
        blobs[name] = np.asarray(change(before), before.dtype)
    return before


def _updated(
    context: Context, given: Tensor, change: Callable[[Tensor], Blob]
) -> tuple[Blob, Tensor]:
    """The new and the old value of the input that follows the mutex. Atomic if it is in place."""
    if context.step.outputs[0] != context.step.inputs[1]:
        return change(given), given
    return UNWRITTEN, _exchange(context, 1, given, change)


@operator(effect="state", accumulates=True)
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
def AtomicIter(mutex: Blob, count: IntTensor, *, context: Context) -> Blob:
    """Add one to a count of iterations, which threads may share."""
    return _updated(context, count, lambda count: Iter(count, context=context))[0]


@operator("AtomicFetchAdd", "AtomicFetchAdd64", effect="state")
def AtomicFetchAdd(
    mutex: Blob, total: IntTensor, increment: IntTensor, *, context: Context
) -> tuple[Blob, Tensor]:
    """Add to a number that threads may share, and give its new and its old value."""
    step = total.dtype.type(increment.item())
    after, before = _updated(context, total, lambda total: total.reshape(()) + step)
    return after, before.reshape(())


@operator
def CreateMutex() -> Tensor:
    """An empty stand-in for a lock, since the atomic operators share one of their own."""
    return np.empty(0, np.int64)


@operator(effect="state")
def CreateCounter(*, init_count: int = 0) -> Tensor:
    """A counter for the other counting operators."""
    return np.array(init_count, np.int64)


@operator(effect="state")
def ResetCounter(counter: IntTensor, *, context: Context, init_count: int = 0) -> Tensor:
    """Set a counter, and give its previous count."""
    return _exchange(context, 0, counter, lambda _: init_count)


@operator(effect="state")
def CountUp(counter: IntTensor, *, context: Context) -> Tensor:
    """Add one to a counter, and give its previous count."""
    return _exchange(context, 0, counter, lambda count: count + 1)


@operator(effect="state")
def CountDown(counter: IntTensor, *, context: Context) -> Tensor:
    """Take one from a counter, and say whether it had already run out."""
    return CheckCounterDone(_exchange(context, 0, counter, lambda count: count - 1))


@operator(effect="state")
def CheckCounterDone(counter: IntTensor) -> Tensor:
    """Whether a counter has run out."""
    return np.asarray(counter <= 0)


@operator("RetrieveCount", "CheckAtomicBool", effect="state")
def RetrieveCount(counter: Tensor) -> Tensor:
    """A counter's count, or a flag's value."""
    return counter


@operator(effect="state")
def CreateAtomicBool() -> Tensor:
    """A flag that threads may share, which starts as false."""
    return np.array(False)


@operator(effect="state")
def ConditionalSetAtomicBool(flag: BoolTensor, condition: BoolTensor, *, context: Context) -> None:
    """Set a flag if the condition holds."""
    _exchange(context, 0, flag, lambda was: was | condition.flat[0])


@operator(shape=like_input, effect="state", accumulates=True)
def Accumulate(x: FloatTensor, *, context: Context, gamma: float = 1.0) -> Tensor:
    """x plus gamma times this operator's previous output, which starts as zeros."""
    total = context.environment.blobs.get(context.step.outputs[0])
    return x + gamma * total if isinstance(total, np.ndarray) and total.shape == x.shape else x
