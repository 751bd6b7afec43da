"""A net as the Python that builds it."""

import numpy as np

from netdef.arguments import arguments_of
from netdef.proto import NetDef


def as_python(net: NetDef) -> list[str]:
    """One line for each operator. A net inside an operator stands indented above it."""
    lines = [f"{net.name} = core.Net({net.name!r})"]
    for op in net.op:
        parts = [str(list(op.input)), str(list(op.output))]
        for name, value in arguments_of(op).items():
            if isinstance(value, NetDef):
                lines += [f"    {line}" for line in as_python(value)]
            parts.append(f"{name}={_literal(value)}")
        lines.append(f"{net.name}.{op.type}({', '.join(parts)})")
    return lines


def _literal(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"[{', '.join(map(_literal, value.tolist()))}]"
    if isinstance(value, NetDef):
        return value.name
    return repr(value.decode(errors="replace") if isinstance(value, bytes) else value)
