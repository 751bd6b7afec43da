"""Databases as Caffe2's scripts drive them: `create_db`, with its cursors and transactions."""

from collections.abc import Iterator
from enum import Enum
from pathlib import Path

from netdef.errors import FormatError, NetbrewError
from netdef.files import PathLike
from netdef.formats.databases import STORAGES, storage_for
from netdef.formats.minidb import Record

_BYTES_PER_COMMIT = 16 << 20


class Mode(Enum):
    """`write` adds to a database, and `new` empties it first."""

    read = 0
    write = 1
    new = 2


class Database:
    def __init__(self, db_type: str, path: PathLike, mode: Mode) -> None:
        self.storage, self.path, self.mode = storage_for(db_type), Path(path).absolute(), mode
        if mode is Mode.read and not self.path.exists():
            raise FormatError(f"there is no database {path}")
        if mode is Mode.new or not self.path.exists():
            self.storage.write(self.path, [])
        self._pending: list[Record] = []
        self._pending_bytes = 0

    def new_cursor(self) -> "Cursor":
        return Cursor(self)

    def new_transaction(self) -> "Transaction":
        if self.mode is Mode.read:
            raise NetbrewError(f"{self.path} is open for reading only")
        return Transaction(self)

    def add(self, key: bytes, value: bytes) -> None:
        self._pending.append((key, value))
        self._pending_bytes += len(key) + len(value)
        if self._pending_bytes > _BYTES_PER_COMMIT:
            self.flush()

    def flush(self) -> None:
        records, self._pending, self._pending_bytes = self._pending, [], 0
        if records:
            self.storage.append(self.path, records)

    close = flush


class Transaction:
    """Records to add. They are written on `commit`, or when the transaction is dropped."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, key: str | bytes, value: str | bytes) -> None:
        self._database.add(_as_bytes(key), _as_bytes(value))

    def commit(self) -> None:
        self._database.flush()

    __del__ = commit


class Cursor:
    """Iterates over the records, in the database's own order."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.seek_to_first()

    def supports_seek(self) -> bool:
        return False

    def seek_to_first(self) -> None:
        self._rest: Iterator[Record] = self._database.storage.read(self._database.path)
        self.next()

    def next(self) -> None:
        self._record = next(self._rest, None)

    def valid(self) -> bool:
        return self._record is not None

    def key(self) -> bytes:
        return self._current()[0]

    def value(self) -> bytes:
        return self._current()[1]

    def _current(self) -> Record:
        if self._record is None:
            raise NetbrewError(f"the cursor is past the end of {self._database.path}")
        return self._record


def create_db(db_type: str, path: PathLike, mode: Mode) -> Database:
    return Database(db_type, path, mode)


def registered_dbs() -> list[str]:
    return list(STORAGES)


def _as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else bytes(text)
