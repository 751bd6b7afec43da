"""One NetDef, binary or text, from a file, bytes or a message."""

import io
import re
from pathlib import Path
from typing import BinaryIO, TypeAlias

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from netdef.errors import FormatError
from netdef.files import PathLike
from netdef.init_net import InitNet
from netdef.proto import NetDef

NetSource: TypeAlias = NetDef | InitNet | bytes | PathLike

TEXT_SUFFIXES = (".pbtxt", ".prototxt")
_STRING_OR_OLD_NAME = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|#.*)|\bcuda_gpu_id\b""")


def read_net(source: NetSource, role: str = "the net") -> InitNet:
    """A net of our own, which later changes to `source` do not reach. `role` names it in errors."""
    if isinstance(source, InitNet):
        return source.copy()
    if isinstance(source, NetDef):
        return InitNet(source).copy()
    if isinstance(source, bytes | bytearray | memoryview):
        return _read_binary(io.BytesIO(source), role)
    path = Path(source)
    if path.suffix.lower() in TEXT_SUFFIXES:
        return InitNet(_read_text(path))
    with path.open("rb") as stream:
        return _read_binary(stream, str(path))


def _read_binary(stream: BinaryIO, name: str) -> InitNet:
    try:
        return InitNet.read(stream)
    except DecodeError as error:
        raise FormatError(f"{name} is not a whole Caffe2 NetDef: {error}") from None


def _read_text(path: Path) -> NetDef:
    try:
        text = path.read_text("utf-8-sig")
        text = _STRING_OR_OLD_NAME.sub(lambda match: match[1] or "device_id", text)
        return text_format.Merge(text, NetDef())
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise FormatError(f"{path} is not a Caffe2 NetDef in text form: {error}") from None
