import numpy as np
import pytest

from netdef.errors import NetbrewError
from predictor.plan.memory import Buffer, View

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
    with pytest.raises(NetbrewError, match="safe plan"):
        View(Buffer("arena", 12, INTEGERS), offset, shape, strides)


def test_a_slice_cannot_run_into_the_next_row():
    with pytest.raises(NetbrewError, match="outside its axis"):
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
