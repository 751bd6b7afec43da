"""LMDB databases. They are written through the `lmdb` package, and read without it."""

import errno
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from netdef.errors import FormatError, NetbrewError
from netdef.files import drafting
from netdef.formats import lmdb_pages
from netdef.formats.minidb import Record

DATA_FILE = "data.mdb"
_BYTES_PER_COMMIT = 16 << 20  # LMDB holds a transaction's pages in memory
_LEAST_ROOM = 1 << 20

# A process may have a database open only once, so ours are open briefly, and one at a time.
_turn = threading.RLock()


def read(path: Path) -> Iterator[Record]:
    with data_file(path).open("rb", buffering=0) as stream:  # a buffer would hide later commits
        yield from lmdb_pages.parse(stream, str(data_file(path)))


def write(path: Path, records: Iterable[Record]) -> None:
    with drafting([path / DATA_FILE]) as [draft], _opened(draft) as database:
        pending, size = list[Record](), 0
        for key, value in records:
            pending.append((key, value))
            if (size := size + len(key) + len(value)) > _BYTES_PER_COMMIT:
                _commit(database, pending)
                pending, size = [], 0
        _commit(database, pending)


def append(path: Path, records: Iterable[Record]) -> None:
    path.mkdir(parents=True, exist_ok=True)
    with _opened(path / DATA_FILE) as database:
        _commit(database, list(records))


def data_file(path: Path) -> Path:
    """A database is named by its folder, or by the file in it."""
    return path / DATA_FILE if path.is_dir() else path


def _commit(database: Any, records: list[Record]) -> None:
    """Commit the records, growing the map only as needed: memory limits count all of the map."""
    from lmdb import MapFullError

    used = (database.info()["last_pgno"] + 1) * database.stat()["psize"]
    room = _LEAST_ROOM + 2 * sum(len(key) + len(value) for key, value in records)
    while True:
        database.set_mapsize(used + room - room % _LEAST_ROOM)
        try:
            with database.begin(write=True) as transaction:
                for key, value in records:
                    transaction.put(key, value)
            return
        except MapFullError:
            room *= 2


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        import lmdb
    except ImportError:
        raise NetbrewError("writing an LMDB needs an extra: pip install 'netbrew[lmdb]'") from None
    try:
        with _turn, lmdb.open(str(file), subdir=False, lock=False) as database:
            yield database
    except lmdb.Error as error:
        # LMDB reports a short write, as on a full disk, as an I/O error.
        if isinstance(error, lmdb.DiskError) or shutil.disk_usage(file.parent).free < _LEAST_ROOM:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(file)) from None
        raise FormatError(f"the LMDB in {file.parent} cannot be written: {error}") from None
