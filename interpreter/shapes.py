"""Shapes and types, worked out without running the net.

A `Phantom` stands for a tensor whose values are not known. An operator's shape rule takes the
operator's inputs, any of which may be phantoms, and returns its outputs as phantoms. Of the
operator's keywords it gets those that it names; the keyword `run` is the operator itself, and
`count()` stands for a size that depends on the data.

The optimiser gives netbrew's own rules `SymbolicTensor`s, whose sizes are expressions. A rule that
is to work on those writes `x.shape[0]` for `len(x)`, and avoids `max` and sets of sizes.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from interpreter.executor import Environment, Step
from interpreter.registry import operators
from interpreter.schema import schema_of
from interpreter.symbolic.sizes import is_symbolic
from interpreter.symbolic.tensors import SymbolicTensor, symbolic
from netdef.dataflow import writes
from netdef.limits import check_size
from netdef.proto import OperatorDef
from netdef.tensors import Blob, Shape, Tensor, array_of

Count: TypeAlias = Callable[[], int]

_SMALL = 256  # elements; tensors this small are computed, since they may hold shapes


class Phantom(np.ndarray[Any, Any]):
    """An array with a shape and a type, which takes no memory and whose values mean nothing."""


class DependsOnData(Exception):
    """The outputs' shapes cannot be known before the values of a tensor are."""

    def __init__(self, tensor: Tensor | None = None) -> None:
        self.tensor = tensor


def phantom(shape: Iterable[int], dtype: DTypeLike = np.float32) -> Tensor:
    sizes = check_size(shape, dtype)
    return symbolic(sizes, dtype) if is_symbolic(sizes) else _phantom(sizes, np.dtype(dtype)).view()


@lru_cache(maxsize=512)
def _phantom(shape: Shape, dtype: np.dtype[Any]) -> Tensor:
    return np.broadcast_to(np.zeros((), dtype), shape).view(Phantom)


def is_phantom(blob: Blob) -> bool:
    return isinstance(array_of(blob), Phantom | SymbolicTensor)


def known(tensor: Tensor) -> Tensor:
    """The tensor, for a rule that needs its values. Raises DependsOnData if they are unknown."""
    if is_phantom(tensor) and getattr(tensor, "elements", None) is None:
        raise DependsOnData(tensor)
    return tensor


def like_input(x: Tensor, *others: Tensor) -> Tensor:
    """The rule of an operator whose output is like its first input."""
    return phantom(x.shape, x.dtype)


def like_operands(dy: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The shape rule of a binary operator's gradient."""
    return like_input(a), like_input(b)


def by_views(x: Tensor, *settings: Tensor, run: Callable[..., Any]) -> Any:
    """The shape rule of an operator that returns a view of its first input, so is cheap to run."""
    by_symbols = any(isinstance(setting, SymbolicTensor) for setting in settings)
    return run(symbolic(x.shape, x.dtype) if by_symbols else like_input(x), *map(known, settings))


def _uncounted() -> NoReturn:
    raise DependsOnData


def apply_rule(step: Step, inputs: Sequence[Blob], count: Count = _uncounted) -> list[Blob]:
    """What the step's shape rule gives. It raises DependsOnData, or the operator's own error."""
    rule, keywords = step.operator.shape, step.keywords(Environment())
    if rule is None:
        raise DependsOnData
    offered = {"count": count, **keywords, "run": partial(step.operator.function, **keywords)}
    named = {keyword.name: offered[keyword.name] for keyword in schema_of(rule).keywords}
    try:
        step.check(inputs)
        return step.results(rule(*inputs, **named))
    except DependsOnData:
        raise
    except Exception as error:
        raise step.failure(error, inputs) from error


def infer_step(step: Step, inputs: Sequence[Blob]) -> list[Blob] | None:
    """The step's outputs, as phantoms or as values; None if only running it can tell."""
    try:
        outputs = apply_rule(step, inputs) if step.operator.shape else None
    except DependsOnData as unknown:
        if unknown.tensor is not None or any(map(is_phantom, inputs)):
            return None
        outputs = None
    computable = not step.operator.effect and not any(map(is_phantom, inputs))
    if computable and all(getattr(b, "size", 0) <= _SMALL for b in (*inputs, *(outputs or ()))):
        with np.errstate(all="ignore"):
            return step.compute(inputs, Environment())
    return outputs


def infer(
    ops: Iterable[OperatorDef],
    given: Mapping[str, Blob],
    after: Callable[[int, list[Blob], list[Blob]], None] | None = None,
) -> dict[str, Blob]:
    """`given`, plus every blob that can be inferred. Raises where an operator would refuse.

    `after` sees the position, inputs and outputs of each operator that could be worked out.
    """
    blobs = dict(given)
    for position, op in enumerate(ops):
        inputs, outputs = [blobs.get(name) for name in op.input], None
        if op.type in operators() and all(blob is not None for blob in inputs):
            outputs = infer_step(Step(op, position), inputs)
        if outputs is None:
            for name in writes(op):
                blobs.pop(name, None)
        else:
            blobs.update(zip(op.output, outputs, strict=True))
            if after:
                after(position, inputs, outputs)
    return blobs
