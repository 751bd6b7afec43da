"""Numbers, tensors and names as C."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from exporter.c.ports import Port
from interpreter.symbolic.sizes import Size
from netdef.tensors import Shape

_TYPES = {"float32": "float", "float64": "double", "float16": "uint16_t", "bool": "uint8_t"}


def quoted(text: str | bytes) -> str:
    """A string literal in ASCII, which has no trigraph and is safe inside a comment too."""
    data = text.encode() if isinstance(text, str) else text
    escaped = re.sub(rb'[^ -~]|["\\*?]', lambda match: b"\\%03o" % ord(match[0]), data)
    return f'"{escaped.decode()}"'


def initialiser(value: Any) -> str:
    """A number or the name of a constant, or a structure or an array of them."""
    if isinstance(value, Mapping):
        fields = [f".{name} = {initialiser(item)}" for name, item in value.items() if item != {}]
        return f"{{{', '.join(fields) or 0}}}"
    if isinstance(value, tuple):
        return f"{{{', '.join(map(initialiser, value))}}}"
    if isinstance(value, Size):
        return "0"  # each run writes it
    if isinstance(value, str):
        return f"NB_{value.upper()}"
    if not isinstance(value, float | np.floating):
        return str(int(value))
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if math.isfinite(single):
        return f"{single!s}f"
    return "NAN" if math.isnan(single) else "INFINITY" if single > 0 else "-INFINITY"


def ports(prefix: str, role: str, tensors: Sequence[Port], varies: bool) -> Iterator[str]:
    """The header's macros and typedefs for the inputs, or for the outputs."""
    yield f"#define {prefix.upper()}_{role.upper()}_COUNT {len(tensors)}"
    for index, port in enumerate(tensors):
        own = f"{prefix}_{role}_{index}"
        facts = {"NAME": quoted(port.name), "SHAPE": initialiser(port.largest)}
        if varies:
            facts |= {"MIN_SHAPE": initialiser(port.smallest), "RANK": str(len(port.axes))}
        facts["SIZE"] = f"{port.size}u"
        if port.quantisation:
            scale, zero_point = map(initialiser, port.quantisation[:2])
            facts |= {"SCALE": scale, "ZERO_POINT": zero_point}
        yield from (f"#define {own.upper()}_{fact} {text}" for fact, text in facts.items())
        yield f"typedef {_TYPES.get(port.dtype.name, f'{port.dtype.name}_t')} {own}_type;"


def demo_tensors(tensors: Sequence[Port]) -> str:
    return "\n".join(
        f'            {{.name = {quoted(port.name)}, .type = "{port.dtype.name}", '
        f'.sizes = "{port.spelled}",\n             .element = {port.dtype.itemsize}, '
        f".least = {shape(port.smallest)}, .most = {shape(port.largest)}}},"
        for port in tensors
    )


def shape(sizes: Shape) -> str:
    """The initialiser of a model_shape."""
    return initialiser((len(sizes), sizes or (0,)))
