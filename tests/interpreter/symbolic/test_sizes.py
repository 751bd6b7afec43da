import operator

import numpy as np
import pytest

from interpreter.symbolic.scope import Scope
from interpreter.symbolic.sizes import (
    broadcast_shapes,
    fixed,
    maximum,
    minimum,
    same,
    scaled_down,
    simplified,
    surely,
)

ARITHMETIC = (operator.add, operator.sub, operator.mul, maximum, minimum)
DIVISIONS = (operator.floordiv, operator.mod)
COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)


def holds(scope, *values):
    return all(scope.evaluate(guard, dict(enumerate(values))) >= 0 for guard in scope.guards)


def program(seed, sizes):
    """Arithmetic and branches, the same for numbers as for symbols."""
    rng, sizes = np.random.default_rng(seed), list(sizes)
    for _ in range(8):
        a, b = (sizes[index] for index in rng.integers(len(sizes), size=2))
        number, kind, choice = int(rng.integers(1, 7)), rng.integers(4), rng.integers(30)
        if kind == 0:
            sizes.append(DIVISIONS[choice % 2](a, number))
        elif kind == 1:
            sizes.append(a if COMPARISONS[choice % 6](a, b + number - 3) else b - 1)
        else:
            sizes.append(ARITHMETIC[choice % 5](a, b if kind == 2 else number))
    return sizes


@pytest.mark.parametrize("seed", range(60))
def test_a_trace_is_right_for_all_values_that_pass_its_guards(seed):
    scope, rng = Scope(), np.random.default_rng(seed)
    hints = rng.integers(1, 12, 2).tolist()
    traced = program(seed, [scope.symbol(hint, low=1) for hint in hints])
    assert holds(scope, *hints)
    for values in [hints, *rng.integers(1, 12, (20, 2)).tolist()]:
        if holds(scope, *values):
            results = [scope.evaluate(size, dict(enumerate(values))) for size in traced]
            assert results == program(seed, values)


def test_equal_expressions_are_one_size_and_need_no_guard():
    scope = Scope()
    n, m = scope.symbol(9, low=1), scope.symbol(4, low=1)
    before = len(scope.guards)
    assert (n + 1) * (m + 2) - n * m - m - 2 is n * 2
    assert (n * m * 6) // (m * 3) is n * 2
    assert ((n - 1) // 2 + 1 - 1) // 2 + 1 is (n + 3) // 4
    assert n * m > 0 and maximum(n, 0) is n
    assert len(scope.guards) == before


def test_surely_adds_no_guard_and_a_branch_does():
    scope = Scope()
    n = scope.symbol(9)
    assert not surely(n > 4) and holds(scope, 2)
    assert n > 4
    assert surely(n > 4) and not holds(scope, 4) and holds(scope, 5)


def test_a_size_that_is_fixed_or_equal_to_another_is_replaced():
    scope = Scope()
    n, m, k = scope.symbol(6), scope.symbol(6), scope.symbol(2)
    assert n == m and fixed(k) == 2
    assert simplified(m * k) is n * 2


def test_what_a_region_shows_holds_only_inside_it():
    scope, guards = Scope(), []
    n = scope.symbol(9)
    with scope.region(guards):
        assert n == 9 and simplified(n) == 9
    assert guards and holds(scope, 3) and simplified(n) is n


def test_code_that_needs_a_number_fails_loudly():
    n = Scope().symbol(3)
    for use in range, hash, np.zeros:
        with pytest.raises(TypeError):
            use(n)


@pytest.mark.parametrize("scale", [2.0, 1.5, 0.7, 1 / 3])
def test_scaling_rounds_as_float32_does(scale):
    scope = Scope()
    scaled = scaled_down(scope.symbol(10), scale)
    for n in range(200):
        assert scope.evaluate(scaled, {0: n}) == int(np.float32(n) * np.float32(scale))


def test_broadcasting():
    scope = Scope()
    n, m = scope.symbol(5, low=1), scope.symbol(5, low=1)
    assert same(broadcast_shapes((n, 1), (3, 1, m)), (3, n, m)) and holds(scope, 1, 7)
    assert same(broadcast_shapes((n,), (m,)), (n,)) and not holds(scope, 2, 7)
    with pytest.raises(ValueError, match="do not broadcast"):
        broadcast_shapes((n,), (4,))
