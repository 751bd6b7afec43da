"""Nets as text."""

from typing import Any

from interpreter.workspace import as_net
from netbrew.builder.printing import as_python


def to_string(obj: Any, **layout: Any) -> str:
    """A net, or each net of a plan or a step, as the Python that builds it."""
    nets = obj.Nets() if hasattr(obj, "Nets") else [obj]
    return "\n".join(line for net in nets for line in as_python(as_net(net)))
