"""The symbols of one trace, what is known of them, and the simplification of their expressions."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from interpreter.symbolic import polynomials
from interpreter.symbolic.polynomials import Terms, collected, constant, scaled
from interpreter.symbolic.sizes import Size, Undecided, hint, key_of, scaled_down, simplified

LARGEST = 2**47
"""The bound on a symbol's magnitude, so that sums of symbols fit in 64 bits."""

Range: TypeAlias = tuple[float, float]
_ANY: Range = (-math.inf, math.inf)

OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "//": lambda a, b: a // b if b else 0,  # a branch that is not taken may divide by zero
    "min": min,
    "max": max,
    "scale": lambda a, bits: scaled_down(a, float(np.int32(bits).view(np.float32))),
}


class Atom(NamedTuple):
    """A variable of the polynomials: a symbol, or an operation that they cannot express."""

    operation: str
    """One of `OPERATIONS`, or empty for a symbol."""
    operands: tuple[int, ...]
    hint: int
    symbols: frozenset[int]
    origin: Hashable = None
    """For a symbol that depends on the data, where it comes from."""


class Scope:
    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        self.guards: list[Size] = []
        """Sizes that must not be negative."""
        self._names: dict[int, str] = {}
        self._sizes: dict[Terms, Size] = {}
        self._operations: dict[Hashable, int] = {}
        self._results: dict[Hashable, Any] = {}
        self._ranges: dict[int, Range] = {}  # each atom's range, derived from its operands
        self._facts: dict[Terms, Range] = {}  # ranges implied by guards
        self._equal: dict[int, int] = {}  # the expression that guards prove a symbol equal to

    def symbol(self, hint: int, origin: Hashable = None, low: int = 0, high: int = LARGEST) -> Size:
        number = len(self.atoms)
        self.atoms.append(Atom("", (), hint, frozenset([number]), origin))
        self._names[number] = f"s{len(self._names)}"
        symbol = self.variable(number)
        self.guard(symbol - low)
        self.guard(high - symbol)
        return symbol

    @contextmanager
    def region(self, guards: list[Size]) -> Iterator[None]:
        """Enter a part of a net that may not run. Its guards, and what they imply, stay local."""
        outer = self.guards, self._facts, self._equal
        self.guards, self._facts, self._equal = guards, self._facts.copy(), self._equal.copy()
        for guard in guards:  # those from an earlier visit
            self._learn(guard)
        try:
            yield
        finally:
            self.guards, self._facts, self._equal = outer
            self._results.clear()
            self._ranges.clear()

    # Guards

    def checkpoint(self) -> Callable[[], None]:
        """A function that drops the guards added from here on, for when nothing relies on them."""
        count, facts, equal = len(self.guards), self._facts.copy(), self._equal.copy()

        def take_back() -> None:
            del self.guards[count:]
            self._facts, self._equal = facts, equal
            self._results.clear()
            self._ranges.clear()

        return take_back

    def guard(self, size: int) -> None:
        """Assume that a size is not negative, and record a guard unless that is known."""
        if not isinstance(size, Size) or self.range_of(size)[0] >= 0:
            return
        self.guards.append(size)
        self._learn(size)

    def _learn(self, size: Size) -> None:
        factor, part, offset = polynomials.split(size.terms)
        low, high = self._facts.get(part, _ANY)
        bound = offset // abs(factor)
        self._facts[part] = (max(low, -bound), high) if factor > 0 else (low, min(high, bound))

    def guard_zero(self, size: Size) -> None:
        """Assume that a size is zero, and eliminate its newest symbol if that can be solved for."""
        self.guard(size)
        self.guard(-size)
        coefficient = dict(size.terms).get((size.newest,), 0)
        rest = size - self.variable(size.newest) * coefficient
        if coefficient and (not isinstance(rest, Size) or rest.newest < size.newest):
            solution = polynomials.exact_quotient(_terms(rest), constant(-coefficient))
            if solution is not None:
                self._equal[size.newest] = self._size(solution)
                self._results.clear()

    def range_of(self, size: int) -> Range:
        if not isinstance(size, Size):
            return size, size
        factor, part, offset = polynomials.split(size.terms)
        low: float = 0
        high: float = 0
        for monomial, coefficient in part:
            term: Range = coefficient, coefficient
            for number in monomial:
                term = _times(term, self._range_of_atom(number))
            low, high = low + term[0], high + term[1]
        low, high = _times((factor, factor), _within((low, high), self._facts.get(part, _ANY)))
        return low + offset, high + offset

    def _range_of_atom(self, number: int) -> Range:
        if number not in self._ranges:
            operation, operands, *_ = self.atoms[number]
            self._ranges[number] = _range_after(operation, *map(self.range_of, operands))
        return _within(self._ranges[number], self._facts.get((((number,), 1),), _ANY))

    # Arithmetic

    def apply(self, operation: str, a: int, b: int) -> Any:
        key = operation, key_of(a), key_of(b)
        result = self._results.get(key)
        if result is None:
            result = self._computed(operation, simplified(a), simplified(b))
            if not isinstance(result, Undecided):  # a later guard may decide it
                self._results[key] = result
        return result

    def simplified(self, size: Size) -> int:
        if self._equal.keys().isdisjoint(size.symbols):
            return size
        if size.key not in self._results:
            terms: Terms = ()
            for monomial, coefficient in size.terms:
                term = constant(coefficient)
                for number in monomial:
                    term = polynomials.product(term, _terms(self._simplified_atom(number)))
                terms += term
            self._results[size.key] = self._size(collected(terms))
        result: int = self._results[size.key]
        return result

    def _simplified_atom(self, number: int) -> int:
        operation, operands, *_ = self.atoms[number]
        if operation:
            result: int = self.apply(operation, *operands)
            return result
        return simplified(self._equal[number]) if number in self._equal else self.variable(number)

    def _computed(self, operation: str, a: int, b: int) -> Any:
        match operation:
            case "+":
                return self._size(collected(_terms(a) + _terms(b)))
            case "-":
                return self._size(collected(_terms(a) + scaled(_terms(b), -1)))
            case "*":
                return self._size(polynomials.product(_terms(a), _terms(b)))
            case "%":
                return a - a // b * b
            case ">":
                return self._computed(">=", a - 1, b)
            case ">=" | "==" | "!=":
                return self._compared(operation, a - b)
        if not (isinstance(a, Size) or isinstance(b, Size)):
            return OPERATIONS[operation](a, b)
        if operation == "//":
            return self._quotient(a, b)
        if operation != "scale":
            low, high = self.range_of(a - b)
            if low >= 0 or high <= 0:
                return a if (low >= 0) == (operation == "max") else b
        return self._atom(operation, a, b)

    def _compared(self, relation: Any, difference: int) -> bool | Undecided:
        low, high = self.range_of(difference)
        if relation == ">=" and (low >= 0 or high < 0):
            return low >= 0
        if relation != ">=" and (low > 0 or high < 0 or low == high):
            return (low == high == 0) == bool(relation == "==")
        assert isinstance(difference, Size)
        return Undecided(difference, relation)

    def _quotient(self, a: int, b: int) -> int:
        if isinstance(b, Size):
            exact = polynomials.exact_quotient(_terms(a), b.terms)
            return self._atom("//", a, b) if exact is None else self._size(exact)
        if b < 0:
            return -a // -b
        # Only the remainders of the coefficients stay under the division.
        whole = self._size(collected((monomial, n // b) for monomial, n in _terms(a)))
        rest = self._size(collected((monomial, n % b) for monomial, n in _terms(a)))
        if not isinstance(rest, Size):
            return whole
        factor, part, offset = polynomials.split(rest.terms)
        if (common := math.gcd(factor, b)) > 1:
            reduced = self._size(part) * (factor // common) + offset // common
            return whole + reduced // (b // common)
        if factor == 1 and len(part) == len(part[0][0]) == 1:
            operation, operands, *_ = self.atoms[part[0][0][0]]
            if operation == "//" and not isinstance(operands[1], Size):  # a division of a division
                return whole + (operands[0] + offset * operands[1]) // (operands[1] * b)
        return whole + self._atom("//", rest, b)

    def _atom(self, operation: str, a: int, b: int) -> int:
        number = self._operations.setdefault((operation, key_of(a), key_of(b)), len(self.atoms))
        if number == len(self.atoms):
            symbols = frozenset[int]().union(*(x.symbols for x in (a, b) if isinstance(x, Size)))
            value = OPERATIONS[operation](hint(a), hint(b))
            self.atoms.append(Atom(operation, (a, b), value, symbols))
        return self.variable(number)

    def variable(self, number: int) -> Size:
        size = self._size((((number,), 1),))
        assert isinstance(size, Size)
        return size

    def _size(self, terms: Terms) -> int:
        if not terms or not terms[0][0]:
            return terms[0][1] if terms else 0
        size = self._sizes.get(terms)
        if size is None:
            atoms = self.atoms
            value = sum([n * math.prod([atoms[i].hint for i in monomial]) for monomial, n in terms])
            symbols = frozenset[int]().union(*[atoms[i].symbols for m, _ in terms for i in m])
            size = self._sizes[terms] = Size(self, terms, value, symbols)
        return size

    # Reading sizes

    def evaluate(self, size: int, values: dict[int, int]) -> int:
        """The size's value, given the value of each symbol by its index."""
        if not isinstance(size, Size):
            return size
        total = 0
        for monomial, term in size.terms:
            for number in monomial:
                operation, operands, *_ = self.atoms[number]
                if operation and number not in values:
                    values[number] = OPERATIONS[operation](
                        *(self.evaluate(x, values) for x in operands)
                    )
                term *= values[number]
            total += term
        return total

    def spelled(self, size: Size) -> str:
        def atom(number: int) -> str:
            operation, operands, *_ = self.atoms[number]
            if operation == "//":
                a, b = (f"({x})" if " " in str(x) else str(x) for x in operands)
                return f"({a}//{b})"
            return f"{operation}{operands}" if operation else self._names[number]

        terms = (
            "*".join([*([] if n == 1 and monomial else [str(n)]), *map(atom, monomial[::-1])])
            for monomial, n in size.terms
        )
        return " + ".join(terms).replace("+ -", "- ")


def _terms(size: int) -> Terms:
    return size.terms if isinstance(size, Size) else constant(size)


def _times(a: Range, b: Range) -> Range:
    ends = [x * y if x and y else 0 for x in a for y in b]
    return min(ends), max(ends)


def _within(a: Range, b: Range) -> Range:
    return max(a[0], b[0]), min(a[1], b[1])


def _range_after(operation: str, a: Range = _ANY, b: Range = _ANY) -> Range:
    if operation in ("min", "max"):
        pick = min if operation == "min" else max
        return pick(a[0], b[0]), pick(a[1], b[1])
    if operation and b[0] == b[1] > 0:  # "//" and "scale" are then monotonic in a
        rising = OPERATIONS[operation]
        low, high = (rising(int(end), int(b[0])) if math.isfinite(end) else end for end in a)
        return low, high
    if not operation or a[0] < 0 or b[0] < 0:
        return _ANY
    return 0, a[1] if operation == "//" else math.inf
