"""Looking at blobs while a net runs: checks, printing and freeing."""

import sys
from pathlib import Path

import numpy as np

from interpreter.executor import Context
from interpreter.registry import operator
from interpreter.schema import FloatTensor
from interpreter.shapes import like_input, phantom
from netdef.tensors import Blob, Tensor, describe


@operator(shape=lambda x, *, run: run(x))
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


@operator(shape=lambda x: phantom((4,), x.dtype))
def Summarize(x: FloatTensor) -> Tensor:
    """The least and the greatest element, the mean, and the sample's standard deviation."""
    return np.array([x.min(), x.max(), x.mean(), x.std(ddof=min(x.size - 1, 1))], x.dtype)


@operator(effect="state")
def Print(
    x: Blob, *, context: Context, limit: int = 0, every_n: int = 1, to_file: bool = False
) -> None:
    """Write a blob's first elements to standard error, or add them to the file NAME.log."""
    runs = context.memory["runs"] = context.memory.get("runs", -1) + 1
    if runs % max(every_n, 1):
        return
    name = context.step.inputs[0]
    values = ",".join(map(str, x.flat[: limit or 1000])) if isinstance(x, np.ndarray) else ""
    line = f"Tensor {name} of type {describe(x)}: {values}\n"
    if not to_file:
        sys.stderr.write(line)
    elif context.environment.confined:
        raise ValueError("a model may not write files")
    else:
        with Path(context.environment.folder or ".", f"{name}.log").open("a") as log:
            log.write(line)


@operator
def Free(*xs: Blob) -> list[Tensor]:
    """Put an empty tensor in place of each input, which releases its memory."""
    return [np.empty(0, getattr(x, "dtype", np.float32)) for x in xs]
