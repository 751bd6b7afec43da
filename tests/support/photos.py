"""Made-up photos, and the folders and TFRecord files that hold them."""

import io
import struct

import numpy as np
from PIL import Image

from netbrew.data.records import masked_checksum


def photo(height=24, width=32, seed=0):
    """Smooth, so that JPEG keeps it, and with no symmetry."""
    corners = np.random.default_rng(seed).integers(20, 236, (2, 3, 3), dtype=np.uint8)
    return np.array(Image.fromarray(corners).resize((width, height), Image.Resampling.BILINEAR))


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, format, **options)
    return file.getvalue()


def write_folder(root, images):
    """Write {relative path: pixels or bytes}."""
    for name, image in images.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image if isinstance(image, bytes) else encoded(image))
    return root


def _varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, payload):
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _feature(values):
    if isinstance(values[0], bytes):
        return _field(1, b"".join(_field(1, value) for value in values))
    if isinstance(values[0], float):
        return _field(2, _field(1, struct.pack(f"<{len(values)}f", *values)))
    return _field(3, _field(1, b"".join(map(_varint, values))))


def example(**features):
    """A serialised tf.train.Example, written without protobuf."""
    entries = (_field(1, name.encode()) + _field(2, _feature(v)) for name, v in features.items())
    return _field(1, b"".join(_field(1, entry) for entry in entries))


def record_header(length):
    size = struct.pack("<Q", length)
    return size + struct.pack("<I", masked_checksum(size))


def records(payloads):
    """The bytes of a TFRecord file."""
    return b"".join(
        record_header(len(payload)) + payload + struct.pack("<I", masked_checksum(payload))
        for payload in payloads
    )
