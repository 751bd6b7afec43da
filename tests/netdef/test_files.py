import errno
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from netdef.files import replacing, write_files
from netdef.model import Model
from tests.support.stored import ANSWER, answer, init_net, predict_net

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, links and pipes")


def test_a_full_disk_on_the_last_file_leaves_every_old_one(tmp_path):
    def failing():
        yield b"half"
        raise OSError(errno.ENOSPC, "No space left on device")

    write_files({tmp_path / "a": [b"old a"], tmp_path / "b": [b"old b"]})
    with pytest.raises(OSError, match=r"No space left.*b'"):
        write_files({tmp_path / "a": [b"new"], tmp_path / "b": failing()})
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {"a": b"old a", "b": b"old b"}


def test_a_folder_in_a_file_s_place_is_found_before_anything_is_replaced(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "b").write_bytes(b"old")
    with pytest.raises(OSError, match="a'"):
        write_files({tmp_path / "a": [b"new"], tmp_path / "b": [b"new"]})
    assert (tmp_path / "b").read_bytes() == b"old"


@posix_only
def test_a_kill_while_saving_leaves_the_old_model(tmp_path):
    Model(init_net(), predict_net()).save(tmp_path)
    script = """
import resource, signal, sys
from netdef.model import Model
model = Model.load(sys.argv[1])
model.init_net.op[0].arg[1].floats[0] = 99
model.predict_net.name = "x" * 100_000
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
model.save(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGXFSZ
    assert answer(Model.load(tmp_path)) == ANSWER


@pytest.mark.parametrize("renames", [0, 1])
def test_a_save_that_is_stopped_among_its_renames_is_read_whole(tmp_path, monkeypatch, renames):
    def save(version):
        init, predict = init_net(), predict_net()
        init.name = predict.name = version
        Model(init, predict).save(tmp_path)

    def versions():
        model = Model.load(tmp_path)
        return model.init_net.name, model.predict_net.name

    def interrupted(draft, target):
        if next(done) == renames:
            raise KeyboardInterrupt
        os.replace(draft, target)

    save("old")
    done = itertools.count()
    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save("new")
    assert versions() == ("new", "new")
    save("newer")
    assert versions() == ("newer", "newer")
    assert not list(tmp_path.glob("*.part"))


@posix_only
def test_a_replaced_file_keeps_its_permissions_and_the_links_to_it(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    with replacing(tmp_path / "link") as file:
        file.write(b"new")
    assert (tmp_path / "file").read_bytes() == b"new"
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


@posix_only
def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(tmp_path / "pipe") as file:
            file.write(b"through")
        assert reader.read() == b"through"
