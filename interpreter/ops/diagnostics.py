"""Looking at blobs while a net runs: checks, printing and freeing."""

import re
import sys

import numpy as np

from interpreter.executor import Context
from interpreter.gradients import Wiring, set_rule
from interpreter.registry import operator
from interpreter.schema import FloatTensor
from interpreter.shapes import like_input, phantom
from interpreter.symbolic.sizes import is_symbolic
from netdef.tensors import Blob, Tensor, describe


@operator(shape=lambda x, *, run: phantom((), bool) if is_symbolic(x.shape) else run(x))
def IsEmpty(x: Tensor) -> Tensor:
    """Whether a tensor has no elements."""
    return np.array(not x.size)


@operator(shape=lambda *xs, run: run(*xs))
def HasElements(*xs: Tensor) -> Tensor:
    """Whether any of the tensors has an element."""
    return np.array(any(x.size for x in xs))


@operator(effect="state")
def Assert(x: Tensor, *, error_msg: str = "") -> None:
    """Fail unless every element is true."""
    if not x.all():
        reason = f": {error_msg}" if error_msg else ""
        raise ValueError(f"the assertion failed at element {np.argmin(x != 0)}{reason}")


@operator(effect="state")
def EnforceFinite(x: FloatTensor) -> None:
    """Fail if any element is NaN or infinite."""
    if not np.isfinite(x).all():
        place = np.isfinite(x).argmin()
        raise ValueError(f"element {place} is {x.flat[place]}")


@operator(shape=like_input, effect="state")
def NanCheck(x: FloatTensor, *others: Blob) -> Tensor:
    """The first input, unless an element of it is NaN or infinite."""
    EnforceFinite(x)
    return x


set_rule(Wiring("NanCheck"), NanCheck)


def _add_to_file(line: str, suffix: str, context: Context) -> None:
    """Append a line to a file in the workspace's folder that is named after the input blob."""
    environment = context.environment
    if environment.confined or environment.folder is None:
        raise ValueError("a model may not write files; run the net in a workspace")
    name = re.sub(r"[^\w.-]", "_", context.step.inputs[0])
    with (environment.folder / (name + suffix)).open("a", encoding="utf-8") as file:
        print(line, file=file)


@operator(shape=lambda x: phantom((4,), x.dtype), effect="state")
def Summarize(x: FloatTensor, *, context: Context, to_file: bool = False) -> Tensor:
    """The min, max, mean and standard deviation, optionally appended to a file NAME.summary."""
    summary = np.array([x.min(), x.max(), x.mean(), x.std(ddof=min(x.size - 1, 1))], x.dtype)
    if to_file:
        _add_to_file(" ".join(map(str, summary)), ".summary", context)
    return summary


@operator(effect="state")
def Print(
    x: Blob, *, context: Context, limit: int = 0, every_n: int = 1, to_file: bool = False
) -> None:
    """Write a blob's first elements to standard error, or add them to a file NAME.log."""
    runs = context.memory["runs"] = context.memory.get("runs", -1) + 1
    if runs % max(every_n, 1):
        return
    values = ",".join(map(str, x.flat[: limit or 1000])) if isinstance(x, np.ndarray) else ""
    name = context.step.inputs[0]
    line = f"Tensor {name if name.isprintable() else repr(name)} of type {describe(x)}: {values}"
    if to_file:
        _add_to_file(line, ".log", context)
    else:
        print(line, file=sys.stderr)


@operator
def Free(*xs: Blob) -> list[Tensor]:
    """Replace each input with an empty tensor, which releases its memory."""
    return [np.empty(0, getattr(x, "dtype", np.float32)) for x in xs]
