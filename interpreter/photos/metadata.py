"""Stripping metadata from JPEG and PNG files, since Pillow refuses a file if that is damaged."""

import re
import struct

_PNG = b"\x89PNG\r\n\x1a\n"
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_START_OF_SCAN, _FIRST_METADATA = 0xDA, 0xE0
_COLOUR_SPACE = re.compile(rb"(JFIF\0.{9}|Adobe.{7})", re.DOTALL)


def without_metadata(file: bytes) -> tuple[bytes, bytes]:
    """The file without its metadata, and its EXIF block. Other formats are unchanged."""
    if file.startswith(b"\xff\xd8"):
        return _bare_jpeg(file)
    return _bare_png(file) if file.startswith(_PNG) else (file, b"")


def _bare_jpeg(file: bytes) -> tuple[bytes, bytes]:
    kept, exif, at = [file[:2]], b"", 2
    while (segment := _SEGMENT.search(file, at)) and (marker := segment[1][0]) != _START_OF_SCAN:
        at = segment.end() + max(int.from_bytes(segment[2], "big") - 2, 0)
        content = file[segment.end() : at]
        if marker < _FIRST_METADATA or _COLOUR_SPACE.match(content):
            kept.append(file[segment.start() : at])
        elif content.startswith(b"Exif\0\0"):
            exif = exif or content
    return b"".join([*kept, file[at:]]), exif


def _bare_png(file: bytes) -> tuple[bytes, bytes]:
    kept, exif, at = [_PNG], b"", len(_PNG)
    while at + 8 <= len(file):
        size, kind = struct.unpack_from(">I4s", file, at)
        if kind in (b"IHDR", b"PLTE", b"IDAT", b"IEND"):
            kept.append(file[at : at + 12 + size])
        elif kind == b"eXIf":
            exif = file[at + 8 : at + 8 + size]
        at += 12 + size
    return b"".join(kept), exif
