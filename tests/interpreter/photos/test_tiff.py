import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from interpreter.images import decode_pixels
from netdef.errors import FormatError
from tests.support.photos import encoded, photo

RGB = photo(20, 21)
GREY = RGB[..., :1]
TEXT, SHORT, LONG = 2, 3, 4


def tiff(samples, bits, photometric, order="<", layout="strips", more=()):
    """`layout` is "strips", or else "planes", "tiles" or "differences", which are compressed."""
    height, width, count = samples.shape
    if layout == "differences":
        samples = np.diff(samples, axis=1, prepend=0) % (1 << bits)
    pieces = [samples[:16], samples[16:]]
    if layout == "planes":
        pieces = [piece[..., [n]] for n in range(count) for piece in pieces]
    if layout == "tiles":
        whole = np.pad(samples, [(0, 32 - height), (0, 32 - width), (0, 0)])
        pieces = [whole[y : y + 16, x : x + 16] for y in (0, 16) for x in (0, 16)]
    compress = zlib.compress if layout in ("tiles", "differences") else bytes
    data = [compress(packed(piece, bits, order)) for piece in pieces]
    sizes = list(map(len, data))
    places = np.cumsum([8, *sizes[:-1]]).tolist()
    shorts = {256: [width], 257: [height], 258: [bits] * count, 262: [photometric], 277: [count]}
    shorts |= {259: [1 if compress is bytes else 8], 284: [1 + (layout == "planes")]}
    shorts |= {317: [2]} if layout == "differences" else {}
    shorts |= {338: [2]} if count in (2, 4) and photometric != 5 else {}
    if layout == "tiles":
        shorts |= {322: [16], 323: [16], 324: places, 325: sizes}
    else:
        shorts |= {278: [16], 273: places, 279: sizes}
    body, entries = b"".join(data), {}
    for key, values in shorts.items():
        value = struct.pack(f"{order}{len(values)}H", *values)
        if len(value) > 4:
            value, body = struct.pack(f"{order}I", 8 + len(body)), body + value
        entries[key] = (SHORT, len(values), value)
    entries = sorted((entries | dict(more)).items())
    return b"".join(
        [
            struct.pack(f"{order}2sHI", b"II" if order == "<" else b"MM", 42, 8 + len(body)),
            body + struct.pack(f"{order}H", len(entries)),
            *(struct.pack(f"{order}HHI4s", key, *entry) for key, entry in entries),
            bytes(4),
        ]
    )


def packed(samples, bits, order):
    if bits in (8, 16, 32):
        return samples.astype(f"{order}u{bits // 8}").tobytes()
    digits = samples[..., None] >> np.arange(bits)[::-1] & 1
    return np.packbits(digits.reshape(len(samples), -1), axis=1).tobytes()


def deepened(pixels, bits):
    return pixels.astype(np.int64) * ((1 << bits) - 1) // 255


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("bits", "layout"),
    [
        *((bits, layout) for bits in (8, 16, 32) for layout in ("strips", "planes", "differences")),
        *((bits, layout) for bits in (10, 12, 14) for layout in ("strips", "tiles")),
        (16, "tiles"),
    ],
)
def test_every_depth_polarity_and_layout(order, bits, layout):
    top = (1 << bits) - 1
    grey, colour = deepened(GREY, bits), deepened(RGB, bits)
    for samples, photometric, expected in [
        (grey, 1, GREY),
        (top - grey, 0, GREY),
        (np.dstack([grey, grey * 0 + top]), 1, GREY),
        (np.dstack([top - grey, grey * 0 + top]), 0, GREY),
        (colour, 2, RGB),
        (np.dstack([top - colour, grey * 0]), 5, RGB),
        (np.dstack([colour, grey]), 2, RGB),
    ]:
        pixels = decode_pixels(tiff(samples, bits, photometric, order, layout))
        np.testing.assert_array_equal(pixels, np.broadcast_to(expected, RGB.shape), strict=True)


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_shallow_grey(bits):
    top, levels = (1 << bits) - 1, GREY.astype(int) >> 8 - bits
    for samples, photometric in [(levels, 1), (top - levels, 0)]:
        pixels = decode_pixels(tiff(samples, bits, photometric))
        np.testing.assert_array_equal(pixels[..., :1], levels * 255 // top)


@pytest.mark.parametrize("scale", [1, 257])
def test_pillow_s_whole_numbers_are_taken_at_the_depth_that_they_use(scale):
    file = encoded(Image.fromarray(GREY[..., 0].astype(np.int32) * scale), "TIFF")
    np.testing.assert_array_equal(decode_pixels(file)[..., :1], GREY)


def test_negative_samples_are_black():
    signed = {339: (SHORT, 1, b"\0\2")}
    samples = np.where(GREY > 127, -5 % 65536, deepened(GREY, 16))
    pixels = decode_pixels(tiff(samples, 16, 1, ">", "differences", signed))
    np.testing.assert_array_equal(pixels[..., :1], np.where(GREY > 127, 0, GREY))


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits", "tiff_adobe_deflate", "jpeg"])
def test_what_pillow_writes(compression):
    quality = {"quality": 100} if compression == "jpeg" else {}
    file = encoded(RGB, "TIFF", compression=compression, **quality)
    np.testing.assert_allclose(decode_pixels(file), RGB, atol=4 if quality else 0)


@pytest.mark.parametrize(
    "faults",
    [
        {282: (TEXT, 3, b"72"), 283: (TEXT, 3, b"72"), 296: (SHORT, 1, b"\3")},
        {270: (TEXT, 100, b"\xff\xff\xff")},
        {700: (SHORT, 1, b"\5")},
        {34665: (TEXT, 2, b"a"), 40965: (LONG, 1, b"\x08")},
    ],
    ids=["resolution as text", "a description past the end", "XMP as a number", "EXIF as text"],
)
def test_a_faulty_tag_spoils_neither_the_pixels_nor_their_orientation(faults):
    file = tiff(np.rot90(RGB), 8, 2, more={274: (SHORT, 1, b"\6"), **faults})
    np.testing.assert_array_equal(decode_pixels(file), RGB)


def test_missing_pixels_are_still_refused():
    beyond = {273: (SHORT, 2, b"\x08\0\xff\xff")}
    with pytest.raises(FormatError, match="cut short"):
        decode_pixels(tiff(deepened(GREY, 12), 12, 1, more=beyond))
