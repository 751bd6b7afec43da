"""TIFF's directory of tags, which EXIF uses too. A damaged tag does not affect the others."""

import struct
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

ORIENTATION = 274

_INTEGERS = {1: "B", 3: "H", 4: "I", 6: "b", 8: "h", 9: "i", 16: "Q"}
_SIZES = {2: 1, 5: 8, 7: 1} | {kind: struct.calcsize(f"<{c}") for kind, c in _INTEGERS.items()}
_SHORT, _LONG, _LONG8 = 3, 4, 16
_MOST_TAGS = 0xFFFF


class Tag(NamedTuple):
    kind: int
    data: bytes


@dataclass
class Directory:
    order: str
    """The file's byte order, as `struct` spells it."""
    tags: dict[int, Tag]

    @classmethod
    def read(cls, file: bytes, wanted: Collection[int]) -> "Directory":
        """The wanted tags of the file's first directory."""
        order, is_big = "<" if file[:2] == b"II" else ">", b"+" in file[2:4]
        offset, number = (struct.Struct(order + code) for code in ("QQ" if is_big else "IH"))
        entry = struct.Struct(order + ("HHQ8s" if is_big else "HHI4s"))
        directory = cls(order, {})
        with suppress(struct.error, OverflowError):  # the file is truncated
            [start] = offset.unpack_from(file, offset.size)
            for index in range(min(number.unpack_from(file, start)[0], _MOST_TAGS)):
                key, kind, count, data = entry.unpack_from(
                    file, start + number.size + index * entry.size
                )
                size, [place] = count * _SIZES.get(kind, 0), offset.unpack(data)
                if key in wanted and key not in directory.tags and size:
                    data = data[:size] if size <= offset.size else file[place : place + size]
                    if len(data) == size:
                        directory.tags[key] = Tag(kind, data)
        return directory

    def integers(self, key: int) -> list[int]:
        kind, data = self.tags.get(key, (0, b""))
        code = _INTEGERS.get(kind)
        return [n for (n,) in struct.iter_unpack(self.order + code, data)] if code else []

    def integer(self, key: int, default: int) -> int:
        return next(iter(self.integers(key)), default)

    def with_integers(self, changes: dict[int, Sequence[int]]) -> "Directory":
        """A copy with these tags changed. A tag with an empty list of values is removed."""
        tags = {key: tag for key, tag in self.tags.items() if key not in changes}
        for key, values in changes.items():
            if values:
                kind = _SHORT if max(values) <= 0xFFFF else _LONG
                code = f"{self.order}{len(values)}{_INTEGERS[kind]}"
                tags[key] = Tag(kind, struct.pack(code, *values))
        return Directory(self.order, tags)

    def put_in(self, file: bytes) -> bytes:
        """The file as a classic TIFF, whose only directory is this one."""
        wide = {key: self.integers(key) for key, tag in self.tags.items() if tag.kind == _LONG8}
        tags, parts, entries = self.with_integers({**wide}).tags, [file[8:]], []
        end = len(file)
        for key, (kind, data) in sorted(tags.items()):
            count = len(data) // _SIZES[kind]
            if len(data) > 4:
                parts.append(data)
                data, end = struct.pack(f"{self.order}I", end), end + len(data)
            entries.append(struct.pack(f"{self.order}HHI4s", key, kind, count, data))
        header = struct.pack(f"{self.order}2sHI", file[:2], 42, end)
        return b"".join(
            [header, *parts, struct.pack(f"{self.order}H", len(tags)), *entries, bytes(4)]
        )


def is_tiff(file: bytes) -> bool:
    return file.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def orientation_in(exif: bytes) -> int:
    """The EXIF orientation, or 0."""
    while exif.startswith(b"Exif\0\0"):
        exif = exif[6:]
    return Directory.read(exif, [ORIENTATION]).integer(ORIENTATION, 0) if is_tiff(exif) else 0
