import bz2
import gzip
import io
import pickle
import tarfile
import zipfile

import pytest

from netdef import wire
from netdef.errors import FormatError, NetbrewError
from netdef.formats.nets import read_net
from netdef.model import Model
from netdef.proto import NetDef
from tests.support.stored import init_net, predict_net

BINARY, TEXT = predict_net().SerializeToString(), str(predict_net())


def field(number, *parts):
    return b"".join(wire.sized_field(number, *parts))


def zipped():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("predict_net.pb", BINARY)
    return stream.getvalue()


WRONG_FILES = [
    ("empty", b""),
    ("cut short", BINARY[:30]),
    ("cut short", TEXT[:60].encode()),
    ("Git LFS pointer", b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9\n"),
    ("HTML", b"\n\n<!DOCTYPE html>\n<title>404</title>"),
    ("XML", b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>'),
    ("JSON", b'{"message": "Not Found"}'),
    ("full of zeros", bytes(500)),
    ("zip archive", zipped()),
    ("gzip", gzip.compress(BINARY)),
    ("archive", bz2.compress(BINARY)),
    ("tar archive", tarfile.TarInfo("model").tobuf()),
    ("pickle", pickle.dumps({})),
    ("ONNX", b"\x08\x07" + field(2, b"pytorch") + field(7, field(2, b"graph"))),
    ("ONNX", b"\x08\x07" + field(7, field(2, b"graph"))),
    ("ONNX", b"ir_version: 7\ngraph {\n  node {\n  }\n}"),
    ("Caffe model", field(1, b"LeNet") + field(100, field(1, b"conv1"))),
    (
        "Caffe model",
        field(1, b"VGG") + field(2, field(2, b"data"), field(4, b"conv1"), b"\x28\x04"),
    ),
    ("Caffe model", b'name: "LeNet"\nlayer {\n  name: "data"\n}'),
    ("TensorFlow", field(1, field(1, b"x"), field(2, b"Placeholder"))),
    ("TensorFlow", b"\x08\x01" + field(2, field(1, b""))),
    ("TensorFlow", b'node {\n  name: "x"\n  op: "Placeholder"\n}'),
    ("not a Caffe2 net", b"404: Not Found"),
    ("not text", BINARY.replace(b"Relu", b"Rel\xff")),
]


@pytest.mark.parametrize("name", ["init_net.pb", "predict_net.pb"])
@pytest.mark.parametrize(("cause", "content"), WRONG_FILES, ids=[c for c, _ in WRONG_FILES])
def test_a_wrong_file_is_named_with_what_it_is(tmp_path, name, cause, content):
    (tmp_path / "init_net.pb").write_bytes(init_net().SerializeToString())
    (tmp_path / "predict_net.pb").write_bytes(BINARY)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FormatError) as caught:
        Model.load(tmp_path)
    path, _, reason = str(caught.value).partition(name)
    assert path.startswith(str(tmp_path)) and cause in reason


@pytest.mark.parametrize(("cause", "content"), WRONG_FILES, ids=[c for c, _ in WRONG_FILES])
def test_wrong_bytes_are_named_by_their_role(cause, content):
    with pytest.raises(FormatError, match=f"^the predict net .*{cause}"):
        Model(init_net(), content)


@pytest.mark.parametrize("name", ["net.pbtxt", "NET.PROTOTXT", "net.pb"])
@pytest.mark.parametrize(
    "content",
    [
        BINARY,
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        f"# it's\n{TEXT}".replace("\n", "\r").encode(),
    ],
    ids=["binary", "text", "notepad", "powershell", "carriage returns"],
)
def test_a_net_is_read_however_it_was_saved_and_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_net(tmp_path / name).outline == predict_net()


def test_the_old_name_of_device_id_is_read_but_strings_are_left():
    net = read_net(b'name: "cuda_gpu_id"\ndevice_option { cuda_gpu_id: 3 }').outline
    assert (net.name, net.device_option.device_id) == ("cuda_gpu_id", 3)


def test_no_length_of_name_makes_a_net_look_like_something_else():
    for length in range(140):
        for net in (NetDef(), predict_net()):
            net.name = "n" * length
            assert read_net(net.SerializeToString()).outline == net


def test_nets_nested_too_deep_are_refused():
    binary = b""
    for _ in range(2000):
        binary = field(2, field(4, b"If"), field(5, field(8, binary)))
    for content in (binary, b'op { type: "If" arg { n { ' * 2000 + b"}}}" * 2000):
        with pytest.raises(NetbrewError, match="deep"):
            read_net(content)
