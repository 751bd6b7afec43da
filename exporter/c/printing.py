"""Calls, tensors and names as C."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from exporter.c.calls import Call, Calls
from predictor.ir.graph import Value
from predictor.plan.views import ALIGNMENT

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
    if isinstance(value, str):
        return f"NB_{value.upper()}"
    if not isinstance(value, float | np.floating):
        return str(int(value))
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if math.isfinite(single):
        return f"{single!s}f"
    return "NAN" if math.isnan(single) else "INFINITY" if single > 0 else "-INFINITY"


def ports(prefix: str, role: str, tensors: Sequence[tuple[str, Value]]) -> Iterator[str]:
    """What the header says of the inputs, or of the outputs."""
    yield f"#define {prefix.upper()}_{role.upper()}_COUNT {len(tensors)}"
    for index, (name, value) in enumerate(tensors):
        own = f"{prefix}_{role}_{index}"
        facts = {"NAME": quoted(name), "SHAPE": initialiser(value.shape), "SIZE": f"{value.size}u"}
        if value.quantisation:
            scale, zero_point = map(initialiser, value.quantisation[:2])
            facts |= {"SCALE": scale, "ZERO_POINT": zero_point}
        yield from (f"#define {own.upper()}_{fact} {text}" for fact, text in facts.items())
        yield f"typedef {_TYPES.get(value.dtype.name, f'{value.dtype.name}_t')} {own}_type;"


def demo_tensors(tensors: Sequence[tuple[str, Value]]) -> str:
    return "\n".join(
        f'            {{{quoted(name)}, "{value.dtype.name}", "{list(value.shape)}", '
        f"{value.size * value.dtype.itemsize}u, NULL}},"
        for name, value in tensors
    )


def kernels_of(calls: Calls) -> list[str]:
    return sorted({call.kernel for call in calls.packing + calls.running})


def catalog(calls: Calls, files: Sequence[str]) -> dict[str, str]:
    """What goes into the template of variant.h."""
    entries = (f"    kernels[{i}] = {name}_kernel;" for i, name in enumerate(kernels_of(calls)))
    structures = [call.parameters for call in calls.running]
    for outer in structures:  # which grows, until it has those at every depth
        structures += [inner for inner in outer.values() if isinstance(inner, Mapping)]
    functions = {each["activation"]["name"] for each in structures if "activation" in each}
    operations = {each["operation"] for each in structures if "operation" in each}
    return {
        "functions": _bits(functions),
        "operations": _bits(operations),
        "includes": "\n".join(f'#include "{name}"' for name in files),
        "entries": "\n".join(entries),
    }


def _bits(constants: set[str]) -> str:
    return " | ".join([*(f"1ull << {initialiser(name)}" for name in sorted(constants)), "0ull"])


def plan(calls: Calls) -> dict[str, str]:
    """What goes into the template of plan.h. Calls with the same parameters share them."""
    fields: dict[tuple[str, str], str] = {}
    operands: list[str] = []

    def row(call: Call) -> str:
        field = fields.setdefault((call.structure, initialiser(call.parameters)), f"n{len(fields)}")
        given = [(position, *place) for position, place in enumerate(call.operands) if place]
        operands.append("   " + "".join(" {{{}, {}, {}}},".format(*each) for each in given))
        refuses = int(call.origin is not None and call.origin.failure == "refused")
        numbers = f"{refuses}, {len(given)}, {call.parts}"
        return f"    {{{call.kernel}_, {numbers}, AT({field})}},{_origin(call)}"

    lists = {"packing": [*map(row, calls.packing)], "running": [*map(row, calls.running)]}
    lists["operands"] = operands
    lists["fields"] = [f"    {structure} {field};" for (structure, _), field in fields.items()]
    lists["parameters"] = [f"    .{field} = {text}," for (_, text), field in fields.items()]
    magic, version, size, checksum, identity = calls.weights.header
    return {name: "\n".join(lines) for name, lines in lists.items()} | {
        "alignment": str(ALIGNMENT),
        "packing_operands": str(sum(bool(p) for call in calls.packing for p in call.operands)),
        "kernels": "".join(f"{name}_, " for name in kernels_of(calls)),
        "header": f"{initialiser(tuple(magic))}, {version}, {size}u, {checksum}u,\n"
        f"    {initialiser(tuple(identity))}",
    }


def _origin(call: Call) -> str:
    return f" /* {quoted(call.origin.node.output.name)} */" if call.origin else ""
