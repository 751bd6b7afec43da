"""Recognising files that are mistaken for a model's, so that the error can say what they are."""

import re
from typing import BinaryIO

from netdef import wire
from netdef.errors import FormatError
from netdef.formats import minidb

_ONNX = "an ONNX model, not a Caffe2 net: name it *.onnx, and load it alone with netbrew.Model.load"
_CAFFE = (
    "a Caffe model, not a Caffe2 net: name its files *.prototxt and *.caffemodel, and give their "
    "paths to netbrew.Model.load"
)
_TENSORFLOW = "a TensorFlow model, not a Caffe2 net: convert it to ONNX first"
_WEIGHTS = "not a net: as weights, it goes beside a predict net"

# How a file starts, and what it then is. No file of a model starts like these.
_FAILED_DOWNLOADS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself: run `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|\?xml)": (
        "a web page (HTML or XML): the download failed, or saved the page in place of the file"
    ),
    rb'\s*\{\s*"\w+"\s*:': "JSON text, perhaps a server's error message",
    rb"\x1f\x8b\x08": "a gzip archive: unpack it first",
    rb"BZh[1-9]1AY|\xfd7zXZ\x00|7z\xbc\xaf|\x28\xb5\x2f\xfd": "an archive: unpack it first",
    rb"(?s).{257}ustar[ \x00]": "a tar archive: unpack it first",
    rb"\x00{64}": "full of zeros: its download or copy did not finish",
}
_OTHER_FILES = {
    rb"(?s)PK\x03\x04.{26}[^\x00]*/data\.pkl": "a PyTorch zip archive: convert it to ONNX first",
    rb"(?s)PK\x03\x04.{26}[^\x00]*\.npy": f"a zip archive of arrays (.npz), {_WEIGHTS}",
    rb"PK\x03\x04|PK\x05\x06": "a zip archive: unpack it first",
    rb"\x80[\x02-\x05]": f"a Python pickle (.pkl), {_WEIGHTS}",
    rb'(?s).{4}\x00{4}\{"': f"a .safetensors file, {_WEIGHTS}",
    rb"\x93NUMPY": "a numpy array (.npy), not a net",
    rb"\x89PNG|\xff\xd8\xff": "an image, not a net",
    rb"\x89HDF": "an HDF5 file, as Keras writes, not a Caffe2 net: convert it to ONNX first",
    rb"(?s).{4}TFL3": _TENSORFLOW,
}
_OTHER_TEXTS = {
    r"^[ \t]*(layers?\s*:?\s*\{|input_(dim|shape)\b)": _CAFFE,
    r"^(ir_version\s*:|graph\s*\{)": "an ONNX model in text form, not a Caffe2 net",
    r"^(node\s*\{|saved_model_schema_version)": _TENSORFLOW,
}
_CAFFE_LAYER, _CAFFE_OLD_LAYER, _CAFFE_OLD_LAYER_TYPE = 100, 2, 5


def check_download(head: bytes, name: str) -> None:
    """Refuse a file that is empty, or starts like a failed download or an archive."""
    if not head:
        raise FormatError(f"{name} is empty (0 bytes): did its download or copy fail?")
    _refuse_by_start(head, name, _FAILED_DOWNLOADS)


def check_start_of_net(head: bytes, name: str) -> None:
    _refuse_by_start(head, name, _FAILED_DOWNLOADS | _OTHER_FILES)
    if minidb.resembles(head):
        raise FormatError(f"{name} is a minidb, not a net: give its path to Model.load")


def check_text(text: str, name: str) -> None:
    """Refuse another framework's text, which has failed to parse as a NetDef."""
    for pattern, kind in _OTHER_TEXTS.items():
        if re.search(pattern, text, re.MULTILINE):
            raise FormatError(f"{name} is {kind}")


def check_message(stream: BinaryIO, end: int, name: str) -> None:
    """Refuse another framework's protobuf. Some would parse, as a NetDef that means nothing."""
    top = wire.first_fields(stream, 0, end, 16)
    if not top:
        return
    first, layers = top[0], [part for part in top if part[:2] == (_CAFFE_OLD_LAYER, wire.SIZED)]
    kind = None
    if first[:2] == (1, wire.VARINT):  # a version number, where a NetDef has its name
        is_saved_model = {part.number for part in top} == {1, 2} and top[-1].end == end
        kind = _TENSORFLOW if is_saved_model else _ONNX
    elif first.number == 1 and wire.read(stream, first.body, first.body + 1) == b"\n":
        is_meta = b"_BLOB_TYPE" in wire.read(stream, first.body, first.body + 64)
        kind = "a MetaNetDef, which describes a model in a database" if is_meta else _TENSORFLOW
    elif any(part.number == _CAFFE_LAYER for part in top):
        kind = _CAFFE
    elif layers:
        inner = wire.first_fields(stream, layers[0].body, layers[0].end, 16)
        kind = _CAFFE if (_CAFFE_OLD_LAYER_TYPE, wire.VARINT) in (f[:2] for f in inner) else None
    if kind:
        raise FormatError(f"{name} is {kind}")


def _refuse_by_start(head: bytes, name: str, kinds: dict[bytes, str]) -> None:
    for pattern, kind in kinds.items():
        if re.match(pattern, head):
            raise FormatError(f"{name} is {kind}")
