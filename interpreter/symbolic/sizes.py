"""A size as an expression of symbols, with the arithmetic of an int.

Each symbol has a *hint*: its value in the run at hand. A comparison that the symbols' ranges do not
decide is answered from the hints, and the answer is recorded as a *guard*. Whatever was concluded
from sizes then holds for all values of the symbols that pass the guards.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from interpreter.symbolic.polynomials import Terms

if TYPE_CHECKING:
    from interpreter.symbolic.scope import Scope

    _Whole = int  # so that code written for ints type-checks
else:
    _Whole = object


def _arithmetic(operation: str, swap: bool = False) -> Callable[["Size", Any], Any]:
    def method(self: "Size", other: Any) -> Any:
        if type(other) is not int and type(other) is not Size:
            if not isinstance(other, int | np.integer):
                return NotImplemented
            other = int(other)
        apply = self.scope.apply
        return apply(operation, other, self) if swap else apply(operation, self, other)

    return method


class Size(_Whole):
    """A symbolic int. It has no `__index__` or hash, so code that needs a real int fails loudly."""

    def __init__(self, scope: "Scope", terms: Terms, hint: int, symbols: frozenset[int]) -> None:
        self.scope, self.terms, self.hint = scope, terms, hint
        self.symbols, self.newest = symbols, max(symbols)
        """The indices of the symbols that it depends on, and the highest of them."""
        self.key = object()
        """A hashable stand-in, for use as a dictionary key."""

    __add__ = __radd__ = _arithmetic("+")
    __mul__ = __rmul__ = _arithmetic("*")
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", swap=True)
    __floordiv__, __rfloordiv__ = _arithmetic("//"), _arithmetic("//", swap=True)
    __mod__, __rmod__ = _arithmetic("%"), _arithmetic("%", swap=True)
    __ge__, __le__ = _arithmetic(">="), _arithmetic(">=", swap=True)
    __gt__, __lt__ = _arithmetic(">"), _arithmetic(">", swap=True)
    __eq__, __ne__ = _arithmetic("=="), _arithmetic("!=")

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> int:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __repr__(self) -> str:
        return self.scope.spelled(self)


class Undecided:
    """A comparison of a size with zero that depends on the symbols. `bool` of it adds a guard."""

    def __init__(self, difference: Size, relation: Literal[">=", "==", "!="]) -> None:
        self.difference, self.relation = difference, relation

    def __bool__(self) -> bool:
        difference, scope = self.difference, self.difference.scope
        if self.relation == ">=":
            scope.guard(difference if difference.hint >= 0 else -1 - difference)
            return difference.hint >= 0
        if difference.hint:
            scope.guard((difference if difference.hint > 0 else -difference) - 1)
        else:
            scope.guard_zero(difference)
        return (difference.hint == 0) == (self.relation == "==")


def surely(comparison: object) -> bool:
    """Whether a comparison holds for all sizes. This adds no guard, and so suits optimisations."""
    return not isinstance(comparison, Undecided) and bool(comparison)


def same(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two shapes are surely equal."""
    return len(a) == len(b) and all(x is y or surely(x == y) for x, y in zip(a, b, strict=True))


def is_symbolic(sizes: Iterable[object]) -> bool:
    return Size in map(type, sizes)


def is_read(size: int) -> bool:
    """Whether a size depends on the data, and not only on input shapes."""
    return isinstance(size, Size) and size.scope.atoms[size.newest].origin is not None


def hint(size: int) -> int:
    return size.hint if isinstance(size, Size) else size


def key_of(size: int) -> object:
    return size.key if isinstance(size, Size) else size


def simplified(size: int) -> int:
    """The size, without the symbols that guards have since shown to be equal to something else."""
    return size.scope.simplified(size) if isinstance(size, Size) else size


def fixed(size: int) -> int:
    """The size as a plain int, with a guard that it keeps this value."""
    if isinstance(size, Size):
        bool(size == size.hint)
    return hint(size)


def maximum(*sizes: int) -> int:
    """The symbolic maximum. Python's `max` would add a guard on which is the largest."""
    return _extreme("max", sizes)


def minimum(*sizes: int) -> int:
    return _extreme("min", sizes)


def _extreme(operation: str, sizes: Sequence[int]) -> int:
    def of_two(a: int, b: int) -> int:
        either = a if isinstance(a, Size) else b
        if not isinstance(either, Size):
            return max(a, b) if operation == "max" else min(a, b)
        result: int = either.scope.apply(operation, a, b)
        return result

    if len(sizes) > 8:  # by halves, which keeps the expression shallow
        half = len(sizes) // 2
        sizes = _extreme(operation, sizes[:half]), _extreme(operation, sizes[half:])
    return reduce(of_two, sizes)


def ceil_div(size: int, divisor: int) -> int:
    return (size + (divisor - 1)) // divisor


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def scaled_down(size: int, scale: float) -> int:
    """size * scale in float32, rounded down, as the resize operators compute their sizes."""
    single = np.float32(scale)
    if not isinstance(size, Size):
        return int(np.float32(size) * single)
    numerator, denominator = float(single).as_integer_ratio()
    if numerator < 256 and size * numerator < 2**24:  # then float32 is exact
        whole: int = size
        return whole * numerator // denominator
    result: int = size.scope.apply("scale", size, int(single.view(np.int32)))
    return result


def broadcast_shapes(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...]:
    """numpy's rule. Raises ValueError if the shapes do not broadcast."""

    def meet(m: int, n: int) -> int:
        if surely(m == 1) or surely(n == 1):
            return n if surely(m == 1) else m
        if hint(m) == hint(n) and m == n:
            return n if isinstance(m, Size) else m
        one, other = (m, n) if hint(m) == 1 else (n, m)
        if one != 1:
            raise ValueError(f"the shapes {list(a)} and {list(b)} do not broadcast")
        return other

    return tuple(map(meet, (*[1] * (len(b) - len(a)), *a), (*[1] * (len(a) - len(b)), *b)))
