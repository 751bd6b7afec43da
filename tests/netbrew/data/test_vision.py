import numpy as np
import pytest
from PIL import Image

from netbrew import data
from netbrew.data import CenterCrop, Inter, Normalize, Resize, RgbToBgr, resampling
from netdef.errors import InputError, LimitError
from tests.support.photos import encoded, photo

RGB = photo()
CHW = RGB.transpose(2, 0, 1)
SMALL = np.uint8([[0, 255, 10, 90, 33], [200, 7, 130, 64, 250], [18, 99, 241, 3, 77]])

# As MindSpore 2.10 gives them.
RESIZED = {
    ("BILINEAR", (2, 3)): [[98, 40, 86], [68, 213, 86]],
    ("BILINEAR", (1, 7)): [[200, 90, 42, 130, 83, 144, 250]],
    ("NEAREST", (2, 3)): [[0, 255, 90], [200, 7, 64]],
    ("NEAREST", (1, 7)): [[0, 0, 255, 10, 10, 90, 33]],
    ("BICUBIC", (2, 3)): [[106, 33, 91], [59, 220, 78]],
    ("BICUBIC", (1, 7)): [[215, 75, 21, 130, 66, 135, 255]],
    ("AREA", (2, 3)): [[109, 81, 96], [75, 141, 90]],
    ("AREA", (1, 7)): [[133, 107, 90, 90, 76, 114, 178]],
    ("BILINEAR", (5, 2)): [[191, 76], [137, 89], [55, 111], [69, 57], [79, 21]],
}


@pytest.mark.parametrize(("name", "size"), RESIZED)
def test_arrays_are_resized_as_opencv_does(name, size):
    assert Resize(size, Inter[name])(SMALL).tolist() == RESIZED[name, size]


@pytest.mark.parametrize("size", [(5, 7), (24, 32), (25, 300), (1, 1)])
@pytest.mark.parametrize("channels", [1, 3, 256])
def test_resizing_in_c_and_in_numpy_agree(monkeypatch, size, channels):
    noise = np.random.default_rng(0).integers(0, 256, (24, 64, channels), np.uint8)[:, ::2]
    fastest = Resize(size)(noise)
    monkeypatch.setattr(resampling, "_native_kernel", lambda: None)
    np.testing.assert_array_equal(Resize(size)(noise), fastest)


def test_grayscale():
    luma = (RGB @ [0.299, 0.587, 0.114])[..., None]
    np.testing.assert_allclose(data.Grayscale()(RGB), luma, atol=0.51)
    np.testing.assert_allclose(data.Grayscale(3)(data.ToPIL()(RGB)), luma.repeat(3, 2), atol=0.51)


def test_pillow_images_are_resized_as_pillow_does():
    image = Image.fromarray(RGB)
    assert Resize((5, 7))(image) == image.resize((7, 5), Image.Resampling.BILINEAR)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((4, 6, 3), (7, 10, 3)),
        ((4, 3), (9, 7)),
        ((4, 4, 1), (7, 7, 1)),
        ((2, 4, 5, 3), (2, 7, 8, 3)),
    ],
)
def test_one_number_sets_the_short_side(shape, expected):
    for dtype in (np.uint8, np.float32):
        resized = Resize(7)(np.full(shape, 9, dtype))
        assert (resized.shape, resized.dtype) == (expected, dtype)
        np.testing.assert_allclose(resized, 9, rtol=1e-6)


def test_center_crop_cuts_and_pads():
    assert CenterCrop((1, 2))(SMALL).tolist() == [[7, 130]]
    assert np.array(CenterCrop((1, 2))(Image.fromarray(SMALL))).tolist() == [[130, 64]]
    assert CenterCrop((6, 1))(SMALL).ravel().tolist() == [0, 0, 10, 130, 241, 0]


def test_random_resized_crop_keeps_to_its_scale():
    rows, columns = np.indices((60, 60), np.uint8)
    crop = data.RandomResizedCrop(60, (0.25, 0.25), (1, 1), Inter.NEAREST)
    parts = [crop(np.dstack([rows, columns])) for _ in range(20)]
    assert {tuple(part[-1, -1] - part[0, 0]) for part in parts} == {(29, 29)}
    assert len({tuple(part[0, 0]) for part in parts}) > 10
    impossible = data.RandomResizedCrop((30, 60), (1, 1), (2, 2))
    np.testing.assert_array_equal(impossible(rows), rows[15:45])


@pytest.mark.parametrize("image", [RGB, Image.fromarray(RGB)], ids=["array", "pillow"])
def test_flips_and_colour(image):
    np.testing.assert_array_equal(data.RandomHorizontalFlip(1)(image), RGB[:, ::-1])
    np.testing.assert_array_equal(data.RandomVerticalFlip(1)(image), RGB[::-1])
    np.testing.assert_array_equal(data.RandomVerticalFlip(0)(image), RGB)
    grey = (RGB @ [0.299, 0.587, 0.114])[..., None]
    for t in (0, 1, 4):
        expected = (t * RGB.astype(float) + (1 - t) * grey.round()).clip(0, 255)
        np.testing.assert_allclose(data.RandomColor((t, t))(image), expected, atol=max(t, 1))


def test_rgb_to_bgr_finds_the_channels():
    floats = RGB / np.float32(255)
    np.testing.assert_array_equal(RgbToBgr()(floats), floats[..., ::-1], strict=True)
    np.testing.assert_array_equal(RgbToBgr()(CHW), CHW[::-1])
    np.testing.assert_array_equal(RgbToBgr()(CHW[None]), CHW[None, ::-1])
    both = RGB[:3]
    np.testing.assert_array_equal(RgbToBgr(is_hwc=True)(both), both[..., ::-1])
    np.testing.assert_array_equal(RgbToBgr(is_hwc=False)(both), both[::-1])


def test_arithmetic():
    mean, std = np.float32([1, 2, 3]), np.float32([2, 4, 8])
    expected = (RGB - mean) / std
    np.testing.assert_array_equal(Normalize(mean, std)(RGB), expected, strict=True)
    np.testing.assert_array_equal(Normalize(mean, std, False)(CHW), data.HWC2CHW()(expected))
    np.testing.assert_array_equal(Normalize([1], [2])(SMALL), (SMALL - 1.0) / 2)
    np.testing.assert_array_equal(data.Rescale(2, -1)(RGB), RGB * np.float32(2) - 1, strict=True)
    np.testing.assert_allclose(data.ToTensor()(RGB), CHW / 255, rtol=2e-7)
    assert data.ToTensor()(SMALL).shape == (1, 3, 5)


@pytest.mark.parametrize(
    ("steps", "shape"),
    [
        ([data.Decode(), data.ToPIL(), Resize((20, 20)), np.array], (20, 20, 3)),
        ([data.Decode(), Resize((20, 22)), data.ToPIL(), np.array, Resize((4, 4))], (4, 4, 3)),
        ([data.Decode(True), Resize((20, 20)), np.array, data.RandomColor()], (20, 20, 3)),
        ([data.Decode(), data.RandomOrder([np.array, data.RandomResizedCrop(9)])], (9, 9, 3)),
    ],
)
def test_arrays_and_pillow_images_mix(steps, shape):
    result = data.Compose(steps)(encoded(RGB))
    assert (result.shape, result.dtype) == (shape, np.uint8)


def test_array_transforms_follow_image_transforms():
    middle = data.Compose([data.Decode(to_pil=True), CenterCrop(2), np.array])(encoded(RGB))
    masked = data.Mask(data.Relational.GE, 100)(middle)
    np.testing.assert_array_equal(masked, RGB[11:13, 15:17] >= 100)
    np.testing.assert_array_equal(data.Fill(10)(middle), np.full((2, 2, 3), 10))


@pytest.mark.parametrize(
    ("transform", "image", "message"),
    [
        (Resize(4), encoded(RGB), "Decode it first"),
        (data.Decode(), RGB, "decoded already"),
        (RgbToBgr(), RGB[:3], "give is_hwc"),
        (RgbToBgr(), SMALL, "needs 3 channels"),
        (Normalize([0] * 3, [1] * 3), CHW, "is is_hwc=True right"),
        (data.ToPIL(), CHW, "height, width, 1 to 4"),
    ],
    ids=range(6),
)
def test_the_likely_cause_is_named(transform, image, message):
    with pytest.raises(InputError, match=message):
        transform(image)


@pytest.mark.parametrize("transform", [Resize(10**5), CenterCrop(10**5)])
def test_absurd_sizes_are_refused(transform):
    with pytest.raises(LimitError):
        transform(RGB)
