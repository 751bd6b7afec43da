"""Image files to and from pixels. However a photo was saved, it decodes to upright 8-bit RGB."""

from __future__ import annotations

import importlib
import io
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from netdef.errors import FormatError, LimitError
from netdef.limits import check_limit

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows more formats, but some of them are decoded by starting another program.
_PLUGINS = ("Jpeg", "Png", "Bmp", "Gif", "WebP", "Tiff", "Ppm")

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
    # These cannot be decoded, but they are photos: better refused than passed over in silence.
    *(".heic", ".heif", ".avif"),
)


def decode_image(encoded: bytes) -> Image:
    """The picture in an image file as a viewer shows it, in mode RGB. Alpha is dropped."""
    from PIL import Image, ImageOps

    try:
        image = _open(encoded)
        check_pixels(image.height, image.width)
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)
    except (FormatError, LimitError):
        raise
    except Image.DecompressionBombError as error:
        raise LimitError(f"{error} If that is meant, raise PIL.Image.MAX_IMAGE_PIXELS.") from None
    except Exception as error:  # Pillow's parsers raise a dozen types on damaged files.
        raise FormatError(f"the image is damaged or cut short ({error})") from error


def decode_pixels(encoded: bytes) -> NDArray[np.uint8]:
    """The picture in an image file, as RGB pixels of shape [height, width, 3]."""
    return np.array(decode_image(encoded))


def encode_jpeg(pixels: NDArray[np.uint8], quality: int) -> bytes:
    """A JPEG file of RGB pixels."""
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return file.getvalue()


def check_pixels(height: int, width: int) -> None:
    """Refuse an image of this size if it is past the limit."""
    check_limit("image_pixels", height * width, f"the pixels of a {width} x {height} image")


def _open(encoded: bytes) -> Image:
    """Read the header. `Image.open` would apply Pillow's limit on pixels before ours."""
    from PIL import Image

    for plugin in _PLUGINS:
        importlib.import_module(f"PIL.{plugin}ImagePlugin")
        read_header, recognises = Image.OPEN[plugin.upper()]
        if recognises and recognises(encoded[:16]):
            return read_header(io.BytesIO(encoded), "")
    found = f"it starts with {encoded[:16]!r}" if encoded else "it is empty"
    raise FormatError(f"not an image in a known format ({', '.join(_PLUGINS).upper()}): {found}")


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
