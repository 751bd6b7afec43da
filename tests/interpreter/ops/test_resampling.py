"""Resizing, patches, and the style nets' packing of pixels."""

from itertools import product

import numpy as np
import pytest

from interpreter.workspace import Workspace
from netdef.dataflow import STYLIZER_NOISE
from tests.support.nets import normal, op
from tests.support.single import f32, ramp, run_operator
from tests.support.worked import case, check, check_refused, mistake

SQUARE = ramp(1, 1, 2, 2)
PREPROCESS = op("PackedInt8BGRANHWCToNCHWCStylizerPreprocess", "pixels mean", "y")


@pytest.mark.parametrize(
    "worked",
    [
        case("UpsampleNearest", [[1.0, 2]], gives=[[1.0, 1, 2, 2]] * 2),
        case("UpsampleBilinear", SQUARE, width_scale=1.5, gives=[[[[0, 0.5, 1], [2, 2.5, 3]]]]),
        case("UpsampleBilinear", SQUARE, [1.5, 0.5], gives=[[[[0.0], [1], [2]]]]),
        case(
            "ResizeNearest3D",
            ramp(1, 1, 1, 1, 2),
            temporal_scale=2.0,
            width_scale=1.5,
            gives=[[[[[0.0, 0, 1]]] * 2]],
        ),
        case(
            "SpaceToBatch",
            ramp(1, 1, 2, 4),
            gives=f32([0, 2, 1, 3, 4, 6, 5, 7]).reshape(4, 1, 1, 2),
        ),
        case(
            "SpaceToBatch",
            [[[[5.0]]]],
            pad_t=1,
            pad_r=1,
            gives=f32([0, 0, 5, 0]).reshape(4, 1, 1, 1),
        ),
        case("BatchToSpace", ramp(4, 1, 1, 1), gives=SQUARE),
        case("BatchToSpace", ramp(9, 1, 1, 1), block_size=3, pad=1, gives=[[[[4.0]]]]),
        case("IntegralImage", SQUARE, gives=[[[[0.0, 0, 0], [0, 0, 1], [0, 2, 6]]]]),
        case("Im2Col", SQUARE, kernel=2, kernel_h=1, gives=[[[[0.0], [2]], [[1], [3]]]]),
        case("Im2Col", ramp(1, 2, 2, 2), kernel=2, order="NHWC", gives=ramp(1, 1, 1, 8)),
        case(
            "BRGNCHWCToPackedInt8BGRAStylizerDeprocess",
            f32([-20, 1.9, 300]).reshape(1, 3, 1, 1),
            [10.0, 10, 10],
            gives=np.uint8([[[[0, 11, 255, 255]]]]),
        ),
    ],
)
def test_worked(worked):
    check(worked)


@pytest.mark.parametrize(
    "worked",
    [
        mistake("SpaceToBatch", SQUARE, block_size=3, says="whole blocks"),
        mistake("BatchToSpace", SQUARE, says="multiple of 4"),
        mistake("UpsampleBilinear", SQUARE, width_scale=0.0, says="positive"),
        mistake("UpsampleNearest", SQUARE, scale=10**6, says="limit"),
        mistake("LC", SQUARE, ramp(1, 1, 1, 1, 1, 1), kernel=1, says=r"\[2, 2, 1, 1, 1, 1\]"),
    ],
)
def test_refused(worked):
    check_refused(worked)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_col2im_is_the_transpose_of_im2col(order):
    x, window = normal(2, 5, 6, 7), {"kernel": 2, "stride_h": 2, "dilation": 2, "pad": 1}
    columns = run_operator("Im2Col", x, order=order, **window)
    other = normal(*columns.shape)
    image = run_operator("Col2Im", other, x, order=order, **window)
    assert np.vdot(columns, other) == pytest.approx(np.vdot(x, image), rel=1e-4)


@pytest.mark.parametrize("group", [1, 2])
def test_a_locally_connected_layer_is_another_convolution_at_each_place(group):
    x, filters, bias = normal(2, 4, 4, 5), normal(2, 3, 6, 4 // group, 3, 3), normal(2, 3, 6)
    window = {"kernel": 3, "group": group}
    y = run_operator("LC", x, filters, bias, **window)
    for place in product(range(2), range(3)):
        everywhere = run_operator("Conv", x, filters[place], bias[place], **window)
        np.testing.assert_allclose(y[(..., *place)], everywhere[(..., *place)], atol=1e-5)
    last = np.moveaxis(x, 1, -1), np.moveaxis(filters, 3, -1), bias
    result = run_operator("LC", *last, order="NHWC", **window)
    np.testing.assert_allclose(np.moveaxis(result, -1, 1), y, atol=1e-5)


def test_the_noise_cycles_through_each_image():
    pixels, noise = np.uint8(ramp(2, 2, 3, 4)), f32([0.1, 0.2, 0.3, 0.4, 0.5])
    workspace = Workspace()
    workspace.update({"pixels": pixels, "mean": f32([1, 2, 3]), STYLIZER_NOISE: noise})
    workspace.run(PREPROCESS)
    expected = pixels[..., :3] - f32([1, 2, 3]) + np.resize(noise, (2, 3, 3))
    np.testing.assert_array_equal(workspace["y"], np.moveaxis(expected, 3, 1))


def test_missing_noise_is_drawn_once():
    workspace = Workspace(seed=0)
    workspace.update(pixels=np.zeros((1, 20, 20, 4), np.uint8), mean=f32([0, 0, 0]))
    workspace.run(PREPROCESS)
    first = workspace["y"]
    workspace.run(PREPROCESS)
    np.testing.assert_array_equal(workspace["y"], first)
    assert first.std() == pytest.approx(10, rel=0.15)
