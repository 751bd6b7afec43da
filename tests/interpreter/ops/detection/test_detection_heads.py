"""Detectron's own operators, which Caffe2 has only on a GPU, against their formulas."""

from itertools import product
from math import ceil, exp, floor, log

import numpy as np
import pytest

from tests.support.nets import normal
from tests.support.single import f32, ramp, run_operator
from tests.support.worked import case, check, check_refused, mistake

ZEROS = np.zeros((1, 4, 1, 2), np.float32)
LABELS = [[[[2, 0]], [[-1, 1]]]]


@pytest.mark.parametrize(
    "worked",
    [
        case("SpatialNarrowAs", ramp(1, 1, 3, 3), ramp(1, 2, 1), gives=[[[[0.0], [3.0]]]]),
        case("SampleAs", ramp(3, 2), [2, 0, 1], gives=[[0.0, 1.0], [4.0, 5.0]]),
        case("ZeroEven", [1.0, 2.0, 3.0], gives=[0.0, 2.0, 0.0]),
        case(
            "GroupSpatialSoftmax",
            np.log(f32([1, 3, 2, 2])).reshape(1, 4, 1, 1),
            num_classes=2,
            gives=f32([0.25, 0.75, 0.5, 0.5]).reshape(1, 4, 1, 1),
        ),
        case(
            "SmoothL1Loss",
            *([[1.0], [9.0]], [[0.0], [3.0]], [[1.0], [0.5]], [[4.0], [1.0]]),
            beta=2.0,
            scale=10.0,
            gives=10 * (4 * 0.25 + 2) / 2,
        ),
        case(
            "SelectSmoothL1Loss",
            *(ramp(1, 4, 1, 2), [[1.0, 3.0, 5.5, 4.0]], [[0.0, 0.0, 0.0, 1.0]], [2.0]),
            gives=(0.125 + 2.5) / 2,
        ),
        case("SelectSmoothL1Loss", ZEROS, ramp(0, 4), ramp(0, 4), [0.0], gives=0.0),
        case("SigmoidCrossEntropyLoss", [0.0, 5.0, -200.0], [0, -1, 1], gives=(log(2) + 200) / 2),
        case("SigmoidCrossEntropyLoss", [0.0, 0.0], [0, 1], normalize=0, gives=2 * log(2)),
        case("SigmoidCrossEntropyLoss", [1.0], [-1], gives=0.0),
        case("PoolPointsInterp", ramp(1, 1, 2, 2), [[0.0, 0.5, 1.0]], gives=[[2.5]]),
    ],
)
def test_worked(worked):
    check(worked)


@pytest.mark.parametrize(
    "worked",
    [
        mistake("SpatialNarrowAs", ramp(1, 1, 2, 2), ramp(1, 1, 3, 2), says="no higher"),
        mistake("SampleAs", ramp(3, 2), [1], says="3 rows, but 1 labels"),
        mistake("GroupSpatialSoftmax", ZEROS, num_classes=3, says="groups of 3"),
        mistake("SmoothL1Loss", [1.0], [1.0, 2.0], [1.0], [1.0], says="as many elements"),
        mistake("SoftmaxFocalLoss", ZEROS, LABELS, [1.0], num_classes=2, says="from -1 to 1"),
        mistake("PSRoIPool", ZEROS, ramp(0, 5), group_size=3, says="channels"),
    ],
)
def test_refused(worked):
    check_refused(worked)


def focal(p, foreground):
    return -(0.3 if foreground else 0.7) * (1 - p) ** 2 * log(p) * 5 / 4


def test_focal_losses():
    x, labels, count = normal(1, 6, 1, 2), np.array(LABELS, np.int32), f32([4])
    sigmoid = softmax = 0
    for anchor, column in product(range(2), range(2)):
        if (label := labels[0, anchor, 0, column]) >= 0:
            odds = [exp(logit) for logit in x[0, 3 * anchor : 3 * anchor + 3, 0, column]]
            softmax += focal(odds[label] / sum(odds), label > 0)
            for kind, odd in enumerate(odds, 1):
                sigmoid += focal((odd if kind == label else 1) / (1 + odd), kind == label)
    settings = {"num_classes": 3, "gamma": 2.0, "alpha": 0.3, "scale": 5.0}
    for kind, expected in ("SigmoidFocalLoss", sigmoid), ("SoftmaxFocalLoss", softmax):
        assert run_operator(kind, x, labels, count, **settings) == pytest.approx(expected, 1e-5)


def test_each_bin_is_the_mean_of_its_own_channel():
    x, rois = normal(2, 8, 5, 6), f32([[1, 1, 2, 9, 6.6], [0, -4, 0, 3, 30], [0, 50, 50, 60, 60]])
    pooled = run_operator("PSRoIPool", x, rois, group_size=2, output_dim=2, spatial_scale=0.5)

    def span(first, last, index):
        start, step = round(first) / 2, (round(last) + 1 - round(first)) / 4
        return slice(max(floor(start + index * step), 0), max(ceil(start + (index + 1) * step), 0))

    for i, kind, row, column in np.ndindex(pooled.shape):
        image, left, top, right, bottom = rois[i]
        plane = x[int(image), 4 * kind + 2 * row + column]
        pixels = plane[span(top, bottom, row), span(left, right, column)]
        assert pooled[i, kind, row, column] == pytest.approx(
            pixels.sum() / max(pixels.size, 1), 1e-4
        )
