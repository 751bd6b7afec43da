from collections import Counter

import numpy as np
import pytest

from netbrew import data
from netbrew.data import Compose, Concatenate, Duplicate, Fill, Mask, OneHot, PadEnd, Relational
from tests.support.photos import photo


def double(x):
    return x + x


def mapped(values, operations, inputs=("a",), outputs=None):
    source = data.NumpySlicesDataset(values, inputs, shuffle=False)
    return [[value.tolist() for value in row] for row in source.map(operations, inputs, outputs)]


@pytest.mark.parametrize("wrap", [list, Compose, lambda steps: [Compose([Compose(steps)])]])
@pytest.mark.parametrize(
    ("values", "steps", "expected"),
    [
        ([[5, 0], [3, 4]], [Fill(7)], [[7, 7], [7, 7]]),
        ([[5, 6]], [Duplicate(), Concatenate()] * 2, [[5, 6] * 4]),
        ([2, 0], [OneHot(3), data.TypeCast(np.int32)], [[0, 0, 1], [1, 0, 0]]),
        ([2, 0], [Compose([OneHot(3)]), double], [[0, 0, 2], [2, 0, 0]]),
        ([1], [OneHot(3), Mask(Relational.EQ, 1)], [[False, True, False]]),
        ([1], [OneHot(2), double, Fill(3), double], [[6, 6]]),
        ([[4, 5]], [PadEnd([3], -1), double], [[8, 10, -2]]),
        ([[2, 3]], [double, lambda x: (x, x * x), lambda *xs: np.stack(xs)], [[[4, 6], [16, 36]]]),
    ],
)
def test_transforms_and_functions_chain(wrap, values, steps, expected):
    assert mapped(values, wrap(steps)) == [[row] for row in expected]


@pytest.mark.parametrize(
    ("steps", "outputs", "expected"),
    [
        ([lambda x, y: y], ["c"], [[5]]),
        ([lambda x, y: x, double], ["c"], [[4]]),
        ([lambda x, y: x, lambda x: (x, x * 3)], ["c", "d"], [[2], [6]]),
        ([lambda x, y: (x, x + y), lambda x, y: (x, y * 2)], ["c", "d"], [[2], [14]]),
        ([lambda x, y: x + y, PadEnd([2], -1)], ["c"], [[7, -1]]),
    ],
)
def test_the_number_of_columns_may_change(steps, outputs, expected):
    for operations in (steps, Compose(steps)):
        assert mapped(([[2]], [[5]]), operations, ["a", "b"], outputs) == [expected]


@pytest.mark.parametrize("kind", [Compose, data.RandomApply, data.RandomChoice, data.RandomOrder])
def test_mistakes_are_named(kind):
    with pytest.raises(TypeError, match=r"transforms\[1\] is not callable"):
        kind([double, 1])
    with pytest.raises(TypeError, match=r"write Decode\(\.\.\.\)"):
        kind([data.Decode])
    with pytest.raises(ValueError, match="transforms list is empty"):
        kind([])
    with pytest.raises(TypeError, match=f"{kind.__name__} was called without an image"):
        kind([double])()


@pytest.mark.parametrize(
    ("transform", "shares"),
    [
        (data.RandomApply([double, double], 0.25), {1: 0.75, 4: 0.25}),
        (
            data.RandomChoice([double, Fill(9), Compose([double] * 2)]),
            dict.fromkeys([2, 9, 4], 1 / 3),
        ),
        (data.RandomOrder([double, Fill(9)]), {9: 0.5, 18: 0.5}),
    ],
)
def test_random_containers(transform, shares):
    counts = Counter(int(transform(1)) for _ in range(1000))
    assert {value: n / 1000 for value, n in counts.items()} == pytest.approx(shares, abs=0.05)


@pytest.mark.parametrize("interpolation", data.Inter)
@pytest.mark.parametrize("crop", [9, (16, 4), (17, 30)])
def test_a_fused_resize_and_crop_gives_the_same_pixels(interpolation, crop):
    resize, crop = data.Resize(16, interpolation), data.CenterCrop(crop)
    for image in (photo(), photo()[..., 0], data.ToPIL()(photo())):
        np.testing.assert_array_equal(Compose([resize, crop])(image), crop(resize(image)))
