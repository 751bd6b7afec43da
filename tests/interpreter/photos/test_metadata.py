import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from interpreter.images import decode_pixels
from netdef.errors import FormatError
from tests.support.photos import encoded, photo

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RGB = photo()
PNG, JPEG = encoded(RGB), encoded(RGB, "JPEG")
UPSIDE_DOWN = (274, 3, 1, b"\3")


def exif(*entries):
    directory = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"II*\0" + struct.pack("<IH", 8, len(entries)) + directory + bytes(4)


def chunk(kind, data, damage=0):
    checksum = zlib.crc32(kind + data) ^ damage
    return struct.pack(">I4s", len(data), kind) + data + struct.pack(">I", checksum)


def segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


@pytest.mark.parametrize("at", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize(
    "fault",
    [
        chunk(b"tEXt", b"Title\0x", damage=1),
        chunk(b"iCCP", b"profile\0\7xx"),
        chunk(b"pHYs", b"1"),
        chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(2 << 20))),
        chunk(b"tEXt", b"interlace\0yes"),
        chunk(b"tEXt", b"Raw profile type exif\0\n\n\nnot hex"),
    ],
    ids=range(6),
)
def test_a_png_with_a_faulty_chunk(fault, at):
    np.testing.assert_array_equal(decode_pixels(PNG[:at] + fault + PNG[at:]), RGB)
    turned = PNG[:at] + chunk(b"eXIf", exif(UPSIDE_DOWN)) + fault + PNG[at:]
    np.testing.assert_array_equal(decode_pixels(turned), RGB[::-1, ::-1])


@pytest.mark.parametrize(
    "fault",
    [
        segment(0xE0, b"JFIF\0"),
        segment(0xE2, b"ICC_PROFILE\0"),
        segment(0xE2, b"MPF\0II*\0"),
        segment(0xED, b"Photoshop 3.0\08BIM\4\4"),
        segment(0xEE, b"Adobe"),
    ],
    ids=range(5),
)
def test_a_jpeg_with_a_faulty_segment(fault):
    turned = JPEG[:2] + segment(0xE1, b"Exif\0\0" + exif(UPSIDE_DOWN)) + fault + JPEG[2:]
    np.testing.assert_array_equal(decode_pixels(turned), decode_pixels(JPEG)[::-1, ::-1])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("block", "step"),
    [
        (bytes(20), 1),
        (b"II*\0\xff\xff", 1),
        (exif((274, 2, 2, b"3")), 1),
        (exif((274, 3, 1, b"\x63")), 1),
        (exif((274, 1, 1, b"\3")), -1),
        (exif((270, 2, 99, b"\xff\xff"), UPSIDE_DOWN), -1),
        (exif(UPSIDE_DOWN, (282, 2, 2, b"7"), (296, 3, 1, b"\2")), -1),
    ],
    ids=range(7),
)
def test_faulty_exif_gives_the_orientation_if_that_is_whole(format, block, step):
    stored = np.array(Image.open(io.BytesIO(encoded(RGB, format))))
    pixels = decode_pixels(encoded(RGB, format, exif=b"Exif\0\0" + block))
    np.testing.assert_array_equal(pixels, stored[::step, ::step])


def test_cmyk_stays_the_right_way_round_without_its_metadata():
    file = encoded(Image.fromarray(RGB).convert("CMYK"), "JPEG", quality=100)
    faulty = file[:2] + segment(0xE2, b"ICC_PROFILE\0") + file[2:]
    np.testing.assert_array_equal(decode_pixels(faulty), decode_pixels(file))


@pytest.mark.parametrize("file", [PNG, JPEG], ids=["PNG", "JPEG"])
def test_pixels_that_are_cut_short_are_still_refused(file):
    with pytest.raises(FormatError, match="cut short"):
        decode_pixels(file[:-60])
