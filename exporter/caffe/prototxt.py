"""Parsing a .prototxt, in the old (`layers`) or new (`layer`) format, from any fork of Caffe."""

import io
import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from exporter.caffe.caffe_pb2 import NetParameter
from netdef.errors import FormatError, listing
from netdef.files import head_of
from netdef.formats import foreign

_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|#.*|[-+.\w]+|[][{}<>:]""")
# Fields that the schema lacks, and that change no result.
_HARMLESS = re.compile(
    r"(.*\.)?(\w*filler\..*|\w*filler|param\..*|engine|(default_)?(for|back)ward_(type|math)"
    r"|cudnn_\w+|blobs_lr|weight_decay|blob_share_mode|mem_param|compile_net_state"
    r"|save_output_param|save_file|visualize\w*)"
)


@dataclass(frozen=True)
class Prototxt:
    net: NetParameter
    unknown: dict[int, list[str]]
    """The settings that the schema lacks, by the position of their layer."""
    origin: str


def text_of(path: Path) -> str:
    """The file's text. Bad bytes are replaced, since Caffe allows comments in any encoding."""
    data = path.read_bytes()
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace").read()


def read_prototxt(path: Path) -> Prototxt:
    foreign.check_download(head_of(path), str(path))
    return parse_prototxt(text_of(path), str(path))


def parse_prototxt(text: str, origin: str) -> Prototxt:
    upgrade = _Upgrade()
    try:
        net = text_format.Parse(_TOKEN.sub(upgrade, text), NetParameter(), allow_unknown_field=True)
    except (text_format.ParseError, RecursionError, ValueError) as error:
        raise FormatError(
            f"{origin} is cut short or mistyped, or is not a Caffe net: {error!s:.300}"
        ) from None
    if not net.layer:
        raise FormatError(f"{origin} is not a Caffe net, or is cut short: it has no layers")
    if strays := upgrade.unknown.pop(-1, None):
        raise FormatError(f"{origin} has {listing(strays)!s:.300}, which no Caffe net has")
    net.state.ClearField("phase")  # as in Caffe, the caller sets the phase
    return Prototxt(net, upgrade.unknown, origin)


class _Upgrade:
    """Rewrites the old `layers` format as `layer`, token by token, and records unknown fields.

    Protobuf's parser can only skip unknown fields or stop at the first. Lines keep their numbers.
    """

    def __init__(self) -> None:
        self.unknown = defaultdict[int, list[str]](list)
        """Unknown fields by layer position, with -1 for those outside any layer."""
        self._around: list[tuple[Any, str, bool]] = []
        self._message: Any = NetParameter.DESCRIPTOR  # None inside an unknown field
        self._field, self._last, self._in_list, self._layers = "", "", False, 0

    def __call__(self, match: re.Match[str]) -> str:
        token = match[0]
        if token[0] == "#":
            return token
        last, self._last = self._last, token
        if token in ("{", "<"):
            self._enter()
        elif token in ("}", ">") and self._around:
            self._message, self._field, self._in_list = self._around.pop()
        elif token in ("[", "]"):
            self._in_list = token == "["
        elif token == ":" or self._message is None:
            return token
        elif last == ":" or self._in_list or token[0] in "\"'":
            return self._value(token)
        else:
            self._field = "layer" if token == "layers" and not self._around else token
            if self._field not in self._message.fields_by_name:
                self._note(self._field)
            return self._field
        return token

    def _enter(self) -> None:
        self._layers += self._field == "layer" and not self._around
        self._around.append((self._message, self._field, self._in_list))
        field = self._message and self._message.fields_by_name.get(self._field)
        self._message, self._field, self._in_list = field and field.message_type, "", False

    def _value(self, token: str) -> str:
        field, is_word = self._message.fields_by_name.get(self._field), token[0].isalpha()
        if field and field.enum_type and is_word and token not in field.enum_type.values_by_name:
            self._note(self._field, f": {token}")
            return str(field.enum_type.values[0].name)
        if len(self._around) == 1 and self._field == "type" and is_word:
            return f'"{token}"'
        if len(self._around) == 1 and self._field == "param":
            return f"{{ name: {token} }}"
        return token

    def _note(self, field: str, value: str = "") -> None:
        outer = [name for _, name, _ in self._around]
        in_layer = outer[:1] == ["layer"]
        path = ".".join([*outer[in_layer:], field])
        if not _HARMLESS.fullmatch(path[:200]):
            self.unknown[self._layers - 1 if in_layer else -1].append(path + value)
