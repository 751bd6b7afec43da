from itertools import combinations

import numpy as np
import pytest

from predictor.plan.lower import lower
from predictor.plan.steps import Fallback
from tests.support.kernels import Case, normal, random_case
from tests.support.nets import op

RNG = np.random.default_rng(0)


def kernels(plan):
    return [step.kernel for step in plan.steps]


def pointwise(source, result):
    return op("Conv", f"{source} w", result, kernel=1, order="NHWC")


def test_nested_concats_are_written_in_place():
    ops = [
        *(pointwise("x", name) for name in "abc"),
        op("Concat", "a b", "ab sizes", axis=3),
        op("Concat", "ab c", "y sizes", axis=3),
    ]
    case = Case(ops, {"x": normal(RNG, 2, 3, 3, 8)}, {"w": normal(RNG, 8, 1, 1, 8)})
    plan = lower(case.graph)
    assert (kernels(plan), plan.arena_bytes) == (["conv"] * 3, 0)
    case.check()


def test_a_chain_needs_room_for_two_values():
    ops = [pointwise("x", "y"), *[pointwise("y", "y"), op("Tanh", "y")] * 10]
    x = normal(RNG, 1, 4, 4, 8)
    assert (
        lower(Case(ops, {"x": x}, {"w": normal(RNG, 8, 1, 1, 8)}).graph).arena_bytes == 2 * x.nbytes
    )


def test_a_value_that_is_still_seen_through_a_view_is_not_overwritten():
    ops = [op("Tanh", "x", "a"), op("Transpose", "a", "t"), op("Exp", "a", "e"), op("Sub", "e t")]
    Case(ops, {"x": normal(RNG, 9, 9)}).check()


def test_an_operator_without_a_kernel_is_left_to_numpy():
    case = Case([op("Tanh", "x"), op("Sin", "y"), op("Tanh", "y")], {"x": normal(RNG, 5)})
    assert [isinstance(step, Fallback) for step in lower(case.graph).steps] == [False, True, False]


@pytest.mark.parametrize("seed", range(10))
def test_buffers_that_are_needed_together_do_not_overlap(seed):
    plan, touched = lower(random_case(seed).graph, threads=2), {}
    for index, step in enumerate(plan.steps):
        for view in filter(None, step.operands):
            touched.setdefault(view.buffer, []).append(index)
    for a, b in combinations(sorted(plan.offsets, key=plan.offsets.get), 2):
        if touched[a][0] <= touched[b][-1] and touched[b][0] <= touched[a][-1]:
            assert plan.offsets[a] + a.nbytes <= plan.offsets[b]
    assert all(start + b.nbytes <= plan.arena_bytes for b, start in plan.offsets.items())
