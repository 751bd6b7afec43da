import errno
import itertools
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import netbrew
from exporter.onnx.exporting import writing
from netdef.files import replacing, write_files
from netdef.formats import pair
from netdef.model import Model
from tests.support.stored import init_net, predict_net
from tests.support.versions import version, version_of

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
    assert sorted(os.listdir(tmp_path)) == ["init_net.pb", "predict_net.pb"]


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


@posix_only  # on Windows the save would wait for the load, which here waits for the save
@pytest.mark.parametrize("form", ["pair", "weights apart", "onnx with data"])
def test_a_save_at_any_point_of_a_load_mixes_nothing(tmp_path, monkeypatch, form):
    monkeypatch.setattr(pair, "PROTOBUF_LIMIT", 3000 if form == "weights apart" else 10**9)
    monkeypatch.setattr(writing, "PROTOBUF_LIMIT", 0)
    path = tmp_path / "m.onnx" if "onnx" in form else tmp_path
    write = netbrew.export_onnx if "onnx" in form else netbrew.Model.save
    old, new, seen = version(1), version(2), []

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in ("open", "fromfile") and next(opened) == turn:
            write(new, path)

    for turn in itertools.count():
        write(old, path)
        opened = itertools.count()
        sys.setprofile(watch)
        try:
            model = netbrew.Model.load(path)
        finally:
            sys.setprofile(None)
        seen.append(version_of(model))
        if next(opened) <= turn:
            break
    assert set(seen) == {1, 2}


def test_saves_take_turns_and_loads_never_wait_for_them(tmp_path):
    def keep_saving(model):
        while not done.is_set():
            model.save(tmp_path)

    done = threading.Event()
    version(1).save(tmp_path)
    with ThreadPoolExecutor() as pool:
        savers = [pool.submit(keep_saving, version(number)) for number in (1, 2, 3)]
        try:
            assert {version_of(netbrew.Model.load(tmp_path)) for _ in range(40)} <= {1, 2, 3}
        finally:
            done.set()
    assert [saver.result() for saver in savers] == [None] * 3
    assert sorted(os.listdir(tmp_path)) == ["init_net.pb", "predict_net.pb"]


def test_long_names_that_begin_alike_have_drafts_of_their_own(tmp_path):
    files = {tmp_path / f"{'n' * 240}.{suffix}": [suffix.encode()] for suffix in ("onnx", "data")}
    write_files(files)
    assert {path: [path.read_bytes()] for path in tmp_path.iterdir()} == files


@posix_only
def test_numpy_and_pillow_do_not_hide_why_a_write_failed(tmp_path):
    resource = pytest.importorskip("resource")
    noise = np.random.default_rng(0).integers(0, 256, (300, 300), np.uint8)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    for save in (lambda f: np.save(f, noise), lambda f: Image.fromarray(noise).save(f, "JPEG")):
        with pytest.raises(OSError, match=r"File too large.*out'"), ExitStack() as stack:
            stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, usual)
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, usual[1]))
            save(stack.enter_context(replacing(tmp_path / "out")))
    assert not os.listdir(tmp_path)
