"""Proposals, box changes and suppression."""

import math

import numpy as np
import pytest

from interpreter.ops.detection.boxes import overlaps
from interpreter.ops.detection.suppression import best_first, suppress
from tests.support.single import f32
from tests.support.worked import case, check, check_refused, compute, mistake

IMAGE = [[100.0, 200.0, 1.0]]
SQUARE, NEARLY, ELSEWHERE = [0.0, 0, 10, 10], [0.0, 0, 10, 8], [50.0, 50, 60, 60]
MODERN = {"legacy_plus_one": 0}
ONE_CLASS = [[0.1, 0.6], [0.1, 0.9], [0.1, 0.7]], [NEARLY, SQUARE, ELSEWHERE]
SHARED_BOXES = {"cls_agnostic_bbox_reg": 1, **MODERN}
SMALL, LARGE = [0.0, 0, 0, 100, 100], [1.0, 0, 0, 230, 230]


def empty(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize(
    "worked",
    [
        case(
            "BBoxTransform",
            [[10.0, 10, 30, 20]],
            [[5.0, 0, 5 * math.log(2), 0, 0, 90, 0, 0]],
            IMAGE,
            weights=[10.0, 10, 5, 5],
            **MODERN,
            gives=([[10.0, 10, 50, 20, 10, 100, 30, 100]], [1.0]),
        ),
        case(  # each region has its own image's scale, in whatever order they come
            "BBoxTransform",
            [[1.0, 8, 8, 400, 16], [0, 8, 8, 400, 16]],
            empty(2, 4),
            [[100.0, 200, 1], [100, 200, 2]],
            apply_scale=0,
            gives=([[4.0, 4, 99, 8], [8, 8, 199, 16]], [1.0, 1]),
        ),
        case(
            "BBoxTransform",
            [[50.0, 50, 20, 10, 80]],
            [[0.5, 0, 0, 0, math.radians(30)]],
            IMAGE,
            rotated=1,
            gives=[[60.0, 50, 20, 10, -70]],
        ),
        case("BBoxTransform", empty(0, 5), empty(0, 8), IMAGE, gives=(empty(0, 8), [0.0])),
        case(
            "GenerateProposals",
            [[[[0.2, 0.9, 0.5]]]],
            empty(1, 4, 1, 3),
            IMAGE,
            [[0.0, 0, 32, 32]],
            nms_thresh=0.3,  # neighbours overlap by a third
            **MODERN,
            gives=([[0.0, 16, 0, 48, 32]], [0.9]),
        ),
        case(
            "GenerateProposalsCPP",
            [[[[0.5]]], [[[0.6]]]],
            empty(2, 4, 1, 1),
            [[100.0, 100, 2], [100, 100, 1]],  # at twice the scale, it is too small
            [[0.0, 0, 20, 20]],
            gives=([[1.0, 0, 0, 20, 20]], [0.6]),
        ),
        case(
            "BoxWithNMSLimit",
            *ONE_CLASS,
            **SHARED_BOXES,
            gives=([0.9, 0.7], [SQUARE, ELSEWHERE], [1.0, 1], [2.0], [1, 2], [[0, 2]]),
        ),
        case(
            "BoxWithNMSLimit",
            *ONE_CLASS,
            soft_nms_enabled=1,
            **SHARED_BOXES,
            gives=[0.9, 0.7, 0.6 * (1 - 0.8)],
        ),
        case(
            "BoxWithNMSLimit",
            *ONE_CLASS,
            soft_nms_enabled=1,
            soft_nms_method="gaussian",
            **SHARED_BOXES,
            gives=[0.9, 0.7, 0.6 * math.exp(-(0.8**2) / 0.5)],
        ),
        case("BoxWithNMSLimit", *ONE_CLASS, [1, 2], **SHARED_BOXES, gives=[0.6, 0.9, 0.7]),
        case(  # the best two of all classes, listed class by class
            "BoxWithNMSLimit",
            [[0.0, 0.5, 0.9], [0, 0.4, 0]],
            [SQUARE, ELSEWHERE],
            detections_per_im=2,
            **SHARED_BOXES,
            gives=([0.5, 0.9], [SQUARE, SQUARE], [1.0, 2]),
        ),
        case("BoxWithNMSLimit", empty(0, 2), empty(0, 8), gives=(empty(0), empty(0, 4), empty(0))),
        case(
            "CollectAndDistributeFpnRpnProposals",
            [SMALL, SMALL],
            [LARGE],
            [0.5, 0.1],
            [0.9],
            rpn_max_level=3,
            rpn_post_nms_topN=2,
            roi_max_level=4,
            gives=([LARGE, SMALL], [SMALL], empty(0, 5), [LARGE], [1, 0]),
        ),
        case("BatchPermutation", [1.0, 2, 3], [2, 0, 1], gives=[3.0, 1, 2]),
    ],
)
def test_worked(worked):
    check(worked)


@pytest.mark.parametrize(
    "worked",
    [
        mistake("BBoxTransform", [[3.0, *SQUARE]], empty(1, 4), IMAGE, says="image 3"),
        mistake("BBoxTransform", [SQUARE], empty(1, 4), [[1.0, 1]], says="height, width and scale"),
        mistake("BoxWithNMSLimit", *ONE_CLASS, says=r"shape \[3, 8\]"),
        mistake("BoxWithNMSLimit", *ONE_CLASS, [1, 1], **SHARED_BOXES, says="the 3 regions"),
        mistake("BatchPermutation", [1.0, 2], [0, -1], says="outside"),
    ],
)
def test_refused(worked):
    check_refused(worked)


def test_tied_scores_keep_their_order():
    assert best_first(f32([1, 2, 1, 2, 1]), 3).tolist() == [1, 3, 0]


@pytest.mark.parametrize("most", [0, 5, 100])
def test_suppression_in_blocks_is_the_greedy_one(most):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 100, (400, 2))
    boxes = f32(np.hstack([corners, corners + rng.uniform(5, 30, (400, 2))]))
    table, kept = overlaps(boxes, boxes, 1), []
    for index in range(len(boxes)):
        if all(table[earlier, index] <= 0.3 for earlier in kept):
            kept.append(index)
    assert suppress(boxes, 0.3, 1, most).tolist() == kept[: most or None]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([0, 0, 2, 2, 0], 1),
        ([0, 0, 2, 2, 90], 1),
        ([0, 0, 2, 2, 45], math.sqrt(0.5)),  # they share an octagon
        ([1, 0, 2, 2, 0], 1 / 3),
        ([0, 0, 1, 1, 20], 1 / 4),
        ([2, 0, 2, 2, 0], 0),
    ],
)
def test_rotated_overlap(other, expected):
    pair = f32([[0, 0, 2, 2, 0], other])
    np.testing.assert_allclose(overlaps(pair, pair, 0), [[1, expected], [expected, 1]], atol=1e-6)


def test_angles_turn_anticlockwise_on_the_screen():
    rising, up_right, down_right = [0, 0, 20, 2, 45], [5, -5, 1, 1, 0], [5, 5, 1, 1, 0]
    [found] = overlaps(f32([rising]), f32([up_right, down_right]), 0)
    np.testing.assert_allclose(found, [1 / 40, 0], atol=1e-6)


def test_a_key_point_is_found_between_pixels():
    y, x = np.mgrid[:4, :4]
    heat = f32(3 - (x - 1.25) ** 2 - (y - 2) ** 2)
    [found] = compute("HeatmapMaxKeypoint", heat[None, None], [[10.0, 20, 18, 24]])
    np.testing.assert_allclose(found.ravel(), [10 + 1.75 * 2, 20 + 2.5, 3, 0], atol=1e-5)
