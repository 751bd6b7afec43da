"""Databases of keys and values, by the names of their types."""

import os
import threading
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Protocol

from netdef.errors import FormatError, InputError, listing
from netdef.files import PathLike, head_of
from netdef.formats import lmdb, minidb
from netdef.formats.minidb import Record


class Storage(Protocol):
    """What the module of each type of database offers. `write` replaces it atomically."""

    def read(self, path: Path) -> Iterator[Record]: ...
    def write(self, path: Path, records: Iterable[Record]) -> None: ...
    def append(self, path: Path, records: Iterable[Record]) -> None: ...


STORAGES: dict[str, Storage] = {"minidb": minidb, "lmdb": lmdb}


def storage_for(db_type: str) -> Storage:
    if db_type.lower() not in STORAGES:
        raise InputError(f"db_type is {db_type!r}; netbrew has {listing(STORAGES)}")
    return STORAGES[db_type.lower()]


def db_type_of(path: Path) -> str | None:
    """The type of the database at `path`, or None. Database names follow no convention."""
    if path.is_dir():
        return "lmdb" if (path / lmdb.DATA_FILE).is_file() else None
    if path.name == lmdb.DATA_FILE:
        return "lmdb"
    return "minidb" if path.is_file() and minidb.resembles(head_of(path)) else None


def read_records(path: PathLike, db_type: str) -> Iterator[Record]:
    return storage_for(db_type).read(Path(path))


def write_records(path: PathLike, db_type: str, records: Iterable[Record]) -> None:
    storage_for(db_type).write(Path(path), records)


def _from_key(key: bytes, records: Iterator[Record]) -> Iterator[Record]:
    return dropwhile(lambda record: record[0] < key, records)


class Reader:
    """A thread-safe cursor over a database, which wraps around at the end."""

    def __init__(
        self, path: PathLike, db_type: str, shards: int = 1, shard: int = 0, start: str = ""
    ) -> None:
        if not 0 <= shard < shards:
            raise InputError(f"there is no shard {shard} of {shards}")
        self.path, self.db_type = Path(path).absolute(), db_type
        self._shards, self._shard = shards, shard
        self._records: Iterator[Record] = iter(())
        self._start = os.fsencode(start)
        """The key at which the first pass begins."""
        self._lock = threading.Lock()

    def next_key(self) -> bytes:
        """The key of the record that `take` gives next."""
        [record] = self.take(1)
        with self._lock:
            self._records = chain([record], self._records)
        return record[0]

    def take(self, count: int) -> list[Record]:
        """The next `count` records of this shard."""
        with self._lock:
            taken = list(islice(self._records, count))
            while len(taken) < count:
                everything = read_records(self.path, self.db_type)
                if self._start:
                    everything = _from_key(self._start, everything)
                    self._start = b""
                self._records = islice(everything, self._shard, None, self._shards)
                if not (more := list(islice(self._records, count - len(taken)))):
                    raise FormatError(f"{self.path} has no record to read")
                taken += more
        return taken
