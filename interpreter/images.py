"""Image files to and from pixels. However a photo was saved, it decodes to upright 8-bit RGB."""

from __future__ import annotations

import importlib
import io
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from interpreter.photos.metadata import without_metadata
from interpreter.photos.tags import ORIENTATION, is_tiff, orientation_in
from interpreter.photos.tiff import decode_tiff
from netdef.errors import FormatError, LimitError
from netdef.limits import check_limit

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows more formats, but some of them are decoded by starting another program.
_FORMATS = {
    **{name.upper(): name for name in ("Jpeg", "Png", "Bmp", "Gif", "WebP", "Tiff", "Ppm")},
    "JPEG2000": "Jpeg2K",
    "AVIF": "Avif",
    "SUN": "Sun",
}
_TO_UPRIGHT = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".avif", ".ras"),
    # These cannot be decoded, but listing them gives an error instead of skipping them silently.
    *(".heic", ".heif", ".jxl"),
)


def decode_image(encoded: bytes) -> Image:
    """The picture in an image file as a viewer shows it, in mode RGB. Alpha is dropped."""
    from PIL import Image

    try:
        image, orientation = _as_stored(encoded)
        image = _to_rgb(image)
    except (FormatError, LimitError):
        raise
    except Image.DecompressionBombError as error:
        raise LimitError(f"{error} If that is meant, raise PIL.Image.MAX_IMAGE_PIXELS.") from None
    except Exception as error:  # Pillow's parsers raise a dozen types on damaged files.
        raise FormatError(f"the image is damaged or cut short ({error})") from error
    if orientation in _TO_UPRIGHT:
        image = image.transpose(Image.Transpose[_TO_UPRIGHT[orientation]])
        image.info.clear()  # or its EXIF orientation would be applied again
    return image


def decode_pixels(encoded: bytes) -> NDArray[np.uint8]:
    """The picture in an image file, as RGB pixels of shape [height, width, 3]."""
    return np.array(decode_image(encoded))


def is_image_file(encoded: bytes) -> bool:
    """Whether these bytes start with the signature of a supported image format."""
    return _reader_for(encoded) is not None


def encode_jpeg(pixels: NDArray[np.uint8], quality: int) -> bytes:
    """A JPEG file of RGB pixels."""
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return file.getvalue()


def check_pixels(height: int, width: int) -> None:
    """Refuse an image of this size if it is past the limit."""
    check_limit("image_pixels", height * width, f"the pixels of a {width} x {height} image")


def _as_stored(encoded: bytes) -> tuple[Image, int]:
    """The image as it is stored, and its EXIF orientation."""
    if is_tiff(encoded):
        return decode_tiff(encoded, _load), orientation_in(encoded)
    try:
        image = _load(encoded)
    except (FormatError, LimitError):
        raise
    except Exception:
        bare, exif = without_metadata(encoded)
        return _load(bare), orientation_in(exif)
    orientation = 0
    with suppress(Exception):  # Pillow also looks in XMP, and in a PNG's text
        orientation = orientation_in(image.info.get("exif", b""))
        orientation = orientation or image.getexif()[ORIENTATION]
    return image, orientation


def _load(encoded: bytes) -> Image:
    """Decode with Pillow, avoiding `Image.open`, which would apply its pixel limit before ours."""
    if (read_header := _reader_for(encoded)) is None:
        found = f"it starts with {encoded[:16]!r}" if encoded else "it is empty"
        raise FormatError(f"not an image in a known format ({', '.join(_FORMATS)}): {found}")
    image = read_header(io.BytesIO(encoded), "")
    check_pixels(image.height, image.width)
    image.load()
    return image


def _reader_for(encoded: bytes) -> Callable[[io.BytesIO, str], Image] | None:
    from PIL import Image

    for name, plugin in _FORMATS.items():
        with suppress(ImportError):  # older Pillows lack AVIF
            importlib.import_module(f"PIL.{plugin}ImagePlugin")
            read_header, recognises = Image.OPEN[name]
            if recognises and recognises(encoded[:16]) is True:
                return read_header
    return None


def _to_rgb(image: Image) -> Image:
    from PIL import Image

    if image.mode == "F":
        raise FormatError("the image has floating-point pixels, whose range is unknown")
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey at 255.
        image = Image.fromarray((np.asarray(image).clip(0, 0xFFFF) >> 8).astype(np.uint8))
    elif image.mode == "P":
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")
