"""Reading an LMDB's B+ tree straight from its file.

The library opens a database only once in a process, and dies on a page past the end of the file.
A valid file may lack its last pages, so only a walk can tell whether one is cut short.
"""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from netdef.errors import FormatError
from netdef.formats.minidb import Record

_OLD_HEADER, _NEW_HEADER = 16, 24  # bytes of page header, in LMDB 0.9 and from 1.0 on
_MAGIC_AND_VERSION = {
    _OLD_HEADER: struct.pack("<II", 0xBEEFC0DE, 1),
    _NEW_HEADER: struct.pack("<II", 0xBEEFC0DE, 3),
}
_META = struct.Struct("<24xI44x40xQ8xQ")  # the size of a page, the root, the transaction's number
_HEADER_END = struct.Struct("<HH2x")  # a page's flags, and the end of its list of nodes
_NODE = struct.Struct("<IHH")  # a value's size or a child's page, flags, the key's size
_BRANCH, _LEAF = 1, 2
_VALUE_IS_APART, _HAS_DUPLICATES = 1, 4
_NO_ROOT = 2**64 - 1
_DEEPEST = 32


class _Commit(NamedTuple):
    page_size: int
    root: int
    number: int


class _Node(NamedTuple):
    size: int
    flags: int
    key: bytes
    end: int

    @classmethod
    def at(cls, page: bytes, start: int) -> "_Node":
        size, flags, key_size = _NODE.unpack_from(page, start)
        end = start + _NODE.size + key_size
        return cls(size, flags, page[start + _NODE.size : end], end)


def parse(stream: BinaryIO, name: str) -> Iterator[Record]:
    """The records in order. A writer reuses pages, so after a commit the walk starts anew."""
    last: bytes | None = None
    while True:
        tree = _Tree(stream, name)
        try:
            for leaf in tree.leaves(last):
                if not tree.is_current():
                    break
                yield from leaf
                last = leaf[-1][0] if leaf else last
            else:
                if tree.is_current():
                    return
        except (struct.error, ValueError) as error:
            if tree.is_current():
                raise FormatError(f"{name} is cut short or damaged: {error}") from None


class _Tree:
    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._stream, self._size = stream, stream.seek(0, io.SEEK_END)
        try:
            known = (at for at, mark in _MAGIC_AND_VERSION.items() if self._read(at, 8) == mark)
            self._header = next(known, 0)
            if not self._header:
                raise ValueError("it does not start as LMDB 0.9 and 1.0 do on a 64-bit machine")
            self._commit = self._last_commit()
        except ValueError as error:
            raise FormatError(f"{name} is cut short, or is not an LMDB: {error}") from None
        self._size = stream.seek(0, io.SEEK_END)  # again, to cover all pages of that commit
        self._visited: set[int] = set()

    def is_current(self) -> bool:
        return self._last_commit() == self._commit

    def leaves(self, after: bytes | None) -> Iterator[list[Record]]:
        """The records of each leaf, skipping keys up to and including `after`."""
        if self._commit.root != _NO_ROOT:
            yield from self._leaves(self._commit.root, after, 0)

    def _leaves(self, number: int, after: bytes | None, depth: int) -> Iterator[list[Record]]:
        if number in self._visited or depth > _DEEPEST:
            raise ValueError("its pages do not form a tree")
        self._visited.add(number)
        page = self._read(number * self._commit.page_size, self._commit.page_size)
        flags, end = _HEADER_END.unpack_from(page, self._header - _HEADER_END.size)
        base = 0 if self._header == _OLD_HEADER else self._header  # what offsets count from
        offsets = struct.iter_unpack("<H", page[self._header : base + end])
        nodes = [_Node.at(page, base + offset) for (offset,) in offsets]
        if flags & _LEAF:
            yield [(n.key, self._value(n, page)) for n in nodes if after is None or n.key > after]
        elif flags & _BRANCH:
            first = 0 if after is None else sum(node.key <= after for node in nodes[1:])
            for node in nodes[first:]:
                yield from self._leaves(node.flags << 32 | node.size, after, depth + 1)
        else:
            raise ValueError(f"page {number:,} is neither a branch nor a leaf")

    def _value(self, node: _Node, page: bytes) -> bytes:
        if node.flags & _HAS_DUPLICATES:
            raise ValueError(
                f"the key {node.key!r:.60} has several values, which Caffe2's never do"
            )
        start = node.end + (node.end % 2 if self._header == _NEW_HEADER else 0)
        if node.flags & _VALUE_IS_APART:
            [number] = struct.unpack_from("<Q", page, start)
            return self._read(number * self._commit.page_size + self._header, node.size)
        if start + node.size > len(page):
            raise ValueError(f"the value of {node.key!r:.60} runs past its page")
        return page[start : start + node.size]

    def _last_commit(self) -> _Commit:
        """The newer of the two meta pages, which commits write alternately."""
        first = _Commit(*_META.unpack(self._read(self._header, _META.size)))
        second = _Commit(*_META.unpack(self._read(first.page_size + self._header, _META.size)))
        return second if second.number > first.number else first

    def _read(self, start: int, size: int) -> bytes:
        if start + size > self._size:
            raise ValueError(f"it has {self._size:,} bytes, and needs {start + size:,} or more")
        self._stream.seek(start)
        return self._stream.read(size)
