import numpy as np
import pytest

from interpreter.symbolic.scope import Scope
from predictor.plan.views import Buffer, PlanningError, View

INTEGERS = np.dtype(np.int64)


def elements(view):
    """Which elements of its buffer a view holds."""
    strides = [stride * 8 for stride in view.strides]
    return np.ndarray(view.shape, INTEGERS, np.arange(view.buffer.size), view.offset * 8, strides)


@pytest.mark.parametrize(
    ("offset", "shape", "strides"),
    [(0, (13,), (1,)), (1, (3, 4), (4, 1)), (2, (4,), (-1,)), (-1, (), ()), (0, (-2, -2), (1, 1))],
)
def test_a_view_cannot_leave_its_buffer(offset, shape, strides):
    with pytest.raises(PlanningError, match="safe plan"):
        View(Buffer("arena", 12, INTEGERS), offset, shape, strides).check()


def test_a_view_of_open_sizes_is_guarded_where_it_may_leave_its_buffer():
    scope = Scope()
    rows = scope.symbol(3, low=1)
    Buffer("arena", rows * 4, INTEGERS).view((rows, 4)).check()
    Buffer("arena", 20, INTEGERS).view((rows, 4)).check()
    holds = [all(scope.evaluate(g, {0: n}) >= 0 for g in scope.guards) for n in range(1, 8)]
    assert holds == [True] * 5 + [False] * 2


def test_a_slice_cannot_run_into_the_next_row():
    with pytest.raises(PlanningError, match="outside its axis"):
        Buffer("arena", 12, INTEGERS).view((3, 4)).sliced(0, 0, 1).sliced(1, 2, 3)


@pytest.mark.parametrize("seed", range(40))
def test_views_move_as_numpy_s_do(seed):
    rng = np.random.default_rng(seed)
    view = Buffer("arena", 2 * 4 * 6, INTEGERS).view((2, 4, 6))
    axes = rng.permutation(3) if seed % 2 else range(3)
    axis, step = int(rng.integers(3)), int(rng.choice([1, 2]))
    expected = elements(view).transpose(axes)[(slice(None),) * axis + (slice(1, None, step),)]
    view = view.transposed(*axes).sliced(axis, 1, expected.shape[axis], step)
    np.testing.assert_array_equal(elements(view), expected)

    for shape in (-1,), (len(expected), -1), (-1, 1, expected.shape[2]):
        wanted = expected.reshape(shape)
        reshaped = view.try_reshape(wanted.shape)
        assert (reshaped is not None) == np.shares_memory(wanted, expected)
        if reshaped:
            np.testing.assert_array_equal(elements(reshaped), wanted)
