"""LMDB databases, through the `lmdb` package."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from netdef.errors import FormatError, NetbrewError
from netdef.files import drafting
from netdef.formats.minidb import Record

DATA_FILE = "data.mdb"
_BYTES_PER_VISIT = 4 << 20
_ADDRESS_SPACE = 1 << 38  # reserved for writing, not used

# A process may have a database open only once, so ours are open briefly, and one at a time.
_turn = threading.RLock()


def read(path: Path) -> Iterator[Record]:
    start = b""
    while records := _read_from(path, start):
        yield from records
        start = records[-1][0] + b"\0"


def write(path: Path, records: Iterable[Record]) -> None:
    with drafting(path / DATA_FILE) as draft:
        _put(draft, records)


def append(path: Path, records: Iterable[Record]) -> None:
    path.mkdir(parents=True, exist_ok=True)
    _put(path / DATA_FILE, records)


def data_file(path: Path) -> Path:
    """A database is named by its folder, or by the file in it."""
    return path / DATA_FILE if path.is_dir() else path


def _read_from(path: Path, start: bytes) -> list[Record]:
    file, records, size = data_file(path), list[Record](), 0
    present = file.stat().st_size
    with _opened(file, readonly=True) as database:
        # LMDB maps the file, so to read past its end would kill the process.
        expected = (database.info()["last_pgno"] + 1) * database.stat()["psize"]
        if present < expected:
            raise FormatError(f"{file} is cut short: it has {present:,} of {expected:,} bytes")
        with database.begin() as transaction:
            cursor = transaction.cursor()
            for key, value in cursor if cursor.set_range(start) else ():
                records.append((key, value))
                size += len(key) + len(value)
                if size > _BYTES_PER_VISIT:
                    break
    return records


def _put(file: Path, records: Iterable[Record]) -> None:
    with _opened(file, map_size=_ADDRESS_SPACE) as database, database.begin(write=True) as writer:
        for key, value in records:
            writer.put(key, value)


@contextmanager
def _opened(file: Path, **options: Any) -> Iterator[Any]:
    try:
        import lmdb
    except ImportError:
        raise NetbrewError("LMDB needs an extra: pip install 'netbrew[lmdb]'") from None
    try:
        with _turn, lmdb.open(str(file), subdir=False, lock=False, **options) as database:
            yield database
    except lmdb.Error as error:
        raise FormatError(f"the LMDB in {file.parent} cannot be used: {error}") from None
