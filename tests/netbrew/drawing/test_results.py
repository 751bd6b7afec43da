import numpy as np
import pytest
from PIL import Image

from netbrew.drawing.results import plot
from netdef.errors import InputError
from netdef.proto import NetDef
from tests.support.nets import op
from tests.support.single import f32

GREY = np.full((1, 3, 100, 120), 100, np.float32)


@pytest.fixture
def picture(tmp_path):
    def draw(outputs, inputs=None, net=None, **options):
        path = tmp_path / "out.png"
        caption = plot(path, net or NetDef(), inputs or {"data": GREY}, outputs, **options)
        with Image.open(path) as image:
            return np.asarray(image), caption

    return draw


def painted(pixels):
    return (pixels != 100).any(axis=2)


def test_a_mask_of_the_detected_class_covers_its_box(picture):
    masks = np.zeros((2, 3, 4, 4), np.float32)
    masks[:, 2, :, :2] = 1  # the left half
    boxes = f32([[10, 10, 70, 70], [80, 80, 110, 95]])
    outputs = {"classes": f32([2, 2]), "boxes": boxes, "scores": f32([0.9, 0.2]), "masks": masks}
    pixels, caption = picture(outputs, labels=["none", "cat", "dog"])
    assert caption.startswith("1 of 2 detections")
    assert painted(pixels)[50, [5, 25, 55, 70]].tolist() == [False, True, False, True]
    assert not painted(pixels)[75:].any()


def test_boxes_on_the_original_photograph_are_scaled_to_the_input(picture):
    net = NetDef(op=[op("BBoxTransform", "rois deltas info", "boxes", apply_scale=0)])
    inputs = {"data": GREY, "info": f32([[100, 120, 2]])}
    pixels, _ = picture({"scores": f32([0.9]), "boxes": f32([[5, 5, 40, 40]])}, inputs, net)
    assert painted(pixels)[60, [40, 80]].tolist() == [False, True]


def test_a_rotated_box_is_drawn_turned(picture):
    pixels, _ = picture({"scores": f32([0.9]), "boxes": f32([[60, 50, 80, 20, 90]])})
    assert painted(pixels)[50, [20, 50, 70, 100]].tolist() == [False, True, True, False]


def test_with_no_detections_the_photograph_is_left_plain(picture):
    pixels, caption = picture({"scores": f32([]), "boxes": np.zeros((0, 4), np.float32)})
    assert caption.startswith("0 of 0") and not painted(pixels).any()


@pytest.mark.parametrize(
    ("image", "bgr", "colour"),
    [
        (np.tile(np.uint8([1, 2, 3, 255]), (1, 8, 8, 1)), True, [3, 2, 1]),
        (np.tile(f32([0, 0.2, 1]).reshape(3, 1, 1), (1, 1, 8, 8)), False, [0, 51, 255]),
        (np.tile(f32([-2, -1, 3]).reshape(3, 1, 1), (1, 1, 8, 8)), False, [0, 51, 255]),
        (np.full((1, 1, 8, 8), 40.0), True, [40, 40, 40]),
    ],
)
def test_an_output_that_is_an_image_is_saved(picture, image, bgr, colour):
    pixels, caption = picture({"y": image}, bgr=bgr)
    assert (pixels.shape, pixels[0, 0].tolist(), caption) == ((8, 8, 3), colour, "the output 'y'")


def test_what_cannot_be_drawn_is_refused(picture, tmp_path):
    with pytest.raises(InputError, match=r"nothing to plot.*float32\[1, 4\]"):
        picture({"probabilities": f32([[0.1, 0.2, 0.3, 0.4]])})
    with pytest.raises(InputError, match="suffix"):
        plot(tmp_path / "out.npz", NetDef(), {}, {"y": GREY})
