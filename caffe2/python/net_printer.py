"""Nets as text."""

from typing import Any

import numpy as np

from interpreter.workspace import as_net
from netdef.arguments import arguments_of
from netdef.proto import NetDef


def to_string(obj: Any, **layout: Any) -> str:
    """A net, or each net of a plan or a step, as the Python that builds it."""
    nets = obj.Nets() if hasattr(obj, "Nets") else [obj]
    return "\n".join(line for net in nets for line in _as_python(as_net(net)))


def _as_python(net: NetDef) -> list[str]:
    """One line for each operator. A net inside an operator stands indented above it."""
    lines = [f"{net.name} = core.Net({net.name!r})"]
    for op in net.op:
        parts = [str(list(op.input)), str(list(op.output))]
        for name, value in arguments_of(op).items():
            if isinstance(value, NetDef):
                lines += [f"    {line}" for line in _as_python(value)]
            parts.append(f"{name}={_literal(value)}")
        lines.append(f"{net.name}.{op.type}({', '.join(parts)})")
    return lines


def _literal(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"[{', '.join(map(_literal, value.tolist()))}]"
    if isinstance(value, NetDef):
        return value.name
    return repr(value.decode(errors="replace") if isinstance(value, bytes) else value)
