"""An init net and a predict net, from a net and its parameters."""

from collections.abc import Iterable
from typing import Any

from exporter.split import export_parameters
from netdef.fills import fill_operators
from netdef.proto import NetDef
from netdef.tensors import as_tensor


def Export(workspace: Any, net: Any, params: Iterable[object]) -> tuple[NetDef, NetDef]:
    """`workspace` is the module of that name, or one of its `Workspace` objects."""
    blobs = workspace.current() if hasattr(workspace, "current") else workspace.workspace
    model = export_parameters(blobs, net, params)
    return model.init_net, model.predict_net


def add_tensor(net: NetDef, name: object, blob: Any) -> None:
    """Add to an init net the operators that make this array."""
    net.op.extend(fill_operators(str(name), as_tensor(blob)))
