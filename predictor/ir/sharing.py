"""A weak cache, so that arrays derived from weights are made once, however many plans use them."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from netdef.tensors import Tensor

Result = TypeVar("Result")

_results: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


def shared(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, or the earlier result if anything still holds that.

    Arrays count as equal only if they are the same object, and must never change. The result must
    take a weak reference, as an array or a dataclass does and a tuple does not.
    """
    key = (function, *(_Same(a) if isinstance(a, np.ndarray) else a for a in arguments))
    result: Result | None = _results.get(key)
    if result is None:
        result = function(*arguments)
        if not any(result is argument for argument in arguments):  # its key would keep it alive
            result = _results.setdefault(key, result)  # another thread may have been quicker
    return result


class _Same:
    """An array as a key, by identity. Holding it stops another array from reusing its id."""

    def __init__(self, array: Tensor) -> None:
        self.array = array

    def __hash__(self) -> int:
        return id(self.array)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.array is self.array
