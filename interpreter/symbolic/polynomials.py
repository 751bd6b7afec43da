"""Polynomials with integer coefficients, in a canonical form."""

import math
from collections.abc import Iterable
from typing import TypeAlias

Monomial: TypeAlias = tuple[int, ...]
"""The indices of the variables that are multiplied, in descending order. Empty for a constant."""
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]
"""Monomials with their coefficients, in descending order."""


def constant(number: int) -> Terms:
    return (((), number),) if number else ()


def collected(terms: Iterable[tuple[Monomial, int]]) -> Terms:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    return tuple(sorted([term for term in sums.items() if term[1]], reverse=True))


def scaled(terms: Terms, factor: int) -> Terms:
    return tuple([(monomial, n * factor) for monomial, n in terms]) if factor else ()


def product(a: Terms, b: Terms) -> Terms:
    return collected([(tuple(sorted(x + y, reverse=True)), m * n) for x, m in a for y, n in b])


def exact_quotient(a: Terms, b: Terms) -> Terms | None:
    """a / b by long division, or None if that leaves a remainder."""
    quotient: Terms = ()
    while a:
        (monomial, m), (divisor, n) = a[0], b[0]
        if m % n or any(divisor.count(x) > monomial.count(x) for x in divisor):
            return None
        rest = list(monomial)
        for variable in divisor:
            rest.remove(variable)
        term = ((tuple(rest), m // n),)
        quotient, a = quotient + term, collected(a + scaled(product(term, b), -1))
    return quotient


def split(terms: Terms) -> tuple[int, Terms, int]:
    """Write as `factor * part + offset`, where all multiples of a polynomial have the same part."""
    offset = 0 if terms[-1][0] else terms[-1][1]
    variable = terms[:-1] if offset else terms
    factor = math.gcd(*[n for _, n in variable]) * (1 if terms[0][1] > 0 else -1)
    return factor, tuple([(monomial, n // factor) for monomial, n in variable]), offset
