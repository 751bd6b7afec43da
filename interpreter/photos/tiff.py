"""TIFF files at every depth and polarity.

Pillow knows only some layouts of samples past 8 bits, and misreads several of those. So such a file
is relabelled as plain grey, Pillow only decompresses it, and the samples are unpacked here.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from interpreter.photos.tags import Directory
from netdef.errors import FormatError
from netdef.tensors import Tensor

if TYPE_CHECKING:
    from PIL.Image import Image

_WIDTH, _HEIGHT, _BITS, _PHOTOMETRIC, _SAMPLES, _PLANAR = 256, 257, 258, 262, 277, 284
_PREDICTOR, _TILE_WIDTH, _EXTRA_SAMPLES, _SAMPLE_FORMAT = 317, 322, 338, 339
_PIECES = (273, 279, 324, 325)  # the offsets and byte counts of strips and of tiles
_PIXEL_TAGS = {
    *(_WIDTH, _HEIGHT, _BITS, _PHOTOMETRIC, _SAMPLES, _PLANAR, _PREDICTOR, _TILE_WIDTH),
    *(_EXTRA_SAMPLES, _SAMPLE_FORMAT, *_PIECES),
    *(259, 266, 278, 292, 293, 320, 323, 332, 347),  # compression, sizes of pieces, palette, inks
    *range(512, 533),  # the tables of old JPEG, and YCbCr
}
_WHITE_IS_ZERO, _BLACK_IS_ZERO = 0, 1
_MODES = {_WHITE_IS_ZERO: "L", _BLACK_IS_ZERO: "L", 2: "RGB", 5: "CMYK"}  # a letter for each sample
_SIGNED, _FLOATING = 2, 3
_IN_PLANES = _DIFFERENCES = 2


def decode_tiff(file: bytes, load: Callable[[bytes], "Image"]) -> "Image":
    """The image as stored, ignoring its orientation. `load` decodes a file with Pillow."""
    from PIL import Image

    tags = Directory.read(file, _PIXEL_TAGS)
    bits, samples = tags.integer(_BITS, 1), tags.integer(_SAMPLES, 1)
    photometric = tags.integer(_PHOTOMETRIC, -1)
    if tags.integer(_SAMPLE_FORMAT, 1) == _FLOATING:
        raise FormatError("the image has floating-point pixels, whose range is unknown")
    mode, in_planes = _MODES.get(photometric), tags.integer(_PLANAR, 1) == _IN_PLANES
    if mode == "L":
        suits_pillow = bits < 8 or (bits == 8 and samples == 1 and not in_planes)
    else:
        suits_pillow = bits <= 8 or (mode == "RGB" and bits == 16 and not in_planes)
    if mode is None or suits_pillow:
        return load(tags.put_in(file))
    channels = _samples(file, tags, len(mode), load)
    if tags.integer(_SAMPLE_FORMAT, 1) == _SIGNED:
        channels = np.where(channels >> bits - 1, 0, channels)
    if bits == 32:  # 32-bit samples rarely use their full range, so guess the depth
        bits = next(depth for depth in (8, 16, 32) if int(channels.max()) < 1 << depth)
    pixels = (channels >> bits - 8).astype(np.uint8)
    pixels = ~pixels if photometric == _WHITE_IS_ZERO else pixels
    return Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())


def _samples(file: bytes, tags: Directory, count: int, load: Callable[[bytes], "Image"]) -> Tensor:
    """The first `count` samples of each pixel, unsigned, as [height, width, count]."""
    samples = tags.integer(_SAMPLES, 1)
    if tags.integer(_PLANAR, 1) != _IN_PLANES:
        return _interleaved(file, tags, samples, load)[..., :count]
    pieces = {key: np.reshape(tags.integers(key), (samples, -1)).tolist() for key in _PIECES}
    planes = (
        tags.with_integers({key: values[plane] for key, values in pieces.items()})
        for plane in range(count)
    )
    return np.dstack([_interleaved(file, plane, 1, load) for plane in planes])


def _interleaved(
    file: bytes, tags: Directory, samples: int, load: Callable[[bytes], "Image"]
) -> Tensor:
    width, bits = tags.integer(_WIDTH, 0), tags.integer(_BITS, 1)
    piece_width = tags.integer(_TILE_WIDTH, width)
    unit = 8 if bits % 16 else 16
    piece_units, across = -(-piece_width * samples * bits // unit), -(-width // piece_width)
    grey = {
        _WIDTH: [piece_units * across],
        _TILE_WIDTH: [piece_units] if _TILE_WIDTH in tags.tags else [],
        _BITS: [unit],
        _PHOTOMETRIC: [_BLACK_IS_ZERO],
        **{key: [] for key in (_SAMPLES, _PLANAR, _PREDICTOR, _EXTRA_SAMPLES, _SAMPLE_FORMAT)},
    }
    units = np.asarray(load(tags.with_integers({**grey}).put_in(file)))
    rows = units.astype(f"{tags.order}u{unit // 8}").view(np.uint8).reshape(len(units) * across, -1)
    values = _unpacked(rows, bits, piece_width * samples, tags.order)
    values = values.reshape(-1, piece_width, samples)
    if tags.integer(_PREDICTOR, 1) == _DIFFERENCES:
        values = values.cumsum(axis=1, dtype=values.dtype.newbyteorder("="))
    return values.reshape(len(units), -1, samples)[:, :width]


def _unpacked(rows: Tensor, bits: int, count: int, order: str) -> Tensor:
    """The first `count` numbers of each row of bytes."""
    if bits in (8, 16, 32):
        return rows.view(f"{order}u{bits // 8}")
    if bits > 16:
        raise FormatError(f"the image has samples of {bits} bits, which netbrew does not read")
    # Other depths are packed from the highest bit on, so each lies within three bytes.
    first, skipped = np.divmod(np.arange(count, dtype=np.uint32) * bits, 8)
    a, b, c = (rows.take(first + n, axis=1, mode="clip").astype(np.uint32) for n in range(3))
    values: Tensor = (a << 16 | b << 8 | c) >> (24 - bits - skipped) & (1 << bits) - 1
    return values
