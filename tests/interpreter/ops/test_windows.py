"""Convolution and pooling, against loops over single outputs."""

from itertools import product

import numpy as np
import pytest

from interpreter.ops import conv
from netdef.errors import LimitError, OperatorError
from tests.support.single import ramp, run_operator


def random_window(rng, dilated):
    rank = rng.integers(1, 4)
    kernel = rng.integers(1, 4, rank)
    return {
        "kernels": kernel,
        "strides": rng.integers(1, 3, rank),
        "dilations": rng.integers(1, 2 + dilated, rank),
        "pads": rng.integers(0, np.tile(kernel, 2)),
    }


def slide(x, fill, combine, kernels, strides, dilations, pads):
    """combine(patch [N, C, *kernel]) at each place, stacked on the last axes."""
    x = np.pad(x, [(0, 0), (0, 0), *pads.reshape(2, -1).T], constant_values=fill)
    spans = dilations * (kernels - 1) + 1
    counts = (x.shape[2:] - spans) // strides + 1
    places = (np.array(place) * strides for place in product(*map(range, counts)))
    found = [combine(x[(..., *map(slice, at, at + spans, dilations))]) for at in places]
    return np.stack(found, -1).reshape(*found[0].shape, *counts)


def in_both_orders(kind, tensors, expected, **arguments):
    np.testing.assert_allclose(run_operator(kind, *tensors, **arguments), expected, atol=1e-4)
    last = [np.moveaxis(x, 1, -1) if x.ndim > 1 else x for x in tensors]
    result = run_operator(kind, *last, order="NHWC", **arguments)
    np.testing.assert_allclose(np.moveaxis(result, -1, 1), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_conv_and_its_transpose(seed, monkeypatch):
    monkeypatch.setattr(conv, "_PATCH_BYTES", 64 << seed % 12)
    monkeypatch.setattr(conv, "_LEAST_COLUMNS", 1)
    rng = np.random.default_rng(seed)
    window, (group, inner, outer) = random_window(rng, True), rng.integers(1, 4, 3)
    x = rng.standard_normal((3, group * inner, *rng.integers(5, 8, len(window["kernels"]))), "f")
    w = rng.standard_normal((group * outer, inner, *window["kernels"]), "f")
    b = rng.standard_normal(len(w), "f")

    def filtered(patch):
        grouped = patch.reshape(3, group, 1, -1) * w.reshape(group, outer, -1)
        return grouped.sum(-1).reshape(3, -1)

    y = slide(x, 0, filtered, **window)
    in_both_orders("Conv", [x, w, b], y + b.reshape(-1, *[1] * (x.ndim - 2)), group=group, **window)

    # <conv(x), y> = <x, transpose(y)>
    spans = window["dilations"] * (window["kernels"] - 1) + 1
    adjs = (x.shape[2:] + window["pads"].reshape(2, -1).sum(0) - spans) % window["strides"]
    back = run_operator("ConvTranspose", y, w, group=group, adjs=adjs, **window)
    assert np.vdot(x, back) == pytest.approx(np.vdot(y, y), rel=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_pools(seed):
    rng = np.random.default_rng(seed)
    window = random_window(rng, False)
    x = rng.standard_normal((2, 3, *rng.integers(3, 7, len(window["kernels"]))), "f")

    def pooled(fill, function):
        return slide(x, fill, lambda patch: function(patch.reshape(2, 3, -1), -1), **window)

    in_both_orders("MaxPool", [x], pooled(-np.inf, np.max), **window)
    in_both_orders("AveragePool", [x], pooled(np.nan, np.nanmean), **window)
    in_both_orders("AveragePool", [x], pooled(0, np.mean), count_include_pad=1, **window)


@pytest.mark.parametrize(
    ("size", "arguments", "expected"),
    [
        (6, {"kernels": [3], "stride": 2, "legacy_pad": 1}, [2, 4]),
        (6, {"kernels": [3], "stride": 2, "legacy_pad": 2}, [2, 4, 5]),
        (6, {"kernels": [1], "stride": 3, "legacy_pad": 2}, [1, 4]),
        (6, {"kernels": [3], "stride": 2, "legacy_pad": 3}, [2, 4, 5]),
        (2, {"kernels": [3], "stride": 2, "legacy_pad": 3}, [1]),
        (5, {"kernels": [2], "stride": 2, "legacy_pad": 3, "pad": 1}, [0, 2, 4]),
        (6, {"global_pooling": 1, "kernel": 2}, [5]),
        (4, {"kernels": [2], "strides": [1], "stride": 2}, [1, 2, 3]),
    ],
)
def test_where_the_window_lands(size, arguments, expected):
    assert run_operator("MaxPool", ramp(1, 1, size), **arguments).ravel().tolist() == expected


def test_pads_may_crop_all_of_a_transposed_convolution_but_no_more():
    x, w = ramp(1, 1, 1, 3), ramp(1, 1, 2, 2)
    assert run_operator("ConvTranspose", x, w, pads=[1, 0, 1, 0]).shape == (1, 1, 0, 4)
    with pytest.raises(OperatorError, match="crop more than the whole output"):
        run_operator("ConvTranspose", x, w, pads=[2, 0, 1, 0])


def test_an_empty_batch_keeps_the_other_sizes():
    assert run_operator("Conv", ramp(0, 2, 5, 5), ramp(3, 2, 3, 3), kernel=3).shape == (0, 3, 3, 3)
    assert run_operator("MaxPool", ramp(0, 2, 4, 4), kernel=2, stride=2).shape == (0, 2, 2, 2)


@pytest.mark.parametrize(
    ("arguments", "error", "reason"),
    [
        ({"stride": 0}, OperatorError, "stride should be at least 1, but is 0"),
        ({"pad": -1}, OperatorError, "should not be negative"),
        ({"pad": 10**5}, LimitError, "tensor_bytes"),
        ({"pad_t": 1}, OperatorError, "give all of pad_t, pad_l, pad_b, pad_r"),
        ({"dilation": 3}, OperatorError, "larger than the image"),
        ({"kernel": 2}, OperatorError, r"given as \[2, 2\], but the filter's is \[3, 3\]"),
        ({"group": 0}, OperatorError, "group should be at least 1"),
        ({"legacy_pad": 2, "pad": 1}, OperatorError, "works out the pads"),
    ],
)
def test_conv_refuses(arguments, error, reason):
    with pytest.raises(error, match=reason):
        run_operator("Conv", ramp(1, 2, 5, 5), ramp(3, 2, 3, 3), **arguments)
