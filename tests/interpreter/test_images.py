import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from interpreter.images import decode_pixels
from interpreter.workspace import Workspace
from netdef.arguments import make_operator
from netdef.errors import FormatError, LimitError, OperatorError
from netdef.limits import limits
from tests.support.photos import encoded, photo

RGB = photo()
GREY = RGB[..., 0]


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "PPM", "WEBP"])
def test_lossless_formats_keep_every_pixel(format):
    np.testing.assert_array_equal(decode_pixels(encoded(RGB, format, lossless=True)), RGB)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, RGB[:, ::-1]), (3, RGB[::-1, ::-1]), (6, np.rot90(RGB)), (8, np.rot90(RGB, -1))],
)
def test_exif_orientation_is_applied(format, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    quality = {"JPEG": {"quality": 100, "subsampling": 0}, "WEBP": {"lossless": True}}
    file = encoded(stored, format, exif=exif, **quality.get(format, {}))
    np.testing.assert_allclose(decode_pixels(file), RGB, atol=4 if format == "JPEG" else 0)


@pytest.mark.parametrize(
    "file",
    [
        encoded(GREY),
        encoded(np.dstack([GREY, GREY // 2])),
        encoded(GREY.astype(np.uint16) * 257),
        encoded(GREY.astype(np.uint16) * 257, "TIFF"),
        b"P5 32 24 65535\n" + (GREY.astype(np.uint16) * 257).astype(">u2").tobytes(),
    ],
    ids=["grey", "grey with alpha", "16-bit PNG", "16-bit TIFF", "16-bit PGM"],
)
def test_grey_becomes_three_equal_channels(file):
    np.testing.assert_array_equal(decode_pixels(file), np.dstack([GREY] * 3), strict=True)


@pytest.mark.filterwarnings("error")
def test_palette_alpha_and_cmyk():
    palette = Image.fromarray(RGB).quantize(64)
    translucent = encoded(palette, transparency=bytes(range(64)))
    np.testing.assert_array_equal(decode_pixels(translucent), palette.convert("RGB"))
    np.testing.assert_array_equal(decode_pixels(encoded(np.dstack([RGB, GREY]))), RGB)
    cmyk = encoded(Image.fromarray(RGB).convert("CMYK"), "JPEG", quality=100)
    np.testing.assert_allclose(decode_pixels(cmyk), RGB, atol=3)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (b"", "it is empty"),
        (b"<html>Not found</html>", "starts with b'<html>"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n", "not an image"),
        (encoded(RGB, "JPEG")[:-40], "cut short"),
        (encoded(RGB)[:100], "cut short"),
        (encoded(GREY.astype(np.float32), "TIFF"), "floating-point"),
    ],
    ids=range(6),
)
def test_what_is_not_a_whole_image_is_refused(file, message):
    with pytest.raises(FormatError, match=message):
        decode_pixels(file)


def test_a_header_that_claims_too_many_pixels_is_refused_unread():
    png = encoded(RGB)
    header = b"IHDR" + struct.pack(">II", 10**5, 10**5) + png[24:29]
    with pytest.raises(LimitError, match=r"100000 x 100000.*image_pixels"):
        decode_pixels(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


def test_the_limit_on_pixels_is_ours_and_not_pillows(monkeypatch):
    file = encoded(RGB)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert decode_pixels(file).shape == RGB.shape
    monkeypatch.setattr(limits, "image_pixels", 24 * 32 - 1)
    with pytest.raises(LimitError):
        decode_pixels(file)


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.sampled_from([encoded(RGB, format) for format in ("JPEG", "PNG", "BMP", "WEBP", "TIFF")]),
    st.integers(0, 100),
    st.integers(0, 255),
)
def test_a_damaged_file_gives_pixels_or_our_error(file, position, byte):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "image_pixels", 10**5)
        try:
            pixels = decode_pixels(file[:position] + bytes([byte]) + file[position + 1 :])
        except (FormatError, LimitError):
            return
    assert (pixels.dtype, pixels.shape[2:]) == (np.uint8, (3,))


def run(kind, **inputs):
    workspace = Workspace()
    workspace.update(file=np.frombuffer(encoded(RGB), np.uint8), **inputs)
    workspace.run(make_operator(kind, ["file", *inputs], ["image"]))
    return workspace["image"]


def test_decode_bundled_image():
    expected = RGB.transpose(2, 0, 1)[None] / np.float32(255)
    np.testing.assert_array_equal(run("DecodeBundledImage"), expected, strict=True)


def test_image_decode_to_nchw_mixes_channels():
    scaled = run("ImageDecodeToNCHW", weight=np.eye(3, dtype="f4") / 255, bias=np.zeros(3, "f4"))
    np.testing.assert_allclose(scaled, run("DecodeBundledImage"), rtol=1e-6)
    weight, bias = np.array([[0, 0, 1], [2, 1, 0]], "f4"), np.array([-100, 5], "f4")
    red, green, blue = RGB.transpose(2, 0, 1).astype("f4")
    mixed = run("ImageDecodeToNCHW", weight=weight, bias=bias)
    np.testing.assert_array_equal(mixed, [[blue - 100, 2 * red + green + 5]])
    with pytest.raises(OperatorError, match=r"\[channels, 3\]"):
        run("ImageDecodeToNCHW", weight=weight.T, bias=bias)


@pytest.mark.parametrize("format", ["JPEG2000", "AVIF"])
def test_newer_formats_decode_as_in_pillow(format):
    if format not in Image.registered_extensions().values():
        pytest.skip("this Pillow lacks it")
    file = encoded(RGB, format)
    np.testing.assert_array_equal(decode_pixels(file), Image.open(io.BytesIO(file)))
