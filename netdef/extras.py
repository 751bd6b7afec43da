"""Metadata that Caffe2 has no field for. It goes in a net's arguments, which Caffe2 ignores."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from netdef.arguments import argument_value, set_argument
from netdef.errors import FormatError
from netdef.proto import NetDef
from netdef.tensors import Shape

PREFIX = "netbrew."
FORMAT_VERSION = 1


def get_extra(net: NetDef, name: str) -> Any:
    """The value of the argument `netbrew.<name>`, or None."""
    return next((argument_value(arg) for arg in net.arg if arg.name == PREFIX + name), None)


def set_extra(net: NetDef, name: str, value: Any) -> None:
    """Store anything that an argument can hold, or with None remove it."""
    set_argument(net, PREFIX + name, value)
    set_argument(net, PREFIX + "format_version", FORMAT_VERSION)


def get_json(net: NetDef, name: str, default: Any = None) -> Any:
    text = get_extra(net, name)
    try:
        return default if text is None else json.loads(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise FormatError(f"the net's argument {PREFIX + name!r} is not JSON: {error}") from None


def set_json(net: NetDef, name: str, value: Any) -> None:
    set_extra(net, name, json.dumps(value))


def check_version(net: NetDef) -> None:
    version = get_extra(net, "format_version")
    if version is not None and not (isinstance(version, int) and version <= FORMAT_VERSION):
        raise FormatError(
            f"the model has format version {version}, and this netbrew reads up to "
            f"{FORMAT_VERSION}: upgrade netbrew"
        )


def input_shapes(net: NetDef) -> dict[str, Shape]:
    """A shape that each input is known to work with. Others may work too."""
    return _shapes(net, "input_shapes")


def open_shapes(net: NetDef) -> dict[str, Shape]:
    """The shapes of inputs whose sizes are only partly known, with -1 for each unknown size."""
    return _shapes(net, "open_shapes")


def _shapes(net: NetDef, key: str) -> dict[str, Shape]:
    try:
        stored = get_json(net, key, {})
        return {name: tuple(map(int, shape)) for name, shape in stored.items()}
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise FormatError(f"'{PREFIX}{key}' should map names to lists of sizes") from None


def set_input_shapes(net: NetDef, shapes: Mapping[str, Sequence[int]]) -> None:
    set_json(net, "input_shapes", {name: list(map(int, shape)) for name, shape in shapes.items()})


def input_dtypes(net: NetDef) -> dict[str, str]:
    """The name of the numpy type that each input is known to work with."""
    stored = get_json(net, "input_dtypes", {})
    if not isinstance(stored, dict) or not all(isinstance(v, str) for v in stored.values()):
        raise FormatError(f"'{PREFIX}input_dtypes' should map names to the names of types")
    return stored


def set_input_dtypes(net: NetDef, dtypes: Mapping[str, object]) -> None:
    set_json(net, "input_dtypes", {name: str(dtype) for name, dtype in dtypes.items()})


def labels(net: NetDef) -> list[str] | None:
    """The name of each class."""
    stored = get_json(net, "labels")
    if stored is None or (isinstance(stored, list) and all(isinstance(x, str) for x in stored)):
        return stored
    raise FormatError(f"'{PREFIX}labels' should be a list of names")


def by_products(net: NetDef) -> list[str]:
    """The names of side outputs, such as Dropout's mask, that the operators no longer reveal."""
    stored = get_json(net, "by_products", [])
    if not isinstance(stored, list) or not all(isinstance(name, str) for name in stored):
        raise FormatError(f"'{PREFIX}by_products' should be a list of names")
    return stored
