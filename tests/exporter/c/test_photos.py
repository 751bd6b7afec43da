"""The call that prepares a camera's buffer, against the model's transforms in Python."""

import ctypes

import numpy as np
import pytest
from PIL import Image

import netbrew
from netbrew import data, preprocessing
from netbrew.data import CenterCrop, Grayscale, Inter, Resize, ToPIL
from tests.support.colours import LABELS, colour_model, plain
from tests.support.nets import model_of, op
from tests.support.standalone import LIBRARY, STRICT, attempt, build_quickly, call, needs_cc

pytestmark = needs_cc
pytest.importorskip("PIL", "13")  # earlier ones round some tall photos otherwise

OK, BAD_SIZE, BAD_PHOTO = 0, 6, 8
ORDERS = [0, 1, 2], [0, 1, 2, 1], [2, 1, 0], [2, 1, 0, 1]  # of each model_pixel_format
SIZES = (1, 1), (12, 12), (24, 36), (7, 90), (53, 31), (72, 72), (301, 200), (9, 4)
TORCH = [data.ToTensor(), data.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], False)]
CAFFE = [data.RgbToBgr(is_hwc=True), data.Normalize([104, 117, 123], [1, 2, 3]), data.HWC2CHW()]


class Photo(ctypes.Structure):
    _fields_ = (
        ("pixels", ctypes.c_void_p),
        ("width", ctypes.c_int),
        ("height", ctypes.c_int),
        ("stride", ctypes.c_ssize_t),
        ("format", ctypes.c_int),
    )


def with_steps(steps, ops=None, **how):
    bare = model_of(ops or [op("Copy", "x", "y")], **how or {"inputs": ["x"]})
    model = netbrew.Model(bare.init, bare.predict_net)
    model.preprocessing = steps
    return model


def noise(height, width):
    return np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)


def in_python(model, pixels):
    return preprocessing.for_pixels(model.preprocessing)(pixels)[None].astype(np.float32)


def preparer(model, folder, shape):
    """A function from a buffer and its format to a status and the input."""
    netbrew.export_c(model, folder, shapes={"x": shape})
    call("cc", *STRICT, "-shared", "-fPIC", *LIBRARY, "-o", "model.so", cwd=folder)
    library = ctypes.CDLL(str(folder / "model.so"))

    def prepare(buffer, format=0, **changes):
        given = {"width": buffer.shape[1], "height": len(buffer), "stride": buffer.strides[0]}
        photo = Photo(**given | {"pixels": buffer.ctypes.data, "format": format} | changes)
        x = np.full(shape, np.nan, np.float32)
        return library.model_prepare(x.ctypes, ctypes.byref(photo)), x

    return prepare


def as_camera(pixels, format):
    """With a gap after each row, and for two of the formats from the bottom up."""
    height, width, _ = pixels.shape
    rows = np.zeros((height, width + 3, len(ORDERS[format])), np.uint8)
    buffer = rows[:: 1 if format in (0, 3) else -1, :width]
    buffer[:] = pixels[..., ORDERS[format]]
    return buffer


RECIPES = {
    **{f"array {i.name}": [Resize(12, i), CenterCrop((9, 14)), *CAFFE] for i in Inter},
    **{f"Pillow {i.name}": [ToPIL(), Resize(12, i), CenterCrop((9, 14)), *TORCH] for i in Inter},
    "wider than a strip": [Resize((5, 300)), data.Rescale(1 / 127.5, -1)],
    "wider than a strip of Pillow's": [ToPIL(), Resize((5, 70)), *TORCH],
    "cropped first": [ToPIL(), CenterCrop((15, 40)), Resize((6, 7)), data.ToTensor()],
    "only cropped": [CenterCrop(20), data.RgbToBgr(), CenterCrop(7)],
    "grey first": [ToPIL(), Grayscale(), Resize((8, 9)), data.HWC2CHW()],
    "grey last": [Resize((8, 9)), Grayscale(3), *CAFFE],
    "bgra": [Resize((8, 9)), data.RgbToBgr(), data.PadEnd([None, None, 4], 255)],
}


@pytest.mark.parametrize("steps", RECIPES.values(), ids=RECIPES)
def test_every_buffer_gives_pythons_input_to_the_bit(tmp_path, steps):
    model = with_steps(steps)
    prepare = preparer(model, tmp_path, in_python(model, noise(20, 20)).shape)
    for pixels in (noise(*size) for size in SIZES):
        for format in range(len(ORDERS)):
            status, x = prepare(as_camera(pixels, format), format)
            assert status == OK
            np.testing.assert_array_equal(x, in_python(model, pixels), f"{pixels.shape}")


def test_more_taps_than_the_stack_holds(tmp_path):
    model = with_steps([ToPIL(), Resize((2, 3), Inter.BICUBIC), data.ToTensor()])
    prepare = preparer(model, tmp_path, (1, 3, 2, 3))
    for size in (5, 5000), (300, 7):
        pixels = np.sort(noise(*size), axis=int(np.argmax(size)))
        np.testing.assert_array_equal(prepare(pixels)[1], in_python(model, pixels))


def test_a_photo_that_is_refused_writes_nothing(tmp_path):
    prepare = preparer(with_steps([Resize(4)]), tmp_path, (1, 4, 6, 3))
    pixels = noise(8, 12)
    assert prepare(pixels)[0] == OK
    bad = [{"pixels": 0}, {"width": 0}, {"height": -8}, {"stride": 35}, {"stride": -35}]
    bad += [{"format": 1}, {"format": 4}, {"format": -1}]
    too_long = [{"height": 5}, {"height": 2**31 - 1}, {"height": 1 << 24, "width": 1}]
    for expected, cases in (BAD_PHOTO, bad), (BAD_SIZE, too_long):
        for changes in cases:
            status, x = prepare(pixels, **changes)
            assert status == expected and np.isnan(x).all(), changes


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([data.Rescale(2, 0), Resize((4, 4))], "Resize comes after arithmetic"),
        ([Resize(8), Resize((4, 4))], "resizes once"),
        ([Resize(8), CenterCrop(6), CenterCrop(4)], "crops at most once"),
        ([data.RgbToBgr(), Grayscale(3)], "Grayscale comes after RgbToBgr"),
        ([data.PadEnd([None, None, 1]), Grayscale(3)], "Grayscale comes after arithmetic"),
        ([data.PadEnd([None, 256, None])], "pads, cuts or turns"),
        ([Resize(1 << 40), CenterCrop(4)], "a side of more than 16,777,216"),
        ([CenterCrop(5)], r"the steps give \[1, 5, 5, 3\], but 'x' is \[1, 4, 4, 3\]"),
    ],
)
def test_steps_that_c_cannot_run_leave_the_call_out(tmp_path, steps, words):
    with pytest.warns(UserWarning, match=f"no call to prepare a photo: .*{words}"):
        netbrew.export_c(with_steps(steps), tmp_path, shapes={"x": (1, 4, 4, 3)})
    assert "prepare" not in (tmp_path / "model.h").read_text()
    assert not (tmp_path / "src" / "photo").exists()


def test_the_demo_tells_a_detector_the_size_of_each_photo(tmp_path):
    ops = [op("BBoxTransform", "rois deltas im_info", "boxes")]
    ops += [op("Copy", "x", "y"), op("Copy", "im_info", "told")]
    weights = {"rois": np.float32([[0, 0, 99, 99]]), "deltas": np.zeros((1, 4), np.float32)}
    how = {"weights": weights, "outputs": ["y", "told"], "inputs": ["x", "im_info"]}
    model = with_steps([Resize(6), *CAFFE], ops, **how)
    shapes = {"x": (1, 3, range(6, 13), range(6, 13)), "im_info": (1, 3)}
    netbrew.export_c(model, tmp_path, shapes=shapes)
    demo = build_quickly(tmp_path)
    for size, told in ((20, 30), [6, 9, 1]), ((40, 20), [12, 6, 1]):
        Image.fromarray(noise(*size)).save(tmp_path / "a.ppm")
        call(demo, "a.ppm", "out", cwd=tmp_path)
        expected = [*in_python(model, noise(*size)).flat, *told]
        assert np.fromfile(tmp_path / "out", np.float32).tolist() == expected
    assert "'y' as float32[1, 3, 12, 6]" in call(demo, "a.ppm", cwd=tmp_path)

    Image.fromarray(noise(10, 30)).save(tmp_path / "a.ppm")
    assert "is 30 x 10 pixels, which" in attempt(demo, "a.ppm", cwd=tmp_path).stderr


HOSTILE = ['"\\ */ ??/ @prefix@ model_run', "%s%n größe 🐈", "\x1b[2J\x9b\n0"]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    model, folder = colour_model().bake_preprocessing(), tmp_path_factory.mktemp("classifier")
    model.labels = [f"{colour} {text}" for colour, text in zip(LABELS, HOSTILE, strict=True)]
    netbrew.export_c(model, folder, shapes={"pixels": (2, 8, 8, 3)}, prefix="colours")
    return build_quickly(folder, "-trigraphs")


def test_the_demo_prints_labels_as_text(classifier, tmp_path):
    shown = [*HOSTILE[:2], r"\x1b[2J\x9b\x0a0"]
    for number, colour in enumerate(LABELS):
        header = b"P6 # a comment\n16\t12\n255\n"
        (tmp_path / "photo").write_bytes(header + plain(colour).tobytes())
        lines = call(classifier, tmp_path / "photo").splitlines()
        first, score, label = lines[0].split(maxsplit=2)
        assert (len(lines), int(first), label) == (3, number, f"{colour} {shown[number]}")
        assert 0.8 < float(score) <= 1


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "should be a PPM"),
        (b"\xff\xd8\xff\xe0", "should be a PPM"),
        (b"P6 1 1 65535\n123456", "should be a PPM"),
        (b"P6 99999999999999999999 1 255\n", "should be a PPM"),
        (b"P6 # no end", "should be a PPM"),
        (b"P6 70000 70000 255\n", "has more than"),
        (b"P6 2 2 255\n12345678901", "is cut short"),
    ],
)
def test_the_demo_refuses_what_is_no_ppm(classifier, tmp_path, content, words):
    (tmp_path / "a.ppm").write_bytes(content)
    result = attempt(classifier, "a.ppm", cwd=tmp_path)
    assert result.returncode == 1 and f"a.ppm {words}" in result.stderr
