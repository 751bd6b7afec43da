"""Patterns of nodes, written as the arithmetic that they stand for.

`x * op("sigmoid", x)` matches a product of some value and its sigmoid, in either order. A number
matches a constant that is nearly that. `a | b` matches either.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from predictor.ir.functions import COMMUTATIVE
from predictor.ir.graph import Node, Value

Bindings: TypeAlias = dict[Any, Any]
"""The value or node that each name in a pattern matched. Every matched node is also a key."""

_NEARLY = 2e-6  # exporters write constants with six or seven digits


@dataclass(frozen=True)
class Pattern:
    name: str = ""
    kinds: tuple[str, ...] = ()
    """The names of the kinds of node that may make the value. With none, any value matches."""
    operands: tuple["Pattern", ...] = ()
    """The patterns for the node's first operands."""
    is_constant: bool = False
    number: float | None = None
    alternatives: tuple["Pattern", ...] = ()

    def __add__(self, other: "Operand") -> "Pattern":
        return op("add", self, other)

    def __sub__(self, other: "Operand") -> "Pattern":
        return op("sub", self, other)

    def __mul__(self, other: "Operand") -> "Pattern":
        return op("mul", self, other)

    def __truediv__(self, other: "Operand") -> "Pattern":
        return op("div", self, other)

    def __or__(self, other: "Pattern") -> "Pattern":
        return Pattern(alternatives=(self, other))

    @property
    def roots(self) -> set[str]:
        """The kinds that the last node of a match can have."""
        return {*self.kinds}.union(*(each.roots for each in self.alternatives))

    def matches(
        self, value: Value | None, makers: Mapping[Value, Node], bound: Bindings
    ) -> Iterator[Bindings]:
        if self.alternatives:
            for each in self.alternatives:
                yield from each.matches(value, makers, bound)
        elif value is None:
            return
        elif self.kinds:
            node = makers.get(value)
            if node and node.kind.name in self.kinds and bound.get(self.name or node, node) is node:
                bound = {**bound, node: node, self.name or node: node}
                yield from _all_match(self.operands, node.operands, makers, bound)
                if node.kind.name in COMMUTATIVE and self.operands:
                    yield from _all_match(self.operands, node.operands[::-1], makers, bound)
        elif self.number is not None:
            if (found := scalar(value)) is not None and math.isclose(
                found, self.number, rel_tol=_NEARLY
            ):
                yield bound
        elif bound.get(self.name, value) is value and not (
            self.is_constant and value.constant is None
        ):
            yield {**bound, self.name: value}


Operand: TypeAlias = Pattern | float


def value(name: str) -> Pattern:
    """Matches any value. Every use of one name must match the same value."""
    return Pattern(name)


def constant(name: str) -> Pattern:
    return Pattern(name, is_constant=True)


def op(kinds: str, *operands: Operand, name: str = "") -> Pattern:
    """Matches the output of a node of one of these space-separated kinds."""
    patterns = (x if isinstance(x, Pattern) else Pattern(number=x) for x in operands)
    return Pattern(name, tuple(kinds.split()), tuple(patterns))


def scalar(x: Value) -> float | None:
    """The number in a constant of one float."""
    array = x.constant
    is_scalar = array is not None and array.size == 1 and array.dtype.kind == "f"
    return array.item() if array is not None and is_scalar else None


def _all_match(
    patterns: tuple[Pattern, ...],
    values: list[Value | None],
    makers: Mapping[Value, Node],
    bound: Bindings,
) -> Iterator[Bindings]:
    if not patterns:
        yield bound
    elif values:
        for further in patterns[0].matches(values[0], makers, bound):
            yield from _all_match(patterns[1:], values[1:], makers, further)
