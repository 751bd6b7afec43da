from itertools import combinations

import numpy as np
import pytest

from predictor.plan.builder import Options
from predictor.plan.lower import lower
from predictor.plan.steps import Host, views_of
from tests.support.kernels import Case, normal, random_case
from tests.support.nets import op

RNG = np.random.default_rng(0)


def kernels(plan):
    return [step.kernel for step in plan.calls]


def pointwise(source, result):
    return op("Conv", f"{source} w", result, kernel=1, order="NHWC")


def test_nested_concats_are_written_in_place():
    ops = [
        *(pointwise("x", name) for name in "abc"),
        op("Concat", "a b", "ab sizes", axis=3),
        op("Concat", "ab c", "y sizes", axis=3),
    ]
    case = Case(ops, {"x": normal(RNG, 2, 3, 3, 8)}, {"w": normal(RNG, 8, 1, 1, 8)})
    plan = case.fixed_plan()
    assert (kernels(plan), plan.arena_bytes) == (["conv"] * 3, 0)
    case.check()


def test_a_chain_needs_room_for_two_values():
    ops = [pointwise("x", "y"), *[pointwise("y", "y"), op("Tanh", "y")] * 10]
    x = normal(RNG, 1, 4, 4, 8)
    plan = Case(ops, {"x": x}, {"w": normal(RNG, 8, 1, 1, 8)}).fixed_plan()
    assert plan.arena_bytes == 2 * x.nbytes


def test_a_value_that_is_still_seen_through_a_view_is_not_overwritten():
    ops = [op("Tanh", "x", "a"), op("Transpose", "a", "t"), op("Exp", "a", "e"), op("Sub", "e t")]
    Case(ops, {"x": normal(RNG, 9, 9)}).check()


def test_an_operator_without_a_kernel_is_left_to_the_host():
    case = Case([op("Tanh", "x"), op("NanCheck", "y"), op("Tanh", "y")], {"x": normal(RNG, 5)})
    plan = case.fixed_plan()
    assert [step.node.kind.name for step in plan.body.steps if isinstance(step, Host)] == [
        "Reference"
    ]
    assert kernels(plan) == ["unary"] * 2


@pytest.mark.parametrize("seed", range(10))
def test_buffers_that_are_needed_together_do_not_overlap_at_any_size(seed):
    plan, touched = lower(random_case(seed).graph, Options(threads=2)), {}
    for index, step in enumerate(plan.body.walk()):
        for view in views_of(step):
            touched.setdefault(view.buffer, []).append(index)
    for sizes in np.random.default_rng(seed).integers(1, 60, (3, 4)).tolist():
        values = dict(enumerate(sizes))
        start = {b: plan.scope.evaluate(offset, values) for b, offset in plan.offsets.items()}
        end = {b: start[b] + plan.scope.evaluate(b.nbytes, values) for b in start}
        for a, b in combinations(start, 2):
            if touched[a][0] <= touched[b][-1] and touched[b][0] <= touched[a][-1]:
                assert end[a] <= start[b] or end[b] <= start[a]
        assert max(end.values(), default=0) <= plan.scope.evaluate(plan.arena_bytes, values)
