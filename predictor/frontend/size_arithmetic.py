"""Symbolic evaluation of the shape arithmetic that converted models are full of.

A tensor of sizes is an array of objects here, so most operators run on it unchanged.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from interpreter.executor import Environment, Step
from interpreter.ops.elementwise import target_type
from interpreter.symbolic.sizes import Size, maximum, minimum
from interpreter.symbolic.tensors import size_tensor
from netdef.errors import NetbrewError
from netdef.tensors import Blob, Tensor
from predictor.frontend.observations import holds_sizes


def _quotient(a: int, b: int) -> int:
    """Integer division that rounds towards zero, as Div does."""
    if not b:
        raise ValueError("an integer is divided by zero")
    return abs(a) // abs(b) * (1 if (a >= 0) == (b >= 0) else -1)


_COMPARISONS = frozenset({"EQ", "NE", "LT", "LE", "GT", "GE"})
_OF_TWO: dict[str, Callable[[int, int], int]] = {
    "Div": _quotient,
    **dict.fromkeys(("Max", "Maximum"), maximum),
    **dict.fromkeys(("Min", "Minimum"), minimum),
}
_EXTREMES: dict[str, Callable[..., int]] = {"ReduceMax": maximum, "ReduceMin": minimum}
_CHOICES = ("Where", "Select")


def worked_out(step: Step, inputs: Sequence[Any], first_late: int) -> list[Blob] | None:
    """The outputs, if the inputs are short constants and `SymbolicTensor`s with elements.

    Symbols from `first_late` on depend on the data. Comparing those is left to the run unless their
    ranges decide it, since a guard on the answer would fail too often.
    """
    kind, data = step.op.type, _data_of(step, inputs)
    arrays = [getattr(x, "elements", x) for x in inputs]
    are_known = all(isinstance(x, np.ndarray) and type(x) is np.ndarray for x in arrays)
    if not are_known or len({inputs[i].dtype for i in data}) != 1:
        return None
    if not all(holds_sizes(x) or x.dtype == object for x in map(arrays.__getitem__, data)):
        return None
    if any(x.dtype == object for i, x in enumerate(arrays) if i not in data):
        return None
    for position in data:
        arrays[position] = arrays[position].astype(object)
    is_late = any(
        isinstance(size, Size) and size.newest >= first_late for x in arrays for size in x.flat
    )
    dtype, keywords = inputs[data[0]].dtype, step.keywords(Environment())
    keeps_type = step.operator.moves or step.operator.keeps_type or kind in _CHOICES
    try:
        if kind == "Cast" and target_type(keywords["to"]).name in ("int32", "int64"):
            results, dtype = arrays, target_type(keywords["to"])
        elif kind in _OF_TWO and len(arrays) == 2 and arrays[0].size == arrays[1].size == 1:
            shape = max(arrays[0].shape, arrays[1].shape, key=len)
            results = [np.full(shape, _OF_TWO[kind](arrays[0].item(), arrays[1].item()), object)]
        elif kind in _EXTREMES and arrays[0].ndim == 1 and arrays[0].size:
            shape = step.compute([np.zeros(arrays[0].shape, dtype)], Environment())[0].shape
            results = [np.full(shape, _EXTREMES[kind](*arrays[0]), object)]
        elif kind in _COMPARISONS and is_late:
            results = _compared_surely(step, arrays)
        elif (keeps_type and kind not in _OF_TWO) or kind in _COMPARISONS:
            returned = step.operator.function(*arrays, **keywords)
            results = step.results(returned)
        else:
            return None
    except (ValueError, TypeError, NetbrewError):
        return None  # the operator's own rule says what is wrong
    sizes = (x for result in results for x in np.array(result, object).flat)
    if not all(np.iinfo(dtype).min <= size <= np.iinfo(dtype).max for size in sizes):
        return None  # it overflows, which is left to the run
    return [_typed(result, dtype) for result in results]


def _compared_surely(step: Step, arrays: Sequence[Tensor]) -> list[Blob]:
    """Raises ValueError if the answer would need a guard."""
    scope = next(size.scope for x in arrays for size in x.flat if isinstance(size, Size))
    guards, take_back = len(scope.guards), scope.checkpoint()
    results = step.results(step.operator.function(*arrays, **step.keywords(Environment())))
    if len(scope.guards) > guards:
        take_back()
        raise ValueError("only the run can tell")
    return results


def _data_of(step: Step, inputs: Sequence[Any]) -> list[int]:
    """The positions of the inputs that hold data, as opposed to settings such as axes."""
    if step.op.type in _CHOICES:
        return [1, 2]
    has_settings = step.operator.moves and step.operator.keeps_type != "all"
    return [0] if has_settings else [*range(len(inputs))]


def _typed(result: Any, dtype: np.dtype[Any]) -> Tensor:
    if isinstance(result, np.ndarray) and result.dtype != object:
        return result
    return np.asarray(result) if isinstance(result, bool) else size_tensor(result, dtype)
