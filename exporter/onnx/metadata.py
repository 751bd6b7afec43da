"""A net's `netbrew.` arguments, such as its labels, as ONNX metadata and back."""

import base64
import binascii
from contextlib import suppress

from google.protobuf.message import DecodeError

from exporter.onnx.library import proto
from netdef.errors import FormatError
from netdef.extras import PREFIX
from netdef.proto import Argument, NetDef

_ENCODED = ".base64"  # key suffix for a non-text argument, stored as its encoded message


def store_extras(net: NetDef, model: proto.ModelProto) -> None:
    for argument in net.arg:
        if argument.name.startswith(PREFIX):
            key, value = _entry(argument)
            model.metadata_props.add(key=key, value=value)


def restore_extras(model: proto.ModelProto, net: NetDef) -> None:
    for entry in model.metadata_props:
        if entry.key.startswith(PREFIX):
            net.arg.append(_argument(entry.key, entry.value))


def _entry(argument: Argument) -> tuple[str, str]:
    if argument.HasField("s"):
        with suppress(UnicodeDecodeError):
            return argument.name, argument.s.decode()
    return argument.name + _ENCODED, base64.b64encode(argument.SerializeToString()).decode()


def _argument(key: str, value: str) -> Argument:
    if not key.endswith(_ENCODED):
        return Argument(name=key, s=value.encode())
    try:
        return Argument.FromString(base64.b64decode(value, validate=True))
    except (binascii.Error, DecodeError):
        raise FormatError(f"the metadata {key!r} is damaged") from None
