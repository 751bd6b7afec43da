import os
import random
import subprocess
import sys

import lmdb
import pytest

from netdef.errors import FormatError
from netdef.formats import lmdb as our_lmdb
from netdef.formats.databases import read_records, write_records

VERSIONS = [{}, {"lib_version": 1}] if int(lmdb.__version__.split(".")[0]) >= 3 else [{}]


def put(database, records):
    with database.begin(write=True) as transaction:
        for key, value in records:
            transaction.put(key, value)


def records_of(database):
    with database.begin() as transaction:
        return list(transaction.cursor())


@pytest.mark.parametrize("version", VERSIONS, ids=str)
def test_a_database_that_the_script_has_open_reads_as_the_library_does(tmp_path, version):
    draw = random.Random(0)
    with lmdb.open(str(tmp_path), map_size=1 << 26, sync=False, **version) as database:
        assert list(read_records(tmp_path, "lmdb")) == []
        for count in (1, 30, 1500):
            sizes = draw.choices([0, 1, 90, 2030, 9000], [1, 1, 9, 1, 1], k=count)
            put(
                database, [(draw.randbytes(draw.randint(1, 300)), draw.randbytes(n)) for n in sizes]
            )
            assert list(read_records(tmp_path, "lmdb")) == records_of(database)
        assert database.stat()["depth"] > 2


def test_commits_during_a_walk_neither_lose_nor_repeat_a_record(tmp_path):
    keys, seen = [b"%04d" % n for n in range(600)], []
    with lmdb.open(str(tmp_path), map_size=1 << 26, sync=False) as database:
        put(database, [(key, key * 50) for key in keys])
        for key, value in read_records(tmp_path, "lmdb"):
            seen.append((key, value[:4]))
            for size in (60, 70, 40) if key.endswith(b"50") else ():  # these reuse every page
                put(database, [(key, key * size) for key in keys])
    assert seen == [(key, key) for key in keys]


def test_a_file_may_lack_pages_that_are_free_but_no_others(tmp_path):
    file = tmp_path / "data.mdb"
    with lmdb.open(str(tmp_path)) as database:
        for key in b"abcde":
            put(database, [(bytes([key]), b"kept")])
        with database.begin(write=True) as transaction:
            for change in (lambda key: transaction.put(key, bytes(900)), transaction.delete):
                for number in range(80):
                    change(b"x%d" % number)
        claimed = (database.info()["last_pgno"] + 1) * database.stat()["psize"]
        assert file.stat().st_size < claimed
        assert list(read_records(tmp_path, "lmdb")) == records_of(database)
    write_records(tmp_path, "lmdb", [(b"%d" % n, bytes(3000)) for n in range(9)])
    for size in (file.stat().st_size - 9000, 5000, 10):
        os.truncate(file, size)
        with pytest.raises(FormatError, match=r"data\.mdb is cut short"):
            list(read_records(tmp_path, "lmdb"))


def test_the_map_grows_with_what_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(our_lmdb, "_BYTES_PER_COMMIT", 300_000)
    records = [(b"%06d" % n, b"") for n in range(90_000)]  # each takes far more than its bytes
    write_records(tmp_path, "lmdb", records)
    with lmdb.open(str(tmp_path), readonly=True, lock=False) as database:
        assert records_of(database) == records


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_saving_under_a_cap_on_memory(tmp_path):
    script = """
import pathlib, resource, sys
from netdef.formats import lmdb
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20),) * 2)
lmdb.write(pathlib.Path(sys.argv[1]), [(b"a", b"1")])
lmdb.append(pathlib.Path(sys.argv[1]), [(b"b", b"2")])
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert list(read_records(tmp_path, "lmdb")) == [(b"a", b"1"), (b"b", b"2")]
