"""Pooling over regions, against loops over single samples."""

import math
from itertools import product

import numpy as np
import pytest

from tests.support.nets import normal
from tests.support.single import f32, ramp, run_operator
from tests.support.worked import case, check, check_refused, mistake

ROIS = f32([[0, 1, 2, 9, 8], [1, -6, -3, 5, 20], [1, 3, 3, 3.5, 4], [0, 40, 40, 50, 50]])
SETTINGS = {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.5}


def sample(image, y, x):
    height, width = image.shape[1:]
    if not (-1 <= y <= height and -1 <= x <= width):
        return np.zeros(len(image))
    down = np.maximum(1 - abs(np.arange(height) - np.clip(y, 0, height - 1)), 0)
    across = np.maximum(1 - abs(np.arange(width) - np.clip(x, 0, width - 1)), 0)
    return down @ image @ across


def aligned_by_loops(x, sampling_ratio, aligned):
    pooled = np.zeros((len(ROIS), x.shape[1], 2, 3))
    for (i, (owner, *box)), row, column in product(enumerate(ROIS), range(2), range(3)):
        left, top, right, bottom = np.array(box) * 0.5 - 0.5 * aligned
        height, width = max(bottom - top, 1 - aligned) / 2, max(right - left, 1 - aligned) / 3
        down, across = (sampling_ratio or math.ceil(side) for side in (height, width))
        for j, k in product(range(down), range(across)):
            place = (
                top + (row + (j + 0.5) / down) * height,
                left + (column + (k + 0.5) / across) * width,
            )
            pooled[i, :, row, column] += sample(x[int(owner)], *place) / (down * across)
    return pooled


@pytest.mark.parametrize(("sampling_ratio", "aligned"), list(product([0, 2], [0, 1])))
def test_alignment_in_both_orders_and_as_unturned_boxes(sampling_ratio, aligned):
    x, settings = normal(2, 3, 5, 6), {"sampling_ratio": sampling_ratio, "aligned": aligned}
    expected = aligned_by_loops(x, **settings)
    settings |= SETTINGS
    np.testing.assert_allclose(run_operator("RoIAlign", x, ROIS, **settings), expected, atol=1e-5)
    last = run_operator("RoIAlign", np.moveaxis(x, 1, 3), ROIS, order="NHWC", **settings)
    np.testing.assert_allclose(np.moveaxis(last, 3, 1), expected, atol=1e-5)
    owners, starts, ends = np.split(ROIS[:2], [1, 3], axis=1)
    turned = np.hstack([owners, (starts + ends) / 2, ends - starts, 0 * owners])
    result = run_operator("RoIAlignRotated", x, turned, **settings)
    np.testing.assert_allclose(result, expected[:2], atol=1e-5)


@pytest.mark.parametrize(
    "worked",
    [
        case(
            "RoIAlignRotated",
            ramp(1, 1, 2, 2),
            [[1.0, 1, 2, 2, 90]],
            pooled_h=2,
            pooled_w=2,
            aligned=1,
            gives=[[[[2.0, 0], [3, 1]]]],
        ),
        case(
            "RoIPool",
            ramp(1, 1, 4, 4),
            [[0.0, 0, 0, 2.5, 1], [0, 2, 3, 5, 3]],  # 2.5 rounds up; the last bin is outside
            pooled_w=2,
            gives=([[[[5.0, 7]]], [[[15, 0]]]], [[[[5, 7]]], [[[15, -1]]]]),
        ),
        case("RoIPoolF", -1 - ramp(1, 1, 2, 2), [[0.0, 0, 0, 1, 1]], gives=[[[[-1.0]]]]),
        case("RoIAlign", ramp(1, 2, 3, 3), ramp(0, 5), gives=ramp(0, 2, 1, 1)),
    ],
)
def test_worked(worked):
    check(worked)


@pytest.mark.parametrize(
    "worked",
    [
        mistake("RoIAlign", ramp(1, 1, 2, 2), [[1.0, 0, 0, 1, 1]], says="the batch has 1"),
        mistake("RoIAlign", ramp(1, 1, 2, 2), [[0, 0, 1, np.nan]], says="NaN"),
        mistake("RoIAlign", ramp(1, 1, 2, 2), [[0, 0, 1, 1e12]], says="limit"),
        mistake("RoIAlignRotated", ramp(1, 1, 2, 2), [[0, 0, 1e5, 1e5, 0]], says="limit"),
        mistake("RoIAlign", ramp(1, 1, 2, 2), [[1.0, 1, 0, 0]], aligned=1, says="negative"),
        mistake("RoIPool", ramp(1, 1, 2, 2), [[0.0, 0, 1, 1]], pooled_h=0, says="positive"),
    ],
)
def test_refused(worked):
    check_refused(worked)
