"""The kernels of detectors, with many boxes, with none, and with numbers that are not finite."""

from contextlib import suppress

import numpy as np
import pytest

from netdef.tensors import Int8Tensor
from predictor.runtime.running import Refused
from tests.support.kernels import Case, needs_library, normal, run
from tests.support.nets import op

pytestmark = needs_library


def boxes_in(rng, *shape, side=40):
    starts = rng.uniform(-4, side, (*shape, 2))
    return np.concatenate([starts, starts + rng.uniform(0, side / 2, starts.shape)], -1, dtype="f")


def regions_in(rng, count, images, side=40):
    owners = np.sort(rng.integers(0, images, count))
    return np.column_stack([owners, boxes_in(rng, count, side=side)]).astype("f")


def tied_scores(rng, *shape):
    return (rng.integers(0, 50, shape) / 50).astype("f")


def proposals(rng):
    images, anchors, height, width = rng.integers(1, [3, 5, 9, 9])
    feeds = {
        "scores": tied_scores(rng, images, anchors, height, width),
        "deltas": normal(rng, images, 4 * anchors, height, width) / 2,
        "im_info": np.float32([[height * 8, width * 8.5, 1.5]] * images),
    }
    arguments = {
        "spatial_scale": 1 / 8,
        "pre_nms_topN": int(rng.choice([0, 30, 6000])),
        "post_nms_topN": int(rng.choice([0, 3, 40])),
        "min_size": float(rng.choice([0, 2, 6])),
        "legacy_plus_one": int(rng.integers(2)),
    }
    ops = [op("GenerateProposals", "scores deltas im_info anchors", "y z", **arguments)]
    return Case(ops, feeds, {"anchors": boxes_in(rng, anchors, side=16)}, ["y", "z"])


def box_transform(rng):
    images, count, classes = rng.integers(1, [3, 9, 40])
    rois = regions_in(rng, count, images)
    feeds = {
        "rois": rois[:, 1:] if images == 1 else rois,
        "deltas": normal(rng, count, 4 * classes) * 8,
        "im_info": rng.uniform([30, 30, 0.5], [60, 60, 2], (images, 3)).astype("f"),
    }
    flags = {name: int(rng.integers(2)) for name in ("apply_scale", "legacy_plus_one")}
    ops = [op("BBoxTransform", "rois deltas im_info", "y z", weights=[10.0, 9, 5, 4], **flags)]
    return Case(ops, feeds, outputs=["y", "z"])


def box_with_nms_limit(rng):
    splits, classes = rng.integers(1, 40, rng.integers(1, 4)), rng.integers(2, 6)
    shared, first, soft, labels, extra = rng.integers(0, 2, 5).tolist()
    count, sets = splits.sum(), 1 if shared else classes - 1 + first
    scores = rng.random((count, classes), "f") if soft else tied_scores(rng, count, classes)
    feeds = {"scores": scores, "boxes": boxes_in(rng, count, sets, side=20).reshape(count, -1)}
    feeds |= {"splits": splits.astype("f")} if len(splits) > 1 else {}
    arguments = {
        "score_thresh": 0.3,
        "detections_per_im": int(rng.choice([-1, 4, 100])),
        "cls_agnostic_bbox_reg": shared,
        "input_boxes_include_bg_cls": first,
        "output_classes_include_bg_cls": labels,
        "legacy_plus_one": extra,
        "soft_nms_enabled": soft,
        "soft_nms_method": str(rng.choice(["linear", "gaussian"])),
        "soft_nms_min_score_thres": 0.2,
    }
    ops = [op("BoxWithNMSLimit", " ".join(feeds), "a b c d e f", **arguments)]
    return Case(ops, feeds, outputs=[*"abcdef"])


def detection_output(rng):
    images, count, classes = rng.integers(1, [3, 60, 5]).tolist()
    shared, encoded, clip = rng.integers(0, 2, 3).tolist()
    priors = np.stack([boxes_in(rng, count) / 40, rng.uniform(0.1, 0.2, (count, 4))], dtype="f")
    feeds = {
        "offsets": normal(rng, images, count * 4 * (1 if shared else classes)) / 5,
        "scores": tied_scores(rng, images, count * classes),
        "priors": priors.reshape(1, 2, -1),
    }
    arguments = {
        "num_classes": classes,
        "share_location": shared,
        "variance_encoded_in_target": encoded,
        "clip": clip,
        "code_type": str(rng.choice(["CORNER", "CENTER_SIZE", "CORNER_SIZE"])),
        "background_label_id": int(rng.integers(-1, 2)),
        "confidence_threshold": 0.2,
        "top_k": int(rng.choice([-1, 9])),
        "keep_top_k": int(rng.choice([-1, 5, 200])),
    }
    return Case([op("DetectionOutput", " ".join(feeds), **arguments)], feeds)


def non_max_suppression(rng, has_least=True):
    images, classes, count = rng.integers(1, [3, 4, 70])
    boxes = boxes_in(rng, images, count, side=12).round()[
        ..., rng.permutation([[0, 1], [2, 3]]).flat
    ]
    feeds = {"boxes": boxes, "scores": tied_scores(rng, images, classes, count)}
    settings = {"most": np.array([rng.choice([2, 30, 2**62])]), "overlap": np.float32([0.4])}
    settings |= {"least": np.float32([0.3])} if has_least else {}
    names, centres = " ".join(feeds | settings), int(rng.integers(2))
    ops = [op("NonMaxSuppression", names, center_point_box=centres)]
    return Case(ops, feeds, settings) if rng.integers(2) else Case(ops, feeds | settings)


def pooling(kind, rng, **arguments):
    images, channels, count = rng.integers(1, [3, 100, 6])
    x, rois = normal(rng, images, channels, 9, 12), regions_in(rng, count, images)
    if kind == "Int8RoIAlign":
        x = Int8Tensor(rng.integers(0, 256, (images, 9, 12, channels), np.uint8), 0.1, 100)
    bins = dict(zip(("pooled_h", "pooled_w"), rng.integers(1, 5, 2).tolist(), strict=True))
    if kind != "RoIPool":
        bins |= {"sampling_ratio": int(rng.integers(3)), "aligned": int(rng.integers(2))}
    ops = [op(kind, "x rois", spatial_scale=0.3, **bins, **arguments)]
    return Case(ops, {"x": x, "rois": rois[:, 1:] if images == 1 else rois})


def roi_align(rng):
    return pooling("RoIAlign", rng)


def roi_align_max(rng):
    return pooling("RoIAlignMax", rng)


def roi_pool(rng):
    return pooling("RoIPool", rng)


def int8_roi_align(rng):
    return pooling("Int8RoIAlign", rng, Y_scale=0.07, Y_zero_point=120)


def keypoints(rng):
    maps = normal(rng, *rng.integers([1, 1, 2, 2], [4, 20, 9, 9]))
    ops = [op("HeatmapMaxKeypoint", "maps boxes", should_output_softmax=int(rng.integers(2)))]
    return Case(ops, {"maps": maps, "boxes": boxes_in(rng, len(maps))})


def non_zero(rng):
    """A feature pyramid, whose levels' regions are put back in order."""
    counts = rng.integers(1, 30, 2)
    feeds = {f"rois{i}": regions_in(rng, n, 2, side=900) for i, n in enumerate(counts)}
    feeds |= {f"scores{i}": tied_scores(rng, n) for i, n in enumerate(counts)}
    arguments = {"rpn_max_level": 3, "rpn_post_nms_topN": int(rng.choice([9, 2000]))}
    ops = [
        op("CollectAndDistributeFpnRpnProposals", " ".join(feeds), "all a b c d e", **arguments),
        op("Concat", "a b c d", "joined sizes", axis=0),
        op("BatchPermutation", "joined e"),
    ]
    return Case(ops, feeds, outputs=["all", *"abcdey"])


COUNTING = [proposals, box_with_nms_limit, detection_output, non_max_suppression, non_zero]
ALL = [*COUNTING, box_transform, roi_align, roi_align_max, roi_pool, int8_roi_align, keypoints]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("make", ALL)
def test_each_kernel_gives_what_its_operator_gives(make, seed):
    make(np.random.default_rng(seed)).check(make.__name__, tolerance=3e-5)


def test_suppression_needs_no_least_score():
    non_max_suppression(np.random.default_rng(0), has_least=False).check("non_max_suppression")


@pytest.mark.parametrize("make", ALL)
def test_wild_numbers_give_a_result_or_a_refusal(make):
    """The sanitizers see whether anything strays."""
    rng = np.random.default_rng(0)
    wild = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e9, -1, 0]
    for _ in range(3):
        case = make(rng)
        for executable in case.executables():
            for share in 0.02, 0.3, 1:
                arrays = [x.copy() for x in case.arrays]
                for x in (x for x in arrays if x.dtype == np.float32 and rng.random() < 0.7):
                    np.copyto(x, rng.choice(wild, x.shape), where=rng.random(x.shape) < share)
                with suppress(Refused):
                    results = run(executable, arrays)
                    assert [y.ndim for y in results] == [y.ndim for y in case.expected]


@pytest.mark.parametrize("make", [roi_align, roi_align_max, roi_pool, int8_roi_align])
@pytest.mark.parametrize(("column", "number"), [(0, 2), (0, -1), (0, np.nan), (3, np.inf)])
def test_a_region_outside_the_batch_or_of_no_finite_size_is_refused(make, column, number):
    case = make(np.random.default_rng(0))
    x, rois = case.arrays
    rois[-1, column] = number
    for executable in case.executables():
        with pytest.raises(Refused):
            run(executable, [x, rois])


def two_stages():
    rng = np.random.default_rng(0)
    ops = [
        op("GenerateProposals", "scores deltas im_info anchors", "rois"),
        op("RoIAlign", "deltas rois", "pooled", pooled_h=2, pooled_w=2, spatial_scale=1 / 16),
        op("FC", "pooled w b", "head"),
        op("Split", "head", "logits moves", split=[3, 12], axis=1),
        op("BBoxTransform", "rois moves im_info", "boxes splits"),
        op("Mul", "logits sureness", "sure", broadcast=1),
        op("BoxWithNMSLimit", "sure boxes splits", "score box label"),
        op("RoIAlign", "deltas box", "masks", spatial_scale=1 / 16),
        op("Sigmoid", "masks"),
    ]
    weights = {
        "anchors": np.float32([[0, 0, 30, 30]]),
        "w": normal(rng, 15, 16),
        "b": normal(rng, 15),
    }
    feeds = {"scores": rng.random((1, 1, 5, 5), "f"), "deltas": normal(rng, 1, 4, 5, 5) / 4}
    return ops, feeds, weights


@pytest.mark.parametrize(("scale", "sureness"), [(1, 0), (99, 1)], ids=["detections", "regions"])
def test_the_graph_for_many_runs_with_no(scale, sureness):
    ops, feeds, weights = two_stages()
    many, none = (
        Case(
            ops,
            {**feeds, "im_info": np.float32([[80, 80, s]]), "sureness": np.float32([sure])},
            weights,
            ["score", "box", "label", "y"],
        )
        for s, sure in ((1, 1), (scale, sureness))
    )
    assert len(many.expected[0]) > 1 and len(none.expected[0]) == 0
    many.check("proposals", "roi_align", "box_transform", "box_with_nms_limit", tolerance=1e-4)
    none.graph = many.graph
    none.check()


@pytest.mark.parametrize("make", [detection_output, non_max_suppression])
def test_the_same_graph_runs_when_no_score_is_high_enough(make):
    case = make(np.random.default_rng(4))
    ops, feeds, weights, _ = case.net
    none = Case(ops, {**feeds, "scores": feeds["scores"] * 0}, weights)
    assert none.expected[0].size < case.expected[0].size
    none.graph = case.graph
    none.check(make.__name__)
