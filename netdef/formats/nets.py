"""One NetDef, binary or text, from a file, bytes or a message."""

import codecs
import io
import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, TypeAlias

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from netdef import wire
from netdef.dataflow import all_operators
from netdef.errors import FormatError, LimitError
from netdef.files import HEAD_SIZE, PathLike, head_of
from netdef.formats import foreign
from netdef.init_net import InitNet
from netdef.proto import Argument, NetDef, OperatorDef

NetSource: TypeAlias = NetDef | InitNet | bytes | PathLike

TEXT_SUFFIXES = (".pbtxt", ".prototxt")
NET_SUFFIXES = (".pb", *TEXT_SUFFIXES)
_STRING_OR_OLD_NAME = re.compile(
    r"""("(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|#.*)|\bcuda_gpu_id\b"""
)
_TOO_DEEP = "has nets inside nets too deep to read: their nesting is past protobuf's limit"
_DEEPEST = 33  # protobuf reads 100 levels of messages, and each net is three
# The path from a net to a nested net: each field's number, and how many fields to search for it.
_WAY_DOWN = (
    (NetDef.OP_FIELD_NUMBER, None),
    (OperatorDef.ARG_FIELD_NUMBER, None),
    (Argument.N_FIELD_NUMBER, 2),
)
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_TEXT_FIELD = re.compile(rb"""(^|[\r\n])[ \t\x80-\xff]*\w+[ \t]*(\{|:[ \t]*["'\w{\[])""")
_TEXT_OF_NET = re.compile(rb"(^|[\r\n])[ \t\x80-\xff]*(op\s*:?\s*\{|external_input\s*:)")
_FIRST_TAGS = b"\n\x12\x1a *2:B"  # of a NetDef's fields
_MANY_FLOATS = re.compile(r"(?:floats: [-+.\w]+\n *){64}")


def read_net(source: NetSource | BinaryIO, role: str = "the net") -> InitNet:
    """Read a net into a copy that is independent of `source`. `role` names it in errors."""
    if isinstance(source, InitNet | NetDef):
        given = source if isinstance(source, InitNet) else InitNet(source)
        check_names(given.outline, given.origin or role)  # first, since a copy recurses in C
        return replace(given.copy(), origin=given.origin or role)
    if isinstance(source, bytes | bytearray | memoryview):
        return _read(io.BytesIO(source), role)
    if isinstance(source, io.BufferedReader):
        return _read(source if source.seekable() else io.BytesIO(source.read()), role)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"{role} should be a NetDef, bytes or a path, not {type(source).__name__}")
    with Path(source).open("rb") as stream:
        return read_net(stream, os.fspath(source))


def skim_net(path: Path) -> InitNet:
    """Read a net without the values of its large fills, which are slow to parse."""
    with path.open("rb") as stream:
        return _read(stream, str(path), skim=True)


def resembles_net(path: Path) -> bool:
    """Whether a file starts as a net does, whatever it is called."""
    head = head_of(path) if path.is_file() else b""
    if _CONTROL_CHARACTER.search(head):
        return head[0] in _FIRST_TAGS
    return bool(_TEXT_OF_NET.search(head))


def _read(stream: BinaryIO, name: str, skim: bool = False) -> InitNet:
    head = wire.read(stream, 0, HEAD_SIZE)
    foreign.check_start_of_net(head, name)
    stream.seek(0)
    net = (_read_text if _is_text(head, name) else _read_binary)(stream, name, skim)
    check_names(net.outline, name)
    net.origin = name
    return net


def _is_text(head: bytes, name: str) -> bool:
    """Judged by content, as files are often misnamed. A binary net has control characters."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's > writes these
        return True
    named_so = name.lower().endswith(TEXT_SUFFIXES)
    return not _CONTROL_CHARACTER.search(head) and (named_so or bool(_TEXT_FIELD.search(head)))


def _read_binary(stream: BinaryIO, name: str, skim: bool) -> InitNet:
    size = stream.seek(0, io.SEEK_END)
    foreign.check_message(stream, size, name)
    try:
        net = InitNet.skim(stream) if skim else InitNet.read(stream)
    except DecodeError as error:
        if _is_too_deep(stream, size):
            raise LimitError(f"{name} {_TOO_DEEP}") from None
        raise FormatError(
            f"{name} ({size:,} bytes) is cut short or damaged, or is not a Caffe2 net: {error}"
        ) from None
    if size and not net.outline.ListFields():
        raise FormatError(f"{name} is not a Caffe2 net: it has none of a NetDef's fields")
    return net


def _is_too_deep(stream: BinaryIO, size: int) -> bool:
    """Whether nesting is past protobuf's limit, which protobuf reports as if it were damage."""
    spans = [(0, size)]
    for number, most in _WAY_DOWN * _DEEPEST:
        parts = (part for span in spans for part in wire.first_fields(stream, *span, most))
        spans = [(part.body, part.end) for part in parts if part.number == number]
    return bool(spans)


def _read_text(stream: BinaryIO, name: str, skim: bool) -> InitNet:
    data = stream.read()
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        raise FormatError(f"{name} should be saved as UTF-8: {error}") from None
    text = _MANY_FLOATS.sub("", text) if skim else text
    text = _STRING_OR_OLD_NAME.sub(lambda match: match[1] or "device_id", text)
    try:
        return InitNet(text_format.Merge(text, NetDef()))
    except RecursionError:
        raise LimitError(f"{name} {_TOO_DEEP}") from None
    except text_format.ParseError as error:
        foreign.check_text(text, name)
        raise FormatError(
            f"{name} is cut short or mistyped, or is not a Caffe2 net: {error!s:.300}"
        ) from None


def check_names(net: NetDef, name: str) -> None:
    """Refuse typeless operators and names that are not UTF-8, both of which protobuf accepts."""
    names = [net.name, *net.external_input, *net.external_output, *(arg.name for arg in net.arg)]
    for op in all_operators(net):
        if not op.type:
            raise FormatError(f"{name} is damaged, or is not a Caffe2 net: an operator has no type")
        names += [op.type, *op.input, *op.output, *(argument.name for argument in op.arg)]
    if bytes in set(map(type, names)):
        raise FormatError(f"{name} is damaged, or is not a Caffe2 net: a name in it is not text")
